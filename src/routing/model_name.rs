//! The name under which a target's provider is asked for a model.

use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum ModelName {
    /// The client's.
    Kept,
    Fixed(Arc<str>),
    /// What the route's `*` matched takes the place of the target's `*`.
    Derived(Arc<Derivation>),
}

#[derive(Debug)]
pub struct Derivation {
    client: Starred,
    provider: Starred,
}

/// The text on each side of a `*`.
#[derive(Debug)]
struct Starred(String, String);

impl ModelName {
    pub fn new(route: Option<&str>, target: Option<&str>) -> Self {
        match (route.and_then(Starred::of), target.and_then(Starred::of), target) {
            (.., None) => Self::Kept,
            (Some(client), Some(provider), _) => Self::Derived(Arc::new(Derivation { client, provider })),
            (.., Some(name)) => Self::Fixed(name.into()),
        }
    }

    /// Whether the operator chose the whole name.
    pub fn is_fixed(&self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    pub fn for_request<'a>(&'a self, requested: &'a str) -> Cow<'a, str> {
        match self {
            Self::Kept => requested.into(),
            Self::Fixed(name) => Cow::Borrowed(name),
            Self::Derived(rule) => rule.provider.around(rule.client.inside(requested).unwrap_or(requested)).into(),
        }
    }

    /// The same, for those who keep it.
    pub fn shared<'a>(&'a self, requested: &'a Arc<str>) -> Cow<'a, Arc<str>> {
        match self {
            Self::Kept => Cow::Borrowed(requested),
            Self::Fixed(name) => Cow::Borrowed(name),
            Self::Derived(_) => Cow::Owned(self.for_request(requested).into()),
        }
    }

    /// The name by which a client reaches one of the provider's models, if it can choose that one.
    pub fn for_client<'a>(&self, listed: &'a str) -> Option<Cow<'a, str>> {
        match self {
            Self::Kept => Some(listed.into()),
            Self::Fixed(_) => None,
            Self::Derived(rule) => Some(rule.client.around(rule.provider.inside(listed)?).into()),
        }
    }
}

impl Starred {
    fn of(glob: &str) -> Option<Self> {
        glob.split_once('*').map(|(start, end)| Self(start.into(), end.into()))
    }

    fn inside<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.0)?.strip_suffix(&self.1)
    }

    fn around(&self, inside: &str) -> String {
        [&self.0, inside, &self.1].concat()
    }
}
