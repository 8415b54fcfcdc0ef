//! The hooks for a cache miss. They travel with the call, which the cache may move to a task of its own.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use http::HeaderMap;
use parking_lot::Mutex;

use super::member::{Hook, Members};
use super::run::own_answer;
use super::{Hooks, Verdict};
use crate::call::{AfterMiss, Answer, Call};

/// Borrows the state of the members that have such a hook.
pub(super) struct Loan {
    members: Mutex<Members>,
    made_private: AtomicBool,
}

impl Loan {
    pub fn from(members: &mut Members) -> Self {
        let mut lent = Members::default();
        for member in members.list.iter_mut().filter(|member| member.hooks.has(Hooks::MISS)) {
            lent.add(&member.instance, member.state.take());
        }
        Self { members: Mutex::new(lent), made_private: false.into() }
    }

    pub fn repay(&self, members: &mut Members) {
        let Members { list, effects } = std::mem::take(&mut *self.members.lock());
        members.effects.uncacheable |= effects.uncacheable;
        for lent in list {
            if let Some(member) = members.list.iter_mut().find(|member| member.instance.id == lent.instance.id) {
                *member = lent;
            }
        }
    }
}

#[async_trait]
impl AfterMiss for Loan {
    async fn run(&self, call: &mut Call) -> Result<HeaderMap, Box<Answer>> {
        let (mut members, model) = (std::mem::take(&mut *self.members.lock()), call.request.facts().model.clone());
        let mut answer = None;
        for position in 0..members.list.len() {
            let verdict = match members.decide(position, call, Hooks::MISS, Hook::Miss).await {
                Verdict::Continue if call.request.facts().model == model => continue,
                Verdict::Continue | Verdict::Route(_) | Verdict::Retry => {
                    let error = "on_miss cannot change the route; do it in on_request".into();
                    Verdict::Refuse(members.fail(position, call, &error))
                }
                verdict => verdict,
            };
            answer = own_answer(verdict, &call.request);
            break;
        }
        let headers = std::mem::take(&mut members.effects.headers);
        self.made_private.store(members.effects.uncacheable || answer.is_some(), Relaxed);
        *self.members.lock() = members;
        let Some(mut answer) = answer else { return Ok(headers) };
        answer.headers.extend(headers);
        // Only what has an origin is stored.
        Err(Box::new(Answer { origin: None, ..answer }))
    }

    fn made_it_private(&self) -> bool {
        self.made_private.load(Relaxed)
    }
}
