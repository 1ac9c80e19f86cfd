//! Passes over the start of a stream that shows no sign of device code, so that a packed data set needs no room on disk.

use std::io::{self, Cursor, Read};

use super::kind::Kind;
use super::{foreign, search, text};

/// Far more than lies between the start of an image or a message and its sign.
const CHUNK_BYTES: u64 = 1 << 20;

/// None if a text has no line of ptxas or nvlink, or another binary no signature. Otherwise the stream, in which
/// filler stands for what was passed over, so that offsets and line numbers hold.
pub fn sift(mut stream: impl Read, kind: Kind) -> io::Result<Option<impl Read>> {
    let (mut window, mut skipped) = (Vec::new(), 0);
    loop {
        let kept = window.len();
        if stream.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? == 0 {
            return Ok(None);
        }
        let is_first = kept == 0;
        let shows_sign = match kind {
            // What follows a byte order mark can't be searched as it is.
            Kind::Text => (is_first && !window[0].is_ascii()) || text::has_tool_line(&window),
            Kind::Other => (is_first && foreign::has_signature(&window)) || search::has_signature(&window),
            _ => true,
        };
        if shows_sign {
            let filler = io::repeat(if kind == Kind::Text { b'\n' } else { 0 }).take(skipped);
            return Ok(Some(filler.chain(Cursor::new(window)).chain(stream)));
        }
        skipped += if kind == Kind::Text { memchr::memchr_iter(b'\n', &window[..kept]).count() } else { kept } as u64;
        window.drain(..kept);
    }
}
