//! Takes out of a Responses request what we made up for another vendor's answer: a real provider would look it up.

use super::compaction::{INTRODUCTION, summary};
use crate::wire::Request;
use crate::wire::request::Edit;
use crate::wire::shared::Text;
use crate::wire::shared::read::Field;
use crate::wire::shared::seal::{Seal, is_marked};
use crate::wire::shared::write::{Raw, item, put};

pub fn adapt(request: &Request, edits: &mut Vec<Edit>) {
    let Some(input) = request.get("input").filter(|input| input.is_array() && is_marked(input.raw())) else { return };
    let (mut out, mut changed) = (b"[".to_vec(), false);
    for original in input.items() {
        let [id, sealed] = Field::of(original).pick(&["id", "encrypted_content"]);
        if let Some(text) = summary(sealed.text()) {
            changed = true;
            item!(&mut out, r#"{"type":"message","role":"user","content":""#, Raw(INTRODUCTION.0), Raw(text.0), "\"}");
        } else if Seal::open(sealed.text()).is_some() || id.word().starts_with(b"rs_") && is_marked(id.word()) {
            changed = true;
        } else if is_marked(id.word()) {
            changed = true;
            item!(&mut out, "{");
            for (key, value) in original.members().filter(|(key, _)| *key != b"id") {
                item!(&mut out, Text(key), ":", value);
            }
            put!(&mut out, "}");
        } else {
            item!(&mut out, original);
        }
    }
    if changed {
        put!(&mut out, "]");
        edits.push(Edit::set("input", out));
    }
}
