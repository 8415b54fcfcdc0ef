//! Responses says everything again in its `.done` and `completed` events. Plugins see each text once, and the
//! repeats are made to agree with what they let through.

use super::event::{Event, Form, Lane};

#[derive(Default)]
pub struct Recaps {
    lanes: Vec<Said>,
}

struct Said {
    lane: Lane,
    received: String,
    sent: String,
}

impl Recaps {
    /// Hides the repeats in an event that has just arrived. They are known by their text, since some providers number
    /// the items of the final response differently. Any other text stays in sight.
    pub fn receive(&mut self, event: &mut Event) {
        for text in &mut event.texts {
            let same = self.lanes.iter().filter(|said| text.form == Form::Whole && said.received == text.value);
            match same.max_by_key(|said| (said.lane == text.lane, said.lane.kind == text.lane.kind)) {
                Some(said) if said.lane == text.lane || event.class == crate::wire::Class::End => {
                    text.form = Form::Recap(said.lane);
                }
                _ => text.add_to(&mut self.lane(text.lane).received),
            }
        }
    }

    /// Brings the repeats of an event that is about to be sent up to date.
    pub fn send(&mut self, event: &mut Event) {
        for text in &mut event.texts {
            match text.form {
                Form::Recap(lane) => text.put(self.lane(lane).sent.clone()),
                _ => text.add_to(&mut self.lane(text.lane).sent),
            }
        }
    }

    /// What has been sent in a slot.
    pub(super) fn sent(&self, slot: u32) -> impl Iterator<Item = (Lane, &str)> {
        self.lanes.iter().filter(move |said| said.lane.slot == slot).map(|said| (said.lane, said.sent.as_str()))
    }

    fn lane(&mut self, lane: Lane) -> &mut Said {
        let position = self.lanes.iter().rposition(|said| said.lane == lane).unwrap_or_else(|| {
            self.lanes.push(Said { lane, received: String::new(), sent: String::new() });
            self.lanes.len() - 1
        });
        &mut self.lanes[position]
    }
}
