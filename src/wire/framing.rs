//! Gathers a byte stream until it makes whole frames. Each format says where its frames end.

use bytes::{Bytes, BytesMut};

pub trait Format {
    /// Takes the first frame off `pending`, if it is whole. Between calls, bytes are only added at the end.
    fn cut(&mut self, pending: &mut BytesMut) -> Option<Bytes>;
}

#[derive(Default)]
pub struct Framer<F> {
    pending: BytesMut,
    format: F,
}

impl<F: Format> Framer<F> {
    pub fn new(format: F) -> Self {
        Self { pending: BytesMut::new(), format }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
    }

    /// The bytes that do not make a whole frame yet.
    pub fn buffered(&self) -> usize {
        self.pending.len()
    }

    pub fn next_frame(&mut self) -> Option<Bytes> {
        self.format.cut(&mut self.pending)
    }

    /// What is left when the stream has ended: a last frame that lacks its ending, or a part of one.
    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.pending).freeze()
    }
}
