//! What the clients of the mixed traffic do, and what they saw.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Result;
use crate::providers::{WORD, WORDS};
use crate::rig::machine::PROXY;

/// Its calls are plain and never given up, so what it saw is exactly what it owes. A tenant's key is its name.
pub const STEADY: &str = "steady";
pub const RESTLESS: &str = "restless";

#[derive(Default)]
pub struct Seen {
    pub endings: BTreeMap<&'static str, u64>,
    pub streams: u64,
    pub steady_tokens: u64,
}

pub fn post(client: &Client, tenant: &str, path: &str, body: &Value) -> RequestBuilder {
    client.post(format!("http://{PROXY}/v1/{path}")).bearer_auth(tenant).json(body)
}

pub fn chat(model: &str, prompt: &str, stream: bool) -> Value {
    json!({ "model": model, "max_tokens": 200, "stream": stream, "messages": [{ "role": "user", "content": prompt }] })
}

/// One call of a random kind. It is an error only if the gateway did something that it never should.
pub async fn visit(client: &Client, random: &mut Rng, seen: &mut Seen) -> Result<()> {
    let ending = match random.u32(..100) {
        0 => refused(post(client, "stranger", "chat/completions", &chat("plain", "Hi", false)), 401).await?,
        1 => refused(post(client, RESTLESS, "chat/completions", &json!(["no object"])), 400).await?,
        2..15 => plain(client, seen).await?,
        _ => {
            seen.streams += 1;
            stream(client, random).await?
        }
    };
    *seen.endings.entry(ending).or_default() += 1;
    Ok(())
}

async fn refused(request: RequestBuilder, status: u16) -> Result<&'static str> {
    match request.send().await?.status() {
        got if got == status => Ok("bad request"),
        StatusCode::TOO_MANY_REQUESTS => Ok("over a limit"),
        got => Err(format!("a bad request got {got}, not {status}").into()),
    }
}

async fn plain(client: &Client, seen: &mut Seen) -> Result<&'static str> {
    let response = post(client, STEADY, "chat/completions", &chat("plain", "Count, please.", false)).send().await?;
    if response.status() != StatusCode::OK {
        return turned_away(response).await;
    }
    let answer: Value = response.json().await?;
    seen.steady_tokens += answer["usage"]["total_tokens"].as_u64().ok_or("an answer has no usage")?;
    whole(&answer.to_string())
}

async fn stream(client: &Client, random: &mut Rng) -> Result<&'static str> {
    let model = random.choice(["plain", "plain", "hedged", "cached", "masked"]).unwrap_or_default();
    let wish = match random.u32(..1000) {
        0..2 => "flood",
        2..30 => "break",
        _ => "count",
    };
    let prompt = format!("Please {wish}. Order {} is for ada@example.com.", random.u32(..2000));
    let (path, terminator, body) = match random.u32(..4) {
        0 => ("messages", "event: message_stop", chat(model, &prompt, true)),
        1 => {
            let body =
                json!({ "model": model, "max_output_tokens": 200, "stream": true, "store": false, "input": prompt });
            ("responses", "event: response.completed", body)
        }
        _ => ("chat/completions", "data: [DONE]", chat(model, &prompt, true)),
    };
    let call = async {
        let mut response = post(client, RESTLESS, path, &body).send().await?;
        if response.status() != StatusCode::OK {
            return turned_away(response).await;
        }
        let mut received = Vec::new();
        if wish == "flood" {
            sleep(Duration::from_secs(1)).await;
        }
        while let Some(piece) = response.chunk().await? {
            received.extend_from_slice(&piece);
        }
        match String::from_utf8(received)? {
            text if text.contains(terminator) => {
                whole(&text).map(|ending| if wish == "flood" { "read slowly" } else { ending })
            }
            text if wish == "break" && text.contains("error") => Ok("broken, and told so"),
            text => Err(format!("a stream from `{model}` ended without its terminator: {text:.600}").into()),
        }
    };
    match random.u32(..5) {
        0 => timeout(Duration::from_micros(random.u64(..60_000)), call).await.unwrap_or(Ok("given up")),
        _ => call.await,
    }
}

/// Some dialects repeat the text at the end.
fn whole(answer: &str) -> Result<&'static str> {
    match answer.matches(WORD).count() {
        count if count > 0 && count % WORDS == 0 => Ok("whole"),
        count => Err(format!("an answer has {count} of its {WORDS} words: {answer:.600}").into()),
    }
}

/// The spare never fails, so only a limit may turn a call away.
async fn turned_away(response: Response) -> Result<&'static str> {
    match (response.status(), response.text().await?) {
        (StatusCode::TOO_MANY_REQUESTS, _) => Ok("over a limit"),
        (status, body) => Err(format!("a call got {status}: {body:.600}").into()),
    }
}
