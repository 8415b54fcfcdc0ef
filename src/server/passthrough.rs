//! Carries a request that the gateway does not read, in both directions at once.

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::app::Stop;
use super::body;
use super::client::{Client, Gone};
use crate::call::{Answer, Body, Caller};
use crate::config::Mode;
use crate::pipeline::{PROVIDER_HEADER, Passage, Pipeline, takes_uploads};
use crate::telemetry::Outcome;
use crate::upstream::Failure;
use crate::wire::fault::ProviderError;
use crate::wire::request::state_refs;

/// Ids are read from answers up to this size. The objects that create state are far smaller.
const MAX_INSPECTED: usize = 4 << 20;

pub async fn serve(client: &mut Client<'_>, pipeline: &Pipeline, caller: &Caller) -> Result<(), Stop> {
    let request = client.session.req_header().as_owned_parts();
    let route = pipeline.route_for_path(caller, &request)?;
    client.journal.entry().route = Some(route.name.clone());
    let tracked = pipeline.tracks_ids(request.uri.path());

    // A JSON body can name stored state, so it is checked before it goes. Uploads stream.
    let is_upload = has_type(&request.headers, "multipart/") && takes_uploads(request.uri.path());
    let (mut early, mut refs) = (None, Vec::new());
    if pipeline.checks_body(request.uri.path()) && !route.foreign_ids && !is_upload && !client.session.is_body_done() {
        let (body, memory) = body::read(client, pipeline).await?;
        if !body.is_empty() {
            refs = state_refs(&body)?;
        }
        early = Some((body, memory));
    }
    let passage = pipeline.open_passage(route, caller, &request, refs, &client.journal).await?;
    if early.is_none() {
        client.invite_body().await?;
    }
    let provider = passage.provider;
    let mut carrier = Carrier {
        client,
        pipeline,
        caller,
        passage,
        tracked,
        creates: request.method == Method::POST,
        uploading: true,
    };
    match carrier.carry(early.map(|(body, _memory)| body)).await {
        Ok(()) => Ok(()),
        Err(Broke::Client) => Err(Gone.into()),
        Err(Broke::Provider(failure))
            if client.session.response_written().is_none_or(|head| head.status == StatusCode::CONTINUE) =>
        {
            Err(pipeline.passage_error(&failure, provider).into())
        }
        // Cutting the connection is the only way left to say that the answer is not whole.
        Err(Broke::Provider(failure)) => {
            client.conclude(Outcome::Failed, Some(failure.to_string().into()));
            Err(Gone.into())
        }
    }
}

fn has_type(headers: &HeaderMap, prefix: &str) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(prefix.as_bytes()))
}

enum Broke {
    Client,
    Provider(Failure),
}

impl From<Gone> for Broke {
    fn from(_: Gone) -> Self {
        Self::Client
    }
}

impl From<Failure> for Broke {
    fn from(failure: Failure) -> Self {
        Self::Provider(failure)
    }
}

/// What is awaited from the provider.
#[derive(Clone, Copy)]
enum Want {
    Head,
    Body,
}

struct Carrier<'c, 'a, 'p> {
    client: &'c mut Client<'a>,
    pipeline: &'p Pipeline,
    caller: &'p Caller,
    passage: Passage<'p>,
    tracked: bool,
    creates: bool,
    /// Whether the client has more to send.
    uploading: bool,
}

