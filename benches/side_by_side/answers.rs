//! The provider's answers and their checks. An answer quotes its request's ticket, so a mix-up cannot pass.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use memchr::memmem;
use serde::Deserialize;
use tokenweir::simulator::openai::Answer;
use tokenweir::simulator::{Gate, Reply, Request, Step, Turn, dialect_of};
use tokenweir::wire::Dialect;

use crate::Result;
use crate::prompts::{MODEL, ticket};

/// How every answer's text begins.
pub const FIRST_CONTENT: &str = "Regarding";

const EVENTS: usize = 100;
const EVENT_INTERVAL: Duration = Duration::from_millis(10);

fn text(request: &[u8]) -> String {
    format!(
        "{FIRST_CONTENT} ticket {}: the second charge was a \"pending\" hold, not a payment, and the bank will release \
         it within five working days.\n\nI have corrected the address on the invoice and sent a new copy. Nothing more \
         is needed from the customer unless the hold is still there next week.",
        ticket(request).unwrap_or("unknown")
    )
}

/// The answer of an Anthropic provider, if the request is for one.
fn in_messages(request: &Request) -> Option<Reply> {
    let turn = || Turn { text: text(&request.body), text_events: Some(EVENTS), ..Turn::default() };
    (dialect_of(request) == Some(Dialect::Anthropic)).then(|| turn().reply(request))
}

pub fn at_once(request: &Request, _: &Gate) -> Reply {
    if let Some(reply) = in_messages(request) {
        return reply;
    }
    Answer::to(request).text(text(&request.body)).reply()
}

pub fn paced(request: &Request, _: &Gate) -> Reply {
    if let Some(reply) = in_messages(request) {
        let is_text = |step: &Step| matches!(step, Step::Send(event) if memmem::find(event, b"text_delta").is_some());
        let paced = |step| [is_text(&step).then_some(Step::Pause(EVENT_INTERVAL)), Some(step)];
        return Reply { steps: reply.steps.into_iter().flat_map(paced).flatten().collect(), ..reply };
    }
    Answer::to(request).text(text(&request.body)).events(EVENTS).interval(EVENT_INTERVAL).reply()
}

/// The first content at once, and the rest when the gate is open.
pub fn held(request: &Request, gate: &Gate) -> Reply {
    let (answer, text) = (Answer::to(request), text(&request.body));
    let (first, rest) = text.split_at(FIRST_CONTENT.len());
    answer.begin().send(answer.delta(first)).wait(gate).send(answer.delta(rest)).send(answer.ending())
}

/// A whole chat completion, or one chunk of it.
#[derive(Deserialize)]
struct Completion {
    model: String,
    choices: [Choice; 1],
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "delta")]
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
}

pub fn check_plain(request: &[u8], response: &Response<Bytes>) -> Result<u64> {
    check_parts(request, [response.body().as_ref()])
}

/// Counts the events that carry content.
pub fn check_stream(request: &[u8], response: &Response<Bytes>) -> Result<u64> {
    let body = response.body();
    let end = memmem::rfind(body, b"data: [DONE]\n\n").ok_or("the stream has no [DONE]")?;
    let lines = std::str::from_utf8(&body[..end])?.lines();
    check_parts(request, lines.filter_map(|line| line.strip_prefix("data: ")).map(str::as_bytes))
}

fn check_parts<'a>(request: &[u8], parts: impl IntoIterator<Item = &'a [u8]>) -> Result<u64> {
    let (mut said, mut with_content, mut finish) = (String::new(), 0, None);
    for part in parts {
        let Completion { model, choices: [choice] } = serde_json::from_slice(part)?;
        // The provider repeats the model's name only when the whole request reached it as valid JSON.
        if model != MODEL {
            return Err(format!("the model is {model:?}").into());
        }
        let content = choice.message.content.unwrap_or_default();
        with_content += u64::from(!content.is_empty());
        said += &content;
        finish = choice.finish_reason;
    }
    if said != text(request) || finish.as_deref() != Some("stop") {
        return Err(format!("ticket {:?} got {said:?}, finished by {finish:?}", ticket(request)).into());
    }
    Ok(with_content)
}
