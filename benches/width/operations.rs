//! What operators wait for: start-up, reload, metrics and reports.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use tokenweir::simulator::{self, Simulator};
use tokenweir::telemetry::ledger::{Row, Series, Store, Totals, file_in};
use tokenweir::wire::Endpoint;

use crate::bodies::question;
use crate::calls::load;
use crate::rig::machine::PROXY;
use crate::rig::{ANY_PORT, Rig, client};
use crate::{Cost, Result, SCALES, print_row};

const TENANTS: usize = 1000;
const TENANTS_PER_ROUTE: usize = 10;
const BILLED_TENANTS: usize = 100;
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub async fn run(rig: &Rig) -> Result<()> {
    if rig.wants("Many tenants") {
        let [usual, large] = [crowded(rig, TENANTS * SCALES[0]).await?, crowded(rig, TENANTS * SCALES[1]).await?];
        for (position, name) in ["start-up", "a call", "`/metrics`", "`/admin/dashboard`", "reload"].iter().enumerate()
        {
            print_row(&format!("Many tenants: {name}"), (TENANTS, "tenants"), [usual[position], large[position]]);
        }
    }
    if rig.wants("A year's usage") {
        let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
        for (folder, scale) in folders.iter().zip(SCALES) {
            fill_ledger(folder.path(), BILLED_TENANTS * scale)?;
        }
        for by in ["tenant", "day", "tenant,model,month"] {
            let costs = [report(rig, folders[0].path(), by)?, report(rig, folders[1].path(), by)?];
            print_row(&format!("A year's usage, by `{by}`"), (BILLED_TENANTS, "tenants"), costs);
        }
    }
    Ok(())
}

/// Every tenant has limits and a budget, and calls. Half of the routes are globs.
async fn crowded(rig: &Rig, tenants: usize) -> Result<[Cost; 5]> {
    let (provider, routes) = (Simulator::start(ANY_PORT, simulator::sound()).await?, tenants / TENANTS_PER_ROUTE);
    let route = |number| {
        format!("  - {{ model: 'model-{number}-{}', targets: [{{ provider: main }}] }}\n", ["a", "*"][number % 2])
    };
    let limits = "{ requests: 1000000/min, tokens: 100000000/min, concurrency: 32, budget: 1000/day }";
    let tenant = |number| format!("  tenant-{number}: {{ keys: [key-{number}], limits: {limits} }}\n");
    let config = format!(
        "threads: 1\naccess_log: 'off'\nproviders: {{ main: {{ url: '{}' }} }}\nprices: {{ '*': {{ input: 1, output: 2 }} }}\n\
         routes:\n{}tenants:\n{}",
        provider.url(),
        (0..routes).map(route).collect::<String>(),
        (0..tenants).map(tenant).collect::<String>()
    );
    let (gateway, client) = (rig.gateway(&config).await?, client().build()?);
    let start = gateway.cost()?;

    let call_as = async |tenant: usize| -> Result<()> {
        let mut body = question(Endpoint::Chat, "Hi");
        body["model"] = format!("model-{}-a", tenant % routes).into();
        let request = client.post(format!("http://{PROXY}/v1/chat/completions")).bearer_auth(format!("key-{tenant}"));
        request.json(&body).send().await?.error_for_status()?.bytes().await?;
        Ok(())
    };
    // A budget's first call waits for the ledger.
    for batch in (0..tenants).collect::<Vec<_>>().chunks(250) {
        futures_util::future::try_join_all(batch.iter().map(|tenant| call_as(*tenant))).await?;
    }
    let call =
        gateway.cost_of(load(&async || call_as(fastrand::usize(..tenants)).await, Duration::from_secs(2))).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let page = async |path| gateway.cost_of(async { gateway.admin(Method::GET, path).await.map(|_| 1) }).await;
    let (metrics, dashboard) = (page("/metrics").await?, page("/admin/dashboard").await?);
    let reload = gateway.cost_of(async { gateway.reload(&config).await.map(|()| 1) }).await?;
    Ok([start, call, metrics, dashboard, reload])
}

/// Each tenant uses three models on each day.
fn fill_ledger(folder: &Path, tenants: usize) -> Result<()> {
    let mut store = Store::open(&file_in(folder))?;
    let totals = Totals { requests: 40, attempts: 41, input_tokens: 90_000, output_tokens: 8000, ..Totals::default() };
    let series = |number: usize| Series {
        tenant: Some(format!("tenant-{}", number / 3).into()),
        model: Some(format!("model-{}", number % 3).into()),
        ..Series::default()
    };
    for day in 0..365 {
        let start = Timestamp::from_second(Timestamp::now().as_second() / 900 * 900)? - DAY * day;
        store.add(&(0..3 * tenants).map(|number| Row { start, series: series(number), totals }).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// The command's time from start to end.
fn report(rig: &Rig, folder: &Path, by: &str) -> Result<Cost> {
    let date = |moment: Timestamp| moment.strftime("%F").to_string();
    let period = ["--from", &date(Timestamp::now() - DAY * 365), "--to", &date(Timestamp::now())];
    let started = Instant::now();
    let output =
        Command::new(&rig.binary).args(["usage", "--by", by]).args(period).arg("--state-dir").arg(folder).output()?;
    match output.status.success() {
        true => Ok(Cost { time: started.elapsed(), peak_mib: None }),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}
