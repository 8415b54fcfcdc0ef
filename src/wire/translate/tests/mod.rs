mod answers;
mod corpus;
mod fixtures;
mod oracle;
mod requests;

use std::time::SystemTime;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Target, Translated, Unsupported};
use crate::wire::{Class, Dialect, Endpoint, Reading, Request};

const CLIENTS: [Endpoint; 3] = [Endpoint::Chat, Endpoint::Responses, Endpoint::Messages];
const PROVIDERS: [Dialect; 5] =
    [Dialect::Chat, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini, Dialect::Bedrock];

fn pairs() -> impl Iterator<Item = (Endpoint, Dialect)> {
    let all = CLIENTS.into_iter().flat_map(|client| PROVIDERS.map(|provider| (client, provider)));
    all.filter(|(client, provider)| client.dialect() != *provider)
}

fn parse(client: Endpoint, mut body: Value) -> Request {
    body["model"] = "asked".into();
    Request::parse(client, body.to_string().into()).unwrap()
}

fn target(provider: Dialect) -> Target<'static> {
    Target::new(provider, "main", "served")
}

fn translate(client: Endpoint, body: Value, target: &Target<'_>) -> Result<Translated, Unsupported> {
    super::request(&parse(client, body), target, SystemTime::UNIX_EPOCH)
}

/// The body that the provider gets.
fn sent(client: Endpoint, body: Value, target: &Target<'_>) -> Value {
    serde_json::from_slice(&translate(client, body, target).unwrap().body).unwrap()
}

fn question(client: Endpoint, stream: bool) -> Value {
    let key = if client == Endpoint::Responses { "input" } else { "messages" };
    json!({key: [{"role": "user", "content": "Hi"}], "stream": stream, "stream_options": {"include_usage": true}})
}

/// The client's frames, when the provider's stream comes in chunks of `size`.
fn frames(translated: Translated, stream: &[u8], size: usize) -> (Vec<(Class, Bytes)>, Reading) {
    let (mut translator, mut reading, mut frames) =
        (translated.reply.stream().unwrap(), Reading::default(), Vec::new());
    for chunk in stream.chunks(size) {
        translator.push(chunk);
        frames.extend(std::iter::from_fn(|| translator.next_frame(&mut reading)));
    }
    translator.finish(&mut reading);
    frames.extend(std::iter::from_fn(|| translator.next_frame(&mut reading)));
    (frames, reading)
}

fn joined(frames: &[(Class, Bytes)]) -> Vec<u8> {
    frames.iter().flat_map(|(_, frame)| frame.to_vec()).collect()
}

fn ask(client: Endpoint, provider: Dialect, stream: bool) -> Translated {
    translate(client, question(client, stream), &target(provider)).unwrap()
}

/// What the client receives, or `None` if that is an error.
fn serve(client: Endpoint, provider: Dialect, answer: &[u8], stream: bool) -> Option<Vec<u8>> {
    let translated = ask(client, provider, stream);
    if !stream {
        return translated.reply.whole(answer, &mut Reading::default()).ok().map(Vec::from);
    }
    let (frames, _) = frames(translated, answer, 61);
    (frames.last()?.0 == Class::End).then(|| joined(&frames))
}
