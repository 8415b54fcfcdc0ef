//! The request index, the translators, the framers, and the cache's change from a stream to a plain answer.

use std::time::SystemTime;

use serde::de::IgnoredAny;
use tokenweir::cache::{Entry, Recording, to_plain};
use tokenweir::wire::request::Edit;
use tokenweir::wire::sse::Frame;
use tokenweir::wire::translate::{self, Reply, Target};
use tokenweir::wire::{Class, Dialect, Endpoint, Reading, Request, bedrock};

const CLIENTS: [Endpoint; 3] = [Endpoint::Chat, Endpoint::Responses, Endpoint::Messages];
const PROVIDERS: [Dialect; 5] =
    [Dialect::Chat, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini, Dialect::Bedrock];

#[track_caller]
pub fn assert_json(bytes: &[u8]) {
    if let Err(error) = serde_json::from_slice::<IgnoredAny>(bytes) {
        panic!("{error}: {}", bytes.escape_ascii());
    }
}

pub fn request(input: &[u8]) {
    for endpoint in CLIENTS.into_iter().chain([Endpoint::Embeddings]) {
        let Ok(request) = Request::parse(endpoint, input.to_vec().into()) else { continue };
        assert_json(input);
        tokenweir::routing::complexity(&request);
        for provider in PROVIDERS {
            let target = Target::new(provider, "main", "served");
            if provider == endpoint.dialect() {
                let mut edits = translate::adapt(&request, &target);
                edits.extend([Edit::set("model", r#""served""#), Edit::remove("stream")]);
                edits.push(Edit::include_usage(request.get("stream_options")));
                let edited = Request::parse(endpoint, request.render(&Vec::from_iter(&edits)).into_bytes()).unwrap();
                assert!(&*edited.facts().model == "served" && !edited.facts().stream);
            } else if let Ok(translated) = translate::request(&request, &target, SystemTime::UNIX_EPOCH) {
                assert_json(&translated.body);
            }
        }
    }
}

pub fn answer(input: &[u8]) {
    let client = CLIENTS[input.len() % CLIENTS.len()];
    let _refused = Entry::decode(input);
    let _refused = Reading::default().whole(client.dialect(), input);
    if let Some(plain) = Recording::parse(client.dialect(), input).and_then(|recording| to_plain(client, &recording)) {
        assert_json(&plain);
    }
    for provider in PROVIDERS.into_iter().filter(|provider| *provider != client.dialect()) {
        if let Ok(whole) = reply(client, provider, false).whole(input, &mut Reading::default()) {
            assert_json(&whole);
        }
        let stream = if provider == Dialect::Bedrock { bedrock_stream(input) } else { input.to_vec() };
        assert_eq!(classes(client, provider, &stream, usize::MAX), classes(client, provider, &stream, 23));
    }
}

fn reply(client: Endpoint, provider: Dialect, stream: bool) -> Reply {
    let (key, tool) = match client {
        Endpoint::Responses => ("input", r#"{"type":"custom","name":"patch"}"#),
        _ => ("messages", ""),
    };
    let body =
        format!(r#"{{"model":"m","stream":{stream},"tools":[{tool}],"{key}":[{{"role":"user","content":"Hi"}}]}}"#);
    let request = Request::parse(client, body.into()).unwrap();
    translate::request(&request, &Target::new(provider, "main", "served"), SystemTime::UNIX_EPOCH).unwrap().reply
}

/// No mutation survives a checksum, so a line of the form `kind payload` is framed here. The rest goes in as it is.
fn bedrock_stream(input: &[u8]) -> Vec<u8> {
    let frame = |line: &[u8]| match std::str::from_utf8(line).ok().and_then(|line| line.split_once(' ')) {
        Some((kind, payload)) if kind.len() < 32 => bedrock::encode_frame(kind, payload.as_bytes()),
        _ => line.to_vec(),
    };
    input.split(|byte| *byte == b'\n').flat_map(frame).collect()
}

fn classes(client: Endpoint, provider: Dialect, bytes: &[u8], chunk_size: usize) -> Vec<Class> {
    let (mut stream, mut reading) = (reply(client, provider, true).stream().unwrap(), Reading::default());
    let mut classes = Vec::new();
    for chunk in bytes.chunks(chunk_size).map(Some).chain([None]) {
        match chunk {
            Some(chunk) => stream.push(chunk),
            None => stream.finish(&mut reading),
        }
        while let Some((class, frame)) = stream.next_frame(&mut reading) {
            Frame::parse(&frame).data.iter().filter(|data| &data[..] != b"[DONE]").for_each(|data| assert_json(data));
            classes.push(class);
        }
    }
    classes
}
