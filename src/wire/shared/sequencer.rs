//! Turns a provider's events into blocks that follow one another, which every client dialect can carry.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::names::CallIds;
use super::read::Field;
use super::seal::{Issuer, Seal, SealKind};
use super::write::{compact, escape, item};
use super::{Answer, Block, BlockKind, CallPiece, Event, Frames, Prompt, Stop, Target, Text, Writer};
use crate::wire::json::Json;
use crate::wire::{Dialect, Usage};

const MAX_KEPT_BYTES: usize = 32 << 20;
const MAX_BLOCKS: usize = 10_000;
pub const TOO_LARGE: &str = "the answer is too large to translate";

pub struct Sequencer {
    pub frames: Frames,
    answer: Answer,
    writer: Box<dyn Writer>,
    streaming: bool,
    issuer: Issuer,
    aliases: Vec<Alias>,
    /// The client forbade parallel calls and the provider has no such switch, so only the first call is passed on.
    one_call: bool,
    begun: bool,
    /// Whether the answer's last block can still grow.
    open: bool,
    /// Blocks that began while a call's arguments were unfinished. They follow at the end.
    held: Vec<Block>,
    calls: Vec<SeenCall>,
    /// The kinds of block that have had a delta.
    heard: Vec<BlockKind>,
    kept_bytes: usize,
}

/// A tool that the provider knows by another name or type than the client does.
struct Alias {
    wire_name: Vec<u8>,
    namespace: Vec<u8>,
    name: Vec<u8>,
    freeform: bool,
}

struct SeenCall {
    slot: Option<u64>,
    id: Vec<u8>,
    place: Place,
    has_arguments: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Live(usize),
    Held(usize),
    Dropped,
}

impl Sequencer {
    pub fn new(prompt: &Prompt<'_>, target: &Target<'_>, writer: Box<dyn Writer>, created: u64) -> Self {
        let aliases = prompt.tools.iter().filter_map(|tool| {
            let wire_name = tool.wire_name();
            (tool.freeform || *wire_name != *tool.name.0).then(|| Alias {
                wire_name: wire_name.into_owned(),
                namespace: tool.namespace.0.into(),
                name: tool.name.0.into(),
                freeform: tool.freeform,
            })
        });
        let mut model = Vec::new();
        escape(target.model.as_bytes(), &mut model);
        let nonce = hex::encode(fastrand::u64(..).to_le_bytes());
        Self {
            frames: Frames::default(),
            answer: Answer { model, created, nonce, ..Answer::default() },
            writer,
            streaming: true,
            issuer: Issuer::named(target.provider),
            aliases: aliases.collect(),
            one_call: prompt.parallel_calls == Some(false)
                && matches!(target.dialect, Dialect::Gemini | Dialect::Bedrock),
            begun: false,
            open: false,
            held: Vec::new(),
            calls: Vec::new(),
            heard: Vec::new(),
            kept_bytes: 0,
        }
    }

    pub fn answer(&self) -> &Answer {
        &self.answer
    }

    /// Whether the answer has outgrown what we are willing to keep of it.
    pub fn is_full(&self) -> bool {
        self.kept_bytes > MAX_KEPT_BYTES || self.answer.blocks.len() + self.held.len() + self.calls.len() > MAX_BLOCKS
    }

