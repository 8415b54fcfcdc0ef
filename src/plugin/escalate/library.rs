//! The knowledge base that is searched when the model gives up, and that takes people's answers.

use std::sync::Arc;

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::config::{Config, Located};
use crate::knowledge::{Answer, Base, Limits, Question, Settings, select};
use crate::plugin::knowledge::{render, turn};
use crate::plugin::{AdminRequest, ConfigError, Context, Result};
use crate::wire::ApiError;

pub struct Library(Arc<Base>);

impl Library {
    pub fn new(config: &Config, base: &Located<String>) -> Result<Self, ConfigError> {
        Ok(Self(Base::shared(Settings::of(config, base)?)))
    }

    pub fn start(&self) {
        if self.0.settings.enabled {
            self.0.start();
        }
    }

    /// Adds what the base has on the question to the request. False if that is nothing.
    pub async fn consult(&self, context: &mut Context<'_>, question: &str) -> Result<bool> {
        let Self(base) = self;
        if !base.settings.enabled || !base.settings.admits(context.caller().tenant_name.as_deref()) {
            return Ok(false);
        }
        let found = base.search(&base.view()?, Question::new(question), context.call_details()).await?;
        let passages = select(&found.passages, Limits::default());
        if !passages.is_empty() {
            let (reference, sources) =
                render::cited(render::INSTRUCTION, &passages, context.response_header(render::SOURCES));
            context.apply(turn::preceded_by(&context.conversation(), reference, false))?;
            context.set_header(render::SOURCES, &sources)?;
        }
        Ok(!passages.is_empty())
    }

    /// `POST /admin/knowledge/BASE/answers`.
    pub async fn serve(&self, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
        let name = request.path.strip_prefix("/admin/knowledge/")?.strip_suffix("/answers")?;
        if request.method != Method::POST || percent_decode_str(name).decode_utf8_lossy() != self.0.settings.name {
            return None;
        }
        Some(self.add(&request.body).await)
    }

    async fn add(&self, body: &[u8]) -> Result<Value, ApiError> {
        let answer: Answer = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
            .map_err(|cause| format!(r#"Send {{"question": "…", "answer": "…"}} as UTF-8: {cause}"#))
            .map_err(|message| ApiError::bad_request("invalid_answer", message))?;
        let base = self.0.clone();
        let added = tokio::task::spawn_blocking(move || base.add_answer(answer).map_err(|cause| cause.to_string()));
        match added.await.unwrap_or_else(|crash| Err(crash.to_string())) {
            Ok(_) => Ok(json!({"base": self.0.settings.name, "added": true})),
            Err(cause) => {
                let message = format!("The answer was not added: {cause}");
                Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "answer_not_added", message))
            }
        }
    }
}
