//! Cuts a Gemini stream into its JSON objects. They may come as events, as the items of one array, or bare: an
//! error in the middle of an event stream has no `data:` before it.

use bytes::{Buf, Bytes, BytesMut};

use crate::wire::framing::Format;

#[derive(Default)]
pub struct Objects {
    /// How far into the current object `pending` has been searched.
    searched: usize,
    depth: usize,
    in_string: bool,
    in_comment: bool,
    mid_line: bool,
}

impl Format for Objects {
    fn cut(&mut self, pending: &mut BytesMut) -> Option<Bytes> {
        if self.depth == 0 {
            self.skip_to_object(pending);
        }
        loop {
            let rest = pending.get(self.searched..)?;
            let found = match self.in_string {
                true => memchr::memchr2(b'"', b'\\', rest),
                false => rest.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}')),
            };
            let Some(offset) = found else {
                self.searched = pending.len();
                return None;
            };
            self.searched += offset + 1;
            match rest.get(offset)? {
                b'\\' => self.searched += 1,
                b'"' => self.in_string = !self.in_string,
                b'{' => self.depth += 1,
                _ => self.depth = self.depth.saturating_sub(1),
            }
            if self.depth == 0 {
                return Some(pending.split_to(std::mem::take(&mut self.searched)).freeze());
            }
        }
    }
}

impl Objects {
    fn skip_to_object(&mut self, pending: &mut BytesMut) {
        let start = pending.iter().position(|&byte| {
            let line_end = matches!(byte, b'\n' | b'\r');
            self.in_comment = !line_end && (self.in_comment || byte == b':' && !self.mid_line);
            self.mid_line = !line_end;
            byte == b'{' && !self.in_comment
        });
        pending.advance(start.unwrap_or(pending.len()));
    }
}
