//! Requests that are passed through unread: files, batches, audio, WebSockets and the like.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};

use super::{Pipeline, pinning, route, verdict};
use crate::call::Caller;
use crate::config::Mode;
use crate::fleet::Lease;
use crate::limits::{Hold, Ticket};
use crate::routing::{Ask, Asker, Route};
use crate::telemetry::Journal;
use crate::telemetry::trace::{Destination, Span};
use crate::tenant::Issuer;
use crate::upstream::{Exchange, Failure, Provider};
use crate::wire::json::Json;
use crate::wire::state::{RefKind, StateId, StateRef};
use crate::wire::{ApiError, Endpoint};

/// Paths under which the next segment is the id of something that belongs to whoever made it.
const COLLECTIONS: &[&str] =
    &["responses", "conversations", "files", "uploads", "vector_stores", "batches", "containers", "videos"];
/// Operations that stand where such an id would.
const OPERATIONS: &[&str] = &["compact", "input_tokens"];

/// An exchange with a provider whose request header has been sent.
pub struct Passage<'a> {
    pub exchange: Box<Exchange>,
    pub provider: &'a Arc<Provider>,
    pub route: &'a Route,
    pub span: Option<Span>,
    issuer: Issuer,
    /// Whether the answer describes a batch. Any other could be a file, whose content is the tenant's to choose.
    is_batch: bool,
    _room: Option<Hold>,
    _lease: Option<Lease>,
}

impl Pipeline {
    pub fn route_for_path(&self, caller: &Caller, request: &Parts) -> Result<&Route, ApiError> {
        let (routes, path) = (&self.snapshot.routes, request.uri.path());
        let asker = Asker { tenant: caller.tenant_name.as_deref(), headers: &request.headers };
        let route = match self.snapshot.mode {
            Mode::Forwarding => {
                let only_provider = || routes.routes().next().filter(|_| self.snapshot.providers().len() == 1);
                routes.for_path(asker, path).or_else(|| routes.catch_all(asker)).or_else(only_provider)
            }
            _ => routes.for_path(asker, path).filter(|_| is_plain(path)),
        };
        route.ok_or_else(|| {
            let message = "This path is not served. Use a model endpoint such as /v1/chat/completions, or ask the operator for a route that names it under `paths`.";
            ApiError::new(StatusCode::NOT_FOUND, "unknown_path", message)
        })
    }

    /// Whether ids at this path are tracked, in which case JSON bodies are read on their way.
    pub fn tracks_ids(&self, path: &str) -> bool {
        self.snapshot.mode != Mode::Forwarding && segments(path).next().is_some_and(is_collection)
    }

    /// Whether a request here may name stored state in its body, which is then read before it goes.
    pub fn checks_body(&self, path: &str) -> bool {
        let edits_images = || segments(path).map(str::to_ascii_lowercase).eq(["images", "edits"]);
        self.tracks_ids(path) || self.snapshot.mode != Mode::Forwarding && edits_images()
    }

