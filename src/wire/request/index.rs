//! The one pass over a request body.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Edit;
use super::survey::Survey;
use crate::wire::json::{self, Json, JsonError, Scanner};
use crate::wire::state::StateRef;
use crate::wire::{ApiError, Dialect, Endpoint, TextWeight, Usage};

/// Fields that routing, limits or isolation depend on. Providers disagree on which of two copies wins, and some
/// match names loosely, so each may appear only once and only in this spelling.
const POLICY_FIELDS: &[&str] = &[
    "model",
    "messages",
    "stream",
    "stream_options",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "n_predict",
    "n",
    "best_of",
    "input",
    "prompt",
    "system",
    "instructions",
    "tools",
    "functions",
    "previous_response_id",
    "conversation",
    "store",
    "background",
];

/// The names under which providers take a cap on output.
pub const OUTPUT_CAP_FIELDS: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"];

const MAX_FIELDS: usize = 1024;
const MAX_MODEL_BYTES: usize = 512;

/// What routing and limits need to know about a request.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub model: Arc<str>,
    pub stream: bool,
    /// Whether the client itself asked for a stream's usage chunk.
    pub wants_usage: bool,
    /// The largest of the output caps that were sent, for one answer.
    pub output_cap: Option<u64>,
    /// How many answers the client gets: `n`, for each prompt.
    pub choices: u64,
    /// How many the provider generates, which `best_of` can raise.
    pub generations: u64,
    /// Estimated from sizes.
    pub prompt_tokens: u64,
    /// How many more some models count. It is reserved too, but is no reason to refuse a prompt as too long.
    pub prompt_margin: u64,
    pub has_tools: bool,
    pub has_images: bool,
    /// Whether the history has a place for a reasoning signature or an id of ours. If not, none is searched for.
    pub has_seals: bool,
    /// Whether it asks for a summary of its history, which comes in one piece even on a stream.
    pub compacts: bool,
    pub state_refs: Vec<StateRef>,
}

impl Facts {
    /// Whether content is due long before the answer ends.
    pub fn trickles(&self) -> bool {
        self.stream && !self.compacts
    }
}

#[derive(Clone, Debug)]
pub(super) struct Index {
    pub members: SmallVec<[Member; 6]>,
    pub facts: Facts,
}

/// Where one top-level field is in the body.
#[derive(Clone, Debug)]
pub(super) struct Member {
    /// Without the quotes.
    pub key: Range<usize>,
    pub value: Range<usize>,
}

impl Member {
    pub fn key<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        body.get(self.key.clone()).unwrap_or_default()
    }

    pub fn is_named(&self, body: &[u8], name: &str) -> bool {
        let key = self.key(body);
        if key.contains(&b'\\') {
            return json::unescape(key).is_some_and(|key| key == name);
        }
        key == name.as_bytes()
    }

    pub fn value<'a>(&self, body: &'a [u8]) -> &'a [u8] {
        body.get(self.value.clone()).unwrap_or_default()
    }
}

impl From<JsonError> for ApiError {
    fn from(error: JsonError) -> Self {
        Self::bad_request("invalid_json", format!("The request body has {error}. Send one JSON object."))
    }
}

impl Index {
    pub fn build(endpoint: Endpoint, body: &[u8]) -> Result<Self, ApiError> {
        if simdutf8::basic::from_utf8(body).is_err() {
            return Err(ApiError::bad_request("invalid_json", "The request body is not UTF-8. Send JSON in UTF-8."));
        }
        if body.starts_with("\u{feff}".as_bytes()) {
            let message =
                "The request body starts with a byte-order mark, which JSON forbids. Save it as UTF-8 without one.";
            return Err(ApiError::bad_request("invalid_json", message));
        }
        let mut members = SmallVec::new();
        let mut policy = Policy::default();
        let mut survey = Survey::default();
        let mut weight = TextWeight::default();
        let mut scanner = Scanner::new(body);
        scanner.sequence(b'{', b'}', |scanner| {
            let key_start = scanner.mark().at + 1;
            let key = scanner.key()?;
            let value_start = scanner.mark().at;
            weight += survey.field(scanner, key)?;
            let member = Member { key: key_start..key_start + key.len(), value: value_start..scanner.position() };
            policy.note(endpoint, key, Json::trusted(member.value(body)))?;
            members.push(member);
            if members.len() > MAX_FIELDS {
                let message = format!("The request has more than {MAX_FIELDS} top-level fields. Send fewer.");
                return Err(ApiError::bad_request("too_many_fields", message));
            }
            Ok(())
        })?;
        scanner.end()?;

        let Policy { mut facts, n, best_of, prompts, capped, uncapped, .. } = policy;
        if facts.model.is_empty() {
            return Err(
                ApiError::bad_request("missing_model", "The request names no model. Set `model`.").param("model")
            );
        }
        facts.choices = n.max(1).saturating_mul(prompts.max(1)).min(Usage::MAX_TOKENS);
        facts.generations = best_of.saturating_mul(prompts.max(1)).clamp(facts.choices, Usage::MAX_TOKENS);
        facts.output_cap = facts.output_cap.filter(|_| capped && !uncapped);
        weight += survey.media;
        facts.prompt_tokens = weight.tokens().min(Usage::MAX_TOKENS);
        facts.prompt_margin = weight.margin().min(Usage::MAX_TOKENS);
        (facts.has_images, facts.has_seals) = (survey.has_images, survey.has_seals);
        facts.compacts = survey.compacts;
        facts.state_refs = survey.into_refs()?;
        Ok(Self { members, facts })
    }
}

