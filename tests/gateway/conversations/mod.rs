//! The plugins for long conversations.

mod compress;
mod escalate;
mod meaning;
mod memory;
mod watch;

use http::Method;

use crate::support::*;

const CONVERSATION: &str = "x-tokenweir-conversation";
const CHAT: &str = "/v1/chat/completions";
/// The simulator speaks chat and Responses. Messages reaches it by translation.
const PATHS: [&str; 3] = [CHAT, "/v1/responses", "/v1/messages"];

fn modes() -> impl Iterator<Item = (&'static str, bool)> {
    PATHS.into_iter().flat_map(|path| [(path, false), (path, true)])
}

fn with_plugin(main: &Simulator, plugin: &str) -> Setup {
    Setup::standard(main).route(&format!("plugins: [{plugin}]")).top("admin: { listen: 127.0.0.1:0, key: admin-key }")
}

fn admin(gateway: &Gateway, method: Method, path: &str) -> Call {
    gateway.admin_call(method, path).key("admin-key")
}

fn sending(gateway: &Gateway, (path, stream): (&str, bool), messages: impl Into<Value>) -> Call {
    let body = match path {
        "/v1/responses" => json!({"model": "chat", "store": false, "input": messages.into()}),
        _ => json!({"model": "chat", "max_tokens": 50, "messages": messages.into()}),
    };
    gateway.post(path, body.to_string()).streamed_if(stream)
}

fn user(text: impl Into<String>) -> Value {
    json!({"role": "user", "content": text.into()})
}

fn assistant(text: impl Into<String>) -> Value {
    json!({"role": "assistant", "content": text.into()})
}

fn result_of(path: &str, id: &str, text: &str) -> Value {
    match path {
        "/v1/responses" => json!({"type": "function_call_output", "call_id": id, "output": text}),
        "/v1/messages" => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]})
        }
        _ => json!({"role": "tool", "tool_call_id": id, "content": text}),
    }
}

/// The messages of a request, as JSON text.
fn prompt_of(request: &Request) -> String {
    let body = request.json();
    body.get("input").unwrap_or(&body["messages"]).to_string()
}

fn prompt(provider: &Simulator) -> String {
    prompt_of(&last_request(provider))
}

/// The text of one whole answer, in any dialect.
#[track_caller]
fn said(received: &Received, (path, stream): (&str, bool)) -> String {
    assert_eq!(received.status, 200, "{received}");
    match (path, stream) {
        ("/v1/messages", false) => received.json()["content"][0]["text"].as_str().unwrap().to_owned(),
        ("/v1/messages", true) => {
            let once = |name: &str| received.text().matches(&format!("event: {name}")).count() == 1;
            assert!(once("message_start") && once("message_stop"), "{received}");
            received
                .events()
                .iter()
                .filter_map(|event| Some(event.json()["delta"]["text"].as_str()?.to_owned()))
                .collect()
        }
        _ => received.assert_says(&received.content()).content(),
    }
}

/// Small talk of some sixty tokens, which differs with `number` and holds no entity.
fn chatter(number: usize, is_chinese: bool) -> String {
    let (letters, characters) =
        (["ba", "ko", "mi", "ru", "ze", "lo", "fa", "tu"], ["红", "蓝", "绿", "白", "黑", "黄", "紫", "灰"]);
    let spell = |parts: [&str; 8]| [number % 8, number / 8 % 8, number / 64 % 8].map(|digit| parts[digit]).concat();
    let (word, colour) = (spell(letters), spell(characters));
    match is_chinese {
        true => format!(
            "刚才聊到{colour}色的花，觉得挺有意思。那种{colour}色的叶子在风里摇来摇去，很好看。下回再接着聊{colour}色的果子吧，不着急。"
        ),
        false => format!(
            "We were chatting about the {word} flower, which seems rather pleasant. Its {word} leaves sway gently \
             whenever a breeze passes through the garden. Some other time we could go on to the {word} fruit as well."
        ),
    }
}
