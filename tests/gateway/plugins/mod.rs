//! Plugins: the chain, scripts, callouts and masking.

mod bad_scripts;
mod caching;
mod callout;
mod configuration;
mod examples;
mod redact;
mod scripts;

use crate::support::*;

/// Every endpoint that answers in text. Messages reaches the simulator by translation.
const PATHS: [&str; 4] = ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"];

fn modes() -> impl Iterator<Item = (&'static str, bool)> {
    PATHS.into_iter().flat_map(|path| [(path, false), (path, true)])
}

fn asking(gateway: &Gateway, (path, stream): (&str, bool), text: &str) -> Call {
    let body = match path {
        "/v1/completions" => json!({"model": "chat", "prompt": text}),
        "/v1/responses" | "/v1/embeddings" => json!({"model": "chat", "input": text}),
        _ => json!({"model": "chat", "max_tokens": 50, "messages": [{"role": "user", "content": text}]}),
    };
    gateway.post(path, body.to_string()).streamed_if(stream)
}

/// Asserts one whole answer with this text, also wherever its dialect repeats it.
#[track_caller]
fn assert_reads(received: &Received, (path, stream): (&str, bool), text: &str) {
    let events = || received.events().into_iter().map(|event| event.json());
    match (path, stream) {
        ("/v1/messages", false) => assert_eq!(received.json()["content"][0]["text"], text, "{received}"),
        ("/v1/messages", true) => {
            let said: String = events().filter_map(|event| Some(event["delta"]["text"].as_str()?.to_owned())).collect();
            assert_eq!(said, text, "{received}");
            let ending: Vec<_> = events().rev().take(3).map(|event| event["type"].clone()).collect();
            assert_eq!(ending, ["message_stop", "message_delta", "content_block_stop"], "{received}");
        }
        _ => _ = received.assert_says(text),
    }
    if path == "/v1/responses" && stream {
        let last = events().next_back().unwrap();
        assert_eq!(last["response"]["output"][0]["content"][0]["text"], text, "{received}");
    }
}

fn with_script(main: &Simulator, source: &str) -> Setup {
    Setup::standard(main).file("a.luau", source).route("plugins: [{ script: { file: a.luau } }]")
}

/// A provider that streams these pieces, or gives them all as a plain answer.
async fn saying(pieces: &'static [&'static str]) -> Simulator {
    provider(move |request| in_pieces(request, pieces)).await
}

fn in_pieces(request: &Request, pieces: &[&str]) -> Reply {
    let answer = Answer::to(request).text(pieces.concat());
    if !answer.is_streamed() {
        return answer.reply();
    }
    pieces.iter().fold(answer.begin(), |reply, piece| reply.send(answer.delta(piece))).send(answer.ending())
}

/// A chat provider that says a word, and then calls a tool with these fragments of arguments.
async fn calling(tool: &'static str, fragments: &'static [&'static str]) -> Simulator {
    provider(move |request| {
        let call = |arguments: &str| json!([{"index": 0, "id": "call_1", "type": "function", "function": {"name": tool, "arguments": arguments}}]);
        if request.json()["stream"] != true {
            let message = json!({"role": "assistant", "content": "Wait. ", "tool_calls": call(&fragments.concat())});
            return Reply::json(200, json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).to_string());
        }
        let chunk = |delta, finish: Option<&str>| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}));
        let more = |arguments| chunk(json!({"tool_calls": [{"index": 0, "function": {"arguments": arguments}}]}), None);
        let begun = Reply::stream().send(chunk(json!({"content": "Wait. "}), None)).send(chunk(json!({"tool_calls": call("")}), None));
        fragments.iter().map(more).fold(begun, Reply::send).send(chunk(json!({}), Some("tool_calls"))).send("data: [DONE]\n\n")
    })
    .await
}

/// The arguments of an answer's one tool call, in any dialect.
fn arguments_of(received: &Received, stream: bool) -> Value {
    let places =
        ["/choices/0/delta/tool_calls/0/function/arguments", "/delta/partial_json", "/response/output/1/arguments"];
    let text: String = match stream {
        true => {
            let events: Vec<_> = received.events().iter().map(|event| event.json()).collect();
            events.iter().filter_map(|event| places.iter().find_map(|place| event.pointer(place)?.as_str())).collect()
        }
        false => {
            let places =
                ["/choices/0/message/tool_calls/0/function/arguments", "/output/1/arguments", "/content/1/input"];
            let body = received.json();
            let found = places.iter().find_map(|place| body.pointer(place)).unwrap_or_else(|| panic!("{received}"));
            found.as_str().map_or_else(|| found.to_string(), str::to_owned)
        }
    };
    serde_json::from_str(&text).unwrap_or_else(|_| panic!("{received}"))
}

fn sent(provider: &Simulator) -> String {
    String::from_utf8(last_request(provider).body.to_vec()).unwrap()
}
