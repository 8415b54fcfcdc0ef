//! Finds the texts, tool calls and endings in an event or a plain answer of each dialect.

use smallvec::SmallVec;

use super::ToolCall;
use super::event::{Event, Form, Lane, Stop, Text};
use crate::plugin::text::{Kind, decode, span};
use crate::wire::Dialect;
use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::responses::is_summary;

/// An object's members, read once.
struct Object<'a>(SmallVec<[(&'a [u8], Json<'a>); 10]>);

impl<'a> Object<'a> {
    fn of(json: Json<'a>) -> Self {
        Self(json.members().collect())
    }

    /// The last of a repeated key, as SDKs read it.
    fn get(&self, key: &str) -> Option<Json<'a>> {
        self.0
            .iter()
            .rfind(|(name, _)| *name == key.as_bytes())
            .map(|(_, value)| *value)
            .filter(|value| !value.is_null())
    }

    fn word(&self, key: &str) -> std::borrow::Cow<'a, str> {
        self.get(key).map(decode).unwrap_or_default()
    }

    fn index(&self, key: &str) -> Option<u32> {
        self.get(key)?.as_u64()?.try_into().ok()
    }

    /// The objects in a list, with their positions.
    fn each(&self, key: &str) -> impl Iterator<Item = (u32, Self)> + use<'a> {
        (0..).zip(self.get(key).into_iter().flat_map(Json::items).map(Self::of))
    }
}

struct Reader<'e> {
    event: &'e mut Event,
    bytes: &'e [u8],
    plain: bool,
    form: Form,
}

impl Event {
    pub(super) fn read(mut self, plain: bool) -> Result<Self, JsonError> {
        let (bytes, dialect) = (self.bytes.clone(), self.endpoint.dialect());
        let mut scanner = Scanner::new(bytes.get(self.data.clone()).unwrap_or_default());
        let mut top = Object(SmallVec::new());
        scanner.object(|scanner, key| Json::next(scanner).map(|value| top.0.push((key, value))))?;
        scanner.end()?;
        let mut reader =
            Reader { event: &mut self, bytes: &bytes, plain, form: if plain { Form::Whole } else { Form::Piece } };
        match dialect {
            Dialect::Responses if plain => reader.response(&top),
            Dialect::Responses => reader.responses_event(&top),
            Dialect::Anthropic => reader.anthropic(&top),
            _ => top.each("choices").for_each(|(position, choice)| reader.choice(position, &choice)),
        }
        Ok(self)
    }
}

