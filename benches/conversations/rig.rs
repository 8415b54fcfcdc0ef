//! One plugin, run as the pipeline runs it, with a canned answer in the provider's place.

use std::path::Path;

use http::{HeaderMap, HeaderName, Method};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokenweir::call::{Answer, Call, Caller, TenantId};
use tokenweir::config::Config;
use tokenweir::pipeline::Rehearsal;
use tokenweir::plugin::{AdminRequest, Next, Result, Run};
use tokenweir::snapshot::Snapshot;
use tokenweir::wire::{Endpoint, Request};

pub struct Rig {
    snapshot: Snapshot,
    template: Call,
    _state: TempDir,
}

/// The user says each text, and all but the last have been answered with `reply`.
pub fn chat(texts: &[&str], reply: &str) -> Result<Request> {
    let turn = |text| [json!({"role": "assistant", "content": reply}), json!({"role": "user", "content": text})];
    let body = json!({"model": "chat", "messages": Value::from_iter(texts.iter().flat_map(turn).skip(1))});
    Ok(Request::parse(Endpoint::Chat, body.to_string().into())?)
}

impl Rig {
    pub fn new(plugin: &str) -> Result<Self> {
        let state = TempDir::new()?;
        let yaml = format!(
            "providers: {{ main: {{ url: 'http://127.0.0.1:1/v1' }} }}\nstate_dir: {:?}\nplugins: [{plugin}]",
            state.path()
        );
        let config = Config::parse(&yaml, Path::new("bench.yaml"), &|_| None)?;
        let (snapshot, caller) =
            (Snapshot::compile(config, &Default::default())?, Caller::of_tenant(TenantId(0), None));
        let template = Rehearsal::call(&snapshot, &caller, &HeaderMap::new(), chat(&["Hi"], "")?)?;
        Ok(Self { snapshot, template, _state: state })
    }

    /// Returns what the provider would get. With no `reply` it is never answered, and so is not remembered.
    pub async fn send(&self, conversation: &str, request: Request, reply: Option<&str>) -> Result<Request> {
        let headers =
            HeaderMap::from_iter([(HeaderName::from_static("x-tokenweir-conversation"), conversation.parse()?)]);
        let mut run = Run::new(Call { headers, depth: 0, ..self.template.nested(request)? }, usize::MAX);
        let Next::Ask = run.enter(self.snapshot.plugins.of_route(0)).await else { return Err("it was refused".into()) };
        let sent = run.onward()?.request;
        if let Some(reply) = reply {
            let choice =
                json!({"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"});
            run.review(Answer::json(json!({"choices": [choice]}).to_string())).await.map_err(|_| "it was retried")?;
        }
        Ok(sent)
    }

    pub async fn admin(&self, method: Method, path: &str) -> Result<Value> {
        let request = AdminRequest { method, path: path.into(), query: None, body: Default::default() };
        let plugin = &self.snapshot.plugins.all().first().ok_or("there is no plugin")?.plugin;
        Ok(plugin.on_admin(&request).await.ok_or("there is no such path")??)
    }
}
