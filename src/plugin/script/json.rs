//! JSON as Luau values. Luau has one kind of table and one kind of number, so a decoded table's metatable remembers
//! what they lose: that it is an array, the order of its keys, and how its numbers were spelled.

use std::io::Write;

use mlua::{Error, Lua, Result, Table, Value};

use crate::plugin::text;
use crate::wire::json::{Json, MAX_DEPTH};

const IS_ARRAY: &str = "array";
const KEYS: &str = "keys";
const SPELLINGS: &str = "spellings";

/// A table can hold the same table many times over, and be far larger as JSON than in memory.
const MAX_VALUES: usize = 1 << 20;
const MAX_BYTES: usize = 128 << 20;

pub fn decode(lua: &Lua, json: Json<'_>) -> Result<Value> {
    if json.is_string() {
        return lua.create_string(&*text::decode(json)).map(Value::String);
    }
    if !json.is_array() && !json.is_object() {
        return Ok(json.as_bool().map(Value::Boolean).or(json.as_f64().map(Value::Number)).unwrap_or(Value::NULL));
    }
    let (table, form, mut spellings) = (lua.create_table()?, lua.create_table()?, Vec::new());
    let mut add = |key: Value, value: Json<'_>| {
        let decoded = decode(lua, value)?;
        if matches!(decoded, Value::Number(number) if number.to_string().as_bytes() != value.raw()) {
            spellings.push((key.clone(), lua.create_string(value.raw())?));
        }
        table.raw_set(key, decoded)
    };
    if json.is_array() {
        form.raw_set(IS_ARRAY, true)?;
        (1..).zip(json.items()).try_for_each(|(position, item)| add(Value::Integer(position), item))?;
    } else {
        let keys = lua.create_table()?;
        for (key, value) in json.members() {
            let key = lua.create_string(&*text::unescape(key))?;
            if table.raw_get::<Value>(&key)?.is_nil() {
                keys.raw_push(&key)?;
            }
            add(Value::String(key), value)?;
        }
        form.raw_set(KEYS, keys)?;
    }
    if !spellings.is_empty() {
        form.raw_set(SPELLINGS, lua.create_table_from(spellings)?)?;
    }
    table.set_metatable(Some(form))?;
    Ok(Value::Table(table))
}

/// Marks a table as an array, which matters when it is empty.
pub fn array(lua: &Lua, table: Option<Table>) -> Result<Table> {
    let table = table.map_or_else(|| lua.create_table(), Ok)?;
    table.set_metatable(Some(lua.create_table_from([(IS_ARRAY, true)])?))?;
    Ok(table)
}

pub fn encode(value: &Value) -> Result<Vec<u8>> {
    let mut encoder = Encoder { out: Vec::new(), values: 0 };
    encoder.value(value, 0)?;
    Ok(encoder.out)
}

struct Encoder {
    out: Vec<u8>,
    values: usize,
}

impl Encoder {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES || self.out.len() > MAX_BYTES {
            return Err(Error::runtime("the table holds itself, or is too large for JSON"));
        }
        match value {
            Value::Nil | Value::LightUserData(_) => self.out.extend_from_slice(b"null"),
            Value::Boolean(value) => write!(self.out, "{value}")?,
            Value::Integer(value) => write!(self.out, "{value}")?,
            Value::Number(value) if value.is_finite() => write!(self.out, "{value}")?,
            Value::String(text) => self.string(&text.to_string_lossy()),
            Value::Table(table) => self.table(table, depth + 1)?,
            other => return Err(Error::runtime(format!("JSON cannot hold this {}", other.type_name()))),
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        text::encode(text, b"\"", &mut self.out);
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let form = table.metatable();
        let noted =
            |key: &str| form.as_ref().and_then(|form| form.raw_get::<Value>(key).ok()).filter(|value| !value.is_nil());
        let (spellings, is_array) = (noted(SPELLINGS), table.raw_len() > 0 || noted(IS_ARRAY).is_some());
        let keys: Vec<_> = match is_array {
            true => (1..).take(table.raw_len()).map(Value::Integer).collect(),
            false => keys_in_order(table, noted(KEYS))?,
        };
        self.out.push(if is_array { b'[' } else { b'{' });
        for (position, key) in keys.iter().enumerate() {
            self.out.extend((position > 0).then_some(b','));
            if let Value::String(key) = key {
                self.string(&key.to_string_lossy());
                self.out.push(b':');
            }
            let value: Value = table.raw_get(key)?;
            let spelling = spellings.as_ref().and_then(|all| all.as_table()?.raw_get::<String>(key).ok());
            let number = value.as_f64().or(value.as_integer().map(|whole| whole as f64));
            match spelling.filter(|spelling| number.is_some() && spelling.parse().ok() == number) {
                Some(spelling) => self.out.extend(spelling.bytes()),
                None => self.value(&value, depth)?,
            }
        }
        self.out.push(if is_array { b']' } else { b'}' });
        Ok(())
    }
}

/// Those that it was decoded with, and then the new ones by name.
fn keys_in_order(table: &Table, first: Option<Value>) -> Result<Vec<Value>> {
    let first = first.iter().filter_map(Value::as_table).flat_map(|keys| keys.sequence_values::<String>().flatten());
    let rank: std::collections::HashMap<_, _> = first.zip(0..).collect();
    let mut keys = Vec::new();
    for pair in table.pairs::<Value, Value>() {
        let (key, _) = pair?;
        let name =
            key.as_string().ok_or_else(|| Error::runtime("a JSON object's keys must be strings"))?.to_string_lossy();
        keys.push((rank.get(&name).copied().unwrap_or(usize::MAX), name, key));
    }
    keys.sort_by(|one, other| (one.0, &one.1).cmp(&(other.0, &other.1)));
    Ok(keys.into_iter().map(|(.., key)| key).collect())
}
