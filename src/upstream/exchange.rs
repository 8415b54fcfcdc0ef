//! One HTTP request and its response, over either HTTP version. Dropping it early cancels it.

use std::borrow::Cow;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, UPGRADE};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::client::HttpSession;
use pingora_core::protocols::http::v1::client::HttpSession as Http1Session;
use pingora_http::{RequestHeader, ResponseHeader};
use smallvec::SmallVec;
use tokio::io::AsyncWriteExt;

use super::{Failure, Instance};
use crate::wire::request::Rendered;

/// A provider may close an idle connection just as we reuse it. That shows within a round trip.
const STALE_WITHIN: Duration = Duration::from_millis(500);

pub struct RequestHead<'a> {
    pub method: Method,
    /// The path and query.
    pub target: String,
    /// Without `Host`.
    pub headers: SmallVec<[(&'a HeaderName, &'a HeaderValue); 12]>,
}

pub struct Exchange {
    /// `None` only while its stream is borrowed for a write.
    session: Option<HttpSession>,
    instance: Arc<Instance>,
    address: SocketAddr,
    reused: bool,
    request_sent: bool,
}

impl Exchange {
    /// Sends a whole request, and reads the response's header. `sent` is set once the request may have arrived.
    pub async fn send(
        instance: &Arc<Instance>,
        head: &RequestHead<'_>,
        body: &Rendered,
        connect_within: Duration,
        sent: &mut bool,
    ) -> Result<Box<Self>, Failure> {
        let mut may_reuse = true;
        loop {
            let mut exchange = Self::connect(instance, connect_within, may_reuse, false).await?;
            let started = Instant::now();
            *sent = true;
            // If writing fails there may still be a response, such as an early 413.
            exchange.request_sent = exchange.write_whole(head, body).await.is_ok();
            match exchange.read_head().await {
                Ok(()) => return Ok(exchange),
                Err(_) if exchange.reused && started.elapsed() < STALE_WITHIN => may_reuse = false,
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Sends a header, for a body that follows piece by piece.
    pub async fn begin(
        instance: &Arc<Instance>,
        head: &RequestHead<'_>,
        connect_within: Duration,
    ) -> Result<Box<Self>, Failure> {
        let upgrade = head.headers.iter().any(|(name, _)| *name == UPGRADE);
        let mut exchange = Self::connect(instance, connect_within, true, upgrade).await?;
        let header = exchange.pingora_header(head).map_err(Failure::broken)?;
        exchange.session()?.write_request_header(header).await.map_err(Failure::broken)?;
        Ok(exchange)
    }

    async fn connect(
        instance: &Arc<Instance>,
        within: Duration,
        may_reuse: bool,
        http1_only: bool,
    ) -> Result<Box<Self>, Failure> {
        let mut pooled = may_reuse.then(|| instance.idle_http1()).flatten();
        if pooled.is_none() && may_reuse && !http1_only && instance.dialer.may_use_http2() {
            pooled = Box::pin(instance.pooled_http2()).await;
        }
        let reused = pooled.is_some();
        let (session, address) = match pooled {
            Some(pooled) => pooled,
            None => Box::pin(instance.dialer.dial(within, http1_only)).await?,
        };
        Ok(Box::new(Self { session: Some(session), instance: instance.clone(), address, reused, request_sent: false }))
    }

    async fn write_whole(&mut self, head: &RequestHead<'_>, body: &Rendered) -> Result<(), Failure> {
        let Some(HttpSession::H1(session)) = self.session.take_if(|session| session.as_http1().is_some()) else {
            return Box::pin(self.write_whole_http2(head, body)).await;
        };
        // Pingora flushes the header by itself; one write for header and body saves a packet and a system call.
        let mut stream = session.into_inner();
        let written = write_all(&mut stream, &self.http1_header(head, body.size()), body.pieces()).await;
        self.session = Some(HttpSession::H1(Http1Session::new(stream)));
        written.map_err(|error| Failure::Broken(error.to_string()))
    }

    async fn write_whole_http2(&mut self, head: &RequestHead<'_>, body: &Rendered) -> Result<(), Failure> {
        let mut header = self.pingora_header(head).map_err(Failure::broken)?;
        header.insert_header(CONTENT_LENGTH, body.size()).map_err(Failure::broken)?;
        self.session()?.write_request_header(header).await.map_err(Failure::broken)?;
        for piece in body.pieces() {
            self.write_body(piece.clone()).await?;
        }
        self.finish_body().await
    }

    fn http1_header(&self, head: &RequestHead<'_>, content_length: usize) -> Vec<u8> {
        let mut wire = Vec::with_capacity(512);
        let mut put = |parts: [&[u8]; 4]| parts.iter().for_each(|part| wire.extend_from_slice(part));
        put([head.method.as_str().as_bytes(), b" ", head.target.as_bytes(), b" HTTP/1.1\r\n"]);
        put([b"host", b": ", self.instance.host.as_bytes(), b"\r\n"]);
        for (name, value) in &head.headers {
            put([name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
        }
        put([b"content-length", b": ", itoa::Buffer::new().format(content_length).as_bytes(), b"\r\n\r\n"]);
        wire
    }

    fn pingora_header(&self, head: &RequestHead<'_>) -> pingora_core::Result<Box<RequestHeader>> {
        let mut header =
            RequestHeader::build_no_case(&head.method, head.target.as_bytes(), Some(head.headers.len() + 2))?;
        let http2 = matches!(self.session, Some(HttpSession::H2(_)));
        let scheme = if self.instance.dialer.is_tls() { "https" } else { "http" };
        let absolute = || format!("{scheme}://{}{}", self.instance.host.to_str().ok()?, head.target).parse().ok();
        match http2.then(absolute).flatten() {
            Some(uri) => header.set_uri(uri),
            None => header.insert_header(HOST, &self.instance.host)?,
        }
        for &(name, value) in head.headers.iter().filter(|(name, _)| !http2 || *name != http::header::TRANSFER_ENCODING)
        {
            header.append_header(name, value)?;
        }
        Ok(Box::new(header))
    }

    pub async fn write_body(&mut self, piece: Bytes) -> Result<(), Failure> {
        let session = self.session()?;
        if let HttpSession::H1(session) = session {
            session.maybe_upgrade_body_writer();
        }
        session.write_request_body(piece, false).await.map_err(Failure::broken)
    }

    pub async fn finish_body(&mut self) -> Result<(), Failure> {
        self.session()?.finish_request_body().await.map_err(Failure::broken)?;
        self.request_sent = true;
        Ok(())
    }

    /// Reads up to the final response header. Cancel-safe.
    pub async fn read_head(&mut self) -> Result<(), Failure> {
        loop {
            match self.session()? {
                HttpSession::H1(session) => session.read_response().await.map(drop).map_err(Failure::broken)?,
                HttpSession::H2(session) => std::future::poll_fn(|context| session.poll_read_response_header(context))
                    .await
                    .map_err(|error| Failure::Broken(error.to_string()))?,
                HttpSession::Custom(_) => return Err(Failure::Truncated),
            }
            let status = self.head()?.status;
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(());
            }
        }
    }

    pub fn head(&self) -> Result<&ResponseHeader, Failure> {
        self.session.as_ref().and_then(HttpSession::response_header).ok_or(Failure::Truncated)
    }

    /// The next piece of the body, or `None` at its end. Cancel-safe.
    pub async fn read_body(&mut self) -> Result<Option<Cow<'_, [u8]>>, Failure> {
        match &mut self.session {
            Some(HttpSession::H1(session)) => {
                Ok(session.read_body_ref().await.map_err(Failure::broken)?.map(Cow::Borrowed))
            }
            Some(HttpSession::H2(session)) => {
                Ok(session.read_response_body().await.map_err(Failure::broken)?.map(|piece| Cow::Owned(piece.into())))
            }
            _ => Ok(None),
        }
    }

    /// Whether the whole body has been read.
    pub fn is_done(&mut self) -> bool {
        self.session.as_mut().is_none_or(HttpSession::response_done)
    }

    fn session(&mut self) -> Result<&mut HttpSession, Failure> {
        self.session.as_mut().ok_or(Failure::Truncated)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            self.instance.release(session, self.address, self.request_sent);
        }
    }
}

async fn write_all(stream: &mut Stream, header: &[u8], body: &[Bytes]) -> io::Result<()> {
    let mut slices: SmallVec<[IoSlice<'_>; 8]> =
        [header].into_iter().chain(body.iter().map(|piece| &piece[..])).map(IoSlice::new).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match stream.write_vectored(rest).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut rest, written),
        }
    }
    stream.flush().await
}