    /// Why the answer, which the provider has finished, is of no use to the client.
    pub fn objection(&self) -> Option<&'static str> {
        self.writer.objection(&self.answer)
    }

    /// The client's body for a whole answer, or why there is none.
    pub fn whole(mut self, events: &[Event<'_>], usage: Option<Usage>) -> Result<Vec<u8>, &'static str> {
        self.streaming = false;
        self.take(events, usage);
        if let Some(objection) = self.is_full().then_some(TOO_LARGE).or(self.objection()) {
            return Err(objection);
        }
        self.end();
        let mut out = Vec::with_capacity(self.kept_bytes + 1024);
        self.writer.whole(&self.answer, &mut out);
        Ok(out)
    }

    /// Takes the events of one frame.
    pub fn take(&mut self, events: &[Event<'_>], usage: Option<Usage>) {
        self.answer.usage = usage;
        let mut recap = false;
        for event in events {
            if self.is_full() {
                return;
            }
            match event {
                Event::Start { id, model } if !self.begun && !id.is_empty() => {
                    self.answer.id = id.0.into();
                    if !model.is_empty() {
                        self.answer.model = model.0.into();
                    }
                    self.begin();
                }
                Event::Start { .. } => {}
                Event::Text(text) => self.text(BlockKind::Text, *text, recap),
                Event::Refusal(text) => self.text(BlockKind::Refusal, *text, recap),
                Event::Thought(text) => self.text(BlockKind::Thought, *text, recap),
                Event::Seal(seal) => self.seal(*seal),
                Event::Detail(detail) => self.seal(Seal::new(SealKind::Detail, Text(pack(*detail).as_bytes()))),
                Event::Call(piece) => self.call(piece, recap),
                Event::Recap => recap = true,
                // Some providers repeat the reason, and less exactly the second time.
                Event::Stop(stop, sequence) if self.answer.stop == Stop::End => {
                    (self.answer.stop, self.answer.stop_sequence) = (*stop, sequence.0.into());
                }
                Event::Stop(..) => {}
            }
        }
    }

    /// To be called only when the provider has said that the answer is whole.
    pub fn end(&mut self) {
        self.answer.stop = match self.answer.stop {
            Stop::End | Stop::ToolCalls if self.calls.is_empty() => Stop::End,
            Stop::End => Stop::ToolCalls,
            other => other,
        };
        self.begin();
        for mut block in std::mem::take(&mut self.held) {
            let body = std::mem::take(&mut block.body);
            self.open(block);
            self.grow(Text(&body));
        }
        self.close();
        if self.streaming {
            self.writer.end(&self.answer, &mut self.frames);
        }
    }

    fn begin(&mut self) {
        if !std::mem::replace(&mut self.begun, true) && self.streaming {
            self.writer.begin(&self.answer, &mut self.frames);
        }
    }

    fn current(&self) -> Option<&Block> {
        self.answer.blocks.last().filter(|_| self.open)
    }

    /// Whether a new block would cut into a call whose arguments may still be coming.
    fn must_wait(&self) -> bool {
        let unfinished = |block: &Block| block.kind.is_call() && Text(&block.body).as_object().is_none();
        !self.held.is_empty() || self.current().is_some_and(unfinished)
    }

    fn text(&mut self, kind: BlockKind, text: Text<'_>, recap: bool) {
        let heard = self.heard.contains(&kind);
        if text.is_empty() || recap && heard {
            return;
        }
        if !recap && !heard {
            self.heard.push(kind);
        }
        if self.current().is_some_and(|block| block.kind == kind) {
            self.grow(text);
        } else if self.must_wait() {
            self.kept_bytes += text.0.len();
            match self.held.last_mut().filter(|block| block.kind == kind && block.seal.is_empty()) {
                Some(block) => block.body.extend_from_slice(text.0),
                None => self.held.push(Block { kind, body: text.0.into(), ..Block::default() }),
            }
        } else {
            self.open(Block { kind, ..Block::default() });
            self.grow(text);
        }
    }

    fn seal(&mut self, seal: Seal<'_>) {
        let wrapped = seal.wrap(self.issuer);
        self.kept_bytes += wrapped.len();
        let takes_it = |block: &&mut Block| {
            block.kind == BlockKind::Thought && block.seal.is_empty() && seal.kind != SealKind::Redacted
        };
        let alone = |seal| Block { kind: BlockKind::Thought, seal, ..Block::default() };
        if let Some(block) = self.held.last_mut().filter(takes_it) {
            block.seal = wrapped;
        } else if let Some(block) = self.answer.blocks.last_mut().filter(takes_it).filter(|_| self.open) {
            block.seal = wrapped;
            self.close();
        } else if self.must_wait() {
            self.held.push(alone(wrapped));
        } else {
            self.open(alone(wrapped));
            self.close();
        }
    }

    fn call(&mut self, piece: &CallPiece<'_>, recap: bool) {
        // Some providers give no slot, or the same slot to every call.
        let known = self.calls.iter().rposition(|call| match (piece.slot, piece.id.filled()) {
            (_, Some(id)) if !piece.name.is_empty() => call.slot == piece.slot && call.id == id.0,
            (None, _) => piece.name.is_empty(),
            (slot, _) => call.slot == slot,
        });
        if known.is_none() {
            if piece.id.is_empty() && piece.name.is_empty() {
                return;
            }
            let place = self.start_call(piece);
            self.calls.push(SeenCall { slot: piece.slot, id: piece.id.0.into(), place, has_arguments: false });
        }
        let position = known.unwrap_or(self.calls.len().saturating_sub(1));
        let Some(call) = self.calls.get_mut(position).filter(|call| !(recap && call.has_arguments)) else { return };
        let mut escaped = Vec::new();
        if let Some(object) = piece.arguments.0.filter(|arguments| arguments.is_object()) {
            escape(&compact(object), &mut escaped);
        }
        let arguments = piece.arguments.text().or(Text(&escaped));
        call.has_arguments |= !arguments.is_empty();
        match call.place {
            Place::Live(index) if self.open && index == self.answer.position() => self.grow(arguments),
            Place::Held(index) => {
                let Some(block) = self.held.get_mut(index) else { return };
                self.kept_bytes += arguments.0.len();
                block.body.extend_from_slice(arguments.0);
                if block.name.is_empty() {
                    self.kept_bytes += piece.name.0.len();
                    name_call(block, piece.name, &self.aliases);
                }
            }
            // Only white space can follow arguments that were already whole.
            Place::Live(_) | Place::Dropped => {}
        }
    }

    fn start_call(&mut self, piece: &CallPiece<'_>) -> Place {
        self.kept_bytes += piece.id.0.len() + piece.name.0.len();
        if self.one_call && !self.calls.is_empty() {
            return Place::Dropped;
        }
        let call_id = match piece.id.is_empty() || self.calls.iter().any(|call| call.id == piece.id.0) {
            true => format!("call_{}{}", self.answer.nonce, self.calls.len()).into(),
            false => CallIds::Plain.fit(piece.id).into_owned(),
        };
        let mut block = Block { call_id, ..Block::default() };
        name_call(&mut block, piece.name, &self.aliases);
        if piece.name.is_empty() || self.must_wait() {
            self.held.push(block);
            return Place::Held(self.held.len() - 1);
        }
        self.open(block);
        Place::Live(self.answer.position())
    }

    fn open(&mut self, block: Block) {
        self.begin();
        self.close();
        self.answer.blocks.push(block);
        self.open = true;
        if let Some(block) = self.answer.blocks.last().filter(|_| self.streaming) {
            self.writer.open(&self.answer, block, &mut self.frames);
        }
    }

    fn grow(&mut self, text: Text<'_>) {
        let Some(block) = self.answer.blocks.last_mut() else { return };
        if block.kind != BlockKind::Text || !self.streaming || self.writer.repeats_text() {
            self.kept_bytes += text.0.len();
            block.body.extend_from_slice(text.0);
        }
        // A custom tool's input is inside the arguments, and is taken out when they are whole.
        if block.kind != BlockKind::CustomCall {
            self.send(text);
        }
    }

    fn send(&mut self, text: Text<'_>) {
        if let Some(block) = self.answer.blocks.last().filter(|_| self.streaming && !text.is_empty()) {
            self.writer.delta(&self.answer, block, text, &mut self.frames);
        }
    }

    fn close(&mut self) {
        let was_open = std::mem::take(&mut self.open);
        let Some(block) = self.answer.blocks.last_mut().filter(|_| was_open) else { return };
        match block.kind {
            BlockKind::Thought if block.seal.is_empty() => block.seal = Seal::default().wrap(self.issuer),
            BlockKind::Call if block.body.is_empty() && self.answer.stop != Stop::Length => self.grow(Text(b"{}")),
            BlockKind::CustomCall => {
                let input = custom_input(Text(&block.body)).unwrap_or_else(|| block.body.clone());
                block.body.clone_from(&input);
                self.send(Text(&input));
            }
            _ => {}
        }
        if let Some(block) = self.answer.blocks.last().filter(|_| self.streaming) {
            self.writer.close(&self.answer, block, &mut self.frames);
        }
    }
}

fn name_call(block: &mut Block, wire_name: Text<'_>, aliases: &[Alias]) {
    let alias = aliases.iter().find(|alias| alias.wire_name == wire_name.0);
    block.kind = if alias.is_some_and(|alias| alias.freeform) { BlockKind::CustomCall } else { BlockKind::Call };
    block.name = alias.map_or(wire_name.0, |alias| &alias.name).into();
    block.namespace = alias.map(|alias| alias.namespace.clone()).unwrap_or_default();
}

fn custom_input(arguments: Text<'_>) -> Option<Vec<u8>> {
    let object = arguments.as_object()?;
    Some(Text::of(Field::of(Json::trusted(object.trim().as_bytes())).get("input").0?)?.0.into())
}

/// A detail without its text, which the client keeps as the thought.
fn pack(detail: Json<'_>) -> String {
    let mut kept = b"{".to_vec();
    detail
        .members()
        .filter(|(key, _)| *key != b"text")
        .for_each(|(key, value)| item!(&mut kept, Text(key), ":", value));
    kept.push(b'}');
    BASE64_STANDARD.encode(kept)
}
