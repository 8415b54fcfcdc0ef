//! An answer that the gateway gives itself, in the caller's dialect.

use std::collections::VecDeque;

use bytes::Bytes;
use serde_json::json;

use super::json::quote;
use super::shared::{Answer, Block, Frames, Text, Writer};
use super::{Class, Endpoint, Request, Usage, anthropic, chat, responses};

pub enum Composed {
    Whole(Bytes),
    Stream(VecDeque<(Class, Bytes)>),
}

/// An answer that says `text` and used no tokens. `None` for endpoints that do not answer in text.
pub fn text_answer(request: &Request, text: &str, created: u64) -> Option<Composed> {
    let escaped = |text| quote(text).as_bytes().get(1..).and_then(<[u8]>::split_last).map(|(_, inner)| inner.to_vec());
    let (facts, nonce) = (request.facts(), format!("{:024x}", fastrand::u128(..) >> 32));
    let mut writer: Box<dyn Writer> = match request.endpoint() {
        Endpoint::Chat => Box::new(chat::AnswerWriter::new(facts.wants_usage)),
        Endpoint::Responses => Box::new(responses::AnswerWriter::new(request)),
        Endpoint::Messages => Box::new(anthropic::AnswerWriter),
        Endpoint::Completions => return Some(completion(request, text, created, &nonce)),
        _ => return None,
    };
    let (body, model, usage) = (escaped(text)?, escaped(&facts.model)?, Some(Usage::default()));
    let mut answer = Answer { nonce, model, created, usage, ..Answer::default() };
    if !facts.stream {
        let mut out = Vec::new();
        answer.blocks.push(Block { body, ..Block::default() });
        writer.whole(&answer, &mut out);
        return Some(Composed::Whole(out.into()));
    }
    let mut frames = Frames::default();
    writer.begin(&answer, &mut frames);
    answer.blocks.push(Block::default());
    writer.open(&answer, answer.blocks.last()?, &mut frames);
    writer.delta(&answer, answer.blocks.last()?, Text(&body), &mut frames);
    answer.blocks.last_mut()?.body = body;
    writer.close(&answer, answer.blocks.last()?, &mut frames);
    writer.end(&answer, &mut frames);
    Some(Composed::Stream(frames.ready))
}

fn completion(request: &Request, text: &str, created: u64, nonce: &str) -> Composed {
    let body = json!({
        "id": format!("cmpl-{nonce}"),
        "object": "text_completion",
        "created": created,
        "model": request.facts().model,
        "choices": [{"index": 0, "text": text, "logprobs": null, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    });
    if !request.facts().stream {
        return Composed::Whole(body.to_string().into());
    }
    Composed::Stream(
        [(Class::Content, format!("data: {body}\n\n").into()), (Class::End, "data: [DONE]\n\n".into())].into(),
    )
}
