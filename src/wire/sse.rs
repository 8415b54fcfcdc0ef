//! Server-sent events: cutting a byte stream into whole events, and reading their fields.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};

use super::framing::{self, Format};

/// Cuts a stream into frames, each ending in a blank line. The frames put together are the stream, byte for byte.
pub type Framer = framing::Framer<Lines>;

#[derive(Default)]
pub struct Lines {
    /// How far `pending` has been searched, so that a long event is not searched again with each chunk.
    searched: usize,
    line_start: usize,
    /// Whether the last line ended in a lone CR, in which case a CR need not wait for an LF.
    bare_cr: bool,
}

impl Format for Lines {
    fn cut(&mut self, pending: &mut BytesMut) -> Option<Bytes> {
        loop {
            let Some(offset) = memchr::memchr2(b'\n', b'\r', pending.get(self.searched..)?) else {
                self.searched = pending.len();
                return None;
            };
            let line_end = self.searched + offset;
            let blank = line_end == self.line_start;
            let ending = pending.get(line_end..)?;
            if ending == b"\r" && !(blank && self.bare_cr) {
                self.searched = line_end;
                return None;
            }
            let crlf = ending.starts_with(b"\r\n");
            self.bare_cr = !crlf && ending.starts_with(b"\r");
            let next_line = line_end + 1 + usize::from(crlf);
            if blank {
                (self.searched, self.line_start) = (0, 0);
                return Some(pending.split_to(next_line).freeze());
            }
            (self.searched, self.line_start) = (next_line, next_line);
        }
    }
}

/// The fields of one frame.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The `event:` field; empty when there is none.
    pub name: &'a [u8],
    /// The `data:` lines, joined. `None` for a comment or a blank line.
    pub data: Option<Cow<'a, [u8]>>,
}

impl<'a> Frame<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let mut frame = Self::default();
        let mut rest = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        while !rest.is_empty() {
            let (line, after) = rest.split_at(memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()));
            rest = after.get(1..).unwrap_or_default();
            let field = |name: &[u8]| line.strip_prefix(name).map(|value| value.strip_prefix(b" ").unwrap_or(value));
            if let Some(value) = field(b"data:") {
                match &mut frame.data {
                    None => frame.data = Some(Cow::Borrowed(value)),
                    Some(data) => data.to_mut().extend(b"\n".iter().chain(value)),
                }
            } else if let Some(name) = field(b"event:") {
                frame.name = name;
            }
        }
        frame
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn events_come_out_whole_however_the_stream_is_cut(
            events in prop::collection::vec(prop::collection::vec("[a-z北 :]{0,12}", 1..3), 0..6),
            ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            sizes in prop::collection::vec(1usize..20, 1..8),
        ) {
            let written: Vec<String> = events
                .iter()
                .map(|lines| lines.iter().map(|line| format!("data: {line}{ending}")).collect::<String>() + ending)
                .collect();
            let stream = written.concat();
            let (mut framer, mut frames, mut rest) = (Framer::default(), Vec::new(), stream.as_bytes());
            for size in sizes.iter().cycle() {
                let (chunk, after) = rest.split_at(rest.len().min(*size));
                framer.push(chunk);
                frames.extend(std::iter::from_fn(|| framer.next_frame()));
                rest = after;
                if rest.is_empty() {
                    break;
                }
            }
            prop_assert_eq!(&frames, &written);
            for (frame, lines) in frames.iter().zip(&events) {
                prop_assert_eq!(Frame::parse(frame).data.unwrap().into_owned(), lines.join("\n").into_bytes());
            }
        }

        #[test]
        fn no_byte_is_lost_or_invented(chunks in prop::collection::vec("[\r\nd:]{0,6}", 0..12)) {
            let (mut framer, mut out) = (Framer::default(), Vec::new());
            for chunk in &chunks {
                framer.push(chunk.as_bytes());
                out.extend(std::iter::from_fn(|| framer.next_frame()).flatten());
            }
            out.extend(framer.finish());
            prop_assert_eq!(out, chunks.concat().into_bytes());
        }
    }

    #[test]
    fn comments_have_no_data() {
        assert_eq!(Frame::parse(b": ping\n\n"), Frame::default());
        let frame = Frame::parse(b"event:error\r\ndata:{}\r\n\r\n");
        assert_eq!((frame.name, frame.data.as_deref()), (&b"error"[..], Some(&b"{}"[..])));
    }
}
