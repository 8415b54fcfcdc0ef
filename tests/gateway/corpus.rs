//! Recorded exchanges with real providers replay unchanged. `TOKENWEIR_CORPUS` names their folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::support::*;

const CHUNK_SIZES: [usize; 5] = [usize::MAX, 4096, 61, 7, 1];

#[derive(Deserialize)]
struct Exchange {
    dialect: String,
    request: RecordedRequest,
    response: RecordedResponse,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct RecordedRequest {
    body: Box<RawValue>,
}

#[derive(Deserialize)]
struct RecordedResponse {
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Exchange {
    fn endpoint(&self) -> Option<Endpoint> {
        match self.dialect.as_str() {
            "openai-chat" => Some(Chat),
            "openai-responses" => Some(Responses),
            "openai-embeddings" => Some(Embeddings),
            _ => None,
        }
    }

    fn reply(&self, chunk_size: usize) -> Reply {
        let RecordedResponse { status, headers, body } = &self.response;
        let reply = headers.iter().fold(Reply::new(*status), |reply, (name, value)| reply.header(name, value));
        body.as_bytes().chunks(chunk_size).fold(reply, |reply, chunk| reply.send(Bytes::copy_from_slice(chunk)))
    }
}

fn load(corpus: &Path) -> BTreeMap<String, Exchange> {
    let files = std::fs::read_dir(corpus.join("wire/exchanges")).unwrap().map(|entry| entry.unwrap().path());
    let name = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    files.map(|path| (name(&path), serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap())).collect()
}

#[tokio::test]
async fn recorded_exchanges_replay_with_the_same_bytes_and_usage_however_they_are_chunked() {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        // The harness would swallow `eprintln!` in a test that passes.
        return writeln!(std::io::stderr(), "skipped: the corpus replay needs TOKENWEIR_CORPUS").unwrap();
    };
    let next_reply = Arc::new(Mutex::new(None));
    let source = next_reply.clone();
    let main = provider(move |_| source.lock().take().unwrap_or_else(|| Reply::new(500))).await;
    let gateway =
        Setup::standard(&main).provider("ejection: off").route("retries: 0").route("foreign_ids: true").start().await;

    let mut charges = Vec::new();
    for (name, exchange) in load(corpus.as_ref()) {
        let Some(endpoint) = exchange.endpoint() else { continue };
        for chunk_size in CHUNK_SIZES {
            println!("{name} in chunks of {chunk_size}");
            *next_reply.lock() = Some(exchange.reply(chunk_size));
            let response = gateway.post(endpoint.path(), exchange.request.body.get().to_owned()).send().await;
            if exchange.response.status == 401 {
                response.assert_error(502);
            } else if name.ends_with("error-in-200") {
                assert_contains(&response.text(), r#""error""#);
                assert_ne!(gateway.log_of(&response).await["outcome"], "ok");
            } else {
                assert_eq!((response.status, &response.text()), (exchange.response.status, &exchange.response.body));
                let usage = exchange.usage.clone().filter(|_| !name.ends_with("usage-per-choice"));
                charges.extend(usage.map(|usage| (name.clone(), response, usage)));
            }
        }
    }
    assert!(!charges.is_empty(), "the corpus holds no OpenAI exchanges");
    for (name, response, usage) in charges {
        println!("the usage of {name}");
        let expected = json!({"input_tokens": usage["input"], "output_tokens": usage["output"], "usage_estimated": false, "outcome": "ok"});
        assert_fields(&gateway.log_of(&response).await, expected);
    }
}
