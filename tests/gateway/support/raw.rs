//! A client that writes its own bytes, for what a well-behaved library would not send.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Gateway, SHOP_KEY, soon};

pub struct RawClient(BufReader<TcpStream>);

impl RawClient {
    pub async fn connect(gateway: &Gateway) -> Self {
        Self(BufReader::new(TcpStream::connect(gateway.address()).await.unwrap()))
    }

    /// Sends the header of a request as the tenant `shop`. `line` is like `GET /path`.
    pub async fn begin(gateway: &Gateway, line: &str, headers: &[&str]) -> Self {
        let mut client = Self::connect(gateway).await;
        let (host, headers) =
            (gateway.address(), headers.iter().map(|header| format!("{header}\r\n")).collect::<String>());
        client
            .send(format!("{line} HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {SHOP_KEY}\r\n{headers}\r\n"))
            .await;
        client
    }

    /// Sends the header of a chat call, with the line that says how its body is framed.
    pub async fn begin_chat(gateway: &Gateway, framing: &str) -> Self {
        Self::begin(gateway, "POST /v1/chat/completions", &["content-type: application/json", framing]).await
    }

    /// A gateway that refuses early may close before all is sent, so a failed write is no error.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = soon("the gateway to take the bytes", self.0.write_all(bytes.as_ref())).await;
    }

    /// Reads the next response header, and returns its status.
    pub async fn status(&mut self) -> u16 {
        self.header().await.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Reads a whole response that states its length, and returns its status.
    pub async fn response(&mut self) -> u16 {
        let header = self.header().await.to_lowercase();
        let length = header.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        soon("a body", self.0.read_exact(&mut vec![0; length])).await.unwrap();
        header.split(' ').nth(1).unwrap().parse().unwrap()
    }

    async fn header(&mut self) -> String {
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            let read = soon("a response", self.0.read_line(&mut header)).await.unwrap();
            assert!(read > 0, "the gateway closed the connection after {header:?}");
        }
        header
    }
}
