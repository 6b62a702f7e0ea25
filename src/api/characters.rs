//! Token estimates without a vocabulary: each character costs about the chance that a token
//! starts there, given the character before it. Costs are in hundredths of a token, fitted by
//! least squares to the API's counts and to those of `ctok`, a reconstruction of its tokenizers.

/// Cost by `[previous kind][tokenizer][kind]`, with kinds numbered as in [`kind`].
#[rustfmt::skip]
const KINDS: [[[u16; 9]; 2]; 9] = [
    [[  0, 131, 106,   0,  69,  63,  85,  73,  15], [  0, 165, 123,  21,  94,  55, 108,  84,  21]],
    [[  0,  15, 107,   0, 101,  96, 101, 108,  22], [  0,  70, 128,   0,  93, 100,  99, 106,  21]],
    [[ 98, 118,  22,  90,  73,  75,  95, 104,  28], [102, 110,  22,  77,  75,  82,  85, 119,  27]],
    [[ 57,  79, 151,   2,  93, 108, 126, 101,  38], [ 49, 115, 154,   2,  85,  96, 154,  99,  40]],
    [[ 65, 136, 102,  60,  10,  93, 117,  61,  37], [ 93, 149,  92,  55,  10,  89, 114,  76,  29]],
    [[ 55,  53,  73,  43, 102,  41,  47,  46,  38], [ 40,  72,  67,  40,  85,  39,  51,  94,  39]],
    [[ 53, 118,  91,   9, 138,  49,  55,  56,  34], [ 57, 124,  71,  28, 151,  55,  79,  82,  35]],
    [[106, 117, 103,  10,  95,  16,  27,  41,  26], [105, 154,  93,  20, 117,  56,  44,  71,  28]],
    [[ 55,  87,  88,  37,  88,  97,  93,  92,   0], [ 58,  88,  88,  34,  88,  98,  90,  95,   0]],
];

/// Extra cost of a small letter after a letter, in steps of 15: one group per previous letter,
/// one digit per letter. Familiar pairs are cheap, which tells English from other languages.
const LETTERS: [&[u8]; 2] = [
    b"90019105553032827000103304 22121124702002311141012121 02110018420011012000012110 \
      30152206301510002501414123 06000025939210520102620134 11122003011225021020012112 \
      95230231222022521003114222 21220212012323021330933231 30001044668100004700704131 \
      52212212732114321131412122 32225113534312931337523122 60300042213030141101313101 \
      13520204322512102103642111 62003000626133102300342314 40201033124600525025000131 \
      02210225521002001020123202 41111112321222212322511122 22100203410000011010337100 \
      92110124527241212200012200 43021420010341002110410205 50031242423025602000323025 \
      02220202011232422322521111 42325120022321211111522321 22110211312111211513211211 \
      41356222522124021125311112 42110113921211211121412112",
    b"90027107554024845020226304 42121124602002211031012151 01010318420012012030012110 \
      52163206811511011711514123 06000045939404431101530145 21124023011248021020012112 \
      95230242422022521024214222 22220212012423011531923231 20013055659330044600404444 \
      81113211732113421131512122 62126133834312931316825122 71300042322020131101314101 \
      44420204422413312106833121 92005100735125102300342224 40400043524600714065000231 \
      02211325423002411021032102 31111112321212212212411111 21430203610200021032427101 \
      92310226626442131600023240 73013510120451002420520106 60111553724047602001622124 \
      02220202211223622322422111 72327120012322221322512321 32120211412111241410211211 \
      71446222522126011137314112 62213113922211311122512112",
];

/// Discount for repeating a punctuation mark, since rules and fences merge into few tokens.
const REPEAT: u16 = 55;

