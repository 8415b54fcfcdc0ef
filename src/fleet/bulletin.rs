//! Notices that any host posts and every host reads, in one order. Posting the same notice again changes nothing.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::RedisResult;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::{Link, Script};

static POST: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("post.lua")));
const PAGE: usize = 512;

pub struct Bulletin {
    link: Arc<Link>,
    key: [String; 1],
    keep: usize,
}

/// A notice's place in the order. The default is before them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Bulletin {
    /// How often a host looks for news.
    pub const POLL: Duration = Duration::from_millis(500);

    /// Only the latest `keep` notices stay.
    pub fn new(link: &Arc<Link>, name: &str, keep: usize) -> Self {
        Self { link: link.clone(), key: [link.slot_key(name)], keep }
    }

    pub async fn post(&self, notices: &[impl Serialize]) -> RedisResult<()> {
        for page in notices.chunks(PAGE) {
            let page: Vec<_> = page.iter().filter_map(|notice| serde_json::to_string(notice).ok()).collect();
            self.link.run::<()>(&POST, &self.key, (self.keep, page)).await?;
        }
        Ok(())
    }

    /// Passes over notices that this version cannot read.
    pub async fn read<T: DeserializeOwned>(&self, Position(mut after): Position) -> RedisResult<Vec<(Position, T)>> {
        let mut notices = Vec::new();
        loop {
            let mut range = redis::cmd("ZRANGEBYSCORE");
            range.arg(&self.key[0]).arg(after + 1).arg("+inf").arg("WITHSCORES").arg(("LIMIT", 0, PAGE));
            let page: Vec<(String, f64)> = self.link.query(&range).await?;
            for (notice, position) in &page {
                after = *position as u64;
                notices.extend(serde_json::from_str(notice).ok().map(|notice| (Position(after), notice)));
            }
            if page.len() < PAGE {
                return Ok(notices);
            }
        }
    }
}
