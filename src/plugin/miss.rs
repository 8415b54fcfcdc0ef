//! The hooks for a cache miss. They travel with the call, which the cache may move to a task of its own.

use async_trait::async_trait;
use http::HeaderMap;
use parking_lot::Mutex;

use super::member::{Hook, Member, Members};
use super::run::own_answer;
use super::{Context, Hooks, Verdict};
use crate::call::{AfterMiss, Answer, Call, Sharing};

/// Borrows the state of the members that have such a hook.
pub(super) struct Loan {
    members: Mutex<Members>,
    sharing: Mutex<Sharing>,
}

impl Loan {
    pub fn from(members: &mut Members) -> Self {
        let mut lent = Members::default();
        for member in members.list.iter_mut().filter(|member| member.hooks.has(Hooks::MISS)) {
            lent.add(&member.instance, member.state.take());
        }
        lent.effects.versioned.clone_from(&members.effects.versioned);
        Self { members: Mutex::new(lent), sharing: Mutex::new(Sharing::Tagged(Vec::new())) }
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
        let (mut answer, earlier_tags) = (None, call.cache.tags.len());
        for position in 0..members.list.len() {
            let verdict = match decide(&mut members, position, call).await {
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
        *self.sharing.lock() = match members.effects.uncacheable || answer.is_some() {
            true => Sharing::Private,
            false => Sharing::Tagged(call.cache.tags.split_off(earlier_tags)),
        };
        *self.members.lock() = members;
        let Some(mut answer) = answer else { return Ok(headers) };
        answer.headers.extend(headers);
        // Only what has an origin is stored.
        Err(Box::new(Answer { origin: None, ..answer }))
    }

    fn sharing(&self) -> Sharing {
        self.sharing.lock().clone()
    }
}

/// Runs one member's hook. If that makes the answer depend on something that the key lacks, nobody else may have it.
async fn decide(members: &mut Members, position: usize, call: &mut Call) -> Verdict {
    let (id, keyed) = (members.list[position].instance.id, call.cache.key_material.len());
    let is_versioned = members.effects.versioned.contains(&id);
    members.effects.edited = false;
    let verdict = members.decide(position, call, Hooks::MISS, Hook::Miss).await;
    let escapes_key = (members.effects.edited && !is_versioned) || call.cache.key_material.len() > keyed;
    let is_news = escapes_key && !members.effects.uncacheable;
    members.effects.uncacheable |= escapes_key;
    if is_news && call.journal.entry().cache.is_some() {
        let Members { list, effects } = members;
        let Member { instance, state, .. } = &mut list[position];
        Context { call, effects, state, instance }
            .note("not cached: call vary_cache in on_request for what on_miss adds");
    }
    verdict
}
