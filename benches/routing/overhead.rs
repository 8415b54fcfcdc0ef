//! What each strategy adds to a small request: choosing, and learning from the answer.

use std::hint::black_box;
use std::time::Instant;

use http::HeaderMap;
use tokenweir::call::{Caller, TenantId};
use tokenweir::pipeline::Routed;
use tokenweir::routing::{Ballots, Ending, Memory};

use crate::world::{OUTPUT_TOKENS, compile, config, request};

/// A round is short enough that most run without being interrupted. Together they fill the feedback store.
const CALLS: u32 = 256;
const ROUNDS: usize = 1000;

/// Each setting of a route with two targets of two instances. The first is the default.
pub fn settings() -> impl Iterator<Item = (&'static str, String)> {
    let providers = r#"old: { url: ["${A}", "${B}"] }, new: { url: ["${C}", "${D}"] }"#;
    let targets = "targets: [{ provider: old, model: dear }, { provider: new, model: cheap }]";
    [
        "balance: weighted",
        "balance: least_busy",
        "balance: latency",
        "balance: prefix",
        "balance: cost",
        "balance: adaptive",
        "canary: { target: { provider: new }, share: 25% }",
        "when: { max_complexity: 0.9 }",
    ]
    .into_iter()
    .map(move |setting| (setting, config(providers, &format!("{targets}, {setting}"))))
}

/// Nanoseconds a call, in the median round.
pub fn nanoseconds(yaml: &str) -> f64 {
    let (snapshot, ballots) = (compile(yaml, &Memory::default()), Ballots::default());
    let (caller, headers) = (Caller::of_tenant(TenantId(0), Some("shop".into())), HeaderMap::new());
    let requests: Vec<_> = (0..256).map(|number| request("You are a helpful assistant.", number, 0)).collect();
    let round = |_| {
        let ids: Vec<_> = (0..CALLS).map(|_| format!("{:032x}", fastrand::u128(..))).collect();
        let started = Instant::now();
        for (request, id) in requests.iter().cycle().zip(&ids) {
            let routed = Routed::preview(&snapshot, &caller, &headers, request).unwrap();
            if let Some(mut watch) = routed.route.watch(black_box(&routed).candidates[0], true, Instant::now()) {
                watch.answered(Instant::now());
                watch.invite_feedback(&ballots, id.as_bytes(), &caller.tenant_name);
                watch.end(Ending::Whole { output_tokens: OUTPUT_TOKENS }, Instant::now());
            }
        }
        started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    let mut rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}
