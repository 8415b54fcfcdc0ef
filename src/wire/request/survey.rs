//! Looks inside a request's fields while they are scanned: their size in tokens, images, and provider-side state.

use std::borrow::Cow;

use crate::wire::json::{self, JsonError, Scanner};
use crate::wire::responses::summary;
use crate::wire::shared::Text;
use crate::wire::shared::seal::Seal;
use crate::wire::state::{RefKind, StateId, StateRef};
use crate::wire::{ApiError, TextWeight};

/// Providers scale images down, so the cost hardly depends on the file's size. Claude's come to about 1,600 tokens.
const IMAGE: TextWeight = TextWeight::between(1000, 1600);
/// Audio, PDF files and sealed reasoning, by the length of their base64.
const BASE64_BYTES_PER_TOKEN: usize = 500;
const MAX_STATE_REFS: usize = 10_000;

/// What a value is, going by its key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Text,
    /// Schemas and tools' own data: keys in there are the user's, and mean nothing to the provider.
    Opaque,
    Media,
    /// The items of a Responses `input`.
    Items,
    Stored(&'static str),
    Sealed,
}

#[derive(Default)]
pub(super) struct Survey {
    pub has_images: bool,
    pub has_seals: bool,
    pub compacts: bool,
    refs: Vec<StateRef>,
    /// Kept apart from the text, since an image replaces the weight of its own data and of nothing else.
    pub media: TextWeight,
}

/// The provider-side state that any JSON body mentions.
pub fn state_refs(body: &[u8]) -> Result<Vec<StateRef>, ApiError> {
    let mut survey = Survey::default();
    let mut scanner = Scanner::new(body);
    scanner.object(|scanner, key| survey.field(scanner, key).map(drop))?;
    scanner.end()?;
    survey.into_refs()
}

impl Survey {
    /// Consumes a top-level field's value, and returns what it adds to the prompt.
    pub fn field(&mut self, scanner: &mut Scanner<'_>, key: &[u8]) -> Result<TextWeight, JsonError> {
        let key = folded(key);
        let structured = matches!(scanner.peek(), Some(b'{' | b'['));
        let (role, in_prompt) = match &*key {
            b"input" | b"items" => (Role::Items, true),
            b"files" | b"images" | b"mask" | b"requests" => (Role::Text, false),
            b"messages" | b"tools" | b"prompt" | b"system" | b"instructions" | b"suffix" => (Role::Text, true),
            b"previous_response_id" => (Role::Stored("previous_response_id"), false),
            b"conversation" => (Role::Stored("conversation"), false),
            b"metadata" | b"stream_options" => (Role::Opaque, false),
            other => (
                Some(role_of(other)).filter(|role| matches!(role, Role::Stored(_))).unwrap_or(Role::Opaque),
                structured,
            ),
        };
        let weight = self.value(scanner, role)?;
        Ok(if in_prompt { weight } else { TextWeight::default() })
    }

    pub fn into_refs(self) -> Result<Vec<StateRef>, ApiError> {
        if self.refs.len() > MAX_STATE_REFS {
            let message = format!("The request refers to more than {MAX_STATE_REFS} stored objects. Send fewer.");
            return Err(ApiError::bad_request("too_many_references", message));
        }
        Ok(self.refs)
    }

    fn value(&mut self, scanner: &mut Scanner<'_>, role: Role) -> Result<TextWeight, JsonError> {
        let mark = scanner.mark();
        match (scanner.peek(), role) {
            (Some(b'"'), _) => {
                let text = scanner.string()?;
                match role {
                    Role::Stored(field) => self.note(text, field, RefKind::Stored),
                    Role::Sealed if summary(Text(text)).is_some() => return Ok(scanner.weight_since(mark)),
                    // What a translation wrapped can go to any provider, and is taken out for the wrong one.
                    Role::Sealed if Seal::open(Text(text)).is_some() => {}
                    Role::Sealed => self.note(text, "encrypted_content", RefKind::Sealed),
                    _ => {}
                }
                if role == Role::Sealed || role == Role::Media && is_base64(text) {
                    self.media += TextWeight::of_tokens((text.len() / BASE64_BYTES_PER_TOKEN) as u64);
                    return Ok(TextWeight::default());
                }
                Ok(scanner.weight_since(mark))
            }
            (Some(b'{' | b'['), Role::Opaque) => scanner.value().map(|_| scanner.weight_since(mark)),
            (Some(b'{'), _) => self.object(scanner, role),
            (Some(b'['), _) => {
                let mut weight = TextWeight::default();
                scanner.array(|scanner| self.value(scanner, role).map(|item| weight += item))?;
                Ok(weight)
            }
            // In a prompt, a number is a token id.
            _ => scanner.value().map(|_| TextWeight::of_tokens(1)),
        }
    }