#[derive(Default)]
struct Policy {
    facts: Facts,
    /// One bit for each of [`POLICY_FIELDS`].
    seen: u32,
    n: u64,
    best_of: u64,
    prompts: u64,
    /// Whether a cap came under a name that this endpoint has. Other names may be ignored, so they can only raise it.
    capped: bool,
    /// Whether a cap was zero or negative, which means "no limit" to some servers.
    uncapped: bool,
}

impl Policy {
    fn note(&mut self, endpoint: Endpoint, key: &[u8], value: Json<'_>) -> Result<(), ApiError> {
        let Some((position, name)) = known_field(key, POLICY_FIELDS)? else { return Ok(()) };
        if self.seen & (1 << position) != 0 {
            return Err(repeated(name));
        }
        self.seen |= 1 << position;
        if value.is_null() {
            return Ok(());
        }
        let wrong =
            |wanted: &str| ApiError::bad_request("invalid_type", format!("`{name}` must be {wanted}.")).param(name);
        let count = || value.as_f64().map(|_| Usage::count(value).unwrap_or(0)).ok_or_else(|| wrong("a number"));
        match name {
            "model" => {
                let model = value.as_str().filter(|model| model.len() <= MAX_MODEL_BYTES);
                self.facts.model =
                    model.ok_or_else(|| wrong(&format!("a string of at most {MAX_MODEL_BYTES} bytes")))?.into();
            }
            "stream" => self.facts.stream = value.as_bool().ok_or_else(|| wrong("true or false"))?,
            "stream_options" if !value.is_object() => return Err(wrong("an object")),
            "stream_options" => self.facts.wants_usage = wants_usage(value)?,
            _ if OUTPUT_CAP_FIELDS.contains(&name) => {
                let cap = count()?;
                self.facts.output_cap = self.facts.output_cap.max(Some(cap));
                self.uncapped |= cap == 0;
                self.capped |= match endpoint {
                    Endpoint::Chat => matches!(name, "max_tokens" | "max_completion_tokens"),
                    _ if endpoint.dialect() == Dialect::Responses => name == "max_output_tokens",
                    _ => name == "max_tokens",
                };
            }
            "n" => self.n = count()?,
            "best_of" => self.best_of = count()?,
            "tools" | "functions" => self.facts.has_tools |= !value.is_blank(),
            "prompt" if endpoint == Endpoint::Completions => {
                self.prompts = value.items().filter(|item| item.is_string() || item.is_array()).count() as u64;
            }
            _ => {}
        }
        Ok(())
    }
}

fn wants_usage(options: Json<'_>) -> Result<bool, ApiError> {
    let mut wanted = None;
    for (key, value) in options.members() {
        if let Some((_, name)) = known_field(key, &["include_usage"])?
            && wanted.replace(value.as_bool() == Some(true)).is_some()
        {
            return Err(repeated(name));
        }
    }
    Ok(wanted == Some(true))
}

/// Finds `key` among `names`, and refuses any other spelling of one of them.
fn known_field(key: &[u8], names: &[&'static str]) -> Result<Option<(usize, &'static str)>, ApiError> {
    if let Some(found) = names.iter().copied().enumerate().find(|(_, name)| name.as_bytes() == key) {
        return Ok(Some(found));
    }
    let decoded = json::unescape(key).unwrap_or_default();
    match names.iter().find(|name| same_field(name, &decoded)) {
        None => Ok(None),
        Some(name) => {
            let written: String = String::from_utf8_lossy(key).chars().take(64).collect();
            let message = format!("The field `{written}` could be read as `{name}`. Spell it exactly `{name}`.");
            Err(ApiError::bad_request("ambiguous_field", message).param(*name))
        }
    }
}

fn repeated(name: &'static str) -> ApiError {
    ApiError::bad_request("ambiguous_field", format!("The field `{name}` appears more than once. Send it once."))
        .param(name)
}

/// Whether a lenient parser could take one name for the other. Go's ignore case, with Unicode's folding of the long
/// s and the Kelvin sign, and some ignore `_` and `-`.
pub(super) fn same_field(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| !matches!(letter, '_' | '-')).map(|letter| match letter {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            _ => letter.to_ascii_lowercase(),
        })
    }
    // Nearly all pairs differ in their first letter.
    let plainly_differ =
        matches!((one.as_bytes(), other.as_bytes()), ([a @ b'a'..=b'z', ..], [b @ b'a'..=b'z', ..]) if a != b);
    !plainly_differ && folded(one).eq(folded(other))
}

/// Whether the body must be indexed again after this edit. Setting `temperature` need not cost a pass.
pub(super) fn bears_on_facts(edit: &Edit) -> bool {
    let structured = edit.value.as_deref().is_some_and(|value| matches!(value.first(), Some(b'{' | b'[')));
    structured || POLICY_FIELDS.iter().any(|name| same_field(name, &edit.field))
}
