//! `tokenweir key`.

use super::{Outcome, print};
use crate::config::KeyHash;
use crate::tenant::new_key;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key, and the hash that stands for it in the configuration
    New,
}

pub fn run(command: Command) -> Outcome {
    let Command::New = command;
    let key = new_key()?;
    print(format!("key: {key}\nhash: {}", KeyHash::of(key.as_bytes())))?;
    eprintln!("Give the key to its user, and put the hash under the tenant's `keys`.");
    Ok(())
}