    fn object(&mut self, scanner: &mut Scanner<'_>, role: Role) -> Result<TextWeight, JsonError> {
        let mut weight = TextWeight::of_tokens(2);
        let (first_ref, media_before) = (self.refs.len(), self.media);
        let (mut image, mut reference, mut reasoning, mut sealed, mut whole) = (false, false, false, false, false);
        // An item with neither a type nor a role is a reference, whatever else it has.
        let mut described = false;
        scanner.object(|scanner, key| {
            let key = folded(key);
            let is_string = scanner.peek() == Some(b'"');
            self.has_seals |= key.ends_with(b"signature")
                || matches!((&*key, role), (b"encrypted_content" | b"reasoning_details", _) | (b"id", Role::Items));
            match (&*key, role) {
                (b"type", _) if is_string => {
                    let kind = folded(scanner.string()?);
                    image |= matches!(&*kind, b"image_url" | b"input_image" | b"image");
                    reference |= &*kind == b"item_reference";
                    described = true;
                    self.compacts |= &*kind == b"compaction_trigger";
                    reasoning |= matches!(&*kind, b"reasoning" | b"compaction");
                }
                (b"id", Role::Stored(_)) => weight += self.value(scanner, role)?,
                (b"id", Role::Items) => weight += self.value(scanner, Role::Stored("input[].id"))?,
                (key, _) => {
                    let start = scanner.mark().at;
                    weight += self.value(scanner, role_of(key))?;
                    let filled = scanner.position() - start > "null".len();
                    sealed |= key == b"encrypted_content" && is_string && filled;
                    whole |= filled && !matches!(key, b"type" | b"status");
                    described |= matches!(key, b"role" | b"call_id");
                }
            }
            Ok::<_, JsonError>(())
        })?;
        // An item that brings its own content is not looked up.
        if role == Role::Items && described && whole && !reference && (sealed || !reasoning) {
            let own = self.refs.split_off(first_ref);
            self.refs.extend(own.into_iter().filter(|found| found.field != "input[].id"));
        }
        if image {
            (self.has_images, self.media) = (true, media_before + IMAGE);
        }
        Ok(weight)
    }

    fn note(&mut self, id: &[u8], field: &'static str, kind: RefKind) {
        if !id.is_empty() && id != b"auto" && self.refs.len() <= MAX_STATE_REFS {
            self.refs.push(StateRef { id: StateId::of(&json::unescape(id).unwrap_or_default()), field, kind });
        }
    }
}

fn role_of(key: &[u8]) -> Role {
    match key {
        b"parameters" | b"input_schema" | b"schema" | b"input" | b"arguments" | b"annotations" | b"results" => {
            Role::Opaque
        }
        b"url" | b"data" | b"file_data" | b"image_url" | b"result" | b"signature" => Role::Media,
        b"file_id" | b"file_ids" | b"input_file_id" | b"training_file" | b"validation_file" => Role::Stored("file_id"),
        b"vector_store_ids" => Role::Stored("vector_store_ids"),
        b"container" | b"container_id" => Role::Stored("container"),
        b"encrypted_content" => Role::Sealed,
        _ => Role::Text,
    }
}

fn is_base64(text: &[u8]) -> bool {
    let alphabet = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'\\' | b'-' | b'_');
    text.starts_with(b"data:") || text.get(..128).is_some_and(|start| start.iter().all(alphabet))
}

/// A key as the most lenient provider would read it.
fn folded(key: &[u8]) -> Cow<'_, [u8]> {
    const LONGEST_ESCAPED_KEY: usize = 6 * 24;
    if key.len() > LONGEST_ESCAPED_KEY || key.iter().all(|byte| matches!(byte, b'_' | b'a'..=b'z')) {
        return Cow::Borrowed(key);
    }
    Cow::Owned(json::unescape(key).unwrap_or_default().to_uppercase().to_lowercase().into_bytes())
}
