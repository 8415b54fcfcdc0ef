//! A target's `set` and `drop`, on a request that is translated.

use std::time::SystemTime;

use super::{Target, Translated, Unsupported};
use crate::wire::Request;
use crate::wire::json::Json;
use crate::wire::request::{Edit, OUTPUT_CAP_FIELDS};
use crate::wire::shared::Text;
use crate::wire::shared::write::{Quoted, Raw, item, put};

/// Settings that mean the same to every vendor, and so are translated like the client's own.
const PORTABLE: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "stop",
    "frequency_penalty",
    "presence_penalty",
    "parallel_tool_calls",
    "reasoning_effort",
    "user",
];

/// Like [`super::request`]. A field is dropped from both bodies. One that is set, and is not portable, is taken to
/// be in the provider's dialect.
pub fn edited(
    request: &Request,
    edits: &[Edit],
    target: &Target<'_>,
    now: SystemTime,
) -> Result<Translated, Unsupported> {
    let edits = edits.iter().filter(|edit| edit.field != "model");
    if edits.clone().next().is_none() {
        return super::request(request, target, now);
    }
    let (portable, native): (Vec<_>, Vec<_>) =
        edits.partition(|edit| edit.value.is_some() && PORTABLE.contains(&&*edit.field));
    let sets_cap = portable.iter().any(|edit| OUTPUT_CAP_FIELDS.contains(&&*edit.field));
    let replaced = OUTPUT_CAP_FIELDS.iter().filter(|_| sets_cap).map(|field| Edit::remove(*field));
    let removed = replaced.chain(native.iter().filter(|edit| edit.value.is_none()).map(|edit| (*edit).clone()));

    let mut changed = request.clone();
    for edit in removed.filter(|edit| request.get(&edit.field).is_some()).chain(portable.into_iter().cloned()) {
        let refused = Unsupported::new(&edit.field);
        changed.edit(edit).map_err(|_| refused)?;
    }
    let mut translated = super::request(&changed, target, now)?;
    if !native.is_empty() {
        translated.body = apply(&translated.body, &native).into();
    }
    Ok(translated)
}

fn apply(body: &[u8], edits: &[&Edit]) -> Vec<u8> {
    let mut out = Vec::with_capacity(body.len() + 64);
    put!(&mut out, "{");
    for (key, value) in Json::trusted(body).members() {
        if edits.iter().all(|edit| edit.field.as_bytes() != key) {
            item!(&mut out, Text(key), ":", value);
        }
    }
    for (field, value) in edits.iter().filter_map(|edit| Some((&edit.field, edit.value.as_ref()?))) {
        item!(&mut out, Quoted(field.as_bytes()), ":", Raw(value));
    }
    put!(&mut out, "}");
    out
}
