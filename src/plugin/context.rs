//! What a hook can see and do.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use smallvec::SmallVec;

use super::{Conversation, Event, Instance, Output, Result, Role};
use crate::call::{Answer, Body, Call, Caller};
use crate::config::Priority;
use crate::wire::fault::ProviderError;
use crate::wire::request::Edit;
use crate::wire::{ApiError, Endpoint, Request};

pub(super) type State = Option<Box<dyn Any + Send + Sync>>;

/// What the plugins of one request have asked for, together.
#[derive(Default)]
pub(super) struct Effects {
    pub headers: HeaderMap,
    pub uncacheable: bool,
    /// The plugins, by id, that have named what they add after a miss.
    pub versioned: SmallVec<[usize; 2]>,
    /// Whether the request has been replaced since this was last cleared.
    pub edited: bool,
    pub sent: bool,
    pub answers: u32,
    pub rehearsal: bool,
    /// Whether the answer under review is a plugin's own.
    pub authored: bool,
    pub transcript: Output,
}

pub struct Context<'a> {
    pub(super) call: &'a mut Call,
    pub(super) effects: &'a mut Effects,
    pub(super) state: &'a mut State,
    pub(super) instance: &'a Instance,
}

impl Context<'_> {
    /// As the plugins have left it. Once content has been sent the body is freed, and only `model` and `stream`
    /// remain: keep what later hooks need in [`Self::state`].
    pub fn request(&self) -> &Request {
        &self.call.request
    }

    pub fn conversation(&self) -> Conversation<'_> {
        Conversation::of(&self.call.request)
    }

    /// Makes all of the edits, or on an error none.
    pub fn apply(&mut self, edits: impl IntoIterator<Item = Edit>) -> Result<()> {
        let mut request = self.call.request.clone();
        edits.into_iter().try_for_each(|edit| request.edit(edit))?;
        self.replace_request(request)
    }

    /// Sets a top-level field. A new `model` is a change of route.
    pub fn set(&mut self, field: &str, value: impl serde::Serialize) -> Result<()> {
        self.apply([Edit::set(field.to_owned(), serde_json::to_vec(&value)?)])
    }

    pub fn replace_request(&mut self, request: Request) -> Result<()> {
        let shape = |request: &Request| (request.endpoint(), request.facts().stream);
        if shape(&request) != shape(&self.call.request) {
            return Err(
                "`stream` and the endpoint cannot be changed, since the client expects what it asked for".into()
            );
        }
        (self.call.request, self.effects.edited) = (request, true);
        Ok(())
    }

    /// A header of the client's.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.call.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    pub fn caller(&self) -> &Arc<Caller> {
        &self.call.caller
    }

    /// The call itself, for its journal, its deadline and the like.
    pub fn call_details(&self) -> &Call {
        self.call
    }

    /// This plugin's state for this request, from hook to hook and across retries.
    pub fn state<T: Any + Default + Send + Sync>(&mut self) -> &mut T {
        if !self.state.as_ref().is_some_and(|state| state.is::<T>()) {
            *self.state = None;
        }
        let state = self.state.get_or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().unwrap_or_else(|| unreachable!("a state of any other type has just been dropped"))
    }

    /// Sets a header of the response, unless that has been sent.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<()> {
        let name = HeaderName::try_from(name)?;
        if matches!(name.as_str(), "content-length" | "content-encoding" | "transfer-encoding" | "connection") {
            return Err(format!("the header `{name}` is the gateway's to set").into());
        }
        self.effects.headers.insert(name, HeaderValue::from_bytes(value.as_bytes())?);
        Ok(())
    }

    /// A header that a plugin has set, until the response begins.
    pub fn response_header(&self, name: &str) -> Option<&HeaderValue> {
        self.effects.headers.get(name)
    }

    /// Says what the plugin did, in the access log. It must hold no prompt, answer or secret.
    pub fn note(&self, note: impl Into<String>) {
        const MAX_NOTES: usize = 32;
        const MAX_BYTES: usize = 256;
        let (mut note, mut entry) = (note.into(), self.call.journal.entry());
        note.truncate(note.floor_char_boundary(MAX_BYTES));
        if entry.notes.len() < MAX_NOTES {
            entry.notes.push(format!("{}: {note}", self.instance.name));
        }
    }

    /// The call's place in a provider's queue.
    pub fn set_priority(&mut self, priority: Priority) {
        self.call.priority = priority;
    }

    /// Adds a name by which the cached answer can be purged. In `on_complete` it is too late.
    pub fn tag_cache(&mut self, tag: &str) {
        self.call.cache.tags.push(tag.into());
    }

    /// Adds to the cache key whatever decides the answer and is not in the request, such as the version of the context
    /// that `on_miss` will add. For `on_request`: later, the key has been made, so the answer is kept out of the cache.
    pub fn vary_cache(&mut self, version: &str) {
        self.effects.versioned.push(self.instance.id);
        self.call.cache.key_material.push(format!("{}={version}", self.instance.name).into());
    }

    /// From `on_request`, the cache is not looked at either. An answer whose text a plugin has changed is kept out already.
    pub fn keep_out_of_cache(&mut self) {
        self.effects.uncacheable = true;
    }

    /// Whether content has gone to the client, after which there can be no other answer.
    pub fn has_sent(&self) -> bool {
        self.effects.sent
    }

    /// Counts the answers that plugins have been shown. When it changes, there has been a retry, and what was kept
    /// about the last answer's events is stale.
    pub fn answer_number(&self) -> u32 {
        self.effects.answers
    }

    /// Whether the answer comes from a plugin, such as a guard that has turned the request away.
    pub fn is_plugins_answer(&self) -> bool {
        self.effects.authored
    }

    /// The answer so far, as the ordinary plugins left it. For a plugin with [`Hooks::TRANSCRIPT`](super::Hooks) and
    /// `LAST`, it includes the event at hand.
    pub fn transcript(&self) -> &Output {
        &self.effects.transcript
    }

    /// Only ever true for a plugin that [handles that itself](super::Plugin::handles_skip).
    pub fn is_skipped(&self) -> bool {
        self.instance.is_skipped()
    }

    /// True in `tokenweir explain`, where a plugin should change nothing outside the request.
    pub fn is_rehearsal(&self) -> bool {
        self.effects.rehearsal
    }

    /// Calls the route for the request's model, as the same tenant, who pays for it and must be allowed it. The
    /// plugins that are waiting for the call do not run on it.
    pub async fn call(&self, request: Request) -> Result<Answer, ApiError> {
        let mut call = self.call.nested(request)?;
        call.calling_plugins.push(self.instance.id);
        Ok(self.call.gateway.call(call).await)
    }

    /// A plain chat call to the route for `model`.
    pub async fn ask(&self, model: &str, messages: &[(Role, &str)], max_tokens: Option<u64>) -> Result<Output> {
        let messages: Vec<_> = messages.iter().map(|(role, text)| json!({"role": role, "content": text})).collect();
        let mut body = json!({"model": model, "messages": messages});
        if let Some(max_tokens) = max_tokens {
            body["max_tokens"] = max_tokens.into();
        }
        let answer = self.call(Request::parse(Endpoint::Chat, body.to_string().into())?).await?;
        let Body::Whole(body) = answer.body else { return Err("the route answered with a stream".into()) };
        if !answer.status.is_success() {
            let ProviderError { message, .. } = ProviderError::from_status(answer.status, &body);
            return Err(format!("the route for `{model}` answered {}: {message}", answer.status.as_u16()).into());
        }
        Ok(Output { events: vec![Event::from_body(Endpoint::Chat, body)?] })
    }
}
