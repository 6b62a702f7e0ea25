//! The lines of a log, one in memory at a time.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_LINE_MEBIBYTES: usize = 256;

/// Hands over each line, and whether it was ended.
pub fn each(reader: impl Read, mut take: impl FnMut(&str, bool)) -> Result<()> {
    let mut take = |line: &[u8], ended| take(&encoding_rs::UTF_8.decode_without_bom_handling(line).0, ended);
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    let mut reader = BufReader::with_capacity(1 << 16, decoded);
    // Only a line that runs past the end of the buffer is copied.
    let mut begun = Vec::new();
    loop {
        let buffer = reader.fill_buf()?;
        if buffer.is_empty() {
            take(&begun, false);
            return Ok(());
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', buffer) {
            if begun.is_empty() {
                take(&buffer[start..end], true);
            } else {
                begun.extend_from_slice(&buffer[start..end]);
                take(&begun, true);
                begun.clear();
            }
            start = end + 1;
        }
        let (rest, read) = (&buffer[start..], buffer.len());
        ensure!(
            begun.len() + rest.len() <= MAX_LINE_MEBIBYTES << 20,
            "a line is longer than the limit of {MAX_LINE_MEBIBYTES} MiB"
        );
        begun.extend_from_slice(rest);
        reader.consume(read);
    }
}
