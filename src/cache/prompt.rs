//! Finds what the user last said, in any dialect.

use smallvec::SmallVec;

use crate::wire::json::{Json, Scanner};
use crate::wire::{Endpoint, Request};

#[derive(Default)]
pub struct Prompt<'a> {
    /// The texts of the last user message, as JSON strings.
    pub texts: SmallVec<[Json<'a>; 1]>,
    /// Whether the request ends with that message, and the message is a single text.
    alone: bool,
}

impl<'a> Prompt<'a> {
    pub fn of(request: &'a Request) -> Self {
        let field = match request.endpoint() {
            Endpoint::Chat | Endpoint::Messages => "messages",
            Endpoint::Responses => "input",
            Endpoint::Completions => "prompt",
            Endpoint::Embeddings | Endpoint::CountTokens | Endpoint::Compact | Endpoint::Rerank => {
                return Self::default();
            }
        };
        let Some(turns) = request.get(field) else { return Self::default() };
        if turns.is_string() || request.endpoint() == Endpoint::Completions {
            return Self::from_content(turns);
        }
        let said = user_contents(turns);
        let mut latest_first = said.iter().rev().map(|content| content.map(Self::from_content)).enumerate();
        let latest = latest_first.find_map(|(later_turns, prompt)| {
            prompt.filter(|prompt| !prompt.texts.is_empty()).map(|prompt| (later_turns, prompt))
        });
        latest.map_or_else(Self::default, |(later_turns, prompt)| Self {
            alone: prompt.alone && later_turns == 0,
            ..prompt
        })
    }

    fn from_content(content: Json<'a>) -> Self {
        if content.is_string() {
            return Self { texts: SmallVec::from_elem(content, 1), alone: true };
        }
        let text = |part: Json<'a>| Some(part.get("text").unwrap_or(part)).filter(|text| text.is_string());
        let texts: SmallVec<_> = content.items().filter_map(text).collect();
        Self { alone: texts.len() == 1 && content.items().nth(1).is_none(), texts }
    }

    /// The one text that may be worded differently. A turn with tool results or images has none.
    pub fn question(&self) -> Option<Json<'a>> {
        self.texts.first().copied().filter(|_| self.alone)
    }
}

/// For each turn, its content if it is the user's. One pass, since the turns are most of a request.
fn user_contents(turns: Json<'_>) -> SmallVec<[Option<Json<'_>>; 8]> {
    let mut contents = SmallVec::new();
    let scanned = Scanner::new(turns.raw()).if_array(|scanner| {
        let (mut from_user, mut content) = (false, None);
        scanner.if_object(|scanner, name| {
            let value = Json::next(scanner)?;
            match name {
                b"role" => from_user = value.raw() == br#""user""#,
                b"content" => content = Some(value),
                _ => {}
            }
            Ok(())
        })?;
        contents.push(content.filter(|_| from_user));
        Ok(())
    });
    scanned.map(|()| contents).unwrap_or_default()
}
