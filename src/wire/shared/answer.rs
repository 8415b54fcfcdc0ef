//! An answer in the shared form, and what a client's dialect must do to write one.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{Stop, Text};
use crate::wire::{Class, Usage};

/// The answer so far. All its strings are still escaped.
#[derive(Debug, Default)]
pub struct Answer {
    /// The provider's id, if it gave one.
    pub id: Vec<u8>,
    /// Tells apart the ids that we make up for this answer from those of any other.
    pub nonce: String,
    pub model: Vec<u8>,
    /// In seconds since 1970.
    pub created: u64,
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub stop_sequence: Vec<u8>,
    pub usage: Option<Usage>,
}

#[derive(Debug, Default)]
pub struct Block {
    pub kind: BlockKind,
    /// The text, the arguments, or a custom tool's input.
    pub body: Vec<u8>,
    /// A thought's wrapped signature.
    pub seal: Vec<u8>,
    pub call_id: Vec<u8>,
    pub namespace: Vec<u8>,
    pub name: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BlockKind {
    #[default]
    Text,
    Refusal,
    Thought,
    Call,
    CustomCall,
}

impl BlockKind {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CustomCall)
    }
}

impl Answer {
    pub fn bodies(&self, kind: BlockKind) -> impl Iterator<Item = Text<'_>> + Clone {
        self.blocks.iter().filter(move |block| block.kind == kind).map(|block| Text(&block.body))
    }

    pub fn id_or(&self, prefix: &str) -> Vec<u8> {
        if self.id.is_empty() { [prefix, &self.nonce].concat().into() } else { self.id.clone() }
    }

    /// The position of the block that is being written.
    pub fn position(&self) -> usize {
        self.blocks.len().saturating_sub(1)
    }
}

/// A client's dialect. In a stream, blocks come one after another: `block` is always the answer's last.
pub trait Writer: Send + Sync {
    fn whole(&self, answer: &Answer, out: &mut Vec<u8>);

    /// Why a finished answer must not be passed on.
    fn objection(&self, _: &Answer) -> Option<&'static str> {
        None
    }

    /// Whether the end of a stream repeats its text, which must then be kept.
    fn repeats_text(&self) -> bool {
        false
    }

    fn begin(&mut self, answer: &Answer, frames: &mut Frames);
    fn open(&mut self, answer: &Answer, block: &Block, frames: &mut Frames);
    fn delta(&mut self, answer: &Answer, block: &Block, text: Text<'_>, frames: &mut Frames);
    fn close(&mut self, answer: &Answer, block: &Block, frames: &mut Frames);
    fn end(&mut self, answer: &Answer, frames: &mut Frames);
}

/// Frames that are ready for the client.
#[derive(Default)]
pub struct Frames {
    pub ready: VecDeque<(Class, Bytes)>,
    scratch: Vec<u8>,
}

impl Frames {
    pub fn push(&mut self, class: Class, write: impl FnOnce(&mut Vec<u8>)) {
        self.scratch.clear();
        write(&mut self.scratch);
        self.scratch.extend_from_slice(b"\n\n");
        self.ready.push_back((class, Bytes::copy_from_slice(&self.scratch)));
    }
}
