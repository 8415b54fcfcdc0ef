//! What must hold once the mixed traffic has ended.

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::Value;
use tokenweir::simulator::Gate;
use tokio::time::sleep;

use crate::mixed::SLOTS;
use crate::providers::{GATE, Providers, RESETS};
use crate::rig::{Gateway, Rig, client};
use crate::visits::{RESTLESS, STEADY, Seen, chat, post};
use crate::{Result, check};

/// In dollars, as in tokenweir.yaml.
const OUTPUT_TOKEN_PRICE: f64 = 100e-6;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

async fn usage(gateway: &Gateway) -> Result<Value> {
    Ok(serde_json::from_str(&gateway.admin(Method::GET, "/admin/usage?by=tenant").await?)?)
}

pub async fn ledger(rig: &Rig, gateway: &Gateway, providers: &Providers, seen: &Seen) -> Result<()> {
    let arguments = ["usage", "--state-dir", "state", "--format", "json"];
    let report = Command::new(&rig.binary).args(arguments).current_dir(&gateway.folder).output()?;
    let ledger: Value = serde_json::from_slice(&report.stdout)?;
    let log = std::fs::read_to_string(gateway.folder.path().join("access.log"))?;
    let lines = log.lines().map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>()?;
    let fleet = usage(gateway).await?;
    for field in ["attempts", "input_tokens", "output_tokens", "cost_usd"] {
        let (kept, logged) =
            (number(&ledger["total"][field]), lines.iter().map(|line| number(&line[field])).sum::<f64>());
        let shared = number(&fleet["total"][field]);
        let claim = format!("`{field}` is the same in the ledger ({kept}), the log ({logged:.4}) and Redis ({shared})");
        check(kept > 0.0 && (kept - logged).abs() < 1e-5 && kept == shared, &claim)?;
    }

    // An attempt can be cancelled before it arrives, but none may be answered unrecorded. A reset on a reused
    // connection looks like an idle one being closed, and is sent again within the same attempt.
    let received = providers.flaky.received() + providers.spare.received() - RESETS.load(Relaxed);
    check(
        received as f64 <= number(&ledger["total"]["attempts"]),
        &format!("the providers' {received} answers are in it"),
    )?;

    let row = ledger["rows"].as_array().into_iter().flatten().find(|row| row["tenant"] == STEADY).ok_or("no row")?;
    let (charged, reported) = (number(&row["input_tokens"]) + number(&row["output_tokens"]), seen.steady_tokens);
    check(charged == reported as f64, &format!("`{STEADY}` is charged ({charged}) the tokens that it saw ({reported})"))
}

pub async fn limits(gateway: &Gateway, providers: &Providers) -> Result<()> {
    let metrics = gateway.admin(Method::GET, "/metrics").await?;
    let sum = |name: &str| {
        let lines = metrics.lines().filter(|line| line.split([' ', '{']).next() == Some(&format!("tokenweir_{name}")));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|sum, value| sum + value)
    };
    check(sum("redis_up") == Some(1.0) && sum("redis_outages_total") > Some(0.0), "Redis was missed, and is back")?;
    for name in ["in_flight", "provider_in_flight", "queue_depth"] {
        check(sum(name) == Some(0.0), &format!("tokenweir_{name} is 0"))?;
    }
    check(providers.flaky.open_exchanges() + providers.spare.open_exchanges() == 0, "no provider is still answering")?;

    let client = client().build()?;
    for tenant in [STEADY, RESTLESS] {
        let gate = GATE.lock().insert(Gate::new()).clone();
        let hold = chat("direct", "Please hold.", true);
        let open = try_join_all((0..SLOTS).map(|_| post(&client, tenant, "chat/completions", &hold).send())).await?;
        let admitted = open.iter().filter(|response| response.status().is_success()).count();
        gate.open();
        try_join_all(open.into_iter().map(reqwest::Response::bytes)).await?;
        check(admitted == SLOTS as usize, &format!("`{tenant}` and the provider have all {SLOTS} slots ({admitted})"))?;

        // A cap this large is admitted only by full buckets, and only if none of the budget is reserved.
        sleep(Duration::from_secs(3)).await;
        let usage = usage(gateway).await?;
        let budget = usage["budgets"].as_array().into_iter().flatten().find(|budget| budget["tenant"] == tenant);
        let left =
            budget.map(|budget| number(&budget["limit_usd"]) - number(&budget["spent_usd"])).ok_or("no budget")?;
        let mut all = hold;
        all["max_tokens"] = ((left / OUTPUT_TOKEN_PRICE) as u64 - 1).into();
        let response = post(&client, tenant, "chat/completions", &all).send().await?;
        let (status, body) = (response.status(), response.text().await?);
        check(status.is_success(), &format!("`{tenant}` can reserve all its tokens and its ${left:.4}"))
            .map_err(|error| format!("{error}: {body}"))?;
    }
    Ok(())
}
