//! Sends a follow-up back to the instance that stored or signed what it refers to.

use std::time::Instant;

use super::{Pipeline, route};
use crate::call::Call;
use crate::routing::{Candidate, Candidates};
use crate::snapshot::Snapshot;
use crate::tenant::Issuer;
use crate::wire::Endpoint;
use crate::wire::state::{RefKind, StateRef};
use crate::wire::translate::Signature;

/// State that lives at `home` can be read nowhere else. A candidate of another dialect stays as a fallback all the
/// same: its translation leaves encrypted reasoning out, and refuses anything that is stored. What has no
/// `endpoint` is never translated.
pub fn keep_home(snapshot: &Snapshot, candidates: &mut Candidates<'_>, home: &Issuer, endpoint: Option<Endpoint>) {
    let at_home = |candidate: &Candidate<'_>| route::issuer(snapshot, *candidate) == *home;
    let translates = |candidate: &Candidate<'_>| {
        endpoint
            .is_some_and(|endpoint| snapshot.provider(candidate.target.provider).upstream.vendor.translates(endpoint))
    };
    if candidates.iter().any(at_home) {
        candidates.retain(|candidate| at_home(candidate) || translates(candidate));
        candidates.sort_by_key(|candidate| !at_home(candidate));
    }
}

impl Pipeline {
    /// Puts first whoever signed the conversation's latest reasoning, unless it is out. The rest remain, since they
    /// can answer without that reasoning.
    pub(super) fn prefer_signer(&self, call: &Call, candidates: &mut Candidates<'_>) {
        if candidates.len() < 2 {
            return;
        }
        let signer =
            Signature::latest(&call.request).iter().find_map(|signature| self.signer(call, signature, candidates));
        let Some(signer) = signer else { return };
        let (model, now) = (&call.request.facts().model, Instant::now());
        let is_up = |candidate: &Candidate<'_>| !candidate.health().is_out(&candidate.target.model_for(model), now);
        candidates.sort_by_key(|candidate| !(route::issuer(&self.snapshot, *candidate) == signer && is_up(candidate)));
    }

    fn signer(&self, call: &Call, signature: &Signature<'_>, candidates: &Candidates<'_>) -> Option<Issuer> {
        if let Some(id) = signature.native() {
            let reference = StateRef { id, field: "signature", kind: RefKind::Sealed };
            return self.services.ownership.locate(&call.caller, &[reference], true).ok()?;
        }
        let has_signed = |candidate: &&Candidate<'_>| {
            let provider = &self.snapshot.provider(candidate.target.provider).upstream;
            signature.is_wrapped_for(provider.issuer_name(&provider.instances[candidate.instance]))
        };
        candidates.iter().find(has_signed).map(|candidate| route::issuer(&self.snapshot, *candidate))
    }
}
