//! The admin listener: health, metrics and the admin API.

mod cache;
mod canary;
mod capture;
mod control;
mod dashboard;
mod health;
mod keys;
mod plugins;
mod usage;

use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};
use pingora_core::apps::http_app::ServeHttp;
use pingora_core::protocols::http::ServerSession;
use pingora_core::server::ShutdownWatch;
use tokio::sync::mpsc;

pub use self::control::ReloadRequest;
use crate::config::KeyHash;
use crate::pipeline::Pipeline;
use crate::wire::{ApiError, Dialect};

const BOM: &[u8] = "\u{feff}".as_bytes();

type Reply = Result<Response<Vec<u8>>, ApiError>;

pub struct Admin {
    current: Arc<ArcSwap<Pipeline>>,
    stopping: ShutdownWatch,
    reloads: mpsc::Sender<ReloadRequest>,
}

impl Admin {
    pub fn new(current: Arc<ArcSwap<Pipeline>>, stopping: ShutdownWatch, reloads: mpsc::Sender<ReloadRequest>) -> Self {
        Self { current, stopping, reloads }
    }

    async fn route(&self, session: &mut ServerSession) -> Reply {
        let pipeline = self.current.load_full();
        let path = session.req_header().uri.path().to_owned();
        if path.starts_with("/admin/") {
            authorize(&pipeline, session)?;
        }
        match (session.req_header().method.as_str(), path.as_str()) {
            ("GET" | "HEAD", "/healthz") => Ok(text("ok\n")),
            ("GET" | "HEAD", "/readyz") => cache::readiness(&pipeline).and(health::readiness(*self.stopping.borrow())),
            ("GET", "/metrics") => {
                usage::update_budget_metrics(&pipeline).await;
                aside(pipeline, health::metrics).await
            }
            ("GET", path) if let Some(file) = dashboard::file(path) => Ok(file),
            ("GET", "/admin/dashboard") => aside(pipeline, dashboard::data).await,
            ("POST", "/admin/reload") => control::reload(&self.reloads).await,
            ("GET", "/admin/switches") => control::switches(&pipeline),
            (method @ ("PUT" | "DELETE"), path) if let Some(name) = path.strip_prefix("/admin/switches/") => {
                control::set_switch(&pipeline, name, method == "PUT")
            }
            ("GET", "/admin/usage") => usage::report(&pipeline, session.req_header().uri.query()).await,
            ("GET", path) if path.starts_with(capture::PREFIX) => capture::show(&pipeline, path),
            ("GET", "/admin/canaries") => canary::list(&pipeline),
            ("POST", "/admin/canaries/reset") => canary::reset(&pipeline, session.req_header().uri.query()),
            (_, path) if keys::serves(path) => keys::serve(pipeline, session).await,
            (_, path) if path.starts_with("/admin/cache/") => cache::serve(pipeline, session).await,
            _ => plugins::serve(&pipeline, session).await.unwrap_or_else(|| {
                Err(ApiError::new(
                    StatusCode::NOT_FOUND,
                    "unknown_path",
                    "There is nothing here. Try /dashboard, /healthz, /readyz or /metrics.",
                ))
            }),
        }
    }
}

#[async_trait]
impl ServeHttp for Admin {
    async fn response(&self, session: &mut ServerSession) -> Response<Vec<u8>> {
        self.route(session).await.unwrap_or_else(|error| {
            let mut response = respond("application/json", error.body(Dialect::Chat));
            *response.status_mut() = error.status();
            response
        })
    }
}

/// Off the request threads: with ten thousand tenants, gathering the metrics would stall streams noticeably.
async fn aside(pipeline: Arc<Pipeline>, make: fn(&Pipeline) -> Reply) -> Reply {
    let failed =
        |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", "The gateway is stopping. Use another.");
    tokio::task::spawn_blocking(move || make(&pipeline)).await.map_err(failed)?
}

/// Hashes are compared, so the time taken tells nothing about the key.
fn authorize(pipeline: &Pipeline, session: &ServerSession) -> Result<(), ApiError> {
    let refuse = |message| Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_admin_key", message));
    let Some(key) = pipeline.snapshot.config.admin.as_ref().and_then(|admin| admin.key.as_ref()) else {
        return refuse("The admin API is off. Set `admin.key` in the configuration.");
    };
    let presented = session.get_header_bytes(AUTHORIZATION).strip_prefix(b"Bearer ").map(KeyHash::of);
    match presented.is_some() && presented == KeyHash::from_secret(key).ok() {
        true => Ok(()),
        false => refuse("The admin key is missing or wrong. Send it as `Authorization: Bearer KEY`."),
    }
}

async fn read_body(session: &mut ServerSession, max_bytes: usize) -> Result<Vec<u8>, ApiError> {
    let broken = |_| ApiError::bad_request("invalid_body", "The body did not arrive whole. Send it again.");
    let mut body = Vec::new();
    while let Some(chunk) = session.read_request_body().await.map_err(broken)? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            let message = format!("The body is over {max_bytes} bytes. Send a smaller one, or send it in parts.");
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message));
        }
    }
    // Some editors start a file with a byte-order mark.
    if body.starts_with(BOM) {
        body.drain(..BOM.len());
    }
    Ok(body)
}

fn text(body: impl Into<Vec<u8>>) -> Response<Vec<u8>> {
    respond("text/plain; charset=utf-8", body)
}

fn respond(content_type: &'static str, body: impl Into<Vec<u8>>) -> Response<Vec<u8>> {
    let mut response = Response::new(body.into());
    let length = response.body().len().into();
    response.headers_mut().extend([(CONTENT_TYPE, HeaderValue::from_static(content_type)), (CONTENT_LENGTH, length)]);
    response
}
