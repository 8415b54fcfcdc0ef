//! The real binary in front of simulated providers, on loopback.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokenweir::simulator::{Reply, Request, Simulator};
use tokio::process::{Child, Command};

pub struct Gateway {
    url: String,
    client: reqwest::Client,
    process: Child,
    folder: TempDir,
    _providers: Vec<Simulator>,
}

pub struct Answered {
    pub is_ok: bool,
    pub provider: String,
    pub id: String,
    pub first_token: Duration,
}

impl Gateway {
    /// `behaviour` is told which of the four providers, `${A}` to `${D}`, is asked.
    pub async fn start(
        binary: &Path,
        yaml: &str,
        behaviour: impl Fn(usize, &Request) -> Reply + Clone + Send + Sync + 'static,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(
            folder.path().join("gateway.yaml"),
            format!("{yaml}listen: 127.0.0.1:0\nthreads: 1\naccess_log: off\nledger: off\n"),
        )
        .unwrap();
        let mut command = Command::new(fs::canonicalize(binary).unwrap());
        command.args(["serve", "-c", "gateway.yaml"]).current_dir(folder.path()).env_clear().env("HOME", folder.path());
        let mut providers = Vec::new();
        for (position, name) in ["A", "B", "C", "D"].into_iter().enumerate() {
            let behaviour = behaviour.clone();
            let provider =
                Simulator::start(([127, 0, 0, 1], 0), move |request| behaviour(position, request)).await.unwrap();
            command.env(name, provider.url());
            providers.push(provider);
        }
        let diagnostics = File::create(folder.path().join("stderr")).unwrap();
        let process = command.stdin(Stdio::null()).stderr(diagnostics).kill_on_drop(true).spawn().unwrap();
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build().unwrap();
        let mut gateway = Self { url: String::new(), client, process, folder, _providers: providers };
        while gateway.url.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let said = gateway.diagnostics();
            assert!(gateway.process.try_wait().unwrap().is_none(), "the gateway exited: {said}");
            let announced = said.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            gateway.url = announced.unwrap_or_default().0.into();
        }
        gateway
    }

    pub fn diagnostics(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    /// The CPU time of the thread that serves requests. Linux only.
    pub fn cpu(&self) -> Duration {
        let figures = fs::read_to_string(format!("/proc/{}/schedstat", self.process.id().unwrap())).unwrap();
        Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
    }

    pub async fn post(&self, path: &str, body: String) -> Answered {
        let started = Instant::now();
        let request = self.client.post(format!("{}{path}", self.url)).bearer_auth("shop-key").body(body);
        // The gateway holds a stream's header until the first content.
        let response = request.send().await.unwrap();
        let first_token = started.elapsed();
        let header = |name| response.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
        let (provider, id) = (header("x-tokenweir-provider"), header("x-tokenweir-request-id"));
        Answered { is_ok: response.status().is_success() & response.bytes().await.is_ok(), provider, id, first_token }
    }

    pub async fn chat(&self, body: String) -> Answered {
        self.post("/v1/chat/completions", body).await
    }
}
