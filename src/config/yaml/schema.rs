//! The configuration's JSON Schema, found by asking its types what they would read.
//!
//! A probe walks down one path of keys and items, notes what serde asks for at its end, and gives up. Each place is
//! probed once in each [`Shape`], which finds both the short and the long form of a setting.

use std::cell::Cell;

use serde::de::{DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::{Map, Value as Json, json};

use super::de::{JSON_TEXT, NODE};
use super::{Node, Shape, Value};
use crate::config::{Config, ConfigError, Place};

type Names = &'static [&'static str];

/// Reads as a name, a header or a number, and so as the key of any map.
const ANY_KEY: &str = "1";

#[derive(Clone, Copy)]
enum Step {
    Key(&'static str),
    Item,
}

#[derive(Clone, Copy, PartialEq)]
enum Asked {
    /// One of the definitions that every schema starts with.
    Scalar(&'static str),
    List,
    Map,
    Struct(&'static str, Names),
    Enum(Names),
    /// A variant with no settings.
    Nothing,
    Plugin,
    Anything,
}

pub fn json_schema() -> Json {
    let or_variable = |kind, pattern: &str| json!({"type": [kind, "string"], "pattern": format!(r"{pattern}|\$\{{")});
    let mut builder = Builder { structs: Vec::new(), definitions: Map::new() };
    builder.definitions.extend([
        ("text".into(), json!({"type": ["string", "number", "boolean"]})),
        ("integer".into(), or_variable("integer", r"^\s*[-+]?[0-9_]+\s*$")),
        ("number".into(), or_variable("number", r"^\s*[-+]?[0-9_.]+([eE][-+]?[0-9]+)?\s*$")),
        ("boolean".into(), or_variable("boolean", BOOLEAN)),
        ("variable".into(), json!({"type": "string", "pattern": r"\$\{"})),
    ]);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tokenweir configuration",
        "allOf": [builder.describe(&[])],
        "definitions": builder.definitions,
    })
}

const BOOLEAN: &str = "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$";

struct Builder {
    /// Each struct that has been met, with the name of its definition.
    structs: Vec<(Asked, String)>,
    definitions: Map<String, Json>,
}

impl Builder {
    /// Every form that the value at this path may take.
    fn describe(&mut self, path: &[Step]) -> Json {
        let below = |step| [path, &[step]].concat();
        let is_bare = |name: &&'static str| probe(&below(Step::Key(name)), Shape::Scalar).0 == Asked::Nothing;
        let mut forms = Vec::new();
        for shape in [Shape::Scalar, Shape::List, Shape::Map] {
            let (asked, optional) = probe(path, shape);
            match (shape, asked) {
                (_, Asked::Anything) => return json!({}),
                // Plugins read their own settings, and a program may add its own kinds.
                (_, Asked::Plugin) => return json!({"type": ["string", "object"]}),
                (Shape::Scalar, Asked::Scalar(name)) => forms.push(reference(name)),
                (Shape::Scalar, Asked::Enum(names)) => {
                    // A type may have other variants in its long form, which tell nothing of these.
                    let long = probe(path, Shape::Map).0;
                    let names: Vec<_> = names.iter().copied().filter(|name| long != asked || is_bare(name)).collect();
                    forms.extend([json!({"enum": names}), reference("variable")]);
                }
                (Shape::List, Asked::List) => {
                    forms.push(json!({"type": ["array", "null"], "items": self.describe(&below(Step::Item))}));
                }
                (Shape::Map, Asked::Map) => {
                    let values = self.describe(&below(Step::Key(ANY_KEY)));
                    forms.push(json!({"type": ["object", "null"], "additionalProperties": values}));
                }
                (Shape::Map, Asked::Struct(name, fields)) => forms.push(self.define(path, name, fields)),
                (Shape::Map, Asked::Enum(names)) => {
                    let names: Vec<_> = names.iter().copied().filter(|name| !is_bare(name)).collect();
                    if !names.is_empty() {
                        forms.push(json!({"allOf": [self.object(path, &names)], "maxProperties": 1}));
                    }
                }
                _ => {}
            }
            if optional && matches!((shape, asked), (Shape::Scalar, Asked::Scalar(_) | Asked::Enum(_))) {
                forms.push(json!({"type": "null"}));
            }
        }
        if forms.len() == 1 { forms.remove(0) } else { json!({"anyOf": forms}) }
    }

