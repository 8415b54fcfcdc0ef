//! Rewrites text that arrives in pieces, keeping back only the end that cannot be judged yet.

use super::Output;
use super::event::{Event, Form, Lane};
use crate::plugin::Result;

/// What to do with the text at hand.
pub struct Rewrite {
    /// How many of its bytes are settled. The rest comes again, with the next piece behind it.
    pub settled: usize,
    /// What to send in place of those bytes, if it differs.
    pub replacement: Option<String>,
}

/// Keep one in the request's state. `S` is whatever the rewriter remembers about a lane.
#[derive(Default)]
pub struct Holdback<S = ()> {
    lanes: Vec<Pending<S>>,
}

struct Pending<S> {
    lane: Lane,
    text: String,
    state: S,
    /// The pattern for an event that carries the lane's last text.
    model: Event,
}

impl<S: Default> Holdback<S> {
    /// Passes the event's texts through `rewrite`, whose last argument says that the lane ends, so that all must be
    /// settled. What is left of a lane that has ended is added to `before`, as an event of its own.
    pub fn rewrite(
        &mut self,
        event: &mut Event,
        before: &mut Output,
        mut rewrite: impl FnMut(Lane, &mut S, &str, bool) -> Rewrite,
    ) -> Result<()> {
        for position in 0..event.texts.len() {
            let (lane, form) = (event.texts[position].lane, event.texts[position].form);
            if form != Form::Piece {
                let text = &mut event.texts[position];
                let new = (form == Form::Whole).then(|| rewrite(lane, &mut S::default(), text.get(), true).replacement);
                new.flatten().into_iter().for_each(|new| text.set(new));
                continue;
            }
            let ends = event.ends(lane) && !event.texts.iter().skip(position + 1).any(|later| later.lane == lane);
            let known = self.lanes.iter().position(|pending| pending.lane == lane).unwrap_or_else(|| {
                self.lanes.push(Pending { lane, text: String::new(), state: S::default(), model: event.clone() });
                self.lanes.len() - 1
            });
            let (pending, text) = (&mut self.lanes[known], &mut event.texts[position]);
            pending.text.push_str(text.get());
            let (new, edited) = pending.settle(ends, &mut rewrite);
            text.edited |= edited;
            text.put(new);
        }
        for mut pending in self.lanes.extract_if(.., |pending| event.ends(pending.lane)) {
            if !pending.text.is_empty() {
                let (rest, edited) = pending.settle(true, &mut rewrite);
                let mut sequel = pending.model.sequel(pending.lane, &rest)?;
                sequel.texts.iter_mut().for_each(|text| text.edited = edited);
                before.events.push(sequel);
            }
        }
        Ok(())
    }
}

impl<S> Pending<S> {
    fn settle(&mut self, ends: bool, rewrite: &mut impl FnMut(Lane, &mut S, &str, bool) -> Rewrite) -> (String, bool) {
        let Rewrite { settled, replacement } = rewrite(self.lane, &mut self.state, &self.text, ends);
        let settled = if ends { self.text.len() } else { self.text.floor_char_boundary(settled) };
        let (old, edited) = (self.text.drain(..settled), replacement.is_some());
        (replacement.unwrap_or_else(|| old.as_str().to_owned()), edited)
    }
}
