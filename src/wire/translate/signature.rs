//! Finds out who signed a conversation's reasoning.

use std::collections::VecDeque;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::wire::json::{Json, Scanner};
use crate::wire::shared::Text;
use crate::wire::shared::seal::{Issuer, Seal, SealKind};
use crate::wire::state::StateId;
use crate::wire::{Endpoint, Request};

const LOOKED_AT: usize = 8;

/// A signature in a request's history: one that we wrapped, or a provider's own.
pub struct Signature<'a>(Text<'a>);

impl<'a> Signature<'a> {
    /// The last few, newest first. A tool's own data may have a key of the same name, so one is not enough.
    pub fn latest(request: &'a Request) -> Vec<Self> {
        // Inside a string the quote would be escaped, so these match only keys.
        static SIGNATURE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("signature\""));
        static ENCRYPTED: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("encrypted_content\""));
        let (history, key) = match request.endpoint() {
            _ if !request.facts().has_seals => return Vec::new(),
            Endpoint::Chat | Endpoint::Messages => (request.get("messages"), &*SIGNATURE),
            Endpoint::Responses => (request.get("input"), &*ENCRYPTED),
            _ => return Vec::new(),
        };
        let history = history.map_or(&[][..], Json::raw);
        let values = key.find_iter(history).filter_map(|at| {
            let value = history.get(at + key.needle().len()..)?.trim_ascii_start().strip_prefix(b":")?;
            Text::of(Json::next(&mut Scanner::new(value)).ok()?)?.filled()
        });
        let signed = values.filter(|text| Seal::open(*text).is_none_or(|seal| seal.kind != SealKind::Plain));
        let mut latest = VecDeque::new();
        for text in signed {
            latest.truncate(LOOKED_AT - 1);
            latest.push_front(Self(text));
        }
        latest.into()
    }

    /// Whether a translation wrapped it for the provider of this name.
    pub fn is_wrapped_for(&self, provider: &str) -> bool {
        Seal::open(self.0).is_some_and(|seal| seal.issuer == Issuer::named(provider))
    }

    /// What it was recorded as, if it reached the client untranslated.
    pub fn native(&self) -> Option<StateId> {
        Seal::open(self.0).is_none().then(|| StateId::of(&self.0.decoded()))
    }
}
