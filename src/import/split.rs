//! JSON records that are not one to a line: several on a line, in an array, or pretty-printed.

/// What a line holds, piece by piece.
#[derive(Debug, PartialEq, Eq)]
pub enum JsonPiece {
    Record(String),
    /// Text that is no part of a whole record.
    Broken,
}

/// Finds the objects at the top level, or in a top-level array, without parsing them.
#[derive(Default)]
pub struct Splitter {
    /// The lines so far of a pretty-printed record.
    open: String,
    depth: usize,
}

impl Splitter {
    /// The size of the record that is still open, in bytes.
    pub fn open_bytes(&self) -> usize {
        self.open.len()
    }

    /// Drops the open record.
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Takes a trimmed line. The bool tells whether it ends inside a record that no later line can continue.
    pub fn push(&mut self, line: &str) -> (Vec<JsonPiece>, bool) {
        let mut pieces = Vec::new();
        let (mut start, mut in_string, mut escaped) = (0, false, false);
        for (at, byte) in line.bytes().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' if in_string => escaped = true,
                b'"' if self.depth > 0 => in_string = !in_string,
                _ if in_string => {}
                b'{' => {
                    if self.depth == 0 {
                        start = at;
                    }
                    self.depth += 1;
                }
                b'}' if self.depth > 0 => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        pieces.push(JsonPiece::Record(std::mem::take(&mut self.open) + &line[start..=at]));
                    }
                }
                b'[' | b']' | b',' | b' ' | b'\t' | b'\r' => {}
                _ if self.depth == 0 && pieces.last() != Some(&JsonPiece::Broken) => pieces.push(JsonPiece::Broken),
                _ => {}
            }
        }
        // Only a brace that ends its line opens a pretty-printed record, so a torn line never takes the next with it.
        let continues = !in_string && (!self.open.is_empty() || &line[start..] == "{");
        let is_truncated = self.depth > 0 && !continues;
        if is_truncated {
            self.reset();
        } else if self.depth > 0 {
            self.open.push_str(&line[start..]);
        }
        (pieces, is_truncated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<String> {
        let (mut splitter, mut found) = (Splitter::default(), Vec::new());
        for line in text.lines() {
            let (pieces, is_truncated) = splitter.push(line.trim());
            found.extend(pieces.into_iter().map(|piece| match piece {
                JsonPiece::Record(record) => record,
                JsonPiece::Broken => "broken".to_owned(),
            }));
            found.extend(is_truncated.then(|| "torn".to_owned()));
        }
        found
    }

    #[test]
    fn braces_and_quotes_in_strings_end_no_record() {
        assert_eq!(split(r#"[{"a":"}\"{\\"},{"b":{}}]{}"#), [r#"{"a":"}\"{\\"}"#, r#"{"b":{}}"#, "{}"]);
    }

    #[test]
    fn only_a_pretty_printed_record_spans_lines() {
        assert_eq!(split("[{\n \"a\": {\n}\n}, {\n}]"), [r#"{"a": {}}"#, "{}"]);
        assert_eq!(split("{\"a\":{\n{}"), ["torn", "{}"]);
        assert_eq!(split("[warning] {}"), ["broken", "{}"]);
    }
}