    fn define(&mut self, path: &[Step], name: &'static str, fields: Names) -> Json {
        let asked = Asked::Struct(name, fields);
        if let Some((_, defined)) = self.structs.iter().find(|(known, _)| *known == asked) {
            return reference(defined);
        }
        let is_taken = self.structs.iter().any(|(_, defined)| defined == name);
        let defined = if is_taken { format!("{name}.{}", fields.join(".")) } else { name.into() };
        self.structs.push((asked, defined.clone()));
        let object = self.object(path, fields);
        self.definitions.insert(defined.clone(), object);
        reference(&defined)
    }

    fn object(&mut self, path: &[Step], keys: &[&'static str]) -> Json {
        let properties: Map<_, _> =
            keys.iter().map(|key| (key.to_string(), self.describe(&[path, &[Step::Key(key)]].concat()))).collect();
        json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
    }
}

fn reference(name: &str) -> Json {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// What is asked for when the value at this path has this shape, and whether null would do.
fn probe(path: &[Step], shape: Shape) -> (Asked, bool) {
    let (asked, optional) = (Cell::new(Asked::Anything), Cell::new(false));
    let _gave_up = Probe { path, shape, asked: &asked, optional: &optional }.enter(Config::deserialize);
    (asked.get(), optional.get())
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// What is left to walk.
    path: &'a [Step],
    shape: Shape,
    asked: &'a Cell<Asked>,
    optional: &'a Cell<bool>,
}

fn node(value: Value) -> Node {
    Node { value, place: Place::here() }
}

fn scalar(text: &str) -> Value {
    Value::Scalar { text: text.into(), quoted: false }
}

impl Probe<'_> {
    fn enter<T>(self, read: impl FnOnce(Self) -> T) -> T {
        let stand_in = match (self.path.first(), self.shape) {
            (Some(Step::Key(_)), _) | (None, Shape::Map) => Value::Map(Vec::new()),
            (Some(Step::Item), _) | (None, Shape::List) => Value::List(Vec::new()),
            (None, Shape::Scalar) => scalar(""),
        };
        node(stand_in).enter(|_| read(self))
    }

    fn descend<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ConfigError> {
        Self { path: self.path.get(1..).unwrap_or_default(), ..self }.enter(|probe| seed.deserialize(probe))
    }

    fn key<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ConfigError> {
        match self.path.first() {
            Some(Step::Key(key)) => seed.deserialize(&node(scalar(key))),
            _ => self.note(Asked::Anything),
        }
    }

    fn note<T>(self, asked: Asked) -> Result<T, ConfigError> {
        self.asked.set(asked);
        Err(ConfigError::custom("the probe has its answer"))
    }
}

macro_rules! scalars {
    ($($method:ident)* => $name:literal) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ConfigError> {
            self.note(Asked::Scalar($name))
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = ConfigError;

    forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any i8 i16 }
    scalars!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64 => "integer");
    scalars!(deserialize_f32 deserialize_f64 => "number");
    scalars!(deserialize_bool => "boolean");
    scalars!(deserialize_str deserialize_string deserialize_identifier => "text");

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ConfigError> {
        self.note(Asked::Anything)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.optional.set(self.path.is_empty());
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, ConfigError> {
        match name {
            NODE => self.note(Asked::Plugin),
            JSON_TEXT => self.note(Asked::Anything),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.path.is_empty() { self.note(Asked::List) } else { visitor.visit_seq(self) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        if self.path.is_empty() { self.note(Asked::Map) } else { visitor.visit_map(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        if self.path.is_empty() { self.note(Asked::Struct(name, fields)) } else { visitor.visit_map(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Result<V::Value, ConfigError> {
        if self.path.is_empty() { self.note(Asked::Enum(names)) } else { visitor.visit_enum(self) }
    }
}

impl<'de> SeqAccess<'de> for Probe<'_> {
    type Error = ConfigError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        self.descend(seed).map(Some)
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = ConfigError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ConfigError> {
        self.key(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ConfigError> {
        self.descend(seed)
    }
}

impl<'de> EnumAccess<'de> for Probe<'_> {
    type Error = ConfigError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), ConfigError> {
        Ok((self.key(seed)?, self))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = ConfigError;

    fn unit_variant(self) -> Result<(), ConfigError> {
        self.note(Asked::Nothing)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ConfigError> {
        self.descend(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, ConfigError> {
        self.note(Asked::Anything)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: Names, _: V) -> Result<V::Value, ConfigError> {
        self.note(Asked::Anything)
    }
}
