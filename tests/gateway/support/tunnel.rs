//! A CONNECT proxy that leads to one simulator, whatever it is asked for.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{ANY_PORT, Simulator};

/// It runs until the test's runtime ends.
pub struct Tunnel {
    pub address: SocketAddr,
    headers: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub async fn to(provider: &Simulator) -> Self {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), headers: Arc::default() };
        let (destination, headers) = (provider.address(), tunnel.headers.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, destination, headers.clone()));
            }
        });
        tunnel
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The header of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.headers.lock().clone()
    }
}

async fn relay(client: TcpStream, destination: SocketAddr, headers: Arc<Mutex<Vec<String>>>) -> std::io::Result<()> {
    let (mut client, mut header) = (BufReader::new(client), String::new());
    while client.read_line(&mut header).await? > "\r\n".len() {}
    headers.lock().push(header);
    let mut provider = TcpStream::connect(destination).await?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut provider).await.map(drop)
}
