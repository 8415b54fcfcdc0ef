//! Reads a request's body into memory, within its limits on size, time and the shared budget.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_ENCODING;
use pingora_core::ErrorType;
use tokio::io::AsyncReadExt;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout, timeout_at};

use super::app::Stop;
use super::client::{Client, Gone, UNREAD_BODY_LINGER};
use super::detach::Detached;
use crate::call::MemoryHold;
use crate::config::Size;
use crate::pipeline::Pipeline;
use crate::wire::ApiError;

/// A body earns a second for each this many bytes, so a large one on a slow link arrives and a dribble does not.
const SLOWEST_BYTES_PER_SECOND: f64 = 32.0 * 1024.0;
/// `Content-Length` is only a claim.
const MAX_RESERVED_AHEAD: usize = 1 << 20;

/// The body as it was sent. Afterwards the session may no longer know the request's path and headers.
pub async fn read(client: &mut Client<'_>, pipeline: &Pipeline) -> Result<(Bytes, MemoryHold), Stop> {
    let config = &pipeline.snapshot.config;
    let (limit, announced) = (config.max_body(), client.content_length());
    if announced.is_some_and(|length| length > limit.0) {
        return Err(too_large(limit).into());
    }
    client.invite_body().await?;
    let (memory, grace) = (pipeline.services.body_memory.hold(), config.body_timeout.0);
    let mut intake = Intake { body: Vec::new(), memory, limit, grace, started: Instant::now() };
    while !client.session.is_body_done() {
        let Some(piece) = timeout_at(intake.deadline(), client.session.read_request_body())
            .await
            .map_err(too_slow)?
            .map_err(|error| broken(&error))?
        else {
            break;
        };
        admit(intake.body.len(), piece.len(), limit, &mut intake.memory)?;
        if intake.body.is_empty() {
            if announced == Some(piece.len()) {
                return Ok((piece, intake.memory));
            }
            intake.body.reserve_exact(announced.unwrap_or(0).min(MAX_RESERVED_AHEAD));
        }
        intake.body.extend_from_slice(&piece);
        if let Some(length) = announced.filter(|length| *length > intake.body.len())
            && let Some(detached) = Detached::take(client.session)
        {
            Box::pin(intake.read_directly(detached, length, client)).await?;
        }
    }
    Ok((intake.body.into(), intake.memory))
}

struct Intake {
    body: Vec<u8>,
    memory: MemoryHold,
    limit: Size,
    grace: Duration,
    started: Instant,
}

impl Intake {
    /// What has arrived earns time for the whole, but never a longer silence.
    fn deadline(&self) -> Instant {
        let earned = Duration::from_secs_f64(self.body.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        let since = if self.body.is_empty() { self.started } else { Instant::now().min(self.started + earned) };
        since + self.grace
    }

    async fn read_directly(
        &mut self,
        mut detached: Detached,
        length: usize,
        client: &mut Client<'_>,
    ) -> Result<(), Stop> {
        let read = async {
            while self.body.len() < length {
                let (held, deadline) = (self.body.len(), self.deadline());
                if held == self.body.capacity() {
                    self.body.reserve_exact(held.min(length - held));
                }
                let mut rest = (&mut detached.stream).take((length - held) as u64);
                match timeout_at(deadline, rest.read_buf(&mut self.body)).await.map_err(too_slow)? {
                    Ok(0) | Err(_) => return Err(Stop::Gone),
                    Ok(more) => admit(held, more, self.limit, &mut self.memory)?,
                }
            }
            Ok(())
        }
        .await;
        if matches!(&read, Err(Stop::Error(error)) if error.status() != StatusCode::REQUEST_TIMEOUT) {
            let mut rest = (&mut detached.stream).take((length - self.body.len()) as u64);
            let _unread = timeout(UNREAD_BODY_LINGER, tokio::io::copy(&mut rest, &mut tokio::io::sink())).await;
        }
        detached.give_back(client.session, read.is_ok()).await?;
        read
    }
}

/// The body, with any `Content-Encoding` undone.
pub async fn read_decoded(client: &mut Client<'_>, pipeline: &Pipeline) -> Result<(Bytes, MemoryHold), Stop> {
    let encoding = client.session.get_header(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let (body, memory) = read(client, pipeline).await?;
    let Some(encoding) = encoding.filter(|encoding| encoding != b"identity") else { return Ok((body, memory)) };
    let limit = pipeline.snapshot.config.max_body();
    // A small body can hold a great deal, so this is kept off the request threads.
    Ok(tokio::task::spawn_blocking(move || decode(&encoding, &body, limit, memory)).await.map_err(|_| Gone)??)
}

fn decode(encoding: &[u8], body: &[u8], limit: Size, mut memory: MemoryHold) -> Result<(Bytes, MemoryHold), ApiError> {
    let damaged = |error| {
        ApiError::bad_request(
            "invalid_encoding",
            format!("The body cannot be decompressed: {error}. Check `Content-Encoding`."),
        )
    };
    let mut reader: Box<dyn Read> = match encoding {
        b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
        b"zstd" => Box::new(zstd::Decoder::with_buffer(body).map_err(damaged)?),
        _ => {
            let message = "This `Content-Encoding` is not supported. Use gzip, zstd or none.";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "invalid_encoding", message));
        }
    };
    let mut plain = Vec::new();
    loop {
        let before = plain.len();
        match Read::take(&mut reader, MAX_RESERVED_AHEAD as u64).read_to_end(&mut plain).map_err(damaged)? {
            0 => return Ok((plain.into(), memory)),
            more => admit(before, more, limit, &mut memory)?,
        }
    }
}

fn admit(held: usize, more: usize, limit: Size, memory: &mut MemoryHold) -> Result<(), ApiError> {
    if held + more > limit.0 {
        return Err(too_large(limit));
    }
    if memory.grow(more) {
        return Ok(());
    }
    let message = "The gateway's memory for request bodies (`body_memory`) is full. Try again shortly.";
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "body_memory_full", message).retry_after(Duration::from_secs(1)))
}

fn too_large(limit: Size) -> ApiError {
    let message =
        format!("The request body is over the limit of {limit}. Send less, or ask the operator to raise `max_body`.");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message).no_retry()
}

fn too_slow(_: Elapsed) -> ApiError {
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "The request body arrived too slowly. Send it again.")
}

fn broken(error: &pingora_core::Error) -> Stop {
    match error.etype {
        ErrorType::Custom(_) => {
            ApiError::bad_request("invalid_chunk", "The body's chunked encoding is malformed. Send it again.").into()
        }
        _ => Stop::Gone,
    }
}
