//! A configuration in a temporary folder, and the commands that read it.

use std::fs;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

use super::{Gateway, Upstream, soon};

pub const SHOP_KEY: &str = "tw-shop-5f1c0d7e9a3b";
pub const MAIN_KEY: &str = "sk-main-8c2e4a6b1d0f";
pub const BACKUP_KEY: &str = "sk-backup-3e7a9c5d2b4f";

const FILE: &str = "tokenweir.yaml";

const STANDARD: &str = r#"
    providers:
      main:
        url: ${MAIN}
        key: ${MAIN_KEY}
    routes:
      - model: "*"
        targets:
          - provider: main
    tenants:
      shop:
        keys: ["${SHOP_KEY}"]
"#;

/// What a gateway starts from. The child's environment holds only what is set here.
#[must_use]
pub struct Setup {
    yaml: String,
    environment: Vec<(String, String)>,
    pub(super) folder: TempDir,
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub succeeded: bool,
    /// Standard output, then standard error.
    pub output: String,
}

impl Setup {
    /// Any configuration. It may be indented, and may use `${SHOP_KEY}`, `${MAIN_KEY}` and `${BACKUP_KEY}`.
    /// Unless it says otherwise, both listeners take free ports and the access log goes to standard output.
    pub fn new(yaml: &str) -> Self {
        let setup = Self { yaml: dedent(yaml), environment: Vec::new(), folder: TempDir::new().unwrap() };
        setup.env("SHOP_KEY", SHOP_KEY).env("MAIN_KEY", MAIN_KEY).env("BACKUP_KEY", BACKUP_KEY)
    }

    /// The tenant `shop`, and one route for every model to the provider `main`.
    pub fn standard(main: &impl Upstream) -> Self {
        Self::new(STANDARD).url("MAIN", main)
    }

    /// The standard setup, with the provider `backup` as its fallback.
    pub fn with_backup(main: &impl Upstream, backup: &impl Upstream) -> Self {
        Self::standard(main).backup(backup).route("fallback: [{ provider: backup }]")
    }

    /// Declares the provider `backup`, without routing to it.
    pub fn backup(self, backup: &impl Upstream) -> Self {
        self.url("BACKUP", backup).after("providers:", r#"  backup: { url: "${BACKUP}", key: "${BACKUP_KEY}" }"#)
    }

    /// Adds top-level settings.
    pub fn top(mut self, yaml: &str) -> Self {
        self.yaml += &dedent(yaml);
        self
    }

    /// Adds a setting to the standard provider.
    pub fn provider(self, setting: &str) -> Self {
        self.after("  main:", &format!("    {setting}"))
    }

    /// Adds a setting to the standard route.
    pub fn route(self, setting: &str) -> Self {
        self.after(r#"  - model: "*""#, &format!("    {setting}"))
    }

    /// Adds a setting to the standard route's target.
    pub fn target(self, setting: &str) -> Self {
        self.after("      - provider: main", &format!("        {setting}"))
    }

    /// Adds a setting to the standard tenant.
    pub fn tenant(self, setting: &str) -> Self {
        self.after("  shop:", &format!("    {setting}"))
    }

    /// Adds a route, in flow style, ahead of the others.
    pub fn first_route(self, route: &str) -> Self {
        self.after("routes:", &format!("  - {route}"))
    }

    /// Adds a tenant, as `name: { ... }`.
    pub fn other_tenant(self, tenant: &str) -> Self {
        self.after("tenants:", &format!("  {tenant}"))
    }

    fn after(mut self, line: &str, addition: &str) -> Self {
        let line = format!("\n{line}\n");
        assert!(self.yaml.contains(&line), "the configuration has no line {line:?}");
        self.yaml = self.yaml.replacen(&line, &format!("{line}{addition}\n"), 1);
        self
    }

    /// Makes `${variable}` the upstream's URL.
    pub fn url(self, variable: &str, upstream: &impl Upstream) -> Self {
        self.env(variable, &upstream.base_url())
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Writes a file beside the configuration.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub async fn start(self) -> Gateway {
        self.start_as(&["serve", "-c", FILE]).await
    }

    /// Starts a command that serves, and waits until it listens.
    pub async fn start_as(self, arguments: &[&str]) -> Gateway {
        Gateway::spawn(self.command(arguments), self.folder).await
    }

    /// Runs `tokenweir COMMAND -c FILE ARGUMENTS` to its end.
    pub async fn run(&self, command: &str, arguments: &[&str]) -> Finished {
        self.run_as(&[&[command, "-c", FILE], arguments].concat()).await
    }

    pub async fn run_as(&self, arguments: &[&str]) -> Finished {
        let done = soon("the command to end", self.command(arguments).output()).await.unwrap();
        let output = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert!(!output.contains("panicked"), "{output}");
        Finished { succeeded: done.status.success(), output }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut yaml = self.yaml.clone();
        for (key, value) in
            [("listen:", "127.0.0.1:0"), ("admin:", "{ listen: 127.0.0.1:0 }"), ("access_log:", "stdout")]
        {
            if !yaml.lines().any(|line| line.starts_with(key)) {
                yaml += &format!("{key} {value}\n");
            }
        }
        let folder = self.folder.path();
        fs::write(folder.join(FILE), yaml).unwrap();

        let mut command = Command::new(env!("CARGO_BIN_EXE_tokenweir"));
        command.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().env("HOME", folder).envs(self.environment.iter().cloned());
        command
    }
}

fn dedent(text: &str) -> String {
    let margin =
        text.lines().find(|line| !line.trim().is_empty()).map_or(0, |line| line.len() - line.trim_start().len());
    text.lines().map(|line| format!("{}\n", line.get(margin..).unwrap_or_default())).collect()
}
