//! `callout`: lets an HTTP service allow, refuse or edit requests, answers and tool calls.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{
    ConfigError, Context, Event, Flow, Hooks, Output, Plugin, Result, Role, Setup, ToolCall, Verdict, async_trait,
};
use crate::config::{Header, List, Located, Secret};
use crate::wire::Dialect;
use crate::wire::request::Edit;

const MAX_DECISION_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: Located<String>,
    key: Option<Secret>,
    on: Option<List<Side>>,
    #[serde(default)]
    tools: List<String>,
    #[serde(default)]
    headers: List<Header>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Side {
    Request,
    Answer,
}

struct Callout {
    client: reqwest::Client,
    url: url::Url,
    key: Option<Secret>,
    on: Vec<Side>,
    tools: Vec<WildMatch>,
    headers: List<Header>,
}

#[derive(Serialize)]
struct Question<'a> {
    #[serde(flatten)]
    about: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a RawValue>,
}

/// Unknown keys are errors, so that a refusal in other words is never taken for consent.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    action: Action,
    status: Option<u16>,
    message: Option<String>,
    #[serde(default)]
    set: BTreeMap<String, Option<Box<RawValue>>>,
    context: Option<String>,
    text: Option<String>,
    arguments: Option<Box<RawValue>>,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Allow,
    Refuse,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { url, key, on, tools, headers } = setup.settings()?;
    let parsed = url::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        parsed.ok_or_else(|| url.place.error("this is not a URL. Write one such as https://example.com/check"))?;
    let on = on.map_or_else(|| tools.is_empty().then_some(Side::Request).into_iter().collect(), |List(on)| on);
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build();
    let (client, tools) = (client.map_err(|error| setup.error(error))?, tools.iter().map(|glob| WildMatch::new(glob)));
    Ok(Box::new(Callout { client, url, key, on, tools: tools.collect(), headers }))
}

#[async_trait]
impl Plugin for Callout {
    fn hooks(&self) -> Hooks {
        let reads_answers = self.on.contains(&Side::Answer);
        Hooks::REQUEST.only_if(self.on.contains(&Side::Request))
            | Hooks::ANSWER.only_if(reads_answers)
            | Hooks::EVENT.only_if(!reads_answers && !self.tools.is_empty())
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        if context.is_rehearsal() {
            context.note(format!("would ask {}", self.url.origin().ascii_serialization()));
            return Ok(Verdict::Continue);
        }
        let (messages, body) = (context.conversation().messages, context.request().render(&[]).into_bytes());
        let messages: Vec<_> = messages.iter().map(|said| json!({"role": said.role, "text": said.text()})).collect();
        let about = json!({"stage": "request", "messages": messages});
        let decision = self.ask(context, about, Some(serde_json::from_slice(&body)?)).await?;
        if let Some(refusal) = decision.refusal(context) {
            return Ok(refusal);
        }
        let json = |value: Box<RawValue>| value.get().to_owned().into();
        context.apply(
            decision.set.into_iter().map(|(field, value)| Edit { field: field.into(), value: value.map(json) }),
        )?;
        if let Some(text) = decision.context {
            let conversation = context.conversation();
            let mut changes = conversation.changes();
            changes.insert(conversation.last_user().unwrap_or(0), Role::System, text);
            let edits = changes.finish();
            context.apply(edits)?;
            context.note("added context");
        }
        Ok(decision.text.map_or(Verdict::Continue, Verdict::Reply))
    }

