//! A request's way through the cache: a stored answer, a shared one, or the provider's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{AGE, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::directives::{self, Directives};
use super::entry::{Asked, Content, Entry, Form, Labels};
use super::flight::Boarding;
use super::intake::{Intake, Wanted};
use super::key::Key;
use super::metrics::Status;
use super::policy::context;
use super::prompt::Prompt;
use super::store::{Epoch, Stored};
use super::{Cache, Policy, batch};
use crate::call::{Answer, Body, Call, Origin};
use crate::telemetry::{Journal, Outcome};
use crate::wire::{ApiError, Class, Usage};

/// What a look-up knows about its request.
pub(super) struct Lookup<'a> {
    pub cache: &'a Arc<Cache>,
    pub policy: &'a Arc<Policy>,
    tags: Vec<Box<str>>,
    max_age: Duration,
    now: Timestamp,
    epoch: Epoch,
}

impl Cache {
    /// `may_use` says whether the caller may use a provider. Every miss goes on through the call's own gateway.
    pub async fn answer(self: &Arc<Self>, policy: &Arc<Policy>, call: Call, may_use: impl Fn(&str) -> bool) -> Answer {
        let Directives { no_store, max_age } = Directives::of(&call.headers);
        let tags = match directives::tags(&call) {
            Ok(tags) => tags,
            Err(error) => return Answer::error(&error, call.request.endpoint().dialect()),
        };
        let (max_age, now, epoch) = (max_age.min(policy.ttl), Timestamp::now(), self.store.epoch());
        let lookup = Lookup { cache: self, policy, tags, max_age, now, epoch };
        if no_store || call.cache.bypass {
            return lookup.bypass(call).await;
        }
        let setting = policy.setting(&call, may_use);
        let alias = self.aliases.of(&call.request, &setting, policy.edition);
        if call.cache.seed.is_none()
            && let Some(stored) = alias.and_then(|alias| lookup.fresh(&self.aliases.key(&alias)?))
            && let Some(answer) = lookup.serve(&call, &stored, Status::Hit)
        {
            lookup.look_after(call, &stored);
            return answer;
        }
        let prompt = Prompt::of(&call.request);
        let (is_admitted, question) = (policy.admits(&call, &prompt), prompt.question());
        drop(prompt);
        if !is_admitted {
            return lookup.bypass(call).await;
        }
        if let Some(input) = batch::input(&call.request) {
            let inputs = batch::keys(context(setting, &call.request, Some(input)), input);
            return Box::pin(lookup.embeddings(call, inputs)).await;
        }
        let context = context(setting, &call.request, question);
        let key = question.map_or(context, |question| context.with(question));
        if let Some(alias) = alias {
            self.aliases.note(alias, key);
        }
        if call.cache.seed.is_none()
            && let Some(stored) = lookup.find(&[key]).await.pop().flatten()
            && let Some(answer) = lookup.serve(&call, &stored, Status::Hit)
        {
            lookup.look_after(call, &stored);
            return answer;
        }
        let asked = policy
            .semantic
            .as_ref()
            .filter(|_| !self.is_easing_off())
            .and_then(|semantic| semantic.asked(context, question?));
        Box::pin(lookup.after_exact_miss(call, key, asked)).await
    }
}

