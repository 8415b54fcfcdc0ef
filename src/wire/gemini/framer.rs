//! Cuts a Gemini stream into its JSON objects. They may come as events, as the items of one array, or bare: an
//! error in the middle of an event stream has no `data:` before it.

use bytes::{Buf, Bytes, BytesMut};

#[derive(Default)]
pub struct Framer {
    pending: BytesMut,
    /// How far into the current object `pending` has been searched.
    searched: usize,
    depth: usize,
    in_string: bool,
    in_comment: bool,
    mid_line: bool,
}

impl Framer {
    pub fn push(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
    }

    pub fn buffered(&self) -> usize {
        self.pending.len()
    }

    pub fn next_frame(&mut self) -> Option<Bytes> {
        if self.depth == 0 {
            self.skip_to_object();
        }
        loop {
            let rest = self.pending.get(self.searched..)?;
            let found = match self.in_string {
                true => memchr::memchr2(b'"', b'\\', rest),
                false => rest.iter().position(|byte| matches!(byte, b'"' | b'{' | b'}')),
            };
            let Some(offset) = found else {
                self.searched = self.pending.len();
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
                return Some(self.pending.split_to(std::mem::take(&mut self.searched)).freeze());
            }
        }
    }

    fn skip_to_object(&mut self) {
        let start = self.pending.iter().position(|&byte| {
            let line_end = matches!(byte, b'\n' | b'\r');
            self.in_comment = !line_end && (self.in_comment || byte == b':' && !self.mid_line);
            self.mid_line = !line_end;
            byte == b'{' && !self.in_comment
        });
        self.pending.advance(start.unwrap_or(self.pending.len()));
    }
}
