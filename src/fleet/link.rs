//! The one connection to Redis. Every command has a time limit, and while Redis is away none waits at all.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, ToRedisArgs};
use tokio::sync::Semaphore;

use super::dial::{Connection, Dialer, within};
use crate::config::{ConfigError, RedisConfig};

/// The bytes of writes that nobody waits for, and that may be under way at once.
const UNAWAITED_BYTES: usize = 16 << 20;
/// What such a write costs besides its value.
const WRITE_OVERHEAD: usize = 2048;
/// What could make two names one key, or move a key to another slot.
const RESERVED: &AsciiSet = &CONTROLS.add(b':').add(b'%').add(b'{').add(b'}');

pub struct Link {
    dialer: Dialer,
    connection: ArcSwapOption<Connection>,
    prefix: String,
    timeout: Duration,
    unawaited: Arc<Semaphore>,
}

/// Joins names, which may hold any text, into a key's name.
pub fn name(parts: &[&str]) -> String {
    let parts: Vec<_> = parts.iter().map(|part| utf8_percent_encode(part, RESERVED).to_string()).collect();
    parts.join(":")
}

impl Link {
    pub fn new(config: &RedisConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            dialer: Dialer::new(config)?,
            connection: ArcSwapOption::empty(),
            prefix: config.prefix.clone(),
            timeout: config.timeout,
            unawaited: Arc::new(Semaphore::new(UNAWAITED_BYTES)),
        })
    }

    /// A key that a cluster may put on any node.
    pub fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.prefix)
    }

    /// A key in the fleet's one slot, which a script needs for keys that it uses together.
    pub fn slot_key(&self, name: &str) -> String {
        ["{", &self.prefix, "}:", name].concat()
    }

    pub(super) async fn connect(&self) -> RedisResult<()> {
        self.connection.store(Some(Arc::new(self.dialer.connect().await?)));
        Ok(())
    }

    pub(super) fn disconnect(&self) {
        self.connection.store(None);
    }

    pub fn is_connected(&self) -> bool {
        self.connection.load().is_some()
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let lost = || RedisError::from(std::io::Error::other("the connection is lost"));
        let connection = self.connection.load_full().ok_or_else(lost)?;
        let reply = within(self.timeout, Connection::clone(&connection).send(command)).await;
        if reply.as_ref().is_err_and(RedisError::is_io_error) {
            self.connection.compare_and_swap(&connection, None);
        }
        Ok(T::from_redis_value(reply?)?)
    }

    /// Runs a script by its hash, and by its text if Redis has not seen it yet.
    pub async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        arguments: impl ToRedisArgs,
    ) -> RedisResult<T> {
        let command = |verb, script: &str| {
            let mut command = redis::cmd(verb);
            command.arg(script).arg(keys.len()).arg(keys).arg(&arguments);
            command
        };
        match self.query(&command("EVALSHA", &script.hash)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => self.query(&command("EVAL", script.text)).await,
            reply => reply,
        }
    }

    /// The value under this name. `None` also when Redis is away.
    pub async fn get(&self, name: &str) -> Option<Vec<u8>> {
        self.query(redis::cmd("GET").arg(self.key(name))).await.ok()?
    }

    /// The value under each name, in one round trip. Empty when Redis is away.
    pub async fn get_all(&self, names: impl IntoIterator<Item = String>) -> Vec<Option<Vec<u8>>> {
        let keys: Vec<_> = names.into_iter().map(|name| self.key(&name)).collect();
        self.query(redis::cmd("MGET").arg(keys)).await.unwrap_or_default()
    }

    pub async fn set(&self, name: &str, value: &[u8], lifetime: Duration) -> RedisResult<()> {
        self.query(redis::cmd("SET").arg(self.key(name)).arg(value).arg("PX").arg(millis(lifetime).max(1))).await
    }

    /// Writes without waiting. The value is dropped if Redis is away or far behind.
    pub fn set_soon(self: &Arc<Self>, name: String, value: Vec<u8>, lifetime: Duration) {
        let weight = u32::try_from(value.len() + WRITE_OVERHEAD).unwrap_or(u32::MAX);
        if self.is_connected()
            && let Ok(room) = self.unawaited.clone().try_acquire_many_owned(weight)
        {
            let link = self.clone();
            tokio::spawn(async move { (link.set(&name, &value, lifetime).await, room) });
        }
    }
}

pub struct Script {
    text: &'static str,
    hash: String,
}

impl Script {
    pub fn new(text: &'static str) -> Self {
        Self { text, hash: redis::Script::new(text).get_hash().into() }
    }
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
