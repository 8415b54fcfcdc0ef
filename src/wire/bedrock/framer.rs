//! AWS's binary event stream. A frame is its length, its headers' length, a CRC-32 of those two, the headers, the
//! payload, and a CRC-32 of all that came before.

use bytes::{Bytes, BytesMut};

use crate::wire::framing::Format;

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
/// AWS's own limits on a payload and on headers.
const MAX_FRAME: usize = (24 << 20) + (128 << 10);
const STRING: u8 = 7;

pub struct Messages;

impl Format for Messages {
    /// A damaged prelude is returned at once as a frame, which [`Message::parse`] refuses.
    fn cut(&mut self, pending: &mut BytesMut) -> Option<Bytes> {
        let length = lengths(pending.first_chunk()?).map_or(PRELUDE, |(frame, _)| frame);
        (pending.len() >= length).then(|| pending.split_to(length).freeze())
    }
}

/// The frame's length and its headers'.
fn lengths(prelude: &[u8; PRELUDE]) -> Option<(usize, usize)> {
    let (frame, headers) = checked(prelude)?.split_first_chunk()?;
    let (frame, headers) = (u32::from_be_bytes(*frame) as usize, u32::from_be_bytes(*headers.first_chunk()?) as usize);
    (PRELUDE + CHECKSUM..=MAX_FRAME).contains(&frame).then_some((frame, headers))
}

/// The bytes before a trailing checksum, if it is theirs.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(covered) == u32::from_be_bytes(*checksum)).then_some(covered)
}

#[derive(Debug, Default)]
pub struct Message<'a> {
    /// The type of the event or of the exception.
    pub kind: &'a [u8],
    pub failed: bool,
    pub payload: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let (_, header_bytes) = lengths(frame.first_chunk()?)?;
        let (mut headers, payload) = checked(frame)?.get(PRELUDE..)?.split_at_checked(header_bytes)?;
        let mut message = Self { payload, ..Self::default() };
        while let Some((name_length, rest)) = headers.split_first() {
            let (name, rest) = rest.split_at_checked(usize::from(*name_length))?;
            let (length, rest) = match rest.split_first()? {
                (0 | 1, rest) => (0, rest),
                (2, rest) => (1, rest),
                (3, rest) => (2, rest),
                (4, rest) => (4, rest),
                (5 | 8, rest) => (8, rest),
                (9, rest) => (16, rest),
                (6 | &STRING, [high, low, rest @ ..]) => (usize::from(u16::from_be_bytes([*high, *low])), rest),
                _ => return None,
            };
            let (value, rest) = rest.split_at_checked(length)?;
            match name {
                b":event-type" | b":exception-type" | b":error-code" => message.kind = value,
                b":message-type" => message.failed = value != b"event",
                b":error-message" => message.payload = value,
                _ => {}
            }
            headers = rest;
        }
        Some(message)
    }
}

/// One frame, as Bedrock would send it. A `kind` that ends in `Exception` makes an exception.
pub fn encode_frame(kind: &str, payload: &[u8]) -> Vec<u8> {
    let (class, key) =
        if kind.ends_with("Exception") { ("exception", ":exception-type") } else { ("event", ":event-type") };
    let mut headers = Vec::new();
    for (name, value) in [(key, kind), (":content-type", "application/json"), (":message-type", class)] {
        let length = (value.len() as u16).to_be_bytes();
        headers.extend([&[name.len() as u8], name.as_bytes(), &[STRING], &length, value.as_bytes()].concat());
    }
    let length = PRELUDE + headers.len() + payload.len() + CHECKSUM;
    let mut frame = [length as u32, headers.len() as u32].map(u32::to_be_bytes).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.iter().chain(payload));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
