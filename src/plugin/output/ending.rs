//! Ends a stream early, with the events that its dialect's SDKs wait for.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Recaps;
use super::event::{Event, members_but, named_frame};
use crate::plugin::Kind;
use crate::wire::json::{Json, quote};
use crate::wire::{Class, Dialect, Endpoint};

/// Follows the events that are sent.
#[derive(Default)]
pub struct Ending {
    first: Option<Event>,
    /// The event that opened each slot that is still open.
    open: BTreeMap<u32, Event>,
    /// The finished items of a response.
    items: Vec<String>,
    stopped: bool,
    sequence: u64,
}

impl Ending {
    pub fn follow(&mut self, event: &Event, rendered: &Bytes) {
        if self.first.is_none() && !event.data.is_empty() {
            self.first = Some(event.clone());
        }
        self.sequence += 1;
        self.stopped |= event.stop.is_some();
        if let Some(slot) = event.opens {
            self.open.entry(slot).or_insert_with(|| event.clone());
        }
        for slot in &event.closes {
            if event.endpoint.dialect() == Dialect::Responses {
                let sent = Event::from_frame(event.endpoint, event.class, rendered.clone()).ok();
                let Some(item) = sent.as_ref().and_then(|sent| sent.json().get("item")) else { continue };
                self.items.push(String::from_utf8_lossy(item.raw()).into_owned());
            }
            self.open.remove(slot);
        }
    }

    pub fn frames(&mut self, endpoint: Endpoint, recaps: &Recaps) -> Vec<(Class, Bytes)> {
        let (mut frames, last): (Vec<_>, _) = match endpoint.dialect() {
            Dialect::Responses => self.responses(recaps),
            Dialect::Anthropic => {
                let stops =
                    self.open.keys().map(|slot| named_frame("content_block_stop", &format!(r#""index":{slot}"#)));
                let reason = r#""delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":0}"#;
                let reason = (!self.stopped).then(|| named_frame("message_delta", reason));
                (stops.chain(reason).collect(), named_frame("message_stop", ""))
            }
            _ => {
                let nothing = if endpoint == Endpoint::Completions { r#""text":"""# } else { r#""delta":{}"# };
                let stops = self.open.iter().map(|(slot, opening)| opening.chunk(*slot, nothing, r#""stop""#));
                (stops.collect(), Bytes::from_static(b"data: [DONE]\n\n"))
            }
        };
        frames.drain(..).map(|frame| (Class::Content, frame)).chain([(Class::End, last)]).collect()
    }

    fn responses(&mut self, recaps: &Recaps) -> (Vec<Bytes>, Bytes) {
        let mut frames = Vec::new();
        for (slot, opening) in &self.open {
            // Half a tool call or half a thought is of no use to the client.
            let texts = recaps.sent(*slot).filter(|(lane, _)| lane.kind == Kind::Text);
            let part = |(_, text)| format!(r#"{{"type":"output_text","annotations":[],"text":{}}}"#, quote(text));
            let parts: Vec<_> = texts.map(part).collect();
            let Some(item) = opening.json().get("item").filter(|_| !parts.is_empty()) else { continue };
            let kept = members_but(item, &["status", "content"]);
            let item = format!(r#"{{{kept}"status":"completed","content":[{}]}}"#, parts.join(","));
            let done = format!(r#""sequence_number":{},"output_index":{slot},"item":{item}"#, self.sequence);
            frames.push(named_frame("response.output_item.done", &done));
            self.items.push(item);
            self.sequence += 1;
        }
        let response =
            self.first.as_ref().and_then(|first| first.json().get("response")).unwrap_or(Json::trusted(b"{}"));
        let (kept, output) = (members_but(response, &["status", "output"]), self.items.join(","));
        let response = format!(r#"{{{kept}"status":"completed","output":[{output}]}}"#);
        (
            frames,
            named_frame("response.completed", &format!(r#""sequence_number":{},"response":{response}"#, self.sequence)),
        )
    }
}