impl Reader<'_> {
    fn text(&mut self, value: Option<Json<'_>>, kind: Kind, slot: u32, part: u32) {
        let wanted = |value: &Json<'_>| (value.is_string() || kind.is_call()) && (self.plain || !value.is_blank());
        let Some((value, span)) = value.filter(wanted).and_then(|value| Some((value, span(self.bytes, value.raw())?)))
        else {
            return;
        };
        let form = if value.is_string() { self.form } else { Form::Whole };
        let (lane, value) = (Lane { kind, slot, part }, decode(value).into_owned());
        self.event.texts.push(Text { lane, form, value, span, dirty: false, edited: false });
    }

    fn call(&mut self, id: Option<Json<'_>>, name: Option<Json<'_>>, lane: Lane) {
        if id.is_some() || name.is_some() {
            let [id, name] = [id, name].map(|value| value.map(decode).unwrap_or_default().into_owned());
            self.event.calls.push(ToolCall { lane, id, name, arguments: String::new() });
        }
    }

    fn logprobs(&mut self, object: &Object<'_>) {
        let logprobs = object.get("logprobs").filter(|logprobs| !logprobs.is_blank());
        self.event.logprobs.extend(logprobs.and_then(|logprobs| span(self.bytes, logprobs.raw())));
    }

    fn stop(&mut self, reason: &str) {
        self.event.stop = Some(match reason {
            "" => return,
            "length" | "max_tokens" | "max_output_tokens" | "model_context_window_exceeded" => Stop::Length,
            "tool_calls" | "function_call" | "tool_use" => Stop::ToolCalls,
            "content_filter" | "refusal" => Stop::Filtered,
            _ => Stop::End,
        });
    }

    fn choice(&mut self, position: u32, choice: &Object<'_>) {
        let (slot, finish) = (choice.index("index").unwrap_or(position), choice.word("finish_reason"));
        self.event.opens = Some(slot);
        self.event.closes.extend((!finish.is_empty()).then_some(slot));
        self.stop(&finish);
        self.logprobs(choice);
        self.text(choice.get("text"), Kind::Text, slot, 0);
        for message in ["delta", "message"].into_iter().filter_map(|key| choice.get(key)) {
            message.members().for_each(|(key, value)| self.chat_field(key, value, slot));
        }
    }

    fn chat_field(&mut self, key: &[u8], value: Json<'_>, slot: u32) {
        let items = || (0u32..).zip(value.items().map(Object::of));
        match key {
            b"content" if value.is_array() => {
                self.form = Form::Piece;
                for (_, part) in items() {
                    self.text(part.get("text"), Kind::Text, slot, 0);
                    part.each("thinking").for_each(|(_, part)| self.text(part.get("text"), Kind::Reasoning, slot, 0));
                }
            }
            b"content" => self.text(Some(value), Kind::Text, slot, 0),
            b"audio" => self.text(value.get("transcript"), Kind::Text, slot, 1),
            b"refusal" => self.text(Some(value), Kind::Refusal, slot, 0),
            b"reasoning_content" => self.text(Some(value), Kind::Reasoning, slot, 0),
            b"reasoning" => self.text(Some(value), Kind::Reasoning, slot, 1),
            b"reasoning_details" => items().for_each(|(position, detail)| {
                let part = detail.index("index").unwrap_or(position).saturating_add(2);
                self.text(detail.get("text").or(detail.get("summary")), Kind::Reasoning, slot, part);
            }),
            b"function_call" => {
                self.call(None, value.get("name"), Lane { kind: Kind::Arguments, slot, part: u32::MAX });
                self.text(value.get("arguments"), Kind::Arguments, slot, u32::MAX);
            }
            b"tool_calls" => items().for_each(|(position, call)| {
                let part = call.index("index").filter(|_| !self.plain).unwrap_or(position);
                let (kind, inner, key) = match call.get("custom") {
                    Some(custom) => (Kind::ToolInput, Some(custom), "input"),
                    None => (Kind::Arguments, call.get("function"), "arguments"),
                };
                self.call(call.get("id"), inner.and_then(|inner| inner.get("name")), Lane { kind, slot, part });
                self.text(inner.and_then(|inner| inner.get(key)), kind, slot, part);
            }),
            _ => {}
        }
    }

    fn anthropic(&mut self, top: &Object<'_>) {
        let slot = top.index("index").unwrap_or(0);
        match &*top.word("type") {
            "content_block_start" => self.event.opens = Some(slot),
            "content_block_stop" => self.event.closes.push(slot),
            _ => {}
        }
        self.stop(&top.word("stop_reason"));
        top.each("content").for_each(|(slot, block)| self.block(&block, slot));
        for block in ["content_block", "delta"].into_iter().filter_map(|key| top.get(key)) {
            self.block(&Object::of(block), slot);
        }
        if let Some(message) = top.get("message") {
            self.form = Form::Whole;
            Object::of(message).each("content").for_each(|(slot, block)| self.block(&block, slot));
        }
    }

    fn block(&mut self, block: &Object<'_>, slot: u32) {
        self.stop(&block.word("stop_reason"));
        self.text(block.get("text"), Kind::Text, slot, 0);
        self.text(block.get("thinking"), Kind::Reasoning, slot, 0);
        self.text(block.get("partial_json").or(block.get("input")), Kind::Arguments, slot, 0);
        if block.word("type").ends_with("tool_use") {
            self.call(block.get("id"), block.get("name"), Lane { kind: Kind::Arguments, slot, part: 0 });
        }
    }

    fn responses_event(&mut self, top: &Object<'_>) {
        let (name, slot) = (top.word("type"), top.index("output_index").unwrap_or(0));
        let (subject, step) = name.trim_start_matches("response.").rsplit_once('.').unwrap_or_default();
        let part = top.index("content_index").or(top.index("summary_index").map(summary_part)).unwrap_or(0);
        let (kind, key) = match subject {
            "refusal" => (Kind::Refusal, "refusal"),
            "reasoning" | "reasoning_text" | "reasoning_summary_text" => (Kind::Reasoning, "text"),
            "function_call_arguments" | "mcp_call_arguments" => (Kind::Arguments, "arguments"),
            "custom_tool_call_input" => (Kind::ToolInput, "input"),
            "code_interpreter_call_code" => (Kind::ToolInput, "code"),
            _ => (Kind::Text, "text"),
        };
        self.logprobs(top);
        if step == "delta" && subject != "audio" {
            return self.text(top.get("delta"), kind, slot, part);
        }
        self.form = Form::Whole;
        self.event.closes.extend((step == "done").then_some(slot));
        self.text(top.get(key), kind, slot, part);
        if let Some(content) = top.get("part") {
            self.part(&Object::of(content), slot, part);
        }
        if let Some(item) = top.get("item") {
            self.event.opens = (step == "added").then_some(slot);
            self.item(&Object::of(item), slot);
        }
        if let Some(response) = top.get("response") {
            self.response(&Object::of(response));
        }
    }

    fn response(&mut self, response: &Object<'_>) {
        response.each("output").for_each(|(slot, item)| self.item(&item, slot));
        // Some providers add all the text once more, which is then a copy of the first lane's.
        let first = self.event.texts.iter().map(|text| text.lane).find(|lane| lane.kind == Kind::Text);
        self.text(response.get("output_text"), Kind::Text, first.map_or(0, |lane| lane.slot), 0);
        if self.event.is_last() {
            let cut = response.get("incomplete_details").and_then(|details| details.get("reason")).map(decode);
            self.stop(cut.as_deref().unwrap_or(if self.event.calls.is_empty() { "stop" } else { "tool_calls" }));
        }
    }

    fn item(&mut self, item: &Object<'_>, slot: u32) {
        item.each("content").for_each(|(part, content)| self.part(&content, slot, part));
        item.each("summary").for_each(|(part, summary)| self.part(&summary, slot, summary_part(part)));
        let kind = if item.get("input").or(item.get("code")).is_some() { Kind::ToolInput } else { Kind::Arguments };
        self.text(
            ["arguments", "input", "code", "action", "operation"].iter().find_map(|key| item.get(key)),
            kind,
            slot,
            0,
        );
        self.text(item.get("encrypted_content").filter(|sealed| is_summary(*sealed)), Kind::Text, slot, 0);
        if item.word("type").ends_with("_call") {
            let (id, name) = (item.get("call_id").or(item.get("id")), item.get("name").or(item.get("type")));
            self.call(id, name, Lane { kind, slot, part: 0 });
        }
    }

    fn part(&mut self, content: &Object<'_>, slot: u32, part: u32) {
        let is_reasoning = matches!(&*content.word("type"), "summary_text" | "reasoning_text");
        self.logprobs(content);
        self.text(content.get("text"), if is_reasoning { Kind::Reasoning } else { Kind::Text }, slot, part);
        self.text(content.get("refusal"), Kind::Refusal, slot, part);
    }
}

/// A reasoning item counts its summaries and its contents separately.
fn summary_part(index: u32) -> u32 {
    index | 1 << 31
}
