//! The lines of `tokenweir explain` about money.

use crate::call::Caller;
use crate::config::{BudgetConfig, TenantConfig};
use crate::routing::Candidate;
use crate::snapshot::Snapshot;
use crate::wire::{Endpoint, Request};

pub fn rules(tenant: &TenantConfig) -> Vec<String> {
    let limits = &tenant.limits;
    let terms = |budget: &BudgetConfig| format!("{budget} ({})", budget.zone.iana_name().unwrap_or("UTC"));
    let mut lines: Vec<_> = limits.budget.iter().map(|budget| format!("  budget: {}", terms(budget))).collect();
    for (key, name) in tenant.keys.iter().filter_map(|key| Some((key, key.name.as_ref()?))) {
        lines.extend(key.budget.iter().map(|budget| format!("  budget of the key {name}: {}", terms(budget))));
    }
    lines.extend(limits.downgrade.iter().map(|rule| format!("  downgrade: to {} at {}", rule.route.value, rule.at)));
    for (name, cap) in
        [("max_output_tokens", &limits.max_output_tokens), ("max_prompt_tokens", &limits.max_prompt_tokens)]
    {
        lines.extend(cap.iter().map(|cap| {
            let beyond = cap.route.as_ref().map_or("refused".into(), |route| format!("moved to {}", route.value));
            format!("  {name}: {}; more is {beyond}", cap.limit)
        }));
    }
    lines
}

/// What an attempt at each target would reserve of a budget.
pub fn reservations(
    snapshot: &Snapshot,
    caller: &Caller,
    candidates: &[Candidate<'_>],
    request: &Request,
) -> Vec<String> {
    let (facts, endpoint, mut lines) = (request.facts(), request.endpoint(), Vec::new());
    let rules = snapshot.tenant(caller).spending.as_deref().filter(|rules| !rules.budgets.is_empty());
    let Some(rules) = rules.filter(|_| endpoint != Endpoint::CountTokens) else { return lines };
    for Candidate { target, .. } in candidates {
        let (provider, model) = (&snapshot.provider(target.provider).upstream.name, target.model_for(&facts.model));
        let price = snapshot.prices.find(provider, &model).filter(|price| price.covers_output || !endpoint.generates());
        let worst = price.map(|price| rules.cost_range(&price, request, target.output_cap(facts.output_cap)).1);
        let line = match worst {
            Some(worst) => format!("  and ${worst} of a budget at {provider} as {model}"),
            None => format!("  {model} has no price at {provider}, so a budget refuses it"),
        };
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}
