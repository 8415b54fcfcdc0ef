//! LiteLLM's `provider/` prefixes, with the URL and key variable that each implies.

use crate::config::ProviderKind::{self, Anthropic, Azure, Bedrock, Gemini, OpenAi};

#[derive(Clone, Copy)]
pub struct Vendor {
    pub prefix: &'static str,
    pub kind: ProviderKind,
    /// None where the kind implies it, or where only the user can know it.
    pub url: Option<&'static str>,
    /// None for a server that usually has no key.
    pub key_variable: Option<&'static str>,
}

/// Prefix, URL and key variable. An empty text means that there is none.
const OPENAI_COMPATIBLE: &[(&str, &str, &str)] = &[
    ("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("ai21", "https://api.ai21.com/studio/v1", "AI21_API_KEY"),
    ("azure_ai", "", "AZURE_AI_API_KEY"),
    ("baseten", "https://inference.baseten.co/v1", "BASETEN_API_KEY"),
    ("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    ("codestral", "https://codestral.mistral.ai/v1", "CODESTRAL_API_KEY"),
    ("cohere", "https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    ("dashscope", "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    ("databricks", "", "DATABRICKS_API_KEY"),
    ("deepinfra", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"),
    ("deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    ("featherless_ai", "https://api.featherless.ai/v1", "FEATHERLESS_AI_API_KEY"),
    ("fireworks_ai", "https://api.fireworks.ai/inference/v1", "FIREWORKS_AI_API_KEY"),
    ("friendliai", "https://api.friendli.ai/serverless/v1", "FRIENDLI_TOKEN"),
    ("github", "https://models.inference.ai.azure.com", "GITHUB_API_KEY"),
    ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    ("hosted_vllm", "", ""),
    ("huggingface", "https://router.huggingface.co/v1", "HF_TOKEN"),
    ("hyperbolic", "https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    ("jina_ai", "https://api.jina.ai/v1", "JINA_AI_API_KEY"),
    ("litellm_proxy", "", "LITELLM_PROXY_API_KEY"),
    ("llamafile", "http://127.0.0.1:8080/v1", ""),
    ("lm_studio", "", ""),
    ("meta_llama", "https://api.llama.com/compat/v1", "LLAMA_API_KEY"),
    ("minimax", "https://api.minimax.io/v1", "MINIMAX_API_KEY"),
    ("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    ("moonshot", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    ("nebius", "https://api.studio.nebius.ai/v1", "NEBIUS_API_KEY"),
    ("novita", "https://api.novita.ai/v3/openai", "NOVITA_API_KEY"),
    ("nvidia_nim", "https://integrate.api.nvidia.com/v1", "NVIDIA_NIM_API_KEY"),
    ("ollama", "http://localhost:11434", ""),
    ("openai_like", "", ""),
    ("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ("perplexity", "https://api.perplexity.ai", "PERPLEXITYAI_API_KEY"),
    ("sambanova", "https://api.sambanova.ai/v1", "SAMBANOVA_API_KEY"),
    ("together_ai", "https://api.together.ai/v1", "TOGETHERAI_API_KEY"),
    ("vercel_ai_gateway", "https://ai-gateway.vercel.sh/v1", "VERCEL_AI_GATEWAY_API_KEY"),
    ("volcengine", "https://ark.cn-beijing.volces.com/api/v3", "VOLCENGINE_API_KEY"),
    ("voyage", "https://api.voyageai.com/v1", "VOYAGE_API_KEY"),
    ("wandb", "https://api.inference.wandb.ai/v1", "WANDB_API_KEY"),
    ("xai", "https://api.x.ai/v1", "XAI_API_KEY"),
    ("zai", "https://api.z.ai/api/paas/v4", "ZAI_API_KEY"),
];

/// The models whose vendor LiteLLM knows without a prefix.
pub const FAMILIES: &[(&str, &[&str])] = &[
    ("openai", &["gpt-*", "chatgpt-*", "o1*", "o3*", "o4*", "text-embedding-*", "ft:gpt-*"]),
    ("anthropic", &["claude-*"]),
    ("bedrock", &["*anthropic.claude*", "*amazon.nova*", "*amazon.titan*", "*meta.llama*"]),
];

impl Vendor {
    pub fn named(prefix: &str) -> Option<Self> {
        let native = |prefix, kind, key_variable| Some(Self { prefix, kind, url: None, key_variable });
        let prefix = match prefix {
            "anthropic" => return native("anthropic", Anthropic, Some("ANTHROPIC_API_KEY")),
            "azure" | "azure_text" => return native("azure", Azure, Some("AZURE_API_KEY")),
            "bedrock" | "bedrock_converse" => return native("bedrock", Bedrock, None),
            "gemini" => return native("gemini", Gemini, Some("GEMINI_API_KEY")),
            "custom_openai" | "aiohttp_openai" | "text-completion-openai" => "openai",
            other => other.trim_end_matches("_chat"),
        };
        let &(prefix, url, key) = OPENAI_COMPATIBLE.iter().find(|(name, ..)| *name == prefix)?;
        let given = |text: &'static str| Some(text).filter(|text| !text.is_empty());
        Some(Self { prefix, kind: OpenAi, url: given(url), key_variable: given(key) })
    }

    /// The vendor of LiteLLM's `model`, and the rest of the name.
    pub fn of<'a>(model: &'a str, stated: Option<&str>) -> Option<(Self, &'a str)> {
        if let Some(stated) = stated {
            return Some((Self::named(stated)?, model.strip_prefix(&format!("{stated}/")).unwrap_or(model)));
        }
        if let Some((prefix, rest)) = model.split_once('/') {
            return Some((Self::named(prefix)?, rest));
        }
        let fits = |glob: &&str| wildmatch::WildMatch::new(glob).matches(model);
        let (prefix, _) = FAMILIES.iter().find(|(_, globs)| globs.iter().any(fits))?;
        Some((Self::named(prefix)?, model))
    }

    /// The name that the provider knows, without the hints that only LiteLLM reads.
    pub fn model(&self, name: &str) -> String {
        let hints: &[&str] = match self.prefix {
            "bedrock" => &["converse/", "invoke/"],
            "azure" => &["responses/", "o_series/", "gpt5_series/"],
            "openai" => &["responses/"],
            "fireworks_ai" if !name.contains(['/', '*']) => return format!("accounts/fireworks/models/{name}"),
            _ => &[],
        };
        hints.iter().find_map(|hint| name.strip_prefix(hint)).unwrap_or(name).to_owned()
    }

    /// Our base URL for an `api_base`. LiteLLM adds `/v1` for some vendors, and so does this.
    pub fn base_url(&self, written: &str) -> String {
        let (path, query) = written.split_at(written.find('?').unwrap_or(written.len()));
        let path = path.trim_end_matches('/');
        let endpoints = ["/chat/completions", "/completions", "/embeddings", "/messages", "/responses", "/api/chat"];
        let path = endpoints.iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
        let added = match self.prefix {
            _ if path.ends_with("/v1") => "",
            "ollama" => "/v1",
            "anthropic" | "mistral" if !path.ends_with('}') => "/v1",
            "azure_ai" if path.ends_with(".services.ai.azure.com") => "/models",
            _ => "",
        };
        format!("{path}{added}{query}")
    }

    pub fn quirks(&self) -> Option<&'static str> {
        match self.prefix {
            "hosted_vllm" => Some("vllm"),
            "ollama" => Some("ollama"),
            "llamafile" => Some("llamacpp"),
            _ => None,
        }
    }
}
