//! Takes an HTTP/1.1 connection from its Pingora session: to read the rest of a long body straight into place, and to
//! free the request's buffers while its answer streams.
//!
//! Pingora would copy that body twice, through a 64 KiB buffer which the session then keeps for as long as the answer
//! streams. Nothing here parses HTTP: the length is the one that Pingora has checked.

use std::io::Cursor;

use bytes::BytesMut;
use http::Version;
use http::header::TRANSFER_ENCODING;
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::ServerSession;

use super::client::Gone;

/// What a new session reads so as to be ready to answer.
const STAND_IN_REQUEST: &[u8] = b"POST / HTTP/1.1\r\nhost: tokenweir\r\n\r\n";

pub struct Detached {
    pub stream: Stream,
    /// What the client has already sent of its next request.
    ahead: Option<BytesMut>,
    keepalive: Option<u64>,
    write_timeout: Option<std::time::Duration>,
}

fn swap_out(session: &mut ServerSession) -> ServerSession {
    std::mem::replace(session, ServerSession::new_http1(Box::new(Cursor::new(Vec::new()))))
}

/// Drops all that the session holds of a request whose body has been read.
pub async fn forget_request(session: &mut ServerSession) -> Result<(), Gone> {
    let (keepalive, write_timeout) = (session.get_keepalive(), session.get_write_timeout());
    if keepalive.is_none() || session.as_http1().is_none_or(|own| own.req_header().version != Version::HTTP_11) {
        return Ok(());
    }
    let (stream, ahead) = swap_out(session).finish().await?.ok_or(Gone)?.into_parts();
    Detached { stream, ahead, keepalive, write_timeout }.give_back(session, true).await
}

impl Detached {
    /// The session must have handed out one piece of the body, after which it holds no more of it.
    pub fn take(session: &mut ServerSession) -> Option<Self> {
        let request = session.as_http1()?.req_header();
        if request.version != Version::HTTP_11 || request.headers.contains_key(TRANSFER_ENCODING) {
            return None;
        }
        let (keepalive, write_timeout) = (session.get_keepalive(), session.get_write_timeout());
        match swap_out(session) {
            ServerSession::H1(taken) => {
                Some(Self { stream: taken.into_inner(), ahead: None, keepalive, write_timeout })
            }
            _ => None,
        }
    }

    /// From here on `session` can answer, but no longer knows the request's path or headers.
    pub async fn give_back(self, session: &mut ServerSession, body_was_read: bool) -> Result<(), Gone> {
        *session = ServerSession::new_http1(self.stream);
        session.set_pipelining_enabled(true);
        session.set_pipelined_prefix(BytesMut::from(&[STAND_IN_REQUEST, &self.ahead.unwrap_or_default()].concat()[..]));
        session.read_request().await?;
        session.set_keepalive(self.keepalive.filter(|_| body_was_read));
        session.set_write_timeout(self.write_timeout);
        Ok(())
    }
}
