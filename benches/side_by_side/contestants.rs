//! The proxies that are compared, and how each one is started.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::Result;
use crate::client::{Connection, TENANT_KEY};
use crate::machine::{ADMIN, COLLECTOR, Cores, PROVIDER, PROXY, SPARE_PROVIDER};
use crate::process::ProcessTree;
use crate::prompts::MODEL;
use crate::workloads::Measure;

const HEADLINE: &[&str] = &["small", "large", "event", "open-1k", "open-100k", "latency"];

const SCRIPT: &str =
    concat!("plugins: [{ script: { file: '", env!("CARGO_MANIFEST_DIR"), "/plugins/simplest.luau' } }]");

pub const CONTESTANTS: &[Contestant] = &[
    Contestant::peer("nginx", "nginx -p . -e stderr -c nginx.conf"),
    Contestant::peer(
        "vllm-router",
        "vllm-router --host 127.0.0.1 --port ${PROXY_PORT} --worker-urls http://${PROVIDER} \
         --prometheus-host 127.0.0.1 --prometheus-port ${ADMIN_PORT} --worker-startup-check-interval 1 \
         --policy round_robin --log-level error",
    ),
    Contestant::peer(
        "smg",
        "smg launch --host 127.0.0.1 --port ${PROXY_PORT} --worker-urls http://${PROVIDER} \
         --prometheus-host 127.0.0.1 --prometheus-port ${ADMIN_PORT} \
         --policy passthrough --disable-retries --max-buffered-request-bytes 0 --disable-tokenizer-autoload \
         --history-backend none --log-level warn",
    ),
    Contestant::tokenweir("tokenweir", "{}"),
    Contestant { workloads: &["throughput"], ..Contestant::tokenweir("one-thread", "{}") },
    Contestant { workloads: &["throughput"], ..Contestant::tokenweir("two-threads", "threads: 2") },
    Contestant { workloads: &["small"], ..Contestant::tokenweir("no-ledger", "ledger: false") },
    Contestant {
        workloads: &["small"],
        ..Contestant::tokenweir(
            "budget",
            "{ prices: { '${MODEL}': { input: 0.15, output: 0.6 } }, \
               tenants: { bench: { limits: { budget: 1000000000/day } } } }",
        )
    },
    Contestant {
        workloads: &["small", "event", "latency"],
        side_process: Some(SideProcess { command: "redis-server --port 6379 --bind 127.0.0.1", port: 6379 }),
        // An outage would be measured as a cheap success, so it is made to fail the run.
        ..Contestant::tokenweir("tokenweir-redis", "redis: { url: 'redis://127.0.0.1:6379', on_outage: refuse }")
    },
    Contestant {
        workloads: &["small", "event", "latency"],
        // A span that was dropped would be measured as a cheap one, so the queue holds seconds of them.
        ..Contestant::tokenweir(
            "tokenweir-traced",
            "tracing: { endpoint: 'http://${COLLECTOR}', sample: '100%', queue: 500000 }",
        )
    },
    Contestant {
        workloads: &["small", "latency"],
        ..Contestant::tokenweir("tokenweir-logged", "access_log: ./access.log")
    },
    Contestant { workloads: &["small", "large"], ..Contestant::tokenweir("tokenweir+script", SCRIPT) },
    Contestant {
        workloads: &["small", "large", "event"],
        ..Contestant::tokenweir("tokenweir+redact", "plugins: [redact]")
    },
    Contestant {
        workloads: &["small", "large", "event"],
        ..Contestant::tokenweir("tokenweir-anthropic", "providers: { main: { kind: anthropic } }")
    },
    Contestant {
        workloads: &["small", "large", "event"],
        ..Contestant::tokenweir("tokenweir-responses", "providers: { main: { api: responses } }")
    },
];

pub struct Contestant {
    pub name: &'static str,
    pub program: Program,
    /// The names of the workloads that it takes part in.
    pub workloads: &'static [&'static str],
    pub side_process: Option<SideProcess>,
}

pub enum Program {
    Peer {
        command: &'static str,
    },
    /// `additions` is YAML that is laid over tokenweir.yaml: maps by key, lists by position.
    Tokenweir {
        additions: &'static str,
    },
}

