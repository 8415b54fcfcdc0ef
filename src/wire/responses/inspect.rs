//! Classifies a Responses event or a whole response, and notes the provider-side state that it names.

use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::state::StateId;
use crate::wire::{Class, Reading, TextWeight, Usage};

pub fn inspect_event(data: &[u8], reading: &mut Reading) -> Result<Class, JsonError> {
    let (mut kind, mut failed, mut empty_delta) = (&b""[..], false, false);
    let mut scanner = Scanner::new(data);
    scanner.object(|scanner, key| {
        if key == b"response" && scanner.peek() == Some(b'{') {
            failed |= response(scanner, reading)?;
            return Ok(());
        }
        let mark = scanner.mark();
        let value = Json::next(scanner)?;
        match key {
            b"type" => kind = value.raw(),
            b"delta" if value.is_blank() => empty_delta = true,
            b"delta" => reading.output += scanner.weight_since(mark).max(TextWeight::of_tokens(1)),
            b"item" => note_item(value, reading),
            b"error" => failed |= !value.is_blank(),
            _ => {}
        }
        Ok::<_, JsonError>(())
    })?;
    scanner.end()?;
    Ok(match kind {
        _ if failed => Class::Error,
        b"\"error\"" | b"\"response.failed\"" => Class::Error,
        b"\"response.completed\"" | b"\"response.incomplete\"" => Class::End,
        b"\"keepalive\"" | b"\"ping\"" => Class::Filler,
        b"\"response.created\""
        | b"\"response.queued\""
        | b"\"response.in_progress\""
        | b"\"response.output_item.added\""
        | b"\"response.content_part.added\""
        | b"\"response.reasoning_summary_part.added\"" => Class::Opening,
        _ if empty_delta => Class::Opening,
        _ => Class::Content,
    })
}

pub fn inspect_whole(body: &[u8], reading: &mut Reading) -> Result<Class, JsonError> {
    let mut scanner = Scanner::new(body);
    let failed = response(&mut scanner, reading)?;
    scanner.end()?;
    Ok(if failed { Class::Error } else { Class::End })
}

/// Reads a response object, and says whether it has failed.
fn response(scanner: &mut Scanner<'_>, reading: &mut Reading) -> Result<bool, JsonError> {
    let mut failed = false;
    scanner.object(|scanner, key| {
        let mark = scanner.mark();
        let value = Json::next(scanner)?;
        match key {
            b"id" => note(value, reading),
            b"usage" => reading.usage = Usage::from_openai(value).or(reading.usage),
            b"error" => failed |= !value.is_blank(),
            b"status" => failed |= value.raw() == b"\"failed\"",
            b"output" if !value.is_blank() => {
                if reading.output == TextWeight::default() {
                    reading.output = scanner.weight_since(mark);
                }
                value.items().for_each(|item| note_item(item, reading));
            }
            _ => {}
        }
        Ok::<_, JsonError>(())
    })?;
    Ok(failed)
}

fn note_item(item: Json<'_>, reading: &mut Reading) {
    for (key, value) in item.members() {
        if matches!(key, b"id" | b"encrypted_content" | b"container_id") {
            note(value, reading);
        }
    }
}

fn note(id: Json<'_>, reading: &mut Reading) {
    reading.issued.extend(id.as_str().filter(|id| !id.is_empty()).map(|id| StateId::of(&id)));
}
