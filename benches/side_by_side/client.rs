//! One keep-alive HTTP/1.1 connection.

use std::net::SocketAddr;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::Result;

pub const TENANT_KEY: &str = "bench-tenant-key-0123456789abcdef";

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    host: HeaderValue,
    authorization: HeaderValue,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (sender, driver) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(driver);
        Ok(Self { sender, host: address.to_string().parse()?, authorization: format!("Bearer {TENANT_KEY}").parse()? })
    }

    pub async fn get(&mut self, path: &str) -> Result<Response<Incoming>> {
        self.send(Request::get(path), Bytes::new()).await
    }

    pub async fn post(&mut self, path: &str, body: Bytes) -> Result<Response<Incoming>> {
        let request =
            Request::post(path).header(AUTHORIZATION, &self.authorization).header(CONTENT_TYPE, "application/json");
        self.send(request, body).await
    }

    /// Any status but 200 is an error.
    async fn send(&mut self, request: http::request::Builder, body: Bytes) -> Result<Response<Incoming>> {
        self.sender.ready().await?;
        let response = self.sender.send_request(request.header(HOST, &self.host).body(Full::new(body))?).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => {
                let body = response.collect().await?.to_bytes();
                Err(format!("status {status}: {:.300}", String::from_utf8_lossy(&body)).into())
            }
        }
    }
}