impl Carrier<'_, '_, '_> {
    async fn carry(&mut self, early_body: Option<Bytes>) -> Result<(), Broke> {
        if let Some(body) = early_body.filter(|body| !body.is_empty()) {
            self.passage.exchange.write_body(body).await?;
        }
        if self.client.session.is_body_done() {
            self.upload(None).await;
        }
        self.receive(Want::Head).await?;

        let head = self.passage.exchange.head()?;
        let (status, length) = (head.status, head.headers.get(CONTENT_LENGTH).cloned());
        let mut headers = self.passage.provider.headers_for_client(&head.headers);
        headers.insert(PROVIDER_HEADER, self.passage.provider.name_header.clone());
        if let Some(span) = &mut self.passage.span {
            span.passed(status);
        }
        let outcome = match status.as_u16() {
            500.. => Outcome::Failed,
            400.. => Outcome::ClientError,
            _ => Outcome::Ok,
        };
        let may_echo_key = outcome != Outcome::Ok && self.pipeline.snapshot.mode != Mode::Forwarding;
        if may_echo_key && status == StatusCode::UNAUTHORIZED {
            // It is our key that was refused, and the answer may quote a part of it.
            return Err(Failure::Reported(Box::new(ProviderError::from_status(status, b"")), None).into());
        }
        let may_create = self.tracked && has_type(&headers, "application/json");
        let upgraded = status == StatusCode::SWITCHING_PROTOCOLS;
        if upgraded {
            headers.extend(head.headers.get(UPGRADE).map(|protocol| (UPGRADE, protocol.clone())));
            headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        }

        let mut first = Bytes::new();
        if may_echo_key || may_create {
            let whole;
            (first, whole) = self.read_ahead().await?;
            if may_echo_key {
                first = self.passage.provider.scrub(first);
            } else {
                self.pipeline.record_created(&self.passage, self.caller, self.creates, &first);
            }
            if whole || may_echo_key {
                return Ok(self
                    .client
                    .reply(Answer { status, outcome, ..Answer::ok(headers, Body::Whole(first)) })
                    .await?);
            }
        }
        let is_stream = has_type(&headers, "text/event-stream");
        if is_stream {
            headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        }
        self.client.write_head(status, headers, length.filter(|_| !is_stream)).await?;
        self.uploading |= upgraded;
        let mut piece = Some(first);
        while let Some(bytes) = piece {
            if self.passage.exchange.is_done() {
                self.client.conclude(outcome, None);
            }
            self.client.write_body(bytes, false).await?;
            piece = match self.receive(Want::Body).await {
                // Either side may end a WebSocket.
                Err(Broke::Client) if upgraded => None,
                received => received?,
            };
        }
        self.client.conclude(outcome, None);
        Ok(self.client.write_body(Bytes::new(), true).await?)
    }

    /// The start of the answer's body, and whether that is all of it.
    async fn read_ahead(&mut self) -> Result<(Bytes, bool), Broke> {
        let mut body = Vec::new();
        while body.len() <= MAX_INSPECTED {
            match self.receive(Want::Body).await? {
                Some(piece) => body.extend_from_slice(&piece),
                None => return Ok((body.into(), true)),
            }
        }
        Ok((body.into(), false))
    }

    /// Waits for the provider, and meanwhile sends on whatever the client sends.
    async fn receive(&mut self, want: Want) -> Result<Option<Bytes>, Broke> {
        let timeouts = self.passage.route.timeouts;
        let (setting, limit) = match want {
            Want::Head => ("answer", timeouts.answer),
            Want::Body => ("idle", timeouts.idle),
        };
        loop {
            let exchange = &mut self.passage.exchange;
            let from_provider = async {
                match want {
                    Want::Head => exchange.read_head().await.map(|()| None),
                    Want::Body => exchange.read_body().await.map(|piece| piece.map(|piece| piece.into_owned().into())),
                }
            };
            let finished = self.client.session.is_body_done() && !self.client.session.was_upgraded();
            let sent = tokio::select! {
                received = tokio::time::timeout(limit.0, from_provider) => {
                    return Ok(received.map_err(|_| Failure::Timeout(setting, limit))??);
                }
                sent = self.client.session.read_body_or_idle(finished) => sent.map_err(|_| Broke::Client)?,
            };
            tokio::time::timeout(limit.0, self.upload(sent)).await.map_err(|_| Failure::Timeout(setting, limit))?;
        }
    }

    /// A provider that stops reading may still have an answer, such as an early 413, so a failed write only ends the upload.
    async fn upload(&mut self, piece: Option<Bytes>) {
        let (exchange, last) = (&mut self.passage.exchange, piece.is_none() || self.client.session.is_body_done());
        if let Some(piece) = piece.filter(|piece| self.uploading && !piece.is_empty()) {
            self.uploading = exchange.write_body(piece).await.is_ok();
        }
        if last && std::mem::take(&mut self.uploading) {
            let _refused = exchange.finish_body().await;
        }
    }
}
