//! `tokenweir key`.

use std::error::Error;
use std::path::PathBuf;

use super::{Outcome, print};
use crate::config::{Config, KeyHash};
use crate::tenant::{KeyManager, KeyOrder, KeyStore, KeyView, Origin, new_key};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key, and the hash that stands for it in the configuration
    New,
    /// Create a key that works at once, with no change to the configuration
    Create {
        #[command(flatten)]
        common: Common,
        /// The tenant that the key belongs to
        #[arg(long)]
        tenant: String,
        /// The key's name in logs and reports [default: its id]
        #[arg(long)]
        name: Option<String>,
        /// A date such as 2031-06-01, or a time from now such as 30d
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
    },
    /// Revoke a key for good, whether it was created or is in the configuration
    Revoke {
        #[command(flatten)]
        common: Common,
        /// The key's id or name, its hash, or the key itself
        key: String,
        /// Look only among this tenant's keys
        #[arg(long)]
        tenant: Option<String>,
    },
    /// List the keys, without their secrets
    List {
        #[command(flatten)]
        common: Common,
        /// Only this tenant's keys
        #[arg(long)]
        tenant: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Common {
    /// The configuration file
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Print JSON, as the admin API does
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::New => {
            let key = new_key()?;
            print(format!("key: {key}\nhash: {}", KeyHash::of(key.as_bytes())))?;
            eprintln!("Give the key to its user, and put the hash under the tenant's `keys`.");
            Ok(())
        }
        Command::Create { common, tenant, name, expires } => {
            let created = common.manage(|keys| keys.create(KeyOrder { tenant, name, expires }))?;
            let_gateways_notice();
            common
                .print(&created, format!("key: {}\nid: {}", created.key.as_deref().unwrap_or_default(), created.id))?;
            eprintln!("Give the key to its user now: only its hash is kept.");
            Ok(())
        }
        Command::Revoke { common, key, tenant } => {
            let revoked = common.manage(|keys| keys.revoke(&key, tenant.as_deref()))?;
            let_gateways_notice();
            common.print(&revoked, format!("The key {} of the tenant `{}` is revoked.", revoked.id, revoked.tenant))
        }
        Command::List { common, tenant } => {
            let keys = common.manage(|keys| keys.list(tenant.as_deref()))?;
            common.print(&serde_json::json!({"keys": keys}), table(&keys))
        }
    }
}

impl Common {
    fn manage<T, E: Error + 'static>(
        &self,
        action: impl FnOnce(&KeyManager<'_>) -> Result<T, E>,
    ) -> Result<T, Box<dyn Error>> {
        let config = Config::load(&self.config)?;
        let store = KeyStore::of(&config);
        store.refresh()?;
        // The default folder depends on the user, and a revocation in the wrong one would silently do nothing.
        if config.state_dir.is_none() && !store.path().exists() {
            let path = store.path().display();
            return Err(format!(
                "no gateway has used {path}. Set `state_dir` in the configuration, or run this as the gateway's user with its STATE_DIRECTORY."
            )
            .into());
        }
        let by = Some(format!("uid {}", rustix::process::getuid().as_raw()));
        Ok(action(&KeyManager { config: &config, store: &store, via: Origin::CommandLine, by })?)
    }

    fn print(&self, value: &impl serde::Serialize, text: String) -> Outcome {
        print(if self.json { serde_json::to_string(value)? } else { text })
    }
}

/// So that a script's next step finds the change in force.
fn let_gateways_notice() {
    std::thread::sleep(KeyStore::POLL * 2);
}

/// Names come last, where their width does not matter.
fn table(keys: &[KeyView]) -> String {
    let width = keys.iter().map(|key| key.tenant.chars().count()).max().unwrap_or(0).max("TENANT".len());
    let row = |[id, status, source, expires, tenant, name]: [&str; 6]| {
        format!("{id:12}  {status:7}  {source:13}  {expires:20}  {tenant:width$}  {name}")
    };
    let mut lines = vec![row(["ID", "STATUS", "SOURCE", "EXPIRES", "TENANT", "NAME"])];
    for key in keys {
        let expires = key.expires.map_or("never".into(), |moment| format!("{moment:.0}"));
        lines.push(row([&key.id, key.status, key.source, &expires, &key.tenant, key.name.as_deref().unwrap_or("-")]));
    }
    lines.join("\n")
}