impl Lookup<'_> {
    async fn after_exact_miss(&self, call: Call, key: Key, asked: Option<Asked>) -> Answer {
        if let (Some(semantic), Some(asked)) = (&self.policy.semantic, &asked) {
            let matcher = &self.cache.matcher;
            if self.max_age.is_zero() || call.cache.seed.is_some() {
                matcher.study(semantic, &asked.text, Some(&call)).await;
            } else if let Some(stored) = matcher.find(semantic, asked, &call, |key| self.fresh(key)).await
                && self.fresh(&stored.entry.key).is_some()
                && let Some(answer) = self.serve(&call, &stored, Status::Semantic)
            {
                return answer;
            }
        }
        match &call.cache.seed {
            Some(seed) => self.plant(&call, key, asked, seed),
            None => self.miss(call, key, || Wanted::Answer(key, asked.clone())).await,
        }
    }

    pub async fn bypass(&self, call: Call) -> Answer {
        if call.cache.seed.is_some() {
            return Status::Bypass.stamp(not_kept(&call, "a request like this one bypasses the cache"));
        }
        self.count(&call, Status::Bypass);
        Status::Bypass.stamp(call.gateway.clone().fetch(call, self.policy.route_index).await)
    }

    /// The entry for each key that is fresh enough: from this host, or else from the fleet.
    pub async fn find(&self, keys: &[Key]) -> Vec<Option<Arc<Stored>>> {
        let mut found: Vec<_> = keys.iter().map(|key| self.fresh(key)).collect();
        let store = &self.cache.store;
        if let Some(peers) = store.peers().filter(|_| !self.max_age.is_zero() && found.iter().any(Option::is_none)) {
            let missing: Vec<_> =
                keys.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(key, _)| *key).collect();
            for entry in peers.find(&missing).await {
                store.put_here(&self.cache.matcher.shelve(entry, self.policy.semantic.as_ref()), self.epoch);
            }
            found = keys.iter().map(|key| self.fresh(key)).collect();
        }
        found
    }

    pub fn fresh(&self, key: &Key) -> Option<Arc<Stored>> {
        let is_fresh = |entry: &Entry| entry.age(self.now) < self.max_age && self.now < entry.expires;
        self.cache.store.get(key).filter(|stored| is_fresh(&stored.entry))
    }

    pub fn serve(&self, call: &Call, stored: &Stored, status: Status) -> Option<Answer> {
        let entry = &stored.entry;
        let body = entry.body(Form::of(&call.request)).filter(|_| self.tag(stored))?;
        Some(self.hit(call, entry, body, entry.usage, status))
    }

    /// Gives the entry this request's tags too, so that their purge reaches it. False if it could not.
    pub fn tag(&self, stored: &Stored) -> bool {
        stored.entry.labels.has_all(&self.tags) || self.cache.store.tag(&stored.entry, &self.tags, self.epoch)
    }

    pub fn hit(&self, call: &Call, entry: &Entry, body: Body, saved: Usage, status: Status) -> Answer {
        self.count(call, status);
        self.cache.metrics.save(&call.journal, &self.policy.route, &entry.origin, saved);
        note_origin(call, &entry.origin);
        let mut headers = HeaderMap::with_capacity(12);
        let media_type = if matches!(body, Body::Whole(_)) { "application/json" } else { "text/event-stream" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        headers.insert(AGE, entry.age(self.now).as_secs().into());
        if let Ok(provider) = utf8_percent_encode(&entry.origin.provider, CONTROLS).to_string().try_into() {
            headers.insert("x-tokenweir-provider", provider);
        }
        let kept = entry.origin.headers.iter();
        headers.extend(
            kept.filter_map(|(name, value)| Some((http::HeaderName::try_from(name).ok()?, value.try_into().ok()?))),
        );
        status.stamp(Answer { origin: Some(entry.origin.clone()), ..Answer::ok(headers, body) })
    }

    /// Shares an identical call that is in flight, or makes one that others can share.
    pub async fn miss(&self, mut call: Call, key: Key, wanted: impl Fn() -> Wanted) -> Answer {
        if self.policy.admit_after > 1 {
            match wanted() {
                Wanted::Answer(key, _) => self.cache.sightings.note(&key),
                Wanted::Embeddings(inputs) => inputs.iter().for_each(|(key, _)| self.cache.sightings.note(key)),
            }
        }
        let mut may_join = self.policy.coalesce && !self.max_age.is_zero();
        loop {
            let landed = || self.fresh(&key).filter(|stored| stored.entry.stored >= self.now);
            match self.cache.flights.board(&call, key, self.intake(&call, wanted()), may_join, landed) {
                Boarding::Leader(seat) => {
                    self.count(&call, Status::Miss);
                    return Status::Miss.stamp(seat.lead(call).answer().await);
                }
                Boarding::Follower(seat) => {
                    let since = Instant::now();
                    let joined = self.cache.metrics.waiting();
                    let answer = seat.follow().await;
                    drop(joined);
                    if let Some(answer) = answer {
                        self.count(&call, Status::Shared);
                        answer.origin.iter().for_each(|origin| note_origin(&call, origin));
                        return Status::Shared.stamp(answer);
                    }
                    call.patience = call.patience.saturating_sub(since.elapsed());
                }
                Boarding::Landed(stored) => {
                    if let Some(answer) = self.serve(&call, &stored, Status::Hit) {
                        return answer;
                    }
                }
            }
            may_join = false;
        }
    }

    /// After an exact hit. An entry that came while the embedder was away gets its vector now.
    fn look_after(&self, call: Call, stored: &Arc<Stored>) {
        if self.cache.is_easing_off() {
            return;
        }
        if let Some(semantic) = &self.policy.semantic {
            self.cache.matcher.catch_up(semantic, stored, Some(&call));
        }
        self.refresh_if_due(call, stored);
    }

    /// Fetches a hot entry again before it expires, as a request of its own that the same tenant pays for. Not where
    /// plugins review answers: none would see this one.
    fn refresh_if_due(&self, mut call: Call, stored: &Stored) {
        let Some(refresh) = self.policy.refresh.filter(|_| call.cache.review.is_none()) else { return };
        let entry = &stored.entry;
        let is_hot = stored.hits.fetch_add(1, Relaxed).saturating_add(1) >= refresh.hits.get();
        if !is_hot || entry.time_left(self.now) > refresh.before.0 || stored.refreshing.swap(true, Relaxed) {
            return;
        }
        let journal = Journal::begin(self.cache.telemetry.clone());
        {
            let (mut own, Call { caller, request, .. }) = (journal.entry(), &call);
            (own.tenant, own.key) = (caller.tenant_name.clone(), caller.key_name.clone());
            (own.route, own.stream) = (Some(self.policy.route.clone()), request.facts().stream);
        }
        (call.journal, call.depth) = (journal.clone(), 0);
        self.count(&call, Status::Refresh);
        let intake = self.intake(&call, Wanted::Answer(entry.key, entry.asked.clone()));
        *intake.labels.lock() = entry.labels.clone();
        intake.labels.lock().add(&self.tags);
        if let Boarding::Leader(seat) = self.cache.flights.board(&call, entry.key, intake, false, || None::<()>) {
            tokio::spawn(async move { conclude(seat.lead(call).answer().await, &journal).await });
        }
    }

    /// Stores an answer that the operator supplied.
    fn plant(&self, call: &Call, key: Key, asked: Option<Asked>, body: &Bytes) -> Answer {
        let origin =
            Origin { provider: "import".into(), model: call.request.facts().model.clone(), headers: Vec::new() };
        let intake = self.intake(call, Wanted::Answer(key, None));
        if intake.put(key, asked, &Content::Plain(body.clone()), &origin).is_none() {
            return not_kept(call, "it is larger than `cache.max_entry`, or was purged meanwhile");
        }
        self.count(call, Status::Import);
        Status::Import.stamp(Answer::json(body.clone()))
    }

    fn intake(&self, call: &Call, wanted: Wanted) -> Intake {
        let (route, tenant) = (self.policy.route.clone(), call.caller.tenant_name.clone());
        Intake {
            cache: self.cache.clone(),
            policy: self.policy.clone(),
            wanted,
            endpoint: call.request.endpoint(),
            model: call.request.facts().model.clone(),
            labels: Mutex::new(Labels { route, tenant, tags: self.tags.clone() }),
            epoch: self.epoch,
        }
    }

    fn count(&self, call: &Call, status: Status) {
        self.cache.metrics.count(call, &self.policy.route, status);
    }
}

fn note_origin(call: &Call, origin: &Origin) {
    if call.depth == 0 {
        let mut entry = call.journal.entry();
        (entry.provider, entry.model) = (Some(origin.provider.clone()), Some(origin.model.clone()));
    }
}

fn not_kept(call: &Call, why: &str) -> Answer {
    let error = ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "not_cacheable", format!("It was not stored: {why}."));
    Answer::error(&error, call.request.endpoint().dialect())
}

/// Reads an answer that has no client, and records how it ended.
async fn conclude(answer: Answer, journal: &Journal) {
    let mut outcome = answer.outcome;
    if let Body::Stream(mut source) = answer.body {
        outcome = Outcome::Failed;
        while let Some(event) = source.next().await {
            outcome = if event.class == Class::End { Outcome::Ok } else { outcome };
        }
    }
    let mut entry = journal.entry();
    (entry.status, entry.outcome) = (Some(answer.status.as_u16()), outcome);
    entry.reason = answer.reason.or(entry.reason.take());
}
