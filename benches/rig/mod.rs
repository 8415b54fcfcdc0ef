//! What the soak test and the width benchmark share: the real binary, alone with them on loopback.

#[allow(dead_code, reason = "shared with a larger benchmark")]
#[path = "../side_by_side/machine.rs"]
pub mod machine;
#[allow(dead_code, reason = "shared with a larger benchmark")]
#[path = "../side_by_side/process.rs"]
pub mod process;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use machine::{ADMIN, Cores, PROXY};
use process::ProcessTree;
use reqwest::{Client, ClientBuilder, Method};
use tempfile::TempDir;

use crate::Result;

pub const ANY_PORT: ([u8; 4], u16) = ([127, 0, 0, 1], 0);
const ADMIN_KEY: &str = "rig-admin-key-0123456789abcdef";

#[derive(Parser)]
struct Options {
    /// Runs only the parts whose names hold one of these words
    parts: Vec<String>,
    /// The tokenweir binary to run
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_tokenweir"))]
    tokenweir: PathBuf,
    /// Cargo passes this to every benchmark, except under `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Rig {
    pub binary: PathBuf,
    pub cores: Cores,
    parts: Vec<String>,
}

pub fn main(work: impl AsyncFnOnce(&Rig) -> Result<()>) -> ExitCode {
    let run = |Options { parts, tokenweir, bench }| {
        if !bench {
            return Ok(());
        }
        let rig = Rig { binary: std::path::absolute(tokenweir)?, cores: machine::isolate()?, parts };
        let _already_installed = tokenweir::server::crypto_provider().install_default();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work(&rig))
    };
    run(Options::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn client() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(120))
}

impl Rig {
    pub fn wants(&self, part: &str) -> bool {
        self.parts.is_empty() || self.parts.iter().any(|word| part.contains(word))
    }

    /// `config` is YAML without the listeners and the state folder.
    pub async fn gateway(&self, config: &str) -> Result<Gateway> {
        let folder = TempDir::new()?;
        write_config(&folder, config)?;
        let command = [&self.binary.to_string_lossy(), "serve", "-c", "tokenweir.yaml"].map(String::from);
        let mut process = ProcessTree::spawn(&command, self.cores.proxy, folder.path())?;
        let admin = client().build()?;
        let ready = async || Ok(admin.get(format!("http://{ADMIN}/readyz")).send().await?.error_for_status()?);
        process.wait_until(ready).await?;
        Ok(Gateway { process, folder, admin })
    }
}

fn write_config(folder: &TempDir, config: &str) -> Result<()> {
    let fixed = format!("listen: '{PROXY}'\nadmin: {{ listen: '{ADMIN}', key: {ADMIN_KEY} }}\nstate_dir: state\n");
    Ok(fs::write(folder.path().join("tokenweir.yaml"), fixed + config)?)
}

pub struct Gateway {
    pub process: ProcessTree,
    pub folder: TempDir,
    admin: Client,
}

impl Gateway {
    /// Any status but success is an error.
    pub async fn admin(&self, method: Method, path: &str) -> Result<String> {
        let response =
            self.admin.request(method, format!("http://{ADMIN}{path}")).bearer_auth(ADMIN_KEY).send().await?;
        match (response.status(), response.text().await?) {
            (status, body) if status.is_success() => Ok(body),
            (status, body) => Err(format!("{path} gave {status}: {body}").into()),
        }
    }

    pub async fn reload(&self, config: &str) -> Result<()> {
        write_config(&self.folder, config)?;
        self.admin(Method::POST, "/admin/reload").await.map(drop)
    }
}
