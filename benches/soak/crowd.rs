//! Ten thousand streams, all open at once: half on connections of their own, and half on shared HTTP/2 ones.

use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokenweir::simulator::{Gate, Simulator};

use crate::providers::{GATE, answer};
use crate::rig::{ANY_PORT, Rig, client};
use crate::visits::{chat, post};
use crate::{Result, check};

const STREAMS: usize = 10_000;
const AT_ONCE: usize = 32;
const HTTP2_CONNECTIONS: usize = 100;

pub async fn run(rig: &Rig) -> Result<()> {
    let provider = Simulator::start(ANY_PORT, answer).await?;
    let config = format!(
        "access_log: 'off'\nproviders: {{ main: {{ url: '{}' }} }}\ntenants: {{ all: {{ keys: [all] }} }}",
        provider.url()
    );
    let (gateway, http1) = (rig.gateway(&config).await?, client().build()?);
    let http2 = (0..HTTP2_CONNECTIONS).map(|_| client().http2_prior_knowledge().build());
    let http2 = http2.collect::<reqwest::Result<Vec<_>>>()?;
    let gate = GATE.lock().insert(Gate::new()).clone();
    let call = |client, prompt, stream| post(client, "all", "chat/completions", &chat("any", prompt, stream)).send();

    let clients = http2.iter().flat_map(|shared| [shared, &http1]).cycle().take(STREAMS);
    let opening = stream::iter(clients).map(|client| call(client, "Please hold.", true));
    let open: Vec<_> = opening.buffer_unordered(AT_ONCE).try_collect().await?;
    let started = Instant::now();
    call(&http1, "Hi", false).await?.error_for_status()?.bytes().await?;
    let (latency, memory) = (started.elapsed(), gateway.process.resident_kib()? / 1024.0);
    println!("{STREAMS} open streams: {memory:.0} MiB resident, and another call takes {latency:.1?}");
    check(provider.open_exchanges() == STREAMS as u64, "all of them are open at the provider")?;

    gate.open();
    let texts: Vec<_> = stream::iter(open).map(reqwest::Response::text).buffer_unordered(AT_ONCE).try_collect().await?;
    check(texts.iter().all(|text| text.ends_with("data: [DONE]\n\n")), "all of them end whole")
}
