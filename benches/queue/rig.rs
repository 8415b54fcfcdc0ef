//! A gateway in front of one provider, and clients that call it at random times whatever it answers.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use tempfile::TempDir;
use tokenweir::simulator::Simulator;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Result;

const BODY: &str = r#"{"model":"chat","stream":true,"max_tokens":50,"messages":[{"role":"user","content":"Hi"}]}"#;

pub struct Rig {
    url: String,
    client: reqwest::Client,
    _gateway: Child,
    folder: TempDir,
}

pub struct Record {
    pub id: String,
    /// Since the load began.
    pub sent: Duration,
    /// `None` for a call that got no whole answer.
    pub first_token: Option<Duration>,
}

/// The one that Cargo built, unless `TOKENWEIR_BINARY` names another.
fn binary() -> std::io::Result<std::path::PathBuf> {
    std::fs::canonicalize(std::env::var_os("TOKENWEIR_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tokenweir").into()))
}

pub fn raise_descriptor_limit() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

impl Rig {
    /// All else is left at its default. Tenants' keys are their names, and an adaptive window has only `plain`.
    pub async fn start(provider: &Simulator, concurrency: &str) -> Result<Self> {
        let tenants = match concurrency.contains("adaptive") {
            true => "plain: { keys: [plain] }",
            false => "urgent: { keys: [urgent], priority: 1 }, batch: { keys: [batch], priority: 5 }",
        };
        let (folder, url) = (TempDir::new()?, provider.url());
        let config = format!(
            "listen: 127.0.0.1:0\nthreads: 1\nstate_dir: state\naccess_log: access.log\ntenants: {{ {tenants} }}\n\
             providers: {{ main: {{ url: '{url}', concurrency: {concurrency} }} }}\n"
        );
        std::fs::write(folder.path().join("tokenweir.yaml"), config)?;
        let mut command = Command::new(binary()?);
        command.args(["serve", "-c", "tokenweir.yaml"]).current_dir(&folder).env_clear().env("TOKENWEIR_LOG", "error");
        let mut gateway = command.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(gateway.stderr.as_mut().ok_or("the gateway has no standard error")?).lines();
        let line = lines.next_line().await?.unwrap_or_default();
        let address = line.strip_prefix("tokenweir: listening on ").ok_or(format!("the gateway said: {line}"))?;
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30)).build()?;
        Ok(Self { url: format!("{address}/v1/chat/completions"), client, _gateway: gateway, folder })
    }

    pub async fn load(&self, key: &str, per_second: f64, length: Duration) -> Vec<Record> {
        let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(per_second.to_bits()));
        let (mut sent, mut calls) = (Duration::ZERO, tokio::task::JoinSet::new());
        while sent < length {
            sleep_until(start + sent).await;
            let request = self.client.post(&self.url).bearer_auth(key).body(BODY);
            calls.spawn(async move {
                let mut record = Record { id: String::new(), sent, first_token: None };
                record.first_token = call(request, start + sent, &mut record.id).await;
                record
            });
            sent += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second);
        }
        calls.join_all().await
    }

    /// How long each request waited in the gateway's queue, by its id, once the access log has `count` lines.
    pub async fn queue_times(&self, count: usize) -> Result<HashMap<String, Duration>> {
        for _ in 0..50 {
            let log = std::fs::read_to_string(self.folder.path().join("access.log"))?;
            if log.matches('\n').count() >= count {
                let entry = |line| {
                    let line: Value = serde_json::from_str(line)?;
                    let wait = Duration::from_secs_f64(line["queue_ms"].as_f64().unwrap_or(0.0) / 1000.0);
                    Ok((line["request_id"].as_str().unwrap_or_default().into(), wait))
                };
                return log.lines().map(entry).collect();
            }
            sleep(Duration::from_millis(100)).await;
        }
        Err("the access log lacks some requests".into())
    }
}

/// The gateway holds a stream's header back until the first content, so the header marks the first token.
async fn call(request: reqwest::RequestBuilder, due: Instant, id: &mut String) -> Option<Duration> {
    let response = request.send().await.ok()?;
    let first_token = due.elapsed();
    *id = response.headers().get("x-tokenweir-request-id")?.to_str().ok()?.into();
    response.text().await.ok()?.contains("[DONE]").then_some(first_token)
}
