//! A JSON value that is opened only where it is changed, so that all else keeps its order and spelling.

use std::borrow::Cow;

use crate::wire::json::{Json, quote};

#[derive(Clone, Debug, PartialEq)]
pub enum Node<'a> {
    /// JSON text.
    Raw(Cow<'a, [u8]>),
    /// Names are still escaped.
    Object(Vec<(&'a [u8], Node<'a>)>),
    List(Vec<Node<'a>>),
}

impl<'a> From<Json<'a>> for Node<'a> {
    fn from(json: Json<'a>) -> Self {
        Self::Raw(json.raw().into())
    }
}

impl<'a> Node<'a> {
    pub const NULL: Self = Self::raw("null");
    pub const EMPTY_TEXT: Self = Self::raw(r#""""#);
    pub const EMPTY_LIST: Self = Self::List(Vec::new());
    pub const EMPTY_OBJECT: Self = Self::Object(Vec::new());

    pub const fn raw(json: &'a str) -> Self {
        Self::Raw(Cow::Borrowed(json.as_bytes()))
    }

    pub fn number(number: u64) -> Self {
        Self::Raw(number.to_string().into_bytes().into())
    }

    pub fn text(text: &str) -> Self {
        Self::Raw(quote(text).into_bytes().into())
    }

    pub fn object(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.as_bytes(), value)).collect())
    }

    /// `None` once opened.
    pub fn json(&self) -> Option<Json<'_>> {
        match self {
            Self::Raw(bytes) => Some(Json::trusted(bytes)),
            _ => None,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.json().is_some_and(Json::is_blank)
    }

    /// Opens an object. `null` becomes an empty one.
    pub fn members(&mut self) -> Option<&mut Vec<(&'a [u8], Self)>> {
        if let Self::Raw(Cow::Borrowed(bytes @ ([b'{', ..] | b"null"))) = *self {
            *self = Self::Object(Json::trusted(bytes).members().map(|(name, value)| (name, value.into())).collect());
        }
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// Opens an array. `null` becomes an empty one.
    pub fn items(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Raw(Cow::Borrowed(bytes @ ([b'[', ..] | b"null"))) = *self {
            *self = Self::List(Json::trusted(bytes).items().map(Into::into).collect());
        }
        if let Self::List(items) = self { Some(items) } else { None }
    }

    /// A copy of a member. `null` counts as missing.
    pub fn get(&self, name: &str) -> Option<Self> {
        match self {
            Self::Raw(Cow::Borrowed(bytes)) => Json::trusted(bytes).get(name).map(Into::into),
            Self::Object(members) => {
                let (_, value) = members.iter().find(|(own, _)| *own == name.as_bytes())?;
                Some(value.clone()).filter(|value| *value != Self::NULL)
            }
            _ => None,
        }
    }

    pub fn index(&self) -> Option<u64> {
        self.get("index")?.json()?.as_u64()
    }

    /// A member, which is added as `null` if it is missing. `None` if this is no object, or an absurdly large one.
    pub fn field<N: AsRef<[u8]> + ?Sized>(&mut self, name: &'a N) -> Option<&mut Self> {
        const MAX_MEMBERS: usize = 256;
        let (members, name) = (self.members().filter(|members| members.len() < MAX_MEMBERS)?, name.as_ref());
        let position = members.iter().position(|(own, _)| *own == name).unwrap_or_else(|| {
            members.push((name, Self::NULL));
            members.len() - 1
        });
        members.get_mut(position).map(|(_, value)| value)
    }

    pub fn set<N: AsRef<[u8]> + ?Sized>(&mut self, name: &'a N, value: impl Into<Self>) -> Option<()> {
        self.field(name).map(|field| *field = value.into())
    }

    pub fn with(mut self, name: &'a str, value: impl Into<Self>) -> Option<Self> {
        self.set(name, value).map(|()| self)
    }

    pub fn remove(&mut self, name: &str) -> Option<Self> {
        let members = self.members()?;
        let position = members.iter().position(|(own, _)| *own == name.as_bytes())?;
        Some(members.remove(position).1)
    }

    /// Adds a piece to a string or an array. Escapes stay as they are, so a surrogate pair may arrive in halves.
    pub fn append(&mut self, piece: Json<'a>) -> Option<()> {
        match (&mut *self, piece.raw()) {
            (_, b"null") => {}
            (_, [b'[', ..]) => self.items()?.extend(piece.items().map(Self::from)),
            (Self::Raw(text), [b'"', ..]) if **text == *b"null" => *self = piece.into(),
            (Self::Raw(text), [b'"', rest @ ..]) if text.starts_with(b"\"") => {
                text.to_mut().pop();
                text.to_mut().extend_from_slice(rest);
            }
            _ => return None,
        }
        Some(())
    }

    /// Takes a value that may be repeated or added to, but not contradicted.
    pub fn settle(&mut self, value: Json<'a>) -> Option<()> {
        if *self == Self::NULL || self.is_blank() && !value.is_blank() {
            *self = value.into();
        } else if !value.is_blank() && self.json() != Some(value) {
            value.is_object().then_some(())?;
            value.members().try_for_each(|(name, value)| self.field(name)?.settle(value))?;
        }
        Some(())
    }

    /// Without line breaks, which would end an event's data. In JSON they can only be white space.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Raw(bytes) if memchr::memchr2(b'\n', b'\r', bytes).is_none() => out.extend_from_slice(bytes),
            Self::Raw(bytes) => {
                let lines = bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
                lines.for_each(|line| out.extend_from_slice(line.trim_ascii()));
            }
            Self::Object(members) => {
                out.push(b'{');
                for (position, (name, value)) in members.iter().enumerate() {
                    out.extend_from_slice(if position == 0 { b"\"" } else { b",\"" });
                    out.extend(name.iter().chain(b"\":"));
                    value.write(out);
                }
                out.push(b'}');
            }
            Self::List(items) => {
                out.push(b'[');
                for (position, item) in items.iter().enumerate() {
                    out.extend((position > 0).then_some(b','));
                    item.write(out);
                }
                out.push(b']');
            }
        }
    }
}
