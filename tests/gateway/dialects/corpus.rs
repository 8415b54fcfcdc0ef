//! Recorded exchanges, from the folder that `TOKENWEIR_CORPUS` names, say the same to every client.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::*;

struct Recording {
    name: String,
    provider: &'static str,
    exchange: Value,
    body: Vec<u8>,
}

impl Recording {
    fn read(path: &Path) -> Option<Self> {
        let exchange: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let provider = match exchange["dialect"].as_str()? {
            "openai-chat" => "chat",
            "openai-responses" => "responses",
            "anthropic-messages" => "anthropic",
            "gemini" => "gemini",
            "bedrock-converse" => "bedrock",
            _ => return None,
        };
        let text = exchange["response"]["body"].as_str()?;
        let binary = exchange["response"]["body_encoding"] == "base64";
        let body = if binary { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
        Some(Self { name: path.file_stem()?.to_string_lossy().into_owned(), provider, exchange, body })
    }

    fn status(&self) -> u16 {
        self.exchange["response"]["status"].as_u64().unwrap().try_into().unwrap()
    }

    fn reply(&self) -> Reply {
        let headers = self.exchange["response"]["headers"].as_object().unwrap().iter();
        let reply =
            headers.fold(Reply::new(self.status()), |reply, (name, value)| reply.header(name, value.as_str().unwrap()));
        self.body.chunks(509).fold(reply, |reply, chunk| reply.send(chunk.to_vec()))
    }

    fn has_failed(&self) -> bool {
        let is_error = |value: &Value| !value["error"].is_null() || value["type"] == "response.failed";
        self.status() != 200 || oracle::values(dialect_named(self.provider), &self.body).iter().any(is_error)
    }
}

#[tokio::test]
async fn every_recording_says_the_same_to_every_client_in_shapes_that_the_specification_allows() {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        // The harness would swallow `eprintln!` in a test that passes.
        return writeln!(std::io::stderr(), "skipped: translating the corpus needs TOKENWEIR_CORPUS").unwrap();
    };
    let wire = Path::new(&corpus).join("wire");
    let next_reply = Arc::new(Mutex::new(None));
    let source = next_reply.clone();
    let vendors = provider(move |_| source.lock().take().unwrap_or_else(|| Reply::new(500))).await;
    let gateway = every_kind(&vendors, "").start().await;

    let (mut charges, mut for_validation, mut served) = (Vec::new(), Vec::new(), 0);
    for recording in
        wire.join("exchanges").read_dir().unwrap().filter_map(|file| Recording::read(&file.unwrap().path()))
    {
        let dialect = dialect_named(recording.provider);
        let streamed = recording.status() == 200 && !recording.body.trim_ascii_start().starts_with(b"{");
        for client in CLIENTS {
            println!("{} for {client:?}", recording.name);
            *next_reply.lock() = Some(recording.reply());
            let response = ask(&gateway, client, recording.provider, streamed).send().await;
            served += 1;
            if recording.has_failed() {
                if client != dialect && response.status == 200 {
                    response.assert_ends_in_error();
                } else if client != dialect {
                    error_for(client, &response, response.status);
                }
                charges.push((response, None));
                continue;
            }
            assert_eq!(said(client, &response), oracle::said(dialect, &recording.body));
            let usage = &recording.exchange["usage"];
            let tokens = usage["input"].as_u64().zip(usage["output"].as_u64());
            if client == dialect {
                assert_eq!(response.body, recording.body);
            } else {
                assert_eq!(oracle::usage(client, &response.body), tokens.unwrap_or_default());
                for_validation.extend(
                    oracle::values(client, &response.body).into_iter().filter(|_| client != Dialect::Anthropic),
                );
            }
            if !recording.name.ends_with("usage-per-choice") {
                charges.extend(tokens.map(|tokens| (response, Some(tokens))));
            }
        }
    }
    for (response, tokens) in charges {
        let logged = gateway.log_of(&response).await;
        match tokens {
            Some((input, output)) => {
                assert_fields(&logged, json!({"input_tokens": input, "output_tokens": output, "outcome": "ok"}))
            }
            None => assert_ne!(logged["outcome"], "ok"),
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("answers.json");
    std::fs::write(&file, Value::from(for_validation).to_string()).unwrap();
    let arguments = [wire.join("spec/openai-openapi.json"), file].map(|path| path.display().to_string());
    let verdict = sdk::run_python("openapi_check.py", &arguments).await;
    println!("served {served}; {verdict}");
    assert_eq!(verdict["problems"], json!([]));
    assert!(verdict["validated"].as_u64().unwrap() > 0);
}
