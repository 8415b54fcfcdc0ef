//! The request that an attempt sends: the client's own with the target's edits, or its translation.

use std::borrow::Cow;
use std::time::SystemTime;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use jiff::Timestamp;
use smallvec::SmallVec;

use super::{Attempt, Exchange, Failure};
use crate::call::Call;
use crate::config::{Mode, ProviderKind};
use crate::wire::json::quote;
use crate::wire::request::{Edit, Rendered};
use crate::wire::translate::{self, Target, Translated, Unsupported};
use crate::wire::{Dialect, Quirks};

type Fixed = [(HeaderName, Option<HeaderValue>)];

/// Headers that the gateway sets, or with `None` keeps back. Each list below is a beginning of this one.
static FIXED: [(HeaderName, Option<HeaderValue>); 7] = [
    (ACCEPT_ENCODING, Some(HeaderValue::from_static("identity"))),
    (CONTENT_ENCODING, None),
    (CONTENT_TYPE, Some(HeaderValue::from_static("application/json"))),
    (ACCEPT, None),
    (HeaderName::from_static("openai-beta"), None),
    (HeaderName::from_static("anthropic-beta"), None),
    (HeaderName::from_static("anthropic-version"), None),
];
/// What comes back must be readable event by event.
pub(super) static FOR_FETCH: &Fixed = FIXED.split_at(2).0;
/// The body that goes out is always plain JSON.
static FOR_SAME_DIALECT: &Fixed = FIXED.split_at(3).0;
static FOR_ANTHROPIC: &Fixed = FIXED.split_at(5).0;

impl Attempt<'_> {
    /// The request in the provider's dialect, or `None` if that is the client's.
    pub fn translate(&self) -> Result<Option<Box<Translated>>, Unsupported> {
        self.translate_asking(self.provider.takes_usage_option(self.model))
    }

    pub(super) fn translate_asking(&self, include_usage: bool) -> Result<Option<Box<Translated>>, Unsupported> {
        let (vendor, request) = (&self.provider.vendor, &self.call.request);
        if !vendor.translates(request.endpoint()) {
            return Ok(None);
        }
        let issuer = self.provider.issuer_name(self.instance);
        let target = Target {
            quirks: &Quirks { include_usage, ..*vendor.quirks },
            drop_tools: self.drop_tools,
            default_max_tokens: vendor.default_max_tokens,
            always_usage: self.call.cache.needs_usage,
            anthropic_version: self.provider.anthropic_version(&self.call.headers),
            ..Target::new(vendor.dialect_for(request.endpoint()), issuer, self.model)
        };
        translate::edited(request, self.edits, &target, SystemTime::now()).map(|translated| Some(Box::new(translated)))
    }

    pub(super) async fn send_as_written(&self, add_usage: bool, sent: &mut bool) -> Result<Box<Exchange>, Failure> {
        let (Call { request, headers, query, .. }, provider) = (self.call, self.provider);
        let target = Target {
            quirks: provider.vendor.quirks,
            drop_tools: self.drop_tools,
            ..Target::new(request.endpoint().dialect(), &provider.name, self.model)
        };
        let adapted = translate::adapt(request, &target);
        let usage = add_usage.then(|| Edit::include_usage(request.get("stream_options")));
        // A name that is made from the client's is not among the target's edits.
        let is_named =
            self.edits.first().is_some_and(|edit| edit.field == "model") || *request.facts().model == *self.model;
        let rename = (!is_named).then(|| Edit::set("model", quote(self.model)));
        let edits: SmallVec<[_; 4]> = adapted.iter().chain(&rename).chain(self.edits).chain(&usage).collect();
        let body = request.render(&edits);
        // Under our key, a query could carry the tenant's key or override the body.
        let query = query.as_deref().filter(|_| provider.mode == Mode::Forwarding);
        let target = provider.vendor.target(self.instance, request.endpoint().path(), query, self.model)?;
        let headers = self.client_headers(headers, provider.vendor.kind == ProviderKind::Azure);
        let head = provider.head(self.instance, (Method::POST, target), &headers, FOR_SAME_DIALECT);
        Exchange::send(self.instance, &head, &body, self.connect_within, sent).await
    }

    pub(super) async fn send_translated(
        &self,
        Translated { path, body, .. }: &Translated,
        sent: &mut bool,
    ) -> Result<Box<Exchange>, Failure> {
        let (vendor, instance) = (&self.provider.vendor, self.instance);
        let (path, query) = path.split_once('?').map_or((path.as_str(), None), |(path, query)| (path, Some(query)));
        let target = vendor.target(instance, path, query, self.model)?;
        let host = instance.host.to_str().unwrap_or_default();
        let signature = vendor.signer.as_ref().map(|signer| signer.sign(host, &target, body, Timestamp::now()));
        let to_anthropic = vendor.dialect_for(self.call.request.endpoint()) == Dialect::Anthropic;
        let (headers, fixed) =
            (self.client_headers(&self.call.headers, true), if to_anthropic { FOR_ANTHROPIC } else { &FIXED });
        let mut head = self.provider.head(instance, (Method::POST, target), &headers, fixed);
        head.headers.extend(signature.iter().flatten().map(|(name, value)| (name, value)));
        Exchange::send(instance, &head, &Rendered::from(body.clone()), self.connect_within, sent).await
    }

    /// `misplaced` says whether a key that is forwarded may be in a header that this provider does not read.
    fn client_headers<'h>(&self, headers: &'h HeaderMap, misplaced: bool) -> Cow<'h, HeaderMap> {
        let mut headers = match misplaced && self.provider.mode == Mode::Forwarding {
            true => Cow::Owned(self.provider.vendor.with_key_moved(headers)),
            false => Cow::Borrowed(headers),
        };
        self.span.inspect(|span| span.propagate(headers.to_mut()));
        headers
    }
}
