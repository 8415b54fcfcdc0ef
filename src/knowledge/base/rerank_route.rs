//! A rerank by another route, in the form that Cohere, Jina, Voyage, vLLM and llama.cpp share.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::call::{Body, Call};
use crate::knowledge::{Error, Result, Retrieval};
use crate::wire::{Endpoint, Request};

#[derive(Deserialize)]
struct Ranking {
    #[serde(alias = "data")]
    results: Vec<Ranked>,
}

#[derive(Deserialize)]
struct Ranked {
    index: usize,
    relevance_score: f32,
}

pub async fn rerank(retrieval: &mut Retrieval, model: &str, count: usize, call: Option<&Call>) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| Error(format!("the rerank route for `{model}` failed: {cause}"));
    let parent = call.ok_or_else(|| failed(&"there is no tenant to call it as"))?;
    let listed = retrieval.shortlist(count);
    if listed.is_empty() {
        return Ok(());
    }
    let documents: Vec<_> = listed.iter().map(|at| retrieval.candidates[*at].chunk.in_context()).collect();
    let body = json!({"model": model, "query": retrieval.question.standalone(), "documents": documents});
    let request = Request::parse(Endpoint::Rerank, body.to_string().into());
    let mut call = request.and_then(|request| parent.nested(request)).map_err(|error| failed(&error))?;
    (call.patience, call.cache.bypass, call.query) = (Duration::ZERO, true, None);
    let answer = parent.gateway.call(call).await;
    let Ranking { results } = match &answer.body {
        Body::Whole(body) if answer.status.is_success() => {
            serde_json::from_slice(body).map_err(|error| failed(&error))?
        }
        _ => return Err(failed(&answer.status)),
    };
    // Hosted rerankers give probabilities, and llama.cpp gives log-odds.
    let are_probabilities = results.iter().all(|ranked| (0.0..=1.0).contains(&ranked.relevance_score));
    for Ranked { index, relevance_score: score } in results {
        if let Some(candidate) = listed.get(index).and_then(|at| retrieval.candidates.get_mut(*at)) {
            let log_odds = if are_probabilities { (score / (1.0 - score)).ln() } else { score };
            candidate.rerank = Some(log_odds.clamp(-12.0, 12.0));
        }
    }
    retrieval.sort();
    Ok(())
}
