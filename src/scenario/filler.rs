//! Text of a chosen size, where only the size matters.

use std::sync::LazyLock;

use compact_str::CompactString;

use crate::api::Size;

/// One line of filler. The token estimate is additive over its words, so a size can be computed without building text.
const LINE: &str = " This sentence only takes up room, so that the text has about the size that a real one would have \
    when it names what was looked at, gives the main figures and says what should happen next.";

/// The end of each word of the line, with the size of the line up to there.
static WORDS: LazyLock<Vec<(usize, Size)>> = LazyLock::new(|| {
    let ends = LINE.match_indices(' ').map(|(end, _)| end).chain([LINE.len()]);
    // Each prefix is measured after a word, since filler always follows other text.
    ends.map(|end| (end, Size::of(&format!("a{}", &LINE[..end])).without(Size::of("a")))).collect()
});

/// A text that consists of a given beginning and enough filler to reach a size.
#[derive(Clone, Debug, Default)]
pub struct PaddedText {
    pub head: CompactString,
    lines: u32,
    /// How many words of one more line follow.
    words: usize,
    size: Size,
}

impl PaddedText {
    /// `head`, filled up to `tokens` of the newer tokenizer if it is shorter.
    pub fn new(head: String, tokens: u32) -> Self {
        let own = Size::of(&head);
        let missing = tokens.saturating_sub(own.1);
        let lines = (u64::from(missing) * 100 / u64::from(HUNDRED_LINES.1)) as u32;
        let share = |of_hundred: u32| ((u64::from(of_hundred) * u64::from(lines) + 50) / 100) as u32;
        let whole_lines = Size(share(HUNDRED_LINES.0), share(HUNDRED_LINES.1));
        let words = WORDS.partition_point(|(_, size)| size.1 <= missing.saturating_sub(whole_lines.1)) - 1;
        Self { head: head.into(), lines, words, size: own + whole_lines + WORDS[words].1 }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn bytes(&self) -> usize {
        self.head.len() + self.lines as usize * (LINE.len() + 1) + WORDS[self.words].0
    }

    /// How many line breaks the filler holds.
    pub fn breaks(&self) -> u32 {
        self.lines
    }

    pub fn text(&self) -> String {
        let lines = format!("{LINE}\n").repeat(self.lines as usize);
        [self.head.as_str(), &lines, &LINE[..WORDS[self.words].0]].concat()
    }
}

#[test]
fn a_stated_size_is_that_of_filler_under_both_tokenizers() {
    let (filler, stated) = (PaddedText::new(String::new(), 100_000).size(), Size::of_tokens(100_000));
    assert!(filler.0.abs_diff(stated.0) < 200 && filler.1.abs_diff(stated.1) < 10, "{filler:?} and {stated:?}");
}

/// The size of 100 lines. Multiplying the size of one line would accumulate its rounding error.
static HUNDRED_LINES: LazyLock<Size> = LazyLock::new(|| Size::of(&format!("{LINE}\n").repeat(100)));
