//! How the providers that speak OpenAI's dialects differ from one another.

pub use super::shared::names::CallIds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quirks {
    pub name: &'static str,
    /// Domains that choose these quirks when none are named.
    pub domains: &'static [&'static str],
    /// It has no Responses API.
    pub chat_only: bool,
    /// The chat field for the output limit.
    pub max_tokens_field: &'static str,
    /// It refuses or ignores `max_completion_tokens`.
    pub only_max_tokens: bool,
    /// The lowest `max_output_tokens` that it accepts.
    pub min_output_tokens: u64,
    /// It accepts `stream_options.include_usage`.
    pub include_usage: bool,
    pub call_ids: CallIds,
    pub reasoning: Replay,
    /// It wants Gemini's signature on the first call of each turn.
    pub thought_signatures: bool,
    pub effort: EffortField,
    pub seed_field: &'static str,
    pub top_k: bool,
    pub json_schema: bool,
    pub documents: bool,
    /// It continues a last message from the assistant.
    pub prefill: bool,
    /// It takes system messages after the first message. Many chat templates do not.
    pub late_system: bool,
    /// It takes Anthropic's `cache_control` on content parts.
    pub cache_control: bool,
    /// It takes `user`, `prompt_cache_key` and `verbosity`.
    pub openai_hints: bool,
    /// Its `insufficient_quota` is a throttle, not an empty account.
    pub quota_is_throttle: bool,
    /// Chat fields that it refuses, and that do not change the answer.
    pub refused_fields: &'static [&'static str],
}

/// How earlier reasoning goes back in a chat request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// It has no use for it.
    Never,
    /// It refuses a message that holds any.
    Refused,
    /// In this field, if it was the provider's own.
    In(&'static str),
    /// In `reasoning_content`, which every turn with tool calls must have.
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffortField {
    Absent,
    /// `reasoning_effort`.
    Flat,
    /// `reasoning.effort`.
    Nested,
}

const OPENAI: Quirks = Quirks {
    name: "openai",
    domains: &["openai.com"],
    max_tokens_field: "max_completion_tokens",
    min_output_tokens: 16,
    call_ids: CallIds::Short,
    reasoning: Replay::Never,
    late_system: true,
    openai_hints: true,
    ..Quirks::GENERIC
};

static KNOWN: &[Quirks] = &[
    Quirks::GENERIC,
    OPENAI,
    Quirks::AZURE,
    Quirks {
        name: "azure-foundry",
        domains: &["models.ai.azure.com"],
        chat_only: true,
        include_usage: false,
        call_ids: CallIds::Short,
        ..Quirks::GENERIC
    },
    Quirks {
        name: "deepseek",
        domains: &["deepseek.com"],
        only_max_tokens: true,
        reasoning: Replay::Required,
        json_schema: false,
        documents: false,
        ..Quirks::GENERIC
    },
    Quirks {
        name: "qwen",
        domains: &["aliyuncs.com"],
        effort: EffortField::Absent,
        top_k: true,
        documents: false,
        cache_control: true,
        quota_is_throttle: true,
        ..Quirks::GENERIC
    },
    Quirks {
        name: "mistral",
        domains: &["mistral.ai"],
        chat_only: true,
        only_max_tokens: true,
        include_usage: false,
        call_ids: CallIds::NineAlphanumerics,
        reasoning: Replay::Refused,
        effort: EffortField::Absent,
        seed_field: "random_seed",
        documents: false,
        refused_fields: &["store", "stream_options", "user"],
        ..Quirks::GENERIC
    },
    Quirks {
        name: "groq",
        domains: &["groq.com"],
        max_tokens_field: "max_completion_tokens",
        reasoning: Replay::Refused,
        documents: false,
        prefill: true,
        late_system: true,
        ..Quirks::GENERIC
    },
    Quirks {
        name: "openrouter",
        domains: &["openrouter.ai"],
        reasoning: Replay::In("reasoning"),
        effort: EffortField::Nested,
        top_k: true,
        prefill: true,
        late_system: true,
        cache_control: true,
        ..Quirks::GENERIC
    },
    Quirks {
        name: "gemini",
        domains: &["generativelanguage.googleapis.com"],
        chat_only: true,
        reasoning: Replay::Never,
        thought_signatures: true,
        refused_fields: &["store"],
        ..Quirks::GENERIC
    },
    Quirks { name: "vllm", reasoning: Replay::In("reasoning"), top_k: true, documents: false, ..Quirks::GENERIC },
    Quirks {
        name: "ollama",
        domains: &["ollama.com"],
        only_max_tokens: true,
        reasoning: Replay::In("reasoning"),
        documents: false,
        ..Quirks::GENERIC
    },
    Quirks { name: "llamacpp", top_k: true, documents: false, prefill: true, ..Quirks::GENERIC },
];

impl Quirks {
    /// What most compatible servers accept.
    pub const GENERIC: Self = Self {
        name: "generic",
        domains: &[],
        chat_only: false,
        max_tokens_field: "max_tokens",
        only_max_tokens: false,
        min_output_tokens: 1,
        include_usage: true,
        call_ids: CallIds::Any,
        reasoning: Replay::In("reasoning_content"),
        thought_signatures: false,
        effort: EffortField::Flat,
        seed_field: "seed",
        top_k: false,
        json_schema: true,
        documents: true,
        prefill: false,
        late_system: false,
        cache_control: false,
        openai_hints: false,
        quota_is_throttle: false,
        refused_fields: &[],
    };

    pub const AZURE: Self = Self { name: "azure", domains: &["azure.com", "azure.us", "azure.cn"], ..OPENAI };

    pub fn names() -> impl Iterator<Item = &'static str> {
        KNOWN.iter().map(|quirks| quirks.name)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|quirks| quirks.name == name)
    }

    /// The quirks of the longest known domain that holds `host`.
    pub fn for_host(host: &str) -> &'static Self {
        let holds = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        let all = KNOWN.iter().flat_map(|quirks| quirks.domains.iter().map(move |domain| (domain, quirks)));
        let best = all.filter(|(domain, _)| holds(domain)).max_by_key(|(domain, _)| domain.len());
        best.map_or(&Self::GENERIC, |(_, quirks)| quirks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_choose_quirks_by_whole_labels() {
        for (host, name) in [
            ("api.mistral.ai", "mistral"),
            ("openrouter.ai", "openrouter"),
            ("shop.openai.azure.com", "azure"),
            ("phi.eastus.models.ai.azure.com", "azure-foundry"),
            ("notopenai.com", "generic"),
        ] {
            assert_eq!(Quirks::for_host(host).name, name);
        }
    }
}
