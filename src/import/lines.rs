//! The lines of a log, one in memory at a time.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub const MAX_LINE_MEBIBYTES: usize = 256;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The text of a file in UTF-8, whether or not it is gzipped or in UTF-16.
pub fn decode<'a>(mut reader: impl Read + 'a) -> io::Result<impl Read + 'a> {
    // Enough for a byte-order mark too, which then takes no read of its own.
    let mut head = Vec::with_capacity(3);
    reader.by_ref().take(3).read_to_end(&mut head)?;
    let is_gzip = head.starts_with(&GZIP_MAGIC);
    let whole = Cursor::new(head).chain(reader);
    let bytes: Box<dyn Read + 'a> = if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Whether `error` is that of compressed data which is cut short or corrupt.
pub fn is_corrupt(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof))
}

/// Hands over each line, and whether it was ended.
pub fn each(reader: impl Read, mut take: impl FnMut(&str, bool)) -> Result<()> {
    let mut take = |line: &[u8], ended| take(&encoding_rs::UTF_8.decode_without_bom_handling(line).0, ended);
    let mut reader = BufReader::with_capacity(1 << 16, decode(reader)?);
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
