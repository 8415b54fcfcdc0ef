//! The globals that a script gets: `settings`, `json`, `log`, `metrics`, `state` and `gateway`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mlua::{Error, ExternalResult, IntoLuaMulti, Lua, LuaString, Result, Table, Value, Variadic};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec};

use super::json;
use crate::plugin::host;
use crate::wire::json::Json;

const MAX_COUNTERS: usize = 100;
const MAX_STATE_BYTES: u64 = 64 << 20;
const MAX_LOG_BYTES: usize = 2000;
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const MAX_TTL: Duration = Duration::from_secs(365 * 86400);

/// The host resumes a hook that has yielded with the route's answer.
const GATEWAY: &str = "local yield = coroutine.yield; gateway = { ask = function(...) return yield(...) end }";

pub struct Library {
    name: String,
    path: String,
    counts: IntCounterVec,
    kept: Arc<Kept>,
}

/// What outlives a reload.
struct Kept {
    /// JSON, and when it expires.
    state: Cache<String, (Arc<[u8]>, Instant)>,
    counters: Mutex<HashMap<String, IntCounter>>,
}

impl Library {
    pub fn new(name: &str, path: &str) -> prometheus::Result<Self> {
        let counts = host().counter("script_count_total", "What scripts count", &["plugin", "counter"])?;
        let kept = host().shared(&format!("{name} {path}"), || {
            let size = |key: &String, (value, _): &(Arc<[u8]>, _)| {
                (key.len() + value.len() + 200).try_into().unwrap_or(u32::MAX)
            };
            let state =
                Cache::builder().max_capacity(MAX_STATE_BYTES).weigher(size).eviction_policy(EvictionPolicy::lru());
            Kept { state: state.build(), counters: Mutex::default() }
        });
        Ok(Self { name: name.into(), path: path.into(), counts, kept })
    }

    pub fn install(self: &Arc<Self>, lua: &Lua, settings: &str) -> Result<()> {
        let globals = lua.globals();
        lua.load(GATEWAY).set_name("=gateway").exec()?;
        for name in ["require", "loadstring", "coroutine", "getfenv", "setfenv"] {
            globals.raw_remove(name)?;
        }
        globals.set("settings", json::decode(lua, Json::trusted(settings.as_bytes()))?)?;

        let [json, log, metrics, state] = ["json", "log", "metrics", "state"]
            .map(|name| lua.create_table().and_then(|table| globals.set(name, &table).map(|()| table)));
        let (json, log, metrics, state) = (json?, log?, metrics?, state?);
        json.set("null", Value::NULL)?;
        json.set("array", lua.create_function(json::array)?)?;
        json.set("encode", lua.create_function(|lua, value: Value| lua.create_string(json::encode(&value)?))?)?;
        let decode = |lua: &Lua, text: LuaString| json::decode(lua, Json::parse(&text.as_bytes()).into_lua_err()?);
        json.set("decode", lua.create_function(decode)?)?;

        // Standard output is the access log's.
        for (table, name, level) in
            [(&globals, "print", log::Level::Info), (&log, "info", log::Level::Info), (&log, "warn", log::Level::Warn)]
        {
            self.add(lua, table, name, move |library, _, values| library.log(level, &values))?;
        }
        self.add(lua, &metrics, "count", |library, _, (name, amount): (String, Option<u64>)| {
            library.count(name, amount)
        })?;
        self.add(lua, &state, "get", |library, lua, key: String| {
            let live = library.kept.state.get(&key).filter(|(_, expires)| Instant::now() < *expires);
            live.map(|(value, _)| json::decode(lua, Json::trusted(&value))).transpose()
        })?;
        self.add(lua, &state, "set", |library, _, (key, value, ttl): (String, Value, Option<f64>)| {
            match value {
                Value::Nil => library.kept.state.invalidate(&key),
                value => library.kept.state.insert(key, (json::encode(&value)?.into(), expiry(ttl)?)),
            }
            Ok(())
        })?;
        self.add(lua, &state, "add", |library, _, (key, amount, ttl)| library.increase(key, amount, expiry(ttl)?))
    }

    fn add<A: mlua::FromLuaMulti, R: IntoLuaMulti>(
        self: &Arc<Self>,
        lua: &Lua,
        table: &Table,
        name: &str,
        function: impl Fn(&Self, &Lua, A) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let library = self.clone();
        table.set(name, lua.create_function(move |lua, arguments| function(&library, lua, arguments))?)
    }

    fn log(&self, level: log::Level, values: &Variadic<Value>) -> Result<()> {
        let word = |value: &Value| match value {
            Value::String(text) => Ok(text.to_string_lossy()),
            other => json::encode(other).map(|json| String::from_utf8_lossy(&json).into_owned()),
        };
        let mut line = values.iter().map(word).collect::<Result<Vec<_>>>()?.join(" ");
        line.truncate(line.floor_char_boundary(MAX_LOG_BYTES));
        log::log!(level, "{}: {}", self.path, line.replace(char::is_control, " "));
        Ok(())
    }

    /// Names beyond the bound are counted together, since a script may make them from what clients send.
    fn count(&self, name: String, amount: Option<u64>) -> Result<()> {
        let mut counters = self.kept.counters.lock();
        let fits = name.len() <= 100 && (counters.len() < MAX_COUNTERS || counters.contains_key(&name));
        let counter = counters.entry(if fits { name } else { "other".into() });
        counter
            .or_insert_with_key(|name| self.counts.with_label_values(&[&self.name, name]))
            .inc_by(amount.unwrap_or(1));
        Ok(())
    }

    /// The first addition sets the expiry, which makes the sum a count over a fixed window.
    fn increase(&self, key: String, amount: f64, expires: Instant) -> Result<Option<f64>> {
        let number = |value: &[u8]| Json::trusted(value).as_f64();
        if !amount.is_finite() {
            return Err(Error::runtime("the amount must be a finite number"));
        }
        let entry = self.kept.state.entry(key).and_upsert_with(|old| {
            let live = old.map(moka::Entry::into_value).filter(|(_, expires)| Instant::now() < *expires);
            let (sum, expires) =
                live.map_or((0.0, expires), |(value, expires)| (number(&value).unwrap_or(0.0), expires));
            ((sum + amount).to_string().as_bytes().into(), expires)
        });
        Ok(number(&entry.value().0))
    }
}

fn expiry(seconds: Option<f64>) -> Result<Instant> {
    let ttl = seconds.map_or(Ok(DEFAULT_TTL), Duration::try_from_secs_f64).into_lua_err()?;
    Ok(Instant::now() + ttl.min(MAX_TTL))
}
