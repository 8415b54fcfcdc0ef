//! The public listener: from a request's header to the last byte of its answer.
//!
//! This is a bare `HttpServerApp`. `ProxyHttp`'s loop cannot replay a large body, hold a header back or hedge, so
//! model calls could not use it, and its future would add 12 KB to every open stream.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use pingora_core::ErrorType;
use pingora_core::apps::{HttpPersistentSettings, HttpServerApp, HttpServerOptions, ReusedHttpStream};
use pingora_core::protocols::http::ServerSession;
use pingora_core::server::ShutdownWatch;

use super::client::{Client, Gone};
use super::stream::{Relay, Streamed};
use super::{body, detach, passthrough};
use crate::call::{Answer, Body, Call, Caller};
use crate::config::Mode;
use crate::limits::{Admitted, Hold};
use crate::pipeline::Pipeline;
use crate::snapshot::BrowserPolicy;
use crate::telemetry::Journal;
use crate::telemetry::ledger::agent_of;
use crate::telemetry::trace::Sampling;
use crate::tenant::asked_priority;
use crate::wire::{ApiError, Dialect, Endpoint, Request};

/// For the next request's header to arrive in full. Longer than load balancers keep idle connections, so that it
/// is they who close first.
pub const IDLE_CONNECTION: Duration = Duration::from_secs(75);
/// For a client to take in one write.
const STALLED_CLIENT: Duration = Duration::from_secs(300);

/// Why a request ends before its answer does.
pub enum Stop {
    /// Nothing has been written, and this is to be the answer.
    Error(ApiError),
    Gone,
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Error(error)
    }
}

impl From<Gone> for Stop {
    fn from(_: Gone) -> Self {
        Self::Gone
    }
}

type Served = Result<Option<Box<Streamed>>, Stop>;

pub struct App {
    current: Arc<ArcSwap<Pipeline>>,
    options: HttpServerOptions,
}

impl App {
    pub fn new(current: Arc<ArcSwap<Pipeline>>, plain_http2: bool) -> Self {
        let mut options = HttpServerOptions::default();
        (options.h2c, options.h2_idle_timeout) = (plain_http2, Some(IDLE_CONNECTION));
        Self { current, options }
    }
}

#[async_trait]
impl HttpServerApp for App {
    async fn process_new_http(
        self: &Arc<Self>,
        mut session: ServerSession,
        stopping: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        // The one timeout here takes the place of Pingora's, which start again with every byte.
        session.set_keepalive(Some(0));
        session.set_read_timeout(None);
        match tokio::time::timeout(IDLE_CONNECTION, session.read_request()).await.ok()? {
            Ok(true) => {}
            Err(error) if error.etype == ErrorType::InvalidHTTPHeader => {
                return Box::pin(session.respond_error(400)).await.ok().and(None);
            }
            _ => return None,
        }
        session.set_write_timeout(Some(STALLED_CLIENT));
        session.set_pipelining_enabled(true);

        let pipeline = self.current.load_full();
        let sampling = match &pipeline.snapshot.config.tracing.active {
            Some(config) => Sampling::decide(&pipeline.services.tracer, config, session.req_header()),
            None => Sampling::Untraced,
        };
        let journal = Journal::begin_traced(pipeline.services.telemetry.clone(), sampling);
        let origin = pipeline.snapshot.browsers.allowed_origin(&session.req_header().headers);
        let endpoint = Endpoint::from_path(session.req_header().uri.path());
        let mut client = Client { session: &mut session, stopping, journal, origin, slot: None };
        // Boxed, so that neither an idle connection nor an open stream keeps room for it.
        let served = in_box(|| serve(&mut client, &pipeline, endpoint)).await;
        let served = match served {
            Ok(Some(stream)) => {
                Box::pin(Relay::deliver(&mut client, &pipeline.snapshot.config, stream)).await.map_err(Stop::from)
            }
            done => done.map(drop),
        };
        match served {
            Ok(()) => {}
            Err(Stop::Error(error)) => {
                let by_headers = || Dialect::of_client(&client.session.req_header().headers);
                let answer = Answer::error(&error, endpoint.map_or_else(by_headers, Endpoint::dialect));
                Box::pin(client.reply(answer)).await.ok()?;
            }
            Err(Stop::Gone) => {
                let Client { journal, .. } = client;
                journal.entry().duration.get_or_insert(journal.elapsed());
                return None;
            }
        }
        drop(client);

        let settings = HttpPersistentSettings::for_session(&session);
        Some(ReusedHttpStream::from_reusable_stream(Box::pin(session.finish()).await.ok()??, settings))
    }

    fn server_options(&self) -> Option<&HttpServerOptions> {
        Some(&self.options)
    }
}

/// Like `Box::pin`, but the room is taken first, so a future of many kilobytes is built there and not copied there.
fn in_box<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::into_pin(Box::write(Box::new_uninit(), make()))
}

