//! The running binary, and what it shows its operator.

use std::fs::{self, File};

use bytes::Bytes;
use http::Method;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Call, Chat, Endpoint, Received, SHOP_KEY, Value, client, eventually};

/// Dropping it kills the process. A failing test prints the process's diagnostics.
pub struct Gateway {
    /// The scheme and address of the public listener.
    pub url: String,
    pub client: reqwest::Client,
    process: Child,
    folder: TempDir,
}

impl Gateway {
    pub(super) async fn spawn(mut command: Command, folder: TempDir) -> Self {
        let capture = |name| File::create(folder.path().join(name)).unwrap();
        let process = command.stdout(capture("stdout")).stderr(capture("stderr")).spawn().unwrap();
        let mut gateway = Self { url: String::new(), client: client().build().unwrap(), process, folder };
        gateway.url = eventually("the gateway to listen", async || {
            assert_eq!(gateway.process.try_wait().unwrap(), None, "the gateway exited");
            gateway.announced("tokenweir: listening on ")
        })
        .await;
        gateway
    }

    fn announced(&self, prefix: &str) -> Option<String> {
        self.stderr().lines().find_map(|line| Some(line.strip_prefix(prefix)?.to_owned()))
    }

    /// The process that serves now.
    pub fn pid(&self) -> Pid {
        self.successors()
            .pop()
            .unwrap_or_else(|| Pid::from_raw(self.process.id().unwrap().try_into().unwrap()).unwrap())
    }

    fn successors(&self) -> Vec<Pid> {
        let id = |line: &str| Pid::from_raw(line.split_once("info: process ")?.1.split(' ').next()?.parse().ok()?);
        self.stderr().lines().filter_map(id).collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Sends a signal, and waits until one more change of this kind has had this result.
    pub async fn change(&self, signal: Signal, kind: &str, result: &str) {
        let sign = match (kind, result) {
            ("reload", "ok") => "the configuration is reloaded".to_owned(),
            ("upgrade", "ok") => "has taken over".to_owned(),
            _ => format!("the {kind} was refused"),
        };
        let count = || self.stderr().matches(&sign).count();
        let before = count();
        self.signal(signal);
        eventually(&sign, async || (count() > before).then_some(())).await;
    }

    pub async fn upgrade(&self) {
        self.change(Signal::USR2, "upgrade", "ok").await;
    }

    pub async fn first_process_exit(&mut self) -> std::process::ExitStatus {
        super::soon("the gateway to exit", self.process.wait()).await.unwrap()
    }

    /// Of a file in the gateway's folder.
    pub fn path(&self, file: &str) -> std::path::PathBuf {
        self.folder.path().join(file)
    }

    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(from), "{file} has no {from:?}");
        fs::write(self.path(file), text.replace(from, to)).unwrap();
    }

    pub fn admin_url(&self) -> String {
        self.announced("tokenweir: admin on ").expect("the gateway has no admin listener")
    }

    /// Sends a signal, and waits for the process to end.
    pub async fn end_with(mut self, signal: rustix::process::Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
        super::soon("the gateway to exit", self.process.wait()).await.unwrap();
    }

    /// The public listener's `host:port`.
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    /// A small valid call for the model `chat`, as the tenant `shop`.
    pub fn call(&self, endpoint: Endpoint) -> Call {
        self.post(endpoint.path(), endpoint.body().to_string())
    }

    pub fn chat(&self) -> Call {
        self.call(Chat)
    }

    /// Exactly these bytes, as the tenant `shop`.
    pub fn post(&self, path: &str, body: impl Into<Bytes>) -> Call {
        self.request(Method::POST, path).header("content-type", "application/json").body(body)
    }

    pub fn get(&self, path: &str) -> Call {
        self.request(Method::GET, path)
    }

    pub fn request(&self, method: Method, path: &str) -> Call {
        Call::new(&self.client, method, format!("{}{path}", self.url)).key(SHOP_KEY)
    }

    /// A GET on the admin listener, with no key.
    pub async fn admin(&self, path: &str) -> Received {
        self.admin_call(Method::GET, path).send().await
    }

    pub fn admin_call(&self, method: Method, path: &str) -> Call {
        let admin = self.admin_url();
        Call::new(&self.client, method, format!("{admin}{path}"))
    }

    /// The sum of the series of this name that have these labels, if there are any.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let page = self.admin("/metrics").await.text();
        page.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|(label, value)| line.contains(&format!("{label}=\"{value}\""))))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    pub async fn until_metric(&self, name: &str, labels: &[(&str, &str)], value: f64) {
        let what = format!("{name}{labels:?} to be {value}");
        eventually(&what, async || (self.metric(name, labels).await == Some(value)).then_some(())).await;
    }

    /// The access log, once it has at least `count` lines.
    pub async fn log(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} lines of access log"), async || {
            let log = self.stdout();
            (log.lines().count() >= count)
                .then(|| log.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
        })
        .await
    }

    /// The access log's line for this response.
    pub async fn log_of(&self, response: &Received) -> Value {
        let id = response.header("x-tokenweir-request-id");
        eventually(&format!("the log line of {id}"), async || {
            let log = self.stdout();
            let lines = log.lines().filter(|line| line.contains(id));
            lines.map(|line| serde_json::from_str::<Value>(line).unwrap()).find(|line| line["request_id"] == id)
        })
        .await
    }

    pub fn stdout(&self) -> String {
        self.lines_in("stdout")
    }

    pub fn stderr(&self) -> String {
        self.lines_in("stderr")
    }

    /// The complete lines of a file in the gateway's folder.
    pub fn lines_in(&self, file: &str) -> String {
        let mut bytes = fs::read(self.folder.path().join(file)).unwrap_or_default();
        bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        // One that has ended may have left its id to a stranger, who would not be in this folder.
        let is_ours = |pid: &Pid| {
            fs::read_link(format!("/proc/{}/cwd", pid.as_raw_nonzero())).ok()
                == fs::canonicalize(self.folder.path()).ok()
        };
        self.successors().into_iter().filter(is_ours).for_each(|pid| _ = kill_process(pid, Signal::KILL));
        let diagnostics = self.stderr();
        if std::thread::panicking() {
            let lines: Vec<_> = diagnostics.lines().collect();
            eprintln!("--- the gateway's last diagnostics\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        } else {
            assert!(!diagnostics.contains("panicked"), "the gateway panicked:\n{diagnostics}");
        }
    }
}
