//! Edits to a conversation. They splice: every byte outside them stays as the client sent it.

use std::collections::BTreeSet;

use super::{Conversation, Part, Role, field_names};
use crate::plugin::text::{decode, encode, span, splice};
use crate::wire::json::{Json, quote};
use crate::wire::request::Edit;
use crate::wire::{Dialect, Endpoint};

/// Positions are those of [`Conversation::messages`], and do not shift as edits are added.
pub struct Changes<'a> {
    conversation: &'a Conversation<'a>,
    texts: Vec<(&'a [u8], String)>,
    inserted: Vec<(usize, New)>,
    removed: BTreeSet<usize>,
}

enum New {
    Said(Role, String),
    Json(String),
}

impl<'a> Changes<'a> {
    pub(super) fn new(conversation: &'a Conversation<'a>) -> Self {
        Self { conversation, texts: Vec::new(), inserted: Vec::new(), removed: BTreeSet::new() }
    }

    pub fn replace(&mut self, part: &Part<'a>, text: impl Into<String>) {
        self.texts.push((part.value.raw(), text.into()));
    }

    /// Adds a message before the one at `position`, or at the end. Anthropic takes system text only ahead of the
    /// messages, so it goes there. A completion's prompt gets the text as a paragraph. Embeddings are left alone.
    pub fn insert(&mut self, position: usize, role: Role, text: impl Into<String>) {
        self.inserted.push((position, New::Said(role, text.into())));
    }

    /// Adds a message that is already written in the request's dialect.
    pub fn insert_json(&mut self, position: usize, json: impl Into<String>) {
        self.inserted.push((position, New::Json(json.into())));
    }

    pub fn remove(&mut self, position: usize) {
        self.removed.insert(position);
    }

    /// New values for the top-level fields that have changed.
    pub fn finish(mut self) -> Vec<Edit> {
        self.texts.reverse();
        self.texts.sort_by_key(|(old, _)| old.as_ptr());
        let Conversation { endpoint, system, others, .. } = self.conversation;
        let (system_name, list_name) = field_names(*endpoint);
        let goes_ahead =
            |(_, new): &mut _| endpoint.dialect() == Dialect::Anthropic && matches!(new, New::Said(Role::System, _));
        let ahead: Vec<_> = self.inserted.extract_if(.., goes_ahead).collect();

        let mut edits = Vec::new();
        if let Some(name) = system_name {
            let kept = system.filter(|_| !self.removed.contains(&0));
            match kept {
                _ if !ahead.is_empty() => edits.push(Edit::set(name, self.system_blocks(kept, &ahead))),
                None => edits.extend(system.map(|_| Edit::remove(name))),
                Some(kept) => edits.extend(self.edited(kept).map(|value| Edit::set(name, value))),
            }
        }
        edits.extend(self.list().map(|value| Edit::set(list_name, value)));
        edits.extend(others.iter().filter_map(|(name, other)| Some(Edit::set(*name, self.edited(other.json)?))));
        edits
    }

    /// `value` with the texts inside it replaced, if there are any.
    fn edited(&self, value: Json<'_>) -> Option<Vec<u8>> {
        let raw = value.raw();
        let first = self.texts.partition_point(|(old, _)| old.as_ptr() < raw.as_ptr());
        let mut inside = self.texts.iter().skip(first).map_while(|(old, new)| Some((span(raw, old)?, new))).peekable();
        inside.peek()?;
        let mut out = Vec::with_capacity(raw.len() + 64);
        splice(raw, inside, &mut out, |new, old, out| encode(new, old, out));
        Some(out)
    }

    fn current(&self, value: Json<'_>) -> Vec<u8> {
        self.edited(value).unwrap_or_else(|| value.raw().to_vec())
    }

    fn system_blocks(&self, kept: Option<Json<'_>>, added: &[(usize, New)]) -> Vec<u8> {
        let block = |text: &[u8]| [br#"{"type":"text","text":"#, text, b"}"].concat();
        let new = |first: bool| {
            let here = added.iter().filter(move |(position, _)| (*position == 0) == first);
            here.map(move |(_, New::Said(_, text) | New::Json(text))| block(quote(text).as_bytes()))
        };
        let old: Vec<_> = match kept.filter(|kept| !kept.is_blank()) {
            Some(text) if text.is_string() => vec![block(&self.current(text))],
            blocks => blocks.into_iter().flat_map(Json::items).map(|block| self.current(block)).collect(),
        };
        [&b"["[..], &new(true).chain(old).chain(new(false)).collect::<Vec<_>>().join(&b','), b"]"].concat()
    }

    fn list(&self) -> Option<Vec<u8>> {
        let Conversation { endpoint, messages, system, list, .. } = self.conversation;
        let first = usize::from(system.is_some());
        let reshaped = !self.inserted.is_empty() || self.removed.range(first..).next().is_some();
        if !reshaped || *endpoint == Endpoint::Embeddings {
            return self.edited((*list)?);
        }
        if *endpoint == Endpoint::Completions {
            return self.prompts((*list)?);
        }
        let new_at = |at: usize| {
            let here = self.inserted.iter().filter(move |(position, _)| (*position).clamp(first, messages.len()) == at);
            here.map(|(_, new)| match new {
                New::Said(Role::Tool, text) => said(Role::User, quote(text).as_bytes()),
                New::Said(role, text) => said(*role, quote(text).as_bytes()),
                New::Json(json) => json.clone().into_bytes(),
            })
        };
        let mut items = Vec::new();
        for (position, message) in messages.iter().enumerate().skip(first) {
            items.extend(new_at(position));
            if !self.removed.contains(&position) {
                let json = self.current(message.json);
                items.push(if message.json.is_string() { said(Role::User, &json) } else { json });
            }
        }
        items.extend(new_at(messages.len()));
        Some([&b"["[..], &items.join(&b','), b"]"].concat())
    }

    /// Each of a completion's prompts is a request of its own, so each gets all that is inserted.
    fn prompts(&self, list: Json<'_>) -> Option<Vec<u8>> {
        let messages = &self.conversation.messages;
        let new = |after: bool| {
            let here = self.inserted.iter().filter(move |(position, _)| (*position >= messages.len()) == after);
            here.map(|(_, New::Said(_, text) | New::Json(text))| text.clone())
        };
        let prompts = messages.iter().enumerate().filter(|(_, message)| message.json.is_string());
        let changes = prompts.filter_map(|(position, message)| {
            let current = self.current(message.json);
            let own = (!self.removed.contains(&position)).then(|| decode(Json::trusted(&current)));
            let paragraphs: Vec<_> = new(false).chain(own.map(String::from)).chain(new(true)).collect();
            Some((span(list.raw(), message.json.raw())?, paragraphs.join("\n\n")))
        });
        let mut out = Vec::new();
        splice(list.raw(), changes, &mut out, |new, old, out| encode(&new, old, out));
        Some(out)
    }
}

fn said(role: Role, content: &[u8]) -> Vec<u8> {
    [br#"{"role":""#, role.name().as_bytes(), br#"","content":"#, content, b"}"].concat()
}
