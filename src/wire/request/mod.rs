//! A client's request: its bytes, spans into them from one pass, and a list of edits.

mod index;
mod render;
mod survey;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use bytes::Bytes;
pub use index::{Facts, OUTPUT_CAP_FIELDS};
use index::{Index, same_field};
pub use render::{Edit, Rendered};
pub use survey::state_refs;

use super::json::{self, Json};
use super::{ApiError, Endpoint};

#[derive(Clone, Debug)]
pub struct Request {
    endpoint: Endpoint,
    body: Bytes,
    index: Index,
    edits: Vec<Edit>,
    /// A compaction's `input` as the client sent it, once the body has been rewritten.
    sent_input: Option<Bytes>,
}

impl Request {
    /// Checks and indexes a body. It is refused if a provider could read its policy fields differently than we do.
    pub fn parse(endpoint: Endpoint, body: Bytes) -> Result<Self, ApiError> {
        let index = Index::build(endpoint, &body)?;
        Ok(Self { endpoint, body, index, edits: Vec::new(), sent_input: None })
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    /// What routing and limits need to know. Always reflects the edits.
    pub fn facts(&self) -> &Facts {
        &self.index.facts
    }

    /// A top-level field, as edited. `null` counts as missing.
    pub fn get(&self, name: &str) -> Option<Json<'_>> {
        let value = match self.edits.iter().rfind(|edit| edit.field == name) {
            Some(edit) => edit.value.as_deref()?,
            None => self.index.members.iter().rfind(|member| member.is_named(&self.body, name))?.value(&self.body),
        };
        Some(Json::trusted(value)).filter(|value| !value.is_null())
    }

    /// For a compaction, which hands some of it back: the `input` without what plugins have added.
    pub(super) fn sent_input(&self) -> Option<Json<'_>> {
        self.sent_input.as_deref().map(Json::trusted).or_else(|| self.get("input"))
    }

    /// Every top-level field, as edited.
    pub fn fields(&self) -> impl Iterator<Item = (Cow<'_, str>, Json<'_>)> {
        let kept =
            self.original_fields().filter(|(key, _)| !self.edits.iter().any(|edit| same_field(&edit.field, key)));
        let set =
            self.edits.iter().filter_map(|edit| Some((Cow::from(&*edit.field), Json::trusted(edit.value.as_ref()?))));
        kept.chain(set)
    }

    /// Sets or removes a top-level field for every later attempt. On an error the request is unchanged.
    pub fn edit(&mut self, edit: Edit) -> Result<(), ApiError> {
        if let Some(Err(error)) = edit.value.as_deref().map(Json::parse) {
            return Err(ApiError::bad_request(
                "invalid_json",
                format!("The new value of `{}` is {error}.", edit.field),
            ));
        }
        if index::bears_on_facts(&edit) {
            let sent = || Bytes::copy_from_slice(self.sent_input().map_or(b"null", Json::raw));
            let sent_input = (self.endpoint == Endpoint::Compact).then(sent);
            *self = Self { sent_input, ..Self::parse(self.endpoint, self.render(&[&edit]).into_bytes())? };
        } else {
            self.edits.retain(|earlier| !same_field(&earlier.field, &edit.field));
            self.edits.push(edit);
        }
        Ok(())
    }

    fn original_fields(&self) -> impl Iterator<Item = (Cow<'_, str>, Json<'_>)> {
        self.index.members.iter().map(|member| {
            (json::unescape(member.key(&self.body)).unwrap_or_default(), Json::trusted(member.value(&self.body)))
        })
    }
}
