//! Tells HTTP/2 from HTTP/1 on a new plain connection.
//!
//! Pingora would wait, with no time limit, for as many bytes as HTTP/2's preface has. A load balancer's
//! `GET / HTTP/1.0` is shorter than that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use async_trait::async_trait;
use pingora_core::apps::ServerApp;
use pingora_core::protocols::Stream;
use pingora_core::server::ShutdownWatch;

use super::app::{App, IDLE_CONNECTION};
use crate::pipeline::Pipeline;

const PREFACE_LENGTH: usize = 24;

pub struct ByProtocol {
    /// Also takes TLS connections, which have agreed on their version already.
    http1: Arc<App>,
    plain_http2: Arc<App>,
    /// How many are open.
    pub connections: Arc<AtomicUsize>,
}

impl ByProtocol {
    pub fn new(current: &Arc<ArcSwap<Pipeline>>) -> Self {
        let app = |plain_http2| Arc::new(App::new(current.clone(), plain_http2));
        Self { http1: app(false), plain_http2: app(true), connections: Arc::default() }
    }
}

#[async_trait]
impl ServerApp for ByProtocol {
    async fn process_new(self: &Arc<Self>, mut stream: Stream, stopping: &ShutdownWatch) -> Option<Stream> {
        self.connections.fetch_add(1, Relaxed);
        let _counted = Counted(&self.connections);
        let sniff = async {
            let mut start = [0; 4];
            let http2 = stream.try_peek(&mut start).await? && &start == b"PRI ";
            if http2 { stream.try_peek(&mut [0; PREFACE_LENGTH]).await } else { Ok(false) }
        };
        let http2 = tokio::time::timeout(IDLE_CONNECTION, sniff).await.ok()?.ok()?;
        if http2 { &self.plain_http2 } else { &self.http1 }.process_new(stream, stopping).await
    }
}

struct Counted<'a>(&'a AtomicUsize);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
