//! From a stream to a plain answer and back, within one dialect.
//!
//! The form that translation uses holds only what dialects have in common, so these work on the JSON itself and carry
//! unknown fields along. Where the right result is in doubt they give `None`, and the request misses.

mod chat;
mod messages;
mod node;
mod responses;
#[cfg(test)]
mod tests;

pub use node::Node;

use super::entry::Recording;
use crate::wire::Endpoint;
use crate::wire::json::Json;
use crate::wire::sse::Frame;

pub fn to_plain(endpoint: Endpoint, recording: &Recording) -> Option<Vec<u8>> {
    let data: Vec<_> = recording.frames().filter_map(|frame| Frame::parse(frame).data).collect();
    let data = data.iter().map(|data| data.trim_ascii()).filter(|data| !matches!(*data, b"" | b"[DONE]"));
    let events: Vec<_> = data.map(|data| Json::parse(data).ok()).collect::<Option<_>>()?;
    let answer = match endpoint {
        Endpoint::Chat | Endpoint::Completions => chat::assemble(endpoint, &events),
        Endpoint::Responses => responses::assemble(&events),
        Endpoint::Messages => messages::assemble(&events),
        Endpoint::Embeddings | Endpoint::CountTokens | Endpoint::Compact | Endpoint::Rerank => None,
    };
    Some(answer?.to_bytes())
}

pub fn to_stream(endpoint: Endpoint, body: &[u8]) -> Option<Vec<u8>> {
    let (answer, mut stream) = (Json::parse(body).ok()?, Stream::default());
    match endpoint {
        Endpoint::Chat | Endpoint::Completions => chat::spread(endpoint, answer, &mut stream),
        Endpoint::Responses => responses::spread(answer, &mut stream),
        Endpoint::Messages => messages::spread(answer, &mut stream),
        Endpoint::Embeddings | Endpoint::CountTokens | Endpoint::Compact | Endpoint::Rerank => None,
    }?;
    Some(stream.bytes)
}

#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    events: u64,
}

impl Stream {
    fn data(&mut self, data: &Node<'_>) {
        self.bytes.extend([b"data: ", &data.to_bytes()[..], b"\n\n"].concat());
        self.events += 1;
    }

    /// An event that is named, and whose data repeats the name as its `type`.
    fn typed<'a>(&mut self, kind: &str, fields: impl IntoIterator<Item = (&'a str, Node<'a>)>) {
        self.bytes.extend(format!("event: {kind}\n").bytes());
        self.data(&Node::object([("type", Node::text(kind))].into_iter().chain(fields)));
    }
}

fn kind(object: Json<'_>) -> &str {
    let quoted = object.get("type").and_then(|kind| std::str::from_utf8(kind.raw()).ok());
    quoted.unwrap_or("").trim_matches('"')
}
