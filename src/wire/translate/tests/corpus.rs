//! Recorded exchanges, from the folder that `TOKENWEIR_CORPUS` names.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

fn exchanges() -> Vec<(String, Dialect, Value)> {
    let Some(folder) = std::env::var_os("TOKENWEIR_CORPUS") else {
        println!("skipped: TOKENWEIR_CORPUS is not set");
        return Vec::new();
    };
    let folders = ["wire/exchanges", "exchanges", ""].map(|below| Path::new(&folder).join(below));
    let files = folders.iter().find_map(|folder| folder.read_dir().ok()).unwrap();
    let read = files.filter_map(|file| {
        let path = file.unwrap().path();
        let exchange: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let dialect = match exchange["dialect"].as_str()? {
            "openai-chat" => Dialect::Chat,
            "openai-responses" => Dialect::Responses,
            "anthropic-messages" => Dialect::Anthropic,
            "gemini" => Dialect::Gemini,
            "bedrock-converse" => Dialect::Bedrock,
            _ => return None,
        };
        Some((path.display().to_string(), dialect, exchange))
    });
    let all: Vec<_> = read.collect();
    assert!(!all.is_empty());
    all
}

#[test]
fn every_answer_says_the_same_to_every_client() {
    for (name, provider, exchange) in
        exchanges().into_iter().filter(|(.., exchange)| exchange["response"]["status"] == 200)
    {
        let text = exchange["response"]["body"].as_str().unwrap();
        let binary = exchange["response"]["body_encoding"] == "base64";
        let body = if binary { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
        let stream = !text.trim_start().starts_with('{');
        let is_error = |value: &Value| !value["error"].is_null() || value["type"] == "response.failed";
        let fails = oracle::values(provider, &body).iter().any(is_error);
        for client in CLIENTS {
            let served = serve(client, provider, &body, stream);
            assert_eq!(served.is_none(), fails, "{name} for {client:?}");
            let Some(served) = served else { continue };
            assert_eq!(oracle::said(client.dialect(), &served), oracle::said(provider, &body), "{name} for {client:?}");
            let tokens = |side| exchange["usage"][side].as_u64().unwrap_or(0);
            assert_eq!(
                oracle::usage(client.dialect(), &served),
                (tokens("input"), tokens("output")),
                "{name} for {client:?}"
            );
        }
    }
}

#[test]
fn every_request_translates_or_names_one_of_its_fields() {
    for (name, dialect, exchange) in exchanges() {
        let body = &exchange["request"]["body"];
        for (client, provider) in pairs().filter(|(client, _)| client.dialect() == dialect) {
            match translate(client, body.clone(), &target(provider)) {
                Ok(translated) => assert!(serde_json::from_slice::<Value>(&translated.body).is_ok(), "{name}"),
                Err(Unsupported { field }) => {
                    println!("{name} to {provider:?}: {field}");
                    let key = field.split(['[', '.', ' ']).next().unwrap();
                    assert!(body.to_string().contains(&format!("\"{key}\"")), "{name}: {field}");
                }
            }
        }
    }
}