    /// Holds a stream from a listed call to its end, when the arguments are whole. A chat provider may send a name in
    /// fragments, so there any call starts the hold.
    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, held: &mut Output) -> Result<Flow> {
        if !event.is_last() {
            let is_chat = context.request().endpoint().dialect() == Dialect::Chat;
            let holds = !held.events.is_empty() || event.calls().iter().any(|call| is_chat || self.lists(call));
            return Ok(if holds { Flow::Hold } else { Flow::Pass });
        }
        // A copy, so that the events are whole if the service fails under `on_error: continue`.
        let mut rest = Output { events: held.events.iter().chain([&*event]).cloned().collect() };
        let verdict = self.approve_calls(context, &mut rest).await?;
        rest.events.pop().into_iter().for_each(|last| *event = last);
        *held = rest;
        Ok(Flow::Instead(verdict))
    }

    async fn on_answer(&self, context: &mut Context<'_>, answer: &mut Output) -> Result<Verdict> {
        let calls: Vec<_> = answer.tool_calls().iter().map(describe).collect();
        let question = context.conversation().question().into_owned();
        let about = json!({"stage": "answer", "question": question, "text": answer.text(), "tool_calls": calls});
        let decision = self.ask(context, about, None).await?;
        if let Some(refusal) = decision.refusal(context) {
            return Ok(refusal);
        }
        match decision.text {
            Some(text) if !answer.set_text(&text) => Ok(Verdict::Reply(text)),
            _ => self.approve_calls(context, answer).await,
        }
    }
}

impl Callout {
    fn lists(&self, call: &ToolCall) -> bool {
        self.tools.iter().any(|glob| glob.matches(&call.name))
    }

    async fn approve_calls(&self, context: &Context<'_>, answer: &mut Output) -> Result<Verdict> {
        for call in answer.tool_calls().iter().filter(|call| self.lists(call)) {
            let decision = self.ask(context, json!({"stage": "tool_call", "tool_call": describe(call)}), None).await?;
            if let Some(refusal) = decision.refusal(context) {
                return Ok(refusal);
            }
            if let Some(arguments) = decision.arguments {
                let text = serde_json::from_str(arguments.get()).unwrap_or_else(|_| arguments.get().to_owned());
                if !answer.set(call.lane, &text) {
                    return Err("the service sent `arguments` for a call that has none to replace".into());
                }
            }
        }
        Ok(Verdict::Continue)
    }

    async fn ask(&self, context: &Context<'_>, mut about: Value, body: Option<&RawValue>) -> Result<Decision> {
        let headers =
            self.headers.iter().filter_map(|Header(name)| Some((name.as_str(), context.header(name.as_str())?)));
        about["headers"] = json!(headers.collect::<BTreeMap<_, _>>());
        about["request_id"] = context.call_details().journal.id().to_str()?.into();
        about["tenant"] = context.caller().tenant_name.as_deref().into();
        about["model"] = (*context.request().facts().model).into();
        about["endpoint"] = context.request().endpoint().path().into();

        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.headers(context.call_details().trace_headers());
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.expose());
        }
        let mut response =
            request.body(serde_json::to_vec(&Question { about, body })?).send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NO_CONTENT => return Ok(Decision::default()),
            other => {
                return Err(format!("the service answered {other}. It must answer 200 or 204, also to refuse").into());
            }
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_DECISION_BYTES {
                return Err("the service's answer is larger than 16 MiB".into());
            }
        }
        // serde's own message could quote the answer, and so a prompt.
        serde_json::from_slice(&bytes).map_err(|error| {
            let keys = "`action` (allow or refuse) and at most status, message, set, context, text and arguments";
            format!("the service's answer is wrong at {}:{}. It must be JSON with {keys}", error.line(), error.column())
                .into()
        })
    }
}

impl Decision {
    fn refusal(&self, context: &Context<'_>) -> Option<Verdict> {
        (self.action == Action::Refuse).then(|| {
            context.note("refused");
            let message = self.message.as_deref().unwrap_or("The operator's policy does not allow this.");
            Verdict::reject(self.status.unwrap_or(403), message)
        })
    }
}

fn describe(call: &ToolCall) -> Value {
    json!({"id": call.id, "name": call.name, "arguments": call.arguments})
}

/// Without the URL, which may hold a key.
fn unreachable(error: reqwest::Error) -> String {
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    format!("the service cannot be reached: {}", cause.unwrap_or(&error))
}