/// Answers, unless the answer is a stream, which is returned.
async fn serve(client: &mut Client<'_>, pipeline: &Arc<Pipeline>, endpoint: Option<Endpoint>) -> Served {
    let (snapshot, request) = (&pipeline.snapshot, client.session.req_header());
    if endpoint.is_none() && is_private(&request.method, request.uri.path()) {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "unknown_path",
            "This path is not served here. Use a model endpoint such as /v1/chat/completions.",
        )
        .into());
    }
    snapshot.browsers.check(&request.uri, &request.headers)?;
    if let Some(headers) =
        client.origin.as_ref().and_then(|_| BrowserPolicy::preflight(&request.method, &request.headers))
    {
        let answer = Answer { status: StatusCode::NO_CONTENT, ..Answer::ok(headers, Body::Whole(Bytes::new())) };
        return Ok(Box::pin(client.reply(answer)).await.map(|()| None)?);
    }

    let mut caller = snapshot.keyring.identify(&request.headers, &pipeline.services.keys).await?;
    let is_post = request.method == Method::POST;
    {
        let mut entry = client.journal.entry();
        (entry.tenant, entry.key) = (caller.tenant_name.clone(), caller.key_name.clone());
        entry.agent = agent_of(&snapshot.config, &request.headers);
    }
    let Admitted { slot, patience } =
        snapshot.tenant(&caller).limits.enter(&mut caller, &request.headers, &client.journal).await?;
    client.slot = slot;

    match endpoint {
        Some(endpoint) if is_post => serve_call(client, pipeline, caller, endpoint, patience).await,
        _ => Box::pin(serve_other(client, pipeline, &caller, endpoint)).await.map(|()| None),
    }
}

/// These belong to the admin listener, and never reach a provider either.
fn is_private(method: &Method, path: &str) -> bool {
    method == Method::CONNECT
        || matches!(path, "/metrics" | "/healthz" | "/readyz" | "/admin")
        || path.starts_with("/admin/")
}

async fn serve_call(
    client: &mut Client<'_>,
    pipeline: &Arc<Pipeline>,
    mut caller: Arc<Caller>,
    endpoint: Endpoint,
    patience: Duration,
) -> Served {
    let (stream, mut call) = {
        // Reading the body may replace the session.
        let head = client.session.req_header();
        let (headers, query) = (head.headers.clone(), head.uri.query().map(Into::into));
        let (body, memory) = body::read_decoded(client, pipeline).await?;
        let request = Request::parse(endpoint, body)?;
        let (journal, stream) = (client.journal.clone(), request.facts().stream);
        {
            let mut entry = journal.entry();
            (entry.model, entry.stream) = (Some(request.facts().model.clone()), stream);
        }
        let limits = &pipeline.snapshot.tenant(&caller).limits;
        if limits.lacks_end_user(&caller) {
            let slot = Box::pin(limits.enter_by_body(&mut caller, &request, &journal)).await?;
            client.slot = Hold::join(client.slot.take(), slot);
        }
        let gateway = pipeline.clone();
        let priority = asked_priority(pipeline.snapshot.tenant(&caller).priority, &headers)?;
        let memory = Some(memory);
        let call = Call {
            gateway,
            caller,
            journal,
            headers,
            query,
            request,
            priority,
            patience,
            deadline: None,
            depth: 0,
            calling_plugins: Vec::new(),
            span: None,
            memory,
            cache: Default::default(),
        };
        (stream, in_box(|| pipeline.respond(call)))
    };

    let config = &pipeline.snapshot.config;
    let answer = tokio::select! {
        biased;
        gone = client.gone() => return Err(gone.into()),
        answer = &mut call => answer,
        () = async { tokio::time::sleep(config.hold_header.0).await }, if stream => {
            return Ok(Box::pin(Relay::new(client, endpoint.dialect(), config).deliver_late(call)).await.map(|()| None)?);
        }
    };
    // The call holds the body, which a long stream must not keep.
    drop(call);
    if let Body::Stream(source) = answer.body {
        Box::pin(detach::forget_request(client.session)).await?;
        return Ok(Some(Box::new(Streamed {
            dialect: endpoint.dialect(),
            status: answer.status,
            headers: answer.headers,
            source,
        })));
    }
    if answer.status.is_success() {
        client.journal.entry().first_token = Some(client.journal.elapsed());
    }
    Ok(client.reply(answer).await.map(|()| None)?)
}

async fn serve_other(
    client: &mut Client<'_>,
    pipeline: &Pipeline,
    caller: &Caller,
    endpoint: Option<Endpoint>,
) -> Result<(), Stop> {
    if pipeline.is_feedback(client.session.req_header()) {
        let (body, _memory) = body::read_decoded(client, pipeline).await?;
        return Ok(client.reply(pipeline.feedback(caller, &body)?).await?);
    }
    let request = client.session.req_header();
    let path = request.uri.path();
    let below_models = path
        .strip_prefix("/v1")
        .unwrap_or(path)
        .strip_prefix("/models")
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    if pipeline.snapshot.mode != Mode::Forwarding && endpoint.is_some() {
        let message = "This endpoint takes POST. Send the request as a POST with a JSON body.";
        return Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
            .header("allow", "POST")
            .into());
    }
    if let Some(rest) =
        below_models.filter(|_| request.method == Method::GET && pipeline.lists_models(&request.headers))
    {
        let name = percent_decode_str(rest.trim_start_matches('/')).decode_utf8_lossy().into_owned();
        let only = Some(name.as_str()).filter(|name| !name.is_empty());
        let answer = pipeline.models(caller, &request.headers, only).await?;
        return Ok(client.reply(answer).await?);
    }
    if caller.tenant_name.is_some() && request.method == Method::GET && matches!(path, "/v1/usage" | "/usage") {
        let answer = pipeline.own_usage(caller, request.uri.query().unwrap_or_default()).await?;
        return Ok(client.reply(answer).await?);
    }
    passthrough::serve(client, pipeline, caller).await
}
