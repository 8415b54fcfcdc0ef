//! Applies edits to a body by splicing: every byte outside an edited field stays as the client sent it.

use std::borrow::Cow;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Request;
use super::index::same_field;
use crate::wire::json::{self, Json};

/// Sets or removes one top-level field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub field: Cow<'static, str>,
    /// JSON text, or `None` to remove the field.
    pub value: Option<Bytes>,
}

impl Edit {
    pub fn set(field: impl Into<Cow<'static, str>>, json: impl Into<Bytes>) -> Self {
        Self { field: field.into(), value: Some(json.into()) }
    }

    pub fn remove(field: impl Into<Cow<'static, str>>) -> Self {
        Self { field: field.into(), value: None }
    }

    /// Asks for a stream's usage chunk, keeping the other `options`.
    pub fn include_usage(options: Option<Json<'_>>) -> Self {
        let Some(options) = options.filter(|options| !options.is_blank()) else {
            return Self::set("stream_options", r#"{"include_usage":true}"#);
        };
        let mut merged = b"{".to_vec();
        for (key, value) in options.members().filter(|(key, _)| *key != b"include_usage") {
            merged.extend([b"\"", key, b"\":", value.raw(), b","].concat());
        }
        merged.extend(br#""include_usage":true}"#);
        Self::set("stream_options", merged)
    }
}

/// A body in pieces, most of them views of the original, ready for a vectored write.
#[derive(Clone, Debug, Default)]
pub struct Rendered(SmallVec<[Bytes; 4]>);

impl Rendered {
    pub fn pieces(&self) -> &[Bytes] {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    pub fn into_bytes(self) -> Bytes {
        match self.0.as_slice() {
            [whole] => whole.clone(),
            pieces => pieces.concat().into(),
        }
    }
}

impl From<Bytes> for Rendered {
    fn from(body: Bytes) -> Self {
        Self(SmallVec::from_elem(body, 1))
    }
}

impl Request {
    /// The body with the request's own edits, and then `extra`, applied. Of two edits to a field the later wins.
    pub fn render(&self, extra: &[&Edit]) -> Rendered {
        if self.edits.is_empty() && extra.is_empty() {
            return self.body.clone().into();
        }
        let mut edits: SmallVec<[(&Edit, bool); 4]> = SmallVec::new();
        for edit in self.edits.iter().chain(extra.iter().copied()) {
            edits.retain(|(earlier, _)| !same_field(&earlier.field, &edit.field));
            edits.push((edit, false));
        }

        let mut out = Splice { body: &self.body, pieces: SmallVec::new(), copied: 0 };
        let (mut previous_end, mut any_kept) = (0, false);
        for member in &self.index.members {
            let key = json::unescape(member.key(&self.body)).unwrap_or_default();
            let key_start = member.key.start - 1;
            if !any_kept && previous_end > 0 {
                out.replace(previous_end, key_start, None);
            }
            match edits.iter_mut().find(|(edit, _)| same_field(&edit.field, &key)) {
                None => any_kept = true,
                Some((Edit { field, value: Some(value) }, applied @ false)) if *field == key => {
                    out.replace(member.value.start, member.value.end, Some(value.clone()));
                    (*applied, any_kept) = (true, true);
                }
                // Removed, or a second copy or another spelling that could override ours.
                Some(_) => out.replace(if any_kept { previous_end } else { key_start }, member.value.end, None),
            }
            previous_end = member.value.end;
        }

        let mut added = Vec::new();
        for (edit, _) in edits.iter().filter(|(_, applied)| !applied) {
            let Some(value) = &edit.value else { continue };
            if std::mem::replace(&mut any_kept, true) {
                added.push(b',');
            }
            added.extend(json::quote(&edit.field).bytes().chain(*b":"));
            added.extend_from_slice(value);
        }
        if !added.is_empty() {
            out.replace(previous_end, previous_end, Some(added.into()));
        }
        out.replace(self.body.len(), self.body.len(), None);
        Rendered(out.pieces)
    }
}

struct Splice<'a> {
    body: &'a Bytes,
    pieces: SmallVec<[Bytes; 4]>,
    copied: usize,
}

impl Splice<'_> {
    /// Calls must come in the order of the body.
    fn replace(&mut self, start: usize, end: usize, with: Option<Bytes>) {
        if start > self.copied {
            self.pieces.push(self.body.slice(self.copied..start));
        }
        self.pieces.extend(with);
        self.copied = end;
    }
}
