//! Keeps track of what a translation had to change or leave out, so that the client can be told.

use std::cell::{Cell, RefCell};

use super::write::member;
use super::{Entry, Prompt, Role};
use crate::wire::json::Json;

#[derive(Debug, Default)]
pub(super) struct Notes {
    /// For each sampling setting, whether it has been written as it was sent.
    carried: [Cell<bool>; 6],
    adjusted: RefCell<Vec<&'static str>>,
}

impl<'a> Prompt<'a> {
    fn sampling(&self) -> [(&'static str, Option<Json<'a>>); 6] {
        [
            ("temperature", self.temperature),
            ("top_p", self.top_p),
            ("top_k", self.top_k),
            ("seed", self.seed),
            ("frequency_penalty", self.frequency_penalty.filter(|penalty| penalty.as_f64() != Some(0.0))),
            ("presence_penalty", self.presence_penalty.filter(|penalty| penalty.as_f64() != Some(0.0))),
        ]
    }

    /// Writes a sampling setting. Any that is not written through here, with the client's own bytes, counts as adjusted.
    pub fn put_sampling(&self, out: &mut Vec<u8>, key: &str, value: Option<Json<'a>>) {
        let Some(written) = value else { return };
        for ((_, asked), carried) in self.sampling().iter().zip(&self.notes.carried) {
            if asked.is_some_and(|asked| std::ptr::eq(asked.raw(), written.raw())) {
                carried.set(true);
            }
        }
        member(out, key, value);
    }

    pub fn adjust_if(&self, changed: bool, name: &'static str) {
        if changed && !self.notes.adjusted.borrow().contains(&name) {
            self.notes.adjusted.borrow_mut().push(name);
        }
    }

    /// To be called with whether the provider is asked to reason.
    pub fn note_reasoning(&self, asked: bool) {
        self.adjust_if(!asked && self.thinking.is_some_and(|thinking| thinking.budget() > 0), "reasoning");
    }

    /// To be called when all system text is moved to the front.
    pub fn note_system_moved(&self) {
        let is_system = |entry: &&Entry<'_>| entry.role == Role::System;
        self.adjust_if(self.entries.iter().skip_while(is_system).any(|entry| is_system(&entry)), "system_position");
    }

    /// The names of what was adjusted, once the request has been written.
    pub fn adjusted(&self) -> Vec<&'static str> {
        let sampling = self.sampling().into_iter().zip(&self.notes.carried);
        let lost = sampling.filter(|((_, asked), carried)| asked.is_some() && !carried.get());
        lost.map(|((name, _), _)| name).chain(self.notes.adjusted.take()).collect()
    }
}
