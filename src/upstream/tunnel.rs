//! Reaches a provider through an HTTP proxy. Pingora's own CONNECT works over Unix sockets only.

use std::fmt;

use async_trait::async_trait;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method};
use pingora_core::connectors::L4Connect;
use pingora_core::protocols::http::v1::client::HttpSession;
use pingora_core::protocols::l4::socket::SocketAddr;
use pingora_core::protocols::l4::stream::Stream;
use pingora_core::{Error, ErrorType, OkOrErr, OrErr, Result};
use pingora_http::RequestHeader;
use tokio::net::TcpStream;

pub struct Tunnel {
    /// The provider's `host:port`.
    pub authority: String,
    pub authorization: Option<HeaderValue>,
}

impl fmt::Debug for Tunnel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Tunnel({})", self.authority)
    }
}

const REFUSED: ErrorType = ErrorType::new("the proxy refused CONNECT");

#[async_trait]
impl L4Connect for Tunnel {
    async fn connect(&self, proxy: &SocketAddr) -> Result<Stream> {
        let proxy = proxy.as_inet().or_err(ErrorType::ConnectProxyFailure, "not a TCP address")?;
        let socket =
            TcpStream::connect(proxy).await.or_err(ErrorType::ConnectProxyFailure, "connecting to the proxy")?;
        let mut request = RequestHeader::build(Method::CONNECT, self.authority.as_bytes(), None)?;
        request.insert_header(HOST, &self.authority)?;
        if let Some(authorization) = &self.authorization {
            request.insert_header(PROXY_AUTHORIZATION, authorization)?;
        }
        let mut session = HttpSession::new(Box::new(Stream::from(socket)));
        session.write_request_header(Box::new(request)).await?;
        session.read_response().await?;
        if !session.get_status().is_some_and(|status| status.is_success()) {
            return Error::err(REFUSED);
        }
        session.into_inner().into_any().downcast().map(|stream| *stream).ok().or_err(REFUSED, "not a plain stream")
    }
}
