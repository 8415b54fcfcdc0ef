//! The lines of `tokenweir explain` that say why a request goes where it does.

use crate::routing::{Ask, Candidate, Route, complexity};
use crate::snapshot::Snapshot;
use crate::wire::Request;

pub fn lines(snapshot: &Snapshot, route: &Route, candidates: &[Candidate<'_>], request: &Request) -> Vec<String> {
    let balance = snapshot.config.routes[route.index].balance;
    let mut lines = vec![format!("complexity: {:.2}", complexity(request)), format!("balance: {balance}")];
    lines.extend(route.canary.as_ref().map(|canary| {
        let what = if canary.is_mirror() { "gets copies of" } else { "takes" };
        let this = if canary.takes(&Ask::new(request, &|_, _| None)) { "among them" } else { "not among them" };
        format!("canary: {} {what} {} of conversations; this one is {this}", canary.target.name, canary.share)
    }));
    lines.extend(candidates.first().map(|first| {
        let provider = &snapshot.provider(first.target.provider).upstream;
        let (model, instance) =
            (first.target.model_for(&request.facts().model), provider.instances[first.instance].name());
        format!("first choice: {} as {model} at {instance}, because {}", provider.name, first.reason.sentence())
    }));
    lines
}
