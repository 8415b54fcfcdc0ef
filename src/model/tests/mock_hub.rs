//! Hugging Face's file endpoint on loopback, with faults.

use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::tiny_model::Files;
use crate::model::{Hub, ModelSource, files};

/// What happens to a request for the weights.
#[derive(Clone, Debug)]
pub enum Fault {
    Status(u16),
    Redirect(String),
    CutShort,
    CutShortWithoutLength,
    Stall,
}

pub struct MockHub {
    pub endpoint: String,
    pub cache: TempDir,
    fault: Arc<Mutex<Option<Fault>>>,
    /// The head of each request.
    requests: watch::Receiver<Vec<String>>,
}

pub fn source() -> ModelSource {
    "example/tiny".parse().unwrap()
}

impl MockHub {
    pub async fn start(files: Files, fault: Option<Fault>) -> Self {
        super::install_tls_provider();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (log, requests) = watch::channel(Vec::new());
        let mock = Self { endpoint, cache: TempDir::new().unwrap(), fault: Arc::new(Mutex::new(fault)), requests };
        let fault = Arc::clone(&mock.fault);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, files.clone(), fault.lock().clone(), log.clone()));
            }
        });
        mock
    }

    pub fn hub(&self) -> Hub {
        Hub { cache_folder: Some(self.cache.path().to_owned()), endpoint: self.endpoint.clone(), token: None }
    }

    pub fn recover(&self) {
        *self.fault.lock() = None;
    }

    pub fn weights_requests(&self) -> Vec<String> {
        self.requests.borrow().iter().filter(|head| head.contains(files::WEIGHTS)).cloned().collect()
    }

    pub async fn weights_requested(&self) {
        self.requests.clone().wait_for(|heads| heads.iter().any(|head| head.contains(files::WEIGHTS))).await.unwrap();
    }

    /// The folders in the cache, staging included.
    pub fn folders(&self) -> Vec<String> {
        let entries = self.cache.path().read_dir().unwrap().flatten().filter(|entry| entry.path().is_dir());
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }
}

async fn answer(stream: TcpStream, files: Files, fault: Option<Fault>, log: watch::Sender<Vec<String>>) {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await.unwrap_or(0) > 2 {}
    let Some(path) = head.split(' ').nth(1) else { return };
    let name = path.trim_start_matches("/example/tiny/resolve/main/");
    log.send_modify(|heads| heads.push(head.clone()));

    let body = files.get(name).cloned().unwrap_or_default();
    let (whole, half) = (format!("200 OK\r\ncontent-length: {}", body.len()), body.len() / 2);
    let fault = fault.filter(|_| name == files::WEIGHTS);
    let (status, length) = match &fault {
        None if body.is_empty() => ("404 Not Found".to_owned(), 0),
        None => (whole, body.len()),
        Some(Fault::Status(status)) => (format!("{status} Fault"), 0),
        Some(Fault::Redirect(origin)) => (format!("302 Found\r\nlocation: {origin}{path}"), 0),
        Some(Fault::CutShort | Fault::Stall) => (whole, half),
        Some(Fault::CutShortWithoutLength) => ("200 OK".to_owned(), body.len() - 1),
    };
    let response = [format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").as_bytes(), &body[..length]].concat();
    let _ = stream.write_all(&response).await;
    if matches!(fault, Some(Fault::Stall)) {
        std::future::pending::<()>().await;
    }
}
