//! A client's request, built step by step.

use bytes::Bytes;
use http::{HeaderMap, Method};
use tokio::task::JoinHandle;

use super::received::Incoming;
use super::{PATIENCE, Received, Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Chat,
    Completions,
    Responses,
    Embeddings,
}

impl Endpoint {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Completions, Self::Responses, Self::Embeddings];
    pub const STREAMING: [Self; 3] = [Self::Chat, Self::Completions, Self::Responses];

    /// Every endpoint plain, and those that can be, streamed.
    pub fn modes() -> impl Iterator<Item = (Self, bool)> {
        Self::ALL.map(|endpoint| (endpoint, false)).into_iter().chain(Self::STREAMING.map(|endpoint| (endpoint, true)))
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Completions => "/v1/completions",
            Self::Responses => "/v1/responses",
            Self::Embeddings => "/v1/embeddings",
        }
    }

    pub fn body(self) -> Value {
        match self {
            Self::Chat => json!({"model": "chat", "messages": [{"role": "user", "content": "Hi"}]}),
            Self::Completions => json!({"model": "chat", "prompt": "Hi"}),
            Self::Responses | Self::Embeddings => json!({"model": "chat", "input": "Hi"}),
        }
    }
}

/// A client that uses no proxy and trusts no certificate.
pub fn client() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which tests do not need")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .timeout(PATIENCE)
}

#[derive(Clone)]
#[must_use]
pub struct Call {
    client: reqwest::Client,
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Call {
    pub fn new(client: &reqwest::Client, method: Method, url: String) -> Self {
        Self { client: client.clone(), method, url, headers: HeaderMap::new(), body: Bytes::new() }
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets top-level fields of the JSON body.
    pub fn with(self, fields: Value) -> Self {
        let mut body: Value = serde_json::from_slice(&self.body).unwrap();
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.body(body.to_string())
    }

    pub fn model(self, model: &str) -> Self {
        self.with(json!({"model": model}))
    }

    /// Sets a chat's only message.
    pub fn saying(self, content: impl Into<Value>) -> Self {
        self.with(json!({"messages": [{"role": "user", "content": content.into()}]}))
    }

    pub fn streamed(self) -> Self {
        self.with(json!({"stream": true}))
    }

    pub fn streamed_if(self, streamed: bool) -> Self {
        if streamed { self.streamed() } else { self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, http::HeaderValue::from_bytes(value.as_bytes()).unwrap());
        self
    }

    pub fn key(self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub fn without_key(mut self) -> Self {
        self.headers.remove("authorization");
        self
    }

    /// Returns with the response's header. Dropping the result hangs up.
    pub async fn open(self) -> Incoming {
        let request = self.client.request(self.method, self.url).headers(self.headers).body(self.body);
        Incoming::new(request.send().await.expect("the gateway sent no response"))
    }

    /// Returns with the whole response.
    pub async fn send(self) -> Received {
        self.open().await.finish().await
    }

    /// Sends in the background. Aborting the task hangs up.
    pub fn spawn(self) -> JoinHandle<Received> {
        tokio::spawn(self.send())
    }
}
