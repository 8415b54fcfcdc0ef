//! The last step: a webhook that brings a person in.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::steps::Asked;
use crate::cache::CONVERSATION_HEADER;
use crate::config::{Located, Secret};
use crate::plugin::talk::Language;
use crate::plugin::{ConfigError, Context, Result};

const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: Located<String>,
    key: Option<Secret>,
    reply: Option<String>,
}

pub struct Person {
    client: reqwest::Client,
    url: url::Url,
    key: Option<Secret>,
    reply: Option<String>,
}

impl Person {
    pub fn new(Settings { url, key, reply }: Settings) -> Result<Self, ConfigError> {
        let parsed = url::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let wrong = || url.place.error("this is not a URL. Write one such as https://example.com/tickets");
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build();
        Ok(Self { client: client.map_err(|error| url.place.error(error))?, url: parsed.ok_or_else(wrong)?, key, reply })
    }

    /// Returns what to tell the user, once the webhook has taken the ticket. `ticket` has what was tried.
    pub async fn call(&self, context: &Context<'_>, asked: &Asked, mut ticket: Value) -> Result<String> {
        let messages = asked.messages.iter().map(|(role, text)| json!({"role": role, "text": text}));
        ticket["request_id"] = json!(context.call_details().journal.id().to_str().ok());
        ticket["tenant"] = json!(context.caller().tenant_name);
        ticket["end_user"] = json!(context.caller().end_user);
        ticket["conversation"] = json!(context.header(CONVERSATION_HEADER.as_str()));
        ticket["model"] = json!(asked.model);
        ticket["question"] = json!(asked.question);
        ticket["messages"] = messages.collect();

        let mut post = self.client.post(self.url.clone()).json(&ticket);
        if let Some(key) = &self.key {
            post = post.bearer_auth(key.expose());
        }
        // A webhook's address is often its secret.
        let status = post.send().await.map_err(reqwest::Error::without_url)?.status();
        if !status.is_success() {
            return Err(format!("the webhook answered {status}").into());
        }
        let usual = Language::of(&asked.question).pick(
            "I have passed your question to a person, who will get back to you.",
            "您的问题已转交人工处理，稍后会有人回复您。",
        );
        Ok(self.reply.clone().unwrap_or_else(|| usual.to_owned()))
    }
}
