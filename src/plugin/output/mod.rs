//! An answer's events and texts, the same for every dialect. A plain answer is one event.

mod ending;
mod event;
mod holdback;
mod read;
mod recap;

pub(super) use ending::Ending;
pub use event::{Event, Lane, Stop, Text};
pub use holdback::{Holdback, Rewrite};
pub(super) use recap::Recaps;

use super::Kind;

/// A run of events: a whole answer, or what a plugin holds of one.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    /// For [`Output::set`].
    pub lane: Lane,
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl Output {
    /// Each lane's text so far, in the order in which they began.
    pub fn lanes(&self) -> Vec<(Lane, String)> {
        let mut lanes: Vec<(Lane, String)> = Vec::new();
        for text in self.events.iter().flat_map(Event::texts) {
            match lanes.iter_mut().rfind(|(lane, _)| *lane == text.lane) {
                Some((_, all)) => text.add_to(all),
                None => lanes.push((text.lane, text.get().to_owned())),
            }
        }
        lanes
    }

    /// All the text of one kind.
    pub fn all(&self, kind: Kind) -> String {
        self.lanes().into_iter().filter(|(lane, _)| lane.kind == kind).map(|(_, text)| text).collect()
    }

    /// What the user would read.
    pub fn text(&self) -> String {
        self.all(Kind::Text)
    }

    pub fn tool_calls(&self) -> Vec<ToolCall> {
        let mut calls: Vec<ToolCall> = Vec::new();
        for piece in self.events.iter().flat_map(Event::calls) {
            match calls.iter_mut().rfind(|call| call.lane == piece.lane) {
                // Some providers send a name in fragments, and others send all of it again.
                Some(call) if call.name != piece.name => call.name += &piece.name,
                Some(_) => {}
                None => calls.push(piece.clone()),
            }
        }
        for (lane, text) in self.lanes() {
            if let Some(call) = calls.iter_mut().find(|call| call.lane == lane) {
                call.arguments = text;
            }
        }
        calls
    }

    /// Why the model stopped, once it has said.
    pub fn stop(&self) -> Option<Stop> {
        self.events.iter().find_map(Event::stop)
    }

    /// Replaces a lane's text. Returns false if these events have none to replace.
    pub fn set(&mut self, lane: Lane, text: &str) -> bool {
        event::replace(self.events.iter_mut().flat_map(Event::texts_mut).filter(|text| text.lane == lane), text)
    }

    /// Replaces what the user would read. Returns false if these events have none to replace.
    pub fn set_text(&mut self, text: &str) -> bool {
        let texts = self.events.iter_mut().flat_map(Event::texts_mut);
        event::replace(texts.filter(|text| text.lane.kind == Kind::Text), text)
    }
}
