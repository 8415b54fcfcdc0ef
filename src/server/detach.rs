//! Borrows an HTTP/1.1 connection from its Pingora session, to read the rest of a long body straight into place.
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
    keepalive: Option<u64>,
    write_timeout: Option<std::time::Duration>,
}

impl Detached {
    /// The session must have handed out one piece of the body, after which it holds no more of it.
    pub fn take(session: &mut ServerSession) -> Option<Self> {
        let request = session.as_http1()?.req_header();
        if request.version != Version::HTTP_11 || request.headers.contains_key(TRANSFER_ENCODING) {
            return None;
        }
        let (keepalive, write_timeout) = (session.get_keepalive(), session.get_write_timeout());
        match std::mem::replace(session, ServerSession::new_http1(Box::new(Cursor::new(Vec::new())))) {
            ServerSession::H1(taken) => Some(Self { stream: taken.into_inner(), keepalive, write_timeout }),
            _ => None,
        }
    }

    /// From here on `session` can answer, but no longer knows the request's path or headers.
    pub async fn give_back(self, session: &mut ServerSession, body_was_read: bool) -> Result<(), Gone> {
        *session = ServerSession::new_http1(self.stream);
        session.set_pipelining_enabled(true);
        session.set_pipelined_prefix(BytesMut::from(STAND_IN_REQUEST));
        session.read_request().await?;
        session.set_keepalive(self.keepalive.filter(|_| body_was_read));
        session.set_write_timeout(self.write_timeout);
        Ok(())
    }
}