/// Extra cost of a character from each code point on. The generations barely differ here.
const SCRIPTS: [(u32, u16); 34] = [
    (0x00080, 120), // Latin-1 signs
    (0x000c0, 106), // Western accents
    (0x00100, 88),  // other Latin letters
    (0x00250, 256), // phonetic letters, combining marks
    (0x00370, 64),  // Greek
    (0x00400, 32),  // Cyrillic
    (0x00460, 300), // Cyrillic beyond Slavic
    (0x00530, 65),  // Armenian
    (0x00590, 69),  // Hebrew
    (0x00600, 64),  // Arabic
    (0x00670, 110), // Persian and Urdu letters
    (0x00700, 116), // Syriac, Thaana
    (0x00900, 74),  // Devanagari
    (0x00980, 90),  // Bengali
    (0x00a00, 200), // Gurmukhi, Gujarati, Odia
    (0x00b80, 98),  // South Indian scripts, Sinhala
    (0x00e00, 92),  // Thai
    (0x00e80, 135), // Lao, Tibetan
    (0x01000, 70),  // Myanmar, Georgian
    (0x01100, 110), // Ethiopic, Khmer, rarer scripts
    (0x01e00, 128), // Vietnamese
    (0x01f00, 250), // polytonic Greek
    (0x02000, 117), // dashes, quotes
    (0x02070, 202), // arrows, mathematics
    (0x02500, 16),  // horizontal rule, which merges
    (0x02501, 211), // boxes, dingbats
    (0x03000, 73),  // CJK punctuation, kana
    (0x03100, 300), // rare Han
    (0x04e00, 114), // Han
    (0x0a000, 300), // Yi, Vai
    (0x0ac00, 114), // Hangul
    (0x0d7b0, 254), // private use, variation selectors
    (0x0ff00, 80),  // full-width forms
    (0x10000, 394), // emoji, historic scripts
];

/// Stands for every character beyond ASCII.
const WIDE: usize = 127;

const fn kind(byte: u8) -> usize {
    match byte {
        b'a'..=b'z' => 0,
        b'A'..=b'Z' => 1,
        b'0'..=b'9' => 2,
        b' ' => 3,
        b'\n' | b'\r' | b'\t' => 4,
        b'"' => 5,
        b'_' | b'-' | b'.' | b'/' => 6,
        127.. => 8,
        _ => 7,
    }
}

/// The ASCII rules expanded at compile time, so that a byte takes one look-up.
static PAIRS: [[[u16; 2]; 128]; 128] = {
    let mut table = [[[0; 2]; 128]; 128];
    let mut i = 0;
    while i < 128 * 128 * 2 {
        let (previous, byte, tokenizer) = ((i / 256) as u8, (i / 2 % 128) as u8, i % 2);
        let mut cost = KINDS[kind(previous)][tokenizer][kind(byte)];
        if previous.is_ascii_alphabetic() && byte.is_ascii_lowercase() {
            let group = (previous.to_ascii_lowercase() - b'a') as usize;
            cost += 15 * (LETTERS[tokenizer][group * 27 + (byte - b'a') as usize] - b'0') as u16;
        } else if previous == byte && byte.is_ascii_punctuation() {
            cost = cost.saturating_sub(REPEAT) + 5;
        }
        table[previous as usize][byte as usize][tokenizer] = cost;
        i += 1;
    }
    table
};

/// Estimated tokens of `text` under the older and the newer tokenizer, in one pass.
pub(super) fn estimate(text: &str) -> [u32; 2] {
    let (mut old, mut new, mut both) = (0u64, 0u64, 0u64);
    let mut previous = usize::from(b'\n');
    let (mut script, mut script_cost) = (0..0, 0);
    for code in text.chars().map(u32::from) {
        if code > 127 {
            // Text stays in one script for long, so the last range usually spares the search.
            if !script.contains(&code) {
                let next = SCRIPTS.partition_point(|&(start, _)| start <= code);
                script = SCRIPTS[next - 1].0..SCRIPTS.get(next).map_or(u32::MAX, |s| s.0);
                script_cost = u64::from(SCRIPTS[next - 1].1);
            }
            both += script_cost;
        }
        let current = WIDE.min(code as usize);
        let cost = PAIRS[previous][current];
        old += u64::from(cost[0]);
        new += u64::from(cost[1]);
        previous = current;
    }
    let least = u64::from(!text.is_empty());
    [old, new].map(|sum| ((sum + both + 50) / 100).clamp(least, u32::MAX.into()) as u32)
}
