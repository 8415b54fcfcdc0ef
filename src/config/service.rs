//! `degrade`, and which settings a reload can change.

use ring::digest::{SHA256, digest};
use serde::Deserialize;

use super::yaml::{JsonText, Node};
use super::{Config, ConfigError, Interval, Place, Size};

/// When the `cache` and `shed` switches turn themselves on.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Degrade {
    /// Resident memory. By default, 90% of the control group's limit if it has one.
    pub memory: Option<Size>,
    /// How full the queue is.
    pub queue: Percent,
    /// How long the pressure must have been gone before they turn off.
    pub calm: Interval,
}

impl Default for Degrade {
    fn default() -> Self {
        Self { memory: None, queue: Percent(80), calm: Interval::seconds(30) }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Percent(pub u8);

impl TryFrom<String> for Percent {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
        number
            .filter(|number| (1..=100).contains(number))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a share. Write one from 1% to 100%."))
    }
}

/// What is read once, when the process starts. Each is a path through the file.
const FIXED_AT_START: &[&[&str]] = &[
    &["listen"],
    &["admin", "listen"],
    &["threads"],
    &["state_dir"],
    &["access_log"],
    &["body_memory"],
    &["ledger"],
    &["redis"],
    &["cache"],
    &["queue", "size"],
];

/// How one such setting was written. It may be a secret, so only a digest is kept.
#[derive(Debug)]
pub struct Fixed {
    digest: Option<Vec<u8>>,
    place: Place,
}

pub(super) fn fixed_settings(root: &Node) -> Result<Vec<Fixed>, ConfigError> {
    let read = |path: &&[&str]| {
        let node = path.iter().try_fold(root, |node, name| node.member(name));
        let text = node.map(Node::read::<JsonText>).transpose()?;
        let digest = text.map(|JsonText(text)| digest(&SHA256, text.as_bytes()).as_ref().into());
        Ok(Fixed { digest, place: node.unwrap_or(root).place.clone() })
    };
    FIXED_AT_START.iter().map(read).collect()
}

impl Config {
    /// Refuses a change that a reload would silently leave undone.
    pub fn check_reloadable(&self, running: &Self) -> Result<(), ConfigError> {
        let refuse = |place: &Place, name: &str| {
            Err(place.error(format!("`{name}` has changed, and a reload cannot change it. Upgrade in place (SIGUSR2), which drops nothing, or restart.")))
        };
        for ((new, old), path) in self.fixed.iter().zip(&running.fixed).zip(FIXED_AT_START) {
            if new.digest != old.digest {
                return refuse(&new.place, &path.join("."));
            }
        }
        match (self.tls.is_some() == running.tls.is_some(), self.admin.is_some() == running.admin.is_some()) {
            (false, _) => refuse(&self.listen.place, "tls"),
            (_, false) => refuse(&self.listen.place, "admin"),
            _ => Ok(()),
        }
    }
}
