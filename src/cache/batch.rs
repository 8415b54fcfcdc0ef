//! Embeddings, cached input by input. Each entry is the answer that its input would get alone.

use std::sync::Arc;

use bytes::Bytes;

use super::convert::Node;
use super::intake::Wanted;
use super::key::{Key, KeyWriter};
use super::lookup::Lookup;
use super::metrics::Status;
use super::store::Stored;
use crate::call::{Answer, Body, CacheHints, Call};
use crate::wire::json::Json;
use crate::wire::request::Edit;
use crate::wire::{Endpoint, Request, TextWeight, Usage};

/// OpenAI's own limit. A larger batch is cached as one answer.
const MAX_INPUTS: usize = 2048;
const COUNTS: [&str; 2] = ["prompt_tokens", "total_tokens"];

type Inputs = Vec<(Key, TextWeight)>;

/// The `input` of a request that can be cached input by input.
pub fn input(request: &Request) -> Option<Json<'_>> {
    let input = (request.endpoint() == Endpoint::Embeddings).then(|| request.get("input"))??;
    (1..=MAX_INPUTS).contains(&items(input).len()).then_some(input)
}

pub fn keys(context: Key, input: Json<'_>) -> Inputs {
    items(input).into_iter().map(|item| (context.with(item), item.weight())).collect()
}

/// An array of numbers is one input, already tokenized.
fn items(input: Json<'_>) -> Vec<Json<'_>> {
    let is_batch = input.is_array() && input.items().all(|item| item.is_string() || item.is_array());
    if is_batch { input.items().take(MAX_INPUTS + 1).collect() } else { vec![input] }
}

impl Lookup<'_> {
    pub async fn embeddings(&self, call: Call, inputs: Inputs) -> Answer {
        let mut found = self.find(&inputs.iter().map(|(key, _)| *key).collect::<Vec<_>>()).await;
        // Vectors of two models must never meet in one answer.
        let oldest = found.iter().flatten().min_by_key(|stored| stored.entry.stored).cloned();
        let Some(oldest) = oldest else { return self.fetch(call, &inputs).await };
        let origin = &oldest.entry.origin;
        for slot in &mut found {
            slot.take_if(|stored| stored.entry.origin.model != origin.model || !self.tag(stored));
        }
        let mut saved = Usage::default();
        found.iter().flatten().for_each(|stored| saved += stored.entry.usage);
        let missing: Inputs =
            inputs.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(input, _)| *input).collect();

        if missing.is_empty() {
            if let Some(body) = join(&found, Vec::new()) {
                return self.hit(&call, &oldest.entry, Body::Whole(body), saved, Status::Hit);
            }
        } else if let Some(rest) = only_missing(&call, &found) {
            let answer = self.fetch(rest, &missing).await;
            let (Body::Whole(body), true) = (&answer.body, answer.status.is_success()) else { return answer };
            // A canary's answer has no origin.
            let is_same_model = answer.origin.as_ref().is_some_and(|theirs| theirs.model == origin.model);
            let fetched = split(body, &missing).filter(|_| is_same_model);
            if let Some(body) = fetched.and_then(|fetched| join(&found, fetched)) {
                self.cache.metrics.save(&call.journal, &self.policy.route, origin, saved);
                return Answer { body: Body::Whole(body), ..answer };
            }
        }
        self.fetch(call, &inputs).await
    }

    async fn fetch(&self, call: Call, inputs: &Inputs) -> Answer {
        let mut key = KeyWriter::default();
        inputs.iter().fold(&mut key, |key, (input, _)| key.bytes(&input.0));
        self.miss(call, key.finish(), || Wanted::Embeddings(inputs.clone())).await
    }
}

/// The same call, for the inputs that were not found.
fn only_missing(call: &Call, found: &[Option<Arc<Stored>>]) -> Option<Call> {
    let wanted = items(call.request.get("input")?).into_iter().zip(found).filter(|(_, found)| found.is_none());
    let mut request = call.request.clone();
    request.edit(Edit::set("input", Node::List(wanted.map(|(item, _)| item.into()).collect()).to_bytes())).ok()?;
    let cache = CacheHints {
        review: call.cache.review.clone(),
        after_miss: call.cache.after_miss.clone(),
        looking_since: call.cache.looking_since,
        ..CacheHints::default()
    };
    Some(Call { depth: call.depth, cache, ..call.nested(request).ok()? })
}

/// One answer for each input, in their order. `None` unless each has exactly one vector.
pub fn split(body: &Bytes, inputs: &[(Key, TextWeight)]) -> Option<Vec<Bytes>> {
    let mut answer = Node::from(Json::parse(body).ok()?);
    let mut vectors = std::mem::take(answer.field("data")?.items()?);
    vectors.sort_by_key(Node::index);
    let in_place = |(position, vector): (usize, &Node<'_>)| vector.index() == Some(position as u64);
    if vectors.len() != inputs.len() || !vectors.iter().enumerate().all(in_place) {
        return None;
    }
    if inputs.len() == 1 {
        return Some(vec![body.clone()]);
    }
    let size = |weight: &TextWeight| weight.tokens().max(1);
    let (mut tokens_left, mut size_left) =
        (tokens(&answer), inputs.iter().map(|(_, weight)| size(weight)).sum::<u64>());
    let single = |(mut vector, (_, weight)): (Node<'_>, &(Key, TextWeight))| {
        let share = tokens_left.saturating_mul(size(weight)) / size_left;
        (tokens_left, size_left) = (tokens_left - share, size_left - size(weight));
        vector.set("index", Node::number(0))?;
        assemble(answer.clone(), vec![vector], share)
    };
    vectors.into_iter().zip(inputs).map(single).collect()
}

/// One answer from the stored ones, with `fetched` in the gaps.
fn join(found: &[Option<Arc<Stored>>], fetched: Vec<Bytes>) -> Option<Bytes> {
    let mut fetched = fetched.iter();
    let singles =
        found.iter().map(|found| found.as_ref().map(|stored| stored.entry.content.bytes()).or_else(|| fetched.next()));
    let singles: Vec<_> = singles.collect::<Option<_>>()?;
    if let [single] = singles[..] {
        return Some(single.clone());
    }
    let (mut envelope, mut vectors, mut total) = (None, Vec::new(), 0);
    for (position, single) in singles.into_iter().enumerate() {
        let mut answer = Node::from(Json::trusted(single.trim_ascii()));
        let mut vector = answer.field("data")?.items()?.pop()?;
        vector.set("index", Node::number(position as u64))?;
        vectors.push(vector);
        total += tokens(&answer);
        envelope.get_or_insert(answer);
    }
    assemble(envelope?, vectors, total)
}

fn tokens(answer: &Node<'_>) -> u64 {
    answer.get("usage").and_then(|usage| Usage::from_openai(usage.json()?)).map_or(0, |usage| usage.input)
}

fn assemble<'a>(mut envelope: Node<'a>, vectors: Vec<Node<'a>>, tokens: u64) -> Option<Bytes> {
    envelope.set("data", Node::List(vectors))?;
    if envelope.get("usage").is_some() {
        envelope.set("usage", Node::object(COUNTS.map(|name| (name, Node::number(tokens)))))?;
    }
    Some(envelope.to_bytes().into())
}
