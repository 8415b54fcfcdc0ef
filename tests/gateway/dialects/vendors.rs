//! A model that calls two tools and then answers, behind each vendor's checks on the history that it is sent.

use tokenweir::simulator::{Thought, ToolCall};

use super::*;

/// Signatures begin with this, and then name their issuer.
const SIGNED: &str = "signed-by-";

pub fn two_calls(provider: &str) -> Turn {
    // Each is an id that some other vendor refuses.
    let prefix = match dialect_named(provider.trim_end_matches('2')) {
        Dialect::Chat => "functions.weather:".to_owned(),
        _ => "c".repeat(45),
    };
    let call = |(position, city)| ToolCall {
        id: format!("{prefix}{position}"),
        name: "weather".into(),
        arguments: json!({"city": city}),
    };
    let signature = format!("{SIGNED}{provider}-{:x}", fastrand::u64(..));
    Turn {
        thought: Some(Thought { text: "Two cities.".into(), signature }),
        text: "Let me look.".into(),
        calls: ["Oslo", "北京"].into_iter().enumerate().map(call).collect(),
        ..Turn::default()
    }
}

/// The second answer quotes the tools' results, and says whether the provider got its own signature back.
pub fn agent(request: &Request) -> Reply {
    let (provider, body) = (addressee(request), request.json());
    let mut history = History::default();
    history.read(&body);
    if history.calls.is_empty() {
        return two_calls(provider).reply(request);
    }
    if let Err(problem) = history.check(request) {
        return openai::error(400, "invalid_request_error", &format!("{problem}: {body}"));
    }
    let text = body.to_string();
    let results: Vec<_> = ["snow", "sun"].into_iter().filter(|result| text.contains(result)).collect();
    let signed = if text.contains(&format!("{SIGNED}{provider}-")) { ", signed" } else { "" };
    Turn { text: results.join(" and ") + signed, ..Turn::default() }.reply(request)
}

#[derive(Default)]
struct History {
    calls: Vec<String>,
    results: Vec<String>,
}

impl History {
    fn read(&mut self, value: &Value) {
        let id = |places: &[&str]| places.iter().find_map(|place| Some(value.pointer(place)?.as_str()?.to_owned()));
        match value["type"].as_str() {
            Some("function" | "tool_use") => self.calls.extend(id(&["/id"])),
            Some("function_call") => self.calls.extend(id(&["/call_id"])),
            Some("function_call_output") => self.results.extend(id(&["/call_id"])),
            _ => {
                self.calls.extend(id(&["/toolUse/toolUseId", "/functionCall/name"]));
                self.results.extend(id(&[
                    "/tool_call_id",
                    "/tool_use_id",
                    "/toolResult/toolUseId",
                    "/functionResponse/name",
                ]));
            }
        }
        let members = value.as_object().into_iter().flat_map(|object| object.values());
        members.chain(oracle::list(value)).for_each(|inner| self.read(inner));
    }

    fn check(&self, request: &Request) -> Result<(), &'static str> {
        let (provider, text) = (addressee(request), String::from_utf8_lossy(&request.body));
        let dialect = dialect_of(request).unwrap();
        let is_claude = |name: &str| name.starts_with("anthropic") || name.starts_with("bedrock");
        let is_readable =
            |issuer: &str| issuer.starts_with(&format!("{provider}-")) || is_claude(issuer) && is_claude(provider);
        let is_plain = |id: &String| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let failures = [
            (self.calls.len() != 2 || self.calls != self.results, "the calls and their results do not match"),
            (text.contains("tkwr1"), "this id or signature is unknown"),
            (!text.split(SIGNED).skip(1).all(is_readable), "this signature is another's"),
            (is_claude(provider) && !self.calls.iter().all(is_plain), "an id has odd characters"),
            (provider == "azure" && self.calls.iter().any(|id| id.len() > 40), "an id is too long"),
            (dialect == Dialect::Gemini && !text.contains("thoughtSignature"), "a call lacks its signature"),
        ];
        failures.into_iter().find(|(failed, _)| *failed).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}
