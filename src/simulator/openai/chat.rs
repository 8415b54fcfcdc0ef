//! The bytes of chat completions and of the older text completions.

use super::{Answer, Endpoint, quoted};

pub(super) fn plain(answer: &Answer) -> String {
    let text = quoted(&answer.text);
    let (object, said) = match answer.endpoint {
        Endpoint::Chat => {
            ("chat.completion", format!(r#""message":{{"role":"assistant","content":{text},"refusal":null}}"#))
        }
        _ => ("text_completion", format!(r#""text":{text}"#)),
    };
    envelope(answer, object, &choice(&said, r#""stop""#), &usage(answer))
}

pub(super) fn opening(answer: &Answer) -> String {
    match answer.endpoint {
        Endpoint::Chat => choice_event(answer, r#""delta":{"role":"assistant","content":"","refusal":null}"#, "null"),
        _ => delta(answer, ""),
    }
}

pub(super) fn delta(answer: &Answer, text: &str) -> String {
    let said = match answer.endpoint {
        Endpoint::Chat => format!(r#""delta":{{"content":{}}}"#, quoted(text)),
        _ => format!(r#""text":{}"#, quoted(text)),
    };
    choice_event(answer, &said, "null")
}

pub(super) fn ending(answer: &Answer) -> String {
    let nothing = if answer.endpoint == Endpoint::Chat { r#""delta":{}"# } else { r#""text":"""# };
    let mut events = choice_event(answer, nothing, r#""stop""#);
    if answer.include_usage {
        events += &event(answer, "", &usage(answer));
    }
    events + "data: [DONE]\n\n"
}

fn choice_event(answer: &Answer, said: &str, finish_reason: &str) -> String {
    event(answer, &choice(said, finish_reason), if answer.include_usage { r#","usage":null"# } else { "" })
}

fn event(answer: &Answer, choices: &str, usage: &str) -> String {
    let object = if answer.endpoint == Endpoint::Chat { "chat.completion.chunk" } else { "text_completion" };
    ["data: ", &envelope(answer, object, choices, usage), "\n\n"].concat()
}

fn choice(said: &str, finish_reason: &str) -> String {
    format!(r#"{{"index":0,{said},"logprobs":null,"finish_reason":{finish_reason}}}"#)
}

fn envelope(answer: &Answer, object: &str, choices: &str, usage: &str) -> String {
    let Answer { serial, model, .. } = answer;
    format!(
        r#"{{"id":"chatcmpl-{serial:016x}","object":"{object}","created":1767225600,"model":{model},"choices":[{choices}]{usage}}}"#
    )
}

fn usage(answer: &Answer) -> String {
    let (input, output, total) = answer.tokens();
    format!(r#","usage":{{"prompt_tokens":{input},"completion_tokens":{output},"total_tokens":{total}}}"#)
}
