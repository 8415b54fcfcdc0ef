//! A real redis-server on loopback.

use std::fs;
use std::process::Stdio;

use redis::FromRedisValue;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};

use super::{ANY_PORT, eventually};

/// Dropping it kills the server. Its port stays taken while it is stopped.
pub struct Redis {
    pub port: u16,
    /// For TLS, or a cluster's bus. Settings name it as `SECOND_PORT`.
    pub second_port: u16,
    settings: String,
    process: Option<Child>,
    folder: TempDir,
    _ports: [TcpSocket; 2],
}

impl Redis {
    pub async fn start() -> Self {
        Self::stopped("").started().await
    }

    /// With these lines in its configuration.
    pub fn stopped(settings: &str) -> Self {
        let ports = [(); 2].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).unwrap();
            socket.bind(ANY_PORT.into()).unwrap();
            socket
        });
        let [port, second_port] = ports.each_ref().map(|socket| socket.local_addr().unwrap().port());
        let settings = settings.replace("SECOND_PORT", &second_port.to_string());
        Self { port, second_port, settings, process: None, folder: TempDir::new().unwrap(), _ports: ports }
    }

    pub fn file(self, name: &str, content: &str) -> Self {
        fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    /// Starts it with no data, unless it has saved some.
    pub async fn started(mut self) -> Self {
        let (port, settings) = (self.port, &self.settings);
        fs::write(self.folder.path().join("redis.conf"), format!("bind 127.0.0.1\nport {port}\n{settings}\n")).unwrap();
        let mut command = Command::new("redis-server");
        command.arg("redis.conf").args(settings.starts_with("sentinel").then_some("--sentinel"));
        command.current_dir(self.folder.path()).stdout(Stdio::null()).kill_on_drop(true);
        self.process = Some(command.spawn().expect("redis-server is not installed; `make test` installs it"));
        eventually("Redis to listen", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        self
    }

    pub async fn killed(mut self) -> Self {
        self.process.take().unwrap().kill().await.unwrap();
        self
    }

    /// Makes it take connections and answer nothing.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let id = self.process.as_ref().unwrap().id().unwrap();
        kill_process(Pid::from_raw(id.try_into().unwrap()).unwrap(), signal).unwrap();
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        let settings = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = redis::Client::open(self.url()).unwrap();
        let mut connection = client.get_multiplexed_async_connection_with_config(&settings).await.unwrap();
        let words: Vec<_> = command.split(' ').collect();
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await.unwrap()
    }

    pub async fn until_says(&self, command: &str, part: &str) {
        let what = format!("{command} to say {part}");
        eventually(&what, async || self.ask::<String>(command).await.contains(part).then_some(())).await;
    }

    /// How often a command has been run, by clients or by scripts.
    pub async fn calls_of(&self, command: &str) -> u64 {
        let statistics: String = self.ask("INFO commandstats").await;
        let counted = statistics.split_once(&format!("cmdstat_{command}:calls="));
        counted.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }
}
