//! Hands the tree to serde, keeping track of the node that is being read.

use std::cell::RefCell;

use serde::de::{DeserializeOwned, DeserializeSeed, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::tree::{Node, Value};
use crate::config::{ConfigError, Place};
use crate::wire::json::{Json, quote};

thread_local! {
    // serde has no way to pass context down to a field's type.
    static CURRENT: RefCell<Option<(Place, Shape)>> = const { RefCell::new(None) };
    // Nor to pass up anything but plain data.
    static KEPT: RefCell<Option<Node>> = const { RefCell::new(None) };
}

pub fn current_place() -> Option<Place> {
    CURRENT.with_borrow(|current| current.as_ref().map(|(place, _)| place.clone()))
}

/// The form of a value. Settings with a short and a long form choose by it, which keeps their errors exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Scalar,
    List,
    Map,
}

impl Shape {
    /// The shape of the value that is being read.
    pub fn here() -> Self {
        CURRENT.with_borrow(|current| current.as_ref().map_or(Self::Scalar, |(_, shape)| *shape))
    }
}

/// Any YAML value as JSON text, with its key order and number spellings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonText(pub String);

pub(super) const JSON_TEXT: &str = "JsonText";

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename = "JsonText")]
        struct Marker(String);
        Marker::deserialize(deserializer).map(|Marker(text)| Self(text))
    }
}

pub(super) const NODE: &str = "Node";

/// Keeps a value as it was written, to be read once its type is known.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NODE, serde::de::IgnoredAny)?;
        KEPT.take().ok_or_else(|| D::Error::custom("this can only be read from a configuration file"))
    }
}

impl Node {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.enter(T::deserialize)
    }

    pub(super) fn enter<'a, T>(&'a self, read: impl FnOnce(&'a Self) -> T) -> T {
        let shape = match self.value {
            Value::Scalar { .. } => Shape::Scalar,
            Value::List(_) => Shape::List,
            Value::Map(_) => Shape::Map,
        };
        let outer = CURRENT.replace(Some((self.place.clone(), shape)));
        let result = read(self);
        CURRENT.set(outer);
        result
    }

    /// Quotes only a short value: a longer one may be a secret in the wrong place.
    fn mismatch(&self, wanted: &str) -> ConfigError {
        let found = match &self.value {
            _ if self.is_empty() || self.is_null() => "nothing",
            Value::Scalar { text, .. } if text.len() < 8 => &format!("`{text}`"),
            Value::Scalar { .. } => "some other text",
            Value::List(_) => "a list",
            Value::Map(_) => "keys and values",
        };
        ConfigError::custom(format!("expected {wanted}, but found {found}. Write {wanted} here."))
    }

    fn parsed<T: std::str::FromStr>(&self, wanted: &str) -> Result<T, ConfigError> {
        self.text().and_then(|text| text.trim().replace('_', "").parse().ok()).ok_or_else(|| self.mismatch(wanted))
    }

    fn to_json(&self) -> String {
        match &self.value {
            _ if self.is_empty() || self.is_null() => "null".into(),
            Value::Scalar { text, quoted: false } if matches!(&**text, "True" | "TRUE" | "False" | "FALSE") => {
                text.to_lowercase()
            }
            Value::Scalar { text, quoted: false } if Json::parse(text.as_bytes()).is_ok() => text.clone(),
            Value::Scalar { text, quoted } => match text.parse::<f64>() {
                Ok(number) if !quoted && number.is_finite() => number.to_string(),
                _ => quote(text),
            },
            Value::List(items) => format!("[{}]", items.iter().map(Self::to_json).collect::<Vec<_>>().join(",")),
            Value::Map(entries) => {
                let member =
                    |(key, value): &(Self, Self)| quote(key.text().unwrap_or_default()) + ":" + &value.to_json();
                format!("{{{}}}", entries.iter().map(member).collect::<Vec<_>>().join(","))
            }
        }
    }
}

macro_rules! numbers {
    ($($method:ident)* => $visit:ident, $wanted:literal) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
            visitor.$visit(self.parsed($wanted)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = ConfigError;

    forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any i8 i16 }
    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => visit_u64, "a whole number");
    numbers!(deserialize_i32 deserialize_i64 => visit_i64, "a whole number");
    numbers!(deserialize_f32 deserialize_f64 => visit_f64, "a number");

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_str(self.text().filter(|_| !self.is_empty()).ok_or_else(|| self.mismatch("a single value"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_str(visitor)
    }

    /// A key with nothing after it is not `None`: a forgotten limit or key must not silently mean "no limit".
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, ConfigError> {
        match name {
            NODE => {
                KEPT.set(Some(self.clone()));
                visitor.visit_unit()
            }
            JSON_TEXT => visitor.visit_newtype_struct(self.to_json().into_deserializer()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            _ if self.is_empty() || self.is_null() => visitor.visit_seq(Items([].iter())),
            _ => Err(self.mismatch("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::Map(entries) => visitor.visit_map(Entries(entries)),
            _ if self.is_empty() || self.is_null() => visitor.visit_map(Entries(&[])),
            _ => Err(self.mismatch("keys and values (`name: value`)")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, ConfigError> {
        match &self.value {
            Value::Scalar { text, .. } => visitor.visit_enum(text.as_str().into_deserializer()),
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(serde::de::value::MapAccessDeserializer::new(Entries(entries)))
            }
            _ => Err(self.mismatch(&format!("one of {}", names.join(", ")))),
        }
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = ConfigError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        self.0.next().map(|item| item.enter(|item| seed.deserialize(item))).transpose()
    }
}

struct Entries<'a>(&'a [(Node, Node)]);

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = ConfigError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        self.0.first().map(|(key, _)| key.enter(|key| seed.deserialize(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ConfigError> {
        let (_, value) = self.0.split_off_first().ok_or_else(|| ConfigError::custom("a key has no value"))?;
        value.enter(|value| seed.deserialize(value))
    }
}