/// A server that a contestant needs. It runs on the load's core, and its CPU time is not counted.
pub struct SideProcess {
    pub command: &'static str,
    pub port: u16,
}

/// Fields drop in order: the proxy goes before what it depends on.
pub struct Running {
    pub proxy: ProcessTree,
    _side_process: Option<ProcessTree>,
    _folder: TempDir,
}

impl Contestant {
    const fn peer(name: &'static str, command: &'static str) -> Self {
        Self { name, program: Program::Peer { command }, workloads: HEADLINE, side_process: None }
    }

    const fn tokenweir(name: &'static str, additions: &'static str) -> Self {
        Self { name, program: Program::Tokenweir { additions }, workloads: HEADLINE, side_process: None }
    }

    pub fn is_peer(&self) -> bool {
        matches!(self.program, Program::Peer { .. })
    }

    pub async fn start(&self, tokenweir: &Path, cores: Cores, measure: Measure) -> Result<Running> {
        let folder = tempfile::tempdir()?;
        let mut side_process = None;
        if let Some(side) = &self.side_process {
            let process = side_process.insert(ProcessTree::spawn(&words(side.command), cores.load, folder.path())?);
            process.wait_until(async || Ok(TcpStream::connect((PROXY.ip(), side.port)).await?)).await?;
        }

        let command = match self.program {
            Program::Peer { command } => {
                fs::write(folder.path().join("nginx.conf"), fill(include_str!("nginx.conf")))?;
                words(command)
            }
            Program::Tokenweir { additions } => {
                fs::write(folder.path().join("tokenweir.yaml"), configuration(additions)?)?;
                [vec![tokenweir.display().to_string()], words("serve -c tokenweir.yaml")].concat()
            }
        };
        let proxy_cores = match measure {
            Measure::Throughput { .. } => format!("{},{}", cores.proxy - 1, cores.proxy),
            _ => cores.proxy.to_string(),
        };
        let mut proxy = ProcessTree::spawn(&command, proxy_cores, folder.path())?;
        if !self.is_peer() {
            for path in ["/readyz", "/metrics"] {
                proxy.wait_until(async || Connection::open(ADMIN).await?.get(path).await).await?;
            }
        }
        Ok(Running { proxy, _side_process: side_process, _folder: folder })
    }
}

fn configuration(additions: &str) -> Result<String> {
    let mut configuration = serde_saphyr::from_str(&fill(include_str!("tokenweir.yaml")))?;
    overlay(&mut configuration, serde_saphyr::from_str(&fill(additions))?);
    // JSON is YAML too.
    Ok(serde_json::to_string_pretty(&configuration)?)
}

fn overlay(base: &mut Value, additions: Value) {
    match (base, additions) {
        (Value::Object(base), Value::Object(additions)) => {
            for (key, addition) in additions {
                overlay(base.entry(key).or_insert(Value::Null), addition);
            }
        }
        (Value::Array(base), Value::Array(additions)) => {
            base.resize(base.len().max(additions.len()), Value::Null);
            base.iter_mut().zip(additions).for_each(|(item, addition)| overlay(item, addition));
        }
        (base, addition) => *base = addition,
    }
}

fn words(command: &str) -> Vec<String> {
    command.split_whitespace().map(fill).collect()
}

fn fill(template: &str) -> String {
    let values = [
        ("${PROXY}", PROXY.to_string()),
        ("${PROXY_PORT}", PROXY.port().to_string()),
        ("${ADMIN}", ADMIN.to_string()),
        ("${ADMIN_PORT}", ADMIN.port().to_string()),
        ("${PROVIDER}", PROVIDER.to_string()),
        ("${SPARE_PROVIDER}", SPARE_PROVIDER.to_string()),
        ("${COLLECTOR}", COLLECTOR.to_string()),
        ("${MODEL}", MODEL.to_owned()),
        ("${TENANT_KEY}", TENANT_KEY.to_owned()),
        ("${REPOSITORY}", env!("CARGO_MANIFEST_DIR").to_owned()),
    ];
    values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
}
