//! A response as the client sees it, while it arrives and when it is whole.

use http::{HeaderMap, Version};

use super::{TEXT, Value};

/// A response whose body is still arriving.
pub struct Incoming {
    response: reqwest::Response,
    pub so_far: Received,
}

impl Incoming {
    pub(super) fn new(response: reqwest::Response) -> Self {
        let (status, version, headers) = (response.status().as_u16(), response.version(), response.headers().clone());
        Self { response, so_far: Received { status, version, headers, body: Vec::new() } }
    }

    /// Reads until what has arrived meets the condition.
    pub async fn until(&mut self, condition: impl Fn(&Received) -> bool) {
        while !condition(&self.so_far) {
            assert!(self.read().await, "the body ended early: {}", self.so_far);
        }
    }

    /// Reads until the answer so far says exactly this.
    pub async fn until_content(&mut self, content: &str) {
        self.until(|so_far| so_far.content() == content).await;
    }

    pub async fn finish(mut self) -> Received {
        while self.read().await {}
        self.so_far
    }

    async fn read(&mut self) -> bool {
        let chunk = self.response.chunk().await;
        let chunk = chunk.unwrap_or_else(|error| panic!("the body broke off ({error:?}): {}", self.so_far));
        chunk.map(|chunk| self.so_far.body.extend_from_slice(&chunk)).is_some()
    }
}

pub struct Received {
    pub status: u16,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// One server-sent event that has data.
#[derive(Debug, Default)]
pub struct Event {
    pub name: Option<String>,
    pub data: String,
}

impl Event {
    /// The data as a tree, or null when it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.data).unwrap_or_default()
    }
}

impl Received {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("not JSON ({error}): {self}"))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let Some(value) = self.headers.get(name) else { panic!("no {name} header: {self}") };
        value.to_str().unwrap()
    }

    #[track_caller]
    pub fn provider(&self) -> &str {
        self.header("x-tokenweir-provider")
    }

    /// The events that have arrived whole.
    pub fn events(&self) -> Vec<Event> {
        let (mut events, mut event) = (Vec::new(), Event::default());
        for line in self.text().lines() {
            match line.split_once(':').map(|(field, value)| (field, value.strip_prefix(' ').unwrap_or(value))) {
                Some(("event", name)) => event.name = Some(name.to_owned()),
                Some(("data", data)) => event.data += data,
                None if line.is_empty() => events.push(std::mem::take(&mut event)),
                _ => {}
            }
        }
        events.retain(|event| !event.data.is_empty());
        events
    }

    fn is_stream(&self) -> bool {
        self.header("content-type").starts_with("text/event-stream")
    }

    /// What the model said, on any endpoint, streamed or plain.
    pub fn content(&self) -> String {
        const PLACES: [&str; 5] = [
            "/choices/0/delta/content",
            "/choices/0/message/content",
            "/choices/0/text",
            "/delta",
            "/output/0/content/0/text",
        ];
        let parts = if self.is_stream() { self.events().iter().map(Event::json).collect() } else { vec![self.json()] };
        parts.iter().filter_map(|part| PLACES.iter().find_map(|place| part.pointer(place)?.as_str())).collect()
    }

    /// Asserts one whole, clean copy of the simulator's usual answer.
    #[track_caller]
    pub fn assert_answered(&self) -> &Self {
        self.assert_says(TEXT)
    }

    /// Asserts one whole, clean answer with this text, or else embeddings.
    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        assert_eq!(self.status, 200, "{self}");
        if self.is_stream() {
            let (body, events) = (self.text(), self.events());
            let ends = |event: &Event| event.data == "[DONE]" || event.name.as_deref() == Some("response.completed");
            assert_eq!(events.iter().position(ends), events.len().checked_sub(1), "it must end once: {self}");
            let openings = body.matches(r#""delta":{"role""#).count() + body.matches("event: response.created").count();
            assert!(openings <= 1, "it opens more than once: {self}");
            assert!(!body.contains("event: error") && !body.contains(r#""error":{"#), "it holds an error: {self}");
        } else if self.json()["data"][0]["object"] == "embedding" {
            return self;
        }
        assert_eq!(self.content(), text, "{self}");
        self
    }

    /// Asserts this status and an error in OpenAI's shape, and returns its message.
    #[track_caller]
    pub fn assert_error(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{self}");
        let error = &self.json()["error"];
        assert!(["type", "param", "code"].iter().all(|field| error.get(field).is_some()), "{self}");
        let Some(message) = error["message"].as_str().filter(|message| !message.is_empty()) else { panic!("{self}") };
        message.to_owned()
    }

    /// Asserts a stream that ends in an event which the SDK raises on, and never claims to be complete.
    #[track_caller]
    pub fn assert_ends_in_error(&self) {
        assert_eq!(self.status, 200, "{self}");
        let Some(last) = self.events().pop() else { panic!("no events: {self}") };
        assert!(last.json()["error"]["message"].is_string(), "{self}");
        assert!(!self.text().contains("[DONE]") && !self.text().contains("response.completed"), "{self}");
    }
}

impl std::fmt::Display for Received {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} {:?}\n{:.4000}", self.status, self.headers, self.text())
    }
}