    /// Connects to the first of the route's instances that can be reached. A streamed body cannot be sent twice,
    /// so there is no failover after that.
    pub async fn open_passage<'a>(
        &'a self,
        route: &'a Route,
        caller: &Caller,
        request: &Parts,
        mut refs: Vec<StateRef>,
        journal: &Journal,
    ) -> Result<Passage<'a>, ApiError> {
        let path = request.uri.path();
        let tracked = self.tracks_ids(path);
        if tracked && let Some(id) = segments(path).nth(1).filter(|id| !OPERATIONS.contains(id)) {
            refs.push(StateRef { id: StateId::of(id), field: "path", kind: RefKind::Stored });
        }
        self.check_metered(caller, request, journal)?;
        let home = self.locate_state(caller, &refs, route).await?;
        let fixed = framing(request, self.snapshot.mode);
        let mut last_error =
            ApiError::new(StatusCode::BAD_GATEWAY, "no_target", "No target could be tried. Send the request again.");
        let mut candidates = route::candidates(&self.snapshot, route, caller, &Ask::unread())?;
        home.inspect(|home| pinning::keep_home(&self.snapshot, &mut candidates, home, None));
        self.obey_switches(route, &mut candidates)?;
        for candidate in candidates {
            let compiled = self.snapshot.provider(candidate.target.provider);
            let (provider, mut room) = (&compiled.upstream, None);
            if provider.vendor.signs() {
                let message = format!(
                    "The provider `{}` signs each body, so none can be streamed through. The operator must give it a `key`.",
                    provider.name
                );
                last_error = ApiError::new(StatusCode::NOT_IMPLEMENTED, "path_not_supported", message).no_retry();
                continue;
            }
            if let Some(limiter) = &compiled.limiter {
                let priority = self.snapshot.tenant(caller).priority;
                match limiter.try_acquire(&Ticket { tenant: caller.tenant_name.clone(), priority, need: None }) {
                    Ok(hold) => room = Some(hold),
                    Err(refusal) => {
                        last_error = refusal.into();
                        continue;
                    }
                }
            }
            let lease = match Box::pin(self.admit_passage(caller, candidate.target.provider, journal)).await {
                Ok(lease) => lease,
                Err(error) => {
                    last_error = error;
                    continue;
                }
            };
            {
                let mut entry = journal.entry();
                entry.attempts += 1;
                entry.provider = Some(provider.name.clone());
            }
            let instance = &provider.instances[candidate.instance];
            let target = instance.target_for_client_path(path, request.uri.query());
            let mut span = Span::passage(journal, Destination { provider, candidate });
            let mut headers = Cow::Borrowed(&request.headers);
            span.iter().for_each(|span| span.propagate(headers.to_mut()));
            let head = provider.head(instance, (request.method.clone(), target), &headers, &fixed);
            match Exchange::begin(instance, &head, route.timeouts.connect.0).await {
                Ok(exchange) => {
                    return Ok(Passage {
                        exchange,
                        provider,
                        route,
                        span,
                        issuer: route::issuer(&self.snapshot, candidate),
                        is_batch: segments(path).next().is_some_and(|first| first.eq_ignore_ascii_case("batches")),
                        _room: room,
                        _lease: lease,
                    });
                }
                Err(failure) => {
                    last_error = self.passage_error(&failure, provider);
                    span.iter_mut().for_each(|span| span.fail(last_error.code()));
                }
            }
        }
        Err(last_error)
    }

    pub fn passage_error(&self, failure: &Failure, provider: &Provider) -> ApiError {
        verdict::error(failure, verdict::judge(failure, self.snapshot.mode, false), &provider.name)
    }

    /// Makes what a successful answer has created the caller's. Reading an object creates no claim on it, but the
    /// files that the caller's own batch has written are the caller's too.
    pub fn record_created(&self, passage: &Passage<'_>, caller: &Caller, created: bool, body: &[u8]) {
        let Ok(object) = Json::parse(body) else { return };
        let own = [Some(object), object.get("file")]
            .into_iter()
            .flatten()
            .filter_map(|made| made.get("id"))
            .filter(|_| created);
        let written = ["output_file_id", "error_file_id"]
            .into_iter()
            .filter(|_| passage.is_batch)
            .filter_map(|field| object.get(field));
        let ids = own.chain(written).filter_map(Json::as_str).map(|id| StateId::of(&id));
        if !passage.route.foreign_ids {
            self.services.ownership.record_lasting(caller, ids, &passage.issuer);
        }
    }
}

/// From the collection on. Anthropic keeps its batches below `messages`, and Azure everything below `openai`.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    let is_prefix = |segment: &&str| ["v1", "messages", "openai"].iter().any(|name| name.eq_ignore_ascii_case(segment));
    path.split('/').filter(|segment| !segment.is_empty()).skip_while(is_prefix)
}

/// Elsewhere a provider may read JSON whatever its label says, so calling a body a form must not spare it the check.
pub fn takes_uploads(path: &str) -> bool {
    let first = segments(path).next().unwrap_or_default();
    ["files", "uploads", "containers", "videos", "images"].iter().any(|name| name.eq_ignore_ascii_case(first))
}

fn is_collection(segment: &str) -> bool {
    COLLECTIONS.iter().any(|name| name.eq_ignore_ascii_case(segment))
}

/// Whether every provider reads this path as we do. Otherwise it could reach a model endpoint unmetered, or a path
/// that no route names.
fn is_plain(path: &str) -> bool {
    !path.contains(['%', ';', '\\'])
        && !path.contains("//")
        && !segments(path).any(|segment| segment == "." || segment == "..")
        && Endpoint::from_path(&path.to_ascii_lowercase()).is_none()
}

/// The headers that frame the client's body, or its upgrade, once more for our own hop.
fn framing(request: &Parts, mode: Mode) -> Vec<(HeaderName, Option<HeaderValue>)> {
    let has = |name| request.headers.get(name).cloned();
    let mut fixed = Vec::new();
    if let Some(length) = has(CONTENT_LENGTH) {
        fixed.push((CONTENT_LENGTH, Some(length)));
    } else if has(TRANSFER_ENCODING).is_some() || request.version == http::Version::HTTP_2 && !request.method.is_safe()
    {
        fixed.push((TRANSFER_ENCODING, Some(HeaderValue::from_static("chunked"))));
    }
    if let Some(protocol) = has(UPGRADE).filter(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        fixed.extend([(UPGRADE, Some(protocol)), (CONNECTION, Some(HeaderValue::from_static("upgrade")))]);
    }
    if mode != Mode::Forwarding {
        // Ids and echoed keys must be readable in the answer.
        fixed.push((ACCEPT_ENCODING, Some(HeaderValue::from_static("identity"))));
    }
    fixed
}
