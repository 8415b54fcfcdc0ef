//! What a provider's `kind` implies: its URL when none is given, and the settings that suit it.

use serde::Deserialize;

use super::yaml::Environment;
use super::{ConfigError, List, ProviderConfig, ProviderUrl, Secret};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProviderKind {
    #[default]
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
    Bedrock,
}

/// One of OpenAI's two APIs for generating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Chat,
    Responses,
}

/// An AWS access key, for signing.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsCredentials {
    pub access_key_id: Secret,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}

impl ProviderKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Azure => "azure",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Bedrock => "bedrock",
        }
    }
}

impl ProviderConfig {
    pub fn kind(&self) -> ProviderKind {
        let at_anthropic = self.url.first().is_some_and(|url| url.expose().host_str() == Some("api.anthropic.com"));
        self.kind.unwrap_or(if at_anthropic { ProviderKind::Anthropic } else { ProviderKind::OpenAi })
    }

    /// Fills in what the kind implies, and refuses settings that belong to another.
    pub(super) fn complete(&mut self, environment: Environment<'_>) -> Result<(), ConfigError> {
        use ProviderKind::{Anthropic, Azure, Bedrock, OpenAi};
        let kind = self.kind();
        let limited: [(_, _, &[_]); 6] = [
            ("api", self.api.is_some(), &[OpenAi, Azure]),
            ("quirks", self.quirks.is_some(), &[OpenAi, Azure]),
            ("api_version", self.api_version.is_some(), &[Azure]),
            ("region", self.region.is_some(), &[Bedrock]),
            ("aws", self.aws.is_some(), &[Bedrock]),
            ("default_max_tokens", self.default_max_tokens.is_some(), &[Anthropic, Bedrock]),
        ];
        if let Some((key, ..)) = limited.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind)) {
            let message = format!("`{key}` means nothing for the kind `{}`. Remove it, or set `kind`.", kind.name());
            return Err(self.place.error(message));
        }
        if kind == Bedrock {
            self.complete_bedrock(environment).map_err(|problem| self.place.error(problem))?;
        }
        if self.url.is_empty() {
            self.url = List(vec![self.default_url().map_err(|problem| self.place.error(problem))?]);
        }
        self.url.0.iter_mut().for_each(|url| url.complete(kind, self.api_version.as_deref()));
        if self.api == Some(Api::Responses) && kind == Azure && self.url.iter().any(ProviderUrl::names_a_deployment) {
            return Err(self.place.error("a deployment's URL has no Responses API. End the URL in /openai/v1."));
        }
        Ok(())
    }

    /// There is none without a stated kind: a forgotten `url` must not send another vendor's key to OpenAI.
    fn default_url(&self) -> Result<ProviderUrl, &'static str> {
        match (self.kind, &self.region) {
            (Some(ProviderKind::OpenAi), _) if self.quirks.is_none() => "https://api.openai.com/v1".to_owned(),
            (Some(ProviderKind::Anthropic), _) => "https://api.anthropic.com/v1".to_owned(),
            (Some(ProviderKind::Gemini), _) => "https://generativelanguage.googleapis.com/v1beta".to_owned(),
            (Some(ProviderKind::Bedrock), Some(region)) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (Some(ProviderKind::Azure), _) => {
                return Err("this provider has no `url`. Add its endpoint, such as https://NAME.openai.azure.com");
            }
            _ => return Err("this provider has no `url`. Add its base URL, such as https://api.openai.com/v1"),
        }
        .try_into()
    }

    /// The environment's credentials are used only with a region, so that they never go to just any `url`.
    fn complete_bedrock(&mut self, environment: Environment<'_>) -> Result<(), String> {
        let variable = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let secret = |name: &str| {
            let secret = variable(name).map(|value| Secret::new(&value));
            secret.transpose().map_err(|problem| format!("in {name}, {problem}"))
        };
        if self.key.is_some() && self.aws.is_some() {
            return Err("both `key` and `aws` are set. Keep one of them.".into());
        }
        if self.url.is_empty() || self.aws.is_some() {
            let region =
                self.region.take().or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
            self.region = Some(region.ok_or("this provider has no `region`. Add one, such as us-east-1.")?);
        }
        let Some(region) = &self.region else { return Ok(()) };
        if region.is_empty() || !region.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            return Err(format!("`{region}` is not an AWS region. Write one such as us-east-1."));
        }
        if self.key.is_some() || self.aws.is_some() {
            return Ok(());
        }
        match (secret("AWS_BEARER_TOKEN_BEDROCK")?, secret("AWS_ACCESS_KEY_ID")?, secret("AWS_SECRET_ACCESS_KEY")?) {
            (Some(key), ..) => self.key = Some(key),
            (None, Some(access_key_id), Some(secret_access_key)) => {
                let session_token = secret("AWS_SESSION_TOKEN")?;
                self.aws = Some(AwsCredentials { access_key_id, secret_access_key, session_token });
            }
            _ => {
                return Err("this provider has no credentials. Add `key` or `aws`, or set AWS_ACCESS_KEY_ID and \
                            AWS_SECRET_ACCESS_KEY."
                    .into());
            }
        }
        Ok(())
    }
}
