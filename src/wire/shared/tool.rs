//! Tools and calls to them, in the shared form.

use std::borrow::Cow;

use super::names::tool_name;
use super::read::Field;
use super::write::{Put, Quoted, Raw, escape, put};
use super::{Cache, Text};
use crate::wire::json::Json;

#[derive(Debug)]
pub struct Call<'a> {
    pub id: Text<'a>,
    /// As the provider knows it: see [`tool_name`].
    pub name: Cow<'a, [u8]>,
    pub arguments: Arguments<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Arguments<'a> {
    /// JSON inside a string.
    Encoded(Text<'a>),
    Object(Json<'a>),
    /// A custom tool's input, which providers see as the argument `input`.
    Freeform(Text<'a>),
}

#[derive(Debug, Default)]
pub struct Tool<'a> {
    pub namespace: Text<'a>,
    pub name: Text<'a>,
    /// Still escaped.
    pub description: Cow<'a, [u8]>,
    pub schema: Option<Json<'a>>,
    pub strict: bool,
    pub freeform: bool,
    pub cache: Option<Cache>,
}

#[derive(Debug)]
pub enum ToolChoice<'a> {
    Auto,
    None,
    Required,
    Named(Cow<'a, [u8]>),
}

impl<'a> Arguments<'a> {
    pub fn read(value: Field<'a>) -> Self {
        value.0.filter(|value| value.is_object()).map_or(Self::Encoded(value.text()), Self::Object)
    }

    pub fn put_object(self, out: &mut Vec<u8>) {
        match self {
            Self::Object(object) => object.put(out),
            Self::Freeform(input) => put!(out, r#"{"input":"#, input, "}"),
            Self::Encoded(text) if text.is_blank() => put!(out, "{}"),
            Self::Encoded(text) => match text.as_object() {
                Some(object) => put!(out, object.trim()),
                // Cut short by a token limit, most likely. The model should still see what it wrote.
                None => put!(out, r#"{"invalid_json":"#, text, "}"),
            },
        }
    }

    pub fn put_string(self, out: &mut Vec<u8>) {
        match self {
            Self::Encoded(text) => text.or(Text(b"{}")).put(out),
            Self::Object(object) => Quoted(object.raw()).put(out),
            Self::Freeform(input) => {
                put!(out, r#""{\"input\":\""#);
                escape(input.0, out);
                put!(out, r#"\"}""#);
            }
        }
    }
}

impl<'a> Tool<'a> {
    pub fn wire_name(&self) -> Cow<'a, [u8]> {
        tool_name(self.namespace, self.name)
    }

    /// Writes the members that every dialect has. Only the schema's key differs.
    pub fn put_members(&self, schema_key: &str, out: &mut Vec<u8>) {
        const FREEFORM: &[u8] = br#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},"required":["input"],"additionalProperties":false}"#;
        const NO_ARGUMENTS: &[u8] = br#"{"type":"object","properties":{}}"#;
        put!(out, r#""name":"#, Text(&self.wire_name()));
        if !self.description.is_empty() {
            put!(out, r#","description":"#, Text(&self.description));
        }
        let schema = self.schema.filter(|schema| !schema.is_blank()).map_or(NO_ARGUMENTS, Json::raw);
        put!(out, ",\"", schema_key, "\":", Raw(if self.freeform { FREEFORM } else { schema }));
    }
}
