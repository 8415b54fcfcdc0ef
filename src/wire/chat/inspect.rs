//! Classifies a chat or completions chunk, or a whole answer, in one pass.

use crate::wire::json::{Json, JsonError, Scanner};
use crate::wire::state::StateId;
use crate::wire::{Class, Reading, TextWeight, Usage};

#[derive(Default)]
struct Seen {
    choices: bool,
    content: bool,
    usage: bool,
    error: bool,
}

pub fn inspect(data: &[u8], reading: &mut Reading) -> Result<Class, JsonError> {
    let mut seen = Seen::default();
    let mut scanner = Scanner::new(data);
    scanner.object(|scanner, key| {
        if key == b"choices" {
            return scanner.if_array(|scanner| choice(scanner, &mut seen, reading));
        }
        let value = Json::next(scanner)?;
        let report = match key {
            b"usage" => Some(value),
            b"x_groq" => value.get("usage"),
            _ => None,
        };
        if let Some(report) = report.filter(|report| report.is_object()) {
            seen.usage = true;
            reading.usage = Usage::from_openai(report).or(reading.usage);
        }
        seen.error |= key == b"error" && !value.is_blank() || key == b"object" && value.raw() == b"\"error\"";
        Ok(())
    })?;
    scanner.end()?;
    Ok(match seen {
        Seen { error: true, .. } => Class::Error,
        Seen { content: true, .. } => Class::Content,
        Seen { usage: true, choices: false, .. } => Class::Usage,
        _ => Class::Opening,
    })
}

fn choice(scanner: &mut Scanner<'_>, seen: &mut Seen, reading: &mut Reading) -> Result<(), JsonError> {
    seen.choices = true;
    scanner.if_object(|scanner, key| match key {
        b"delta" | b"message" => scanner.if_object(|scanner, key| match key {
            b"role" | b"channel" => scanner.value().map(drop),
            _ => output(scanner, seen, reading),
        }),
        b"text" => output(scanner, seen, reading),
        _ => {
            let value = Json::next(scanner)?;
            match key {
                b"error" if !value.is_blank() => seen.error = true,
                b"finish_reason" if value.raw() == b"\"error\"" => seen.error = true,
                // An empty answer is still an answer.
                b"finish_reason" if !value.is_blank() => {
                    seen.content = true;
                    reading.finished_choices += 1;
                }
                _ => {}
            }
            Ok(())
        }
    })
}

/// Any field of a delta that holds something is content, so fields that we do not know are never held back.
fn output(scanner: &mut Scanner<'_>, seen: &mut Seen, reading: &mut Reading) -> Result<(), JsonError> {
    let mark = scanner.mark();
    let value = Json::next(scanner)?;
    if value.is_blank() {
        return Ok(());
    }
    seen.content = true;
    // Gemini signs its calls, and OpenRouter its reasoning details.
    for item in value.items() {
        let signature =
            item.get("signature").or_else(|| item.get("extra_content")?.get("google")?.get("thought_signature"));
        reading
            .issued
            .extend(signature.and_then(Json::as_str).filter(|text| !text.is_empty()).map(|text| StateId::of(&text)));
    }
    let text = match value.is_string() {
        true => scanner.weight_since(mark),
        // The wrapping of a tool-call fragment is many times the size of what the model wrote.
        false => value.items().filter_map(|call| call.get("function")?.get("arguments")).map(Json::weight).sum(),
    };
    reading.output += text.max(TextWeight::of_tokens(1));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_classified() {
        for (chunk, class) in [
            (r#"{"choices":[],"prompt_filter_results":[{}]}"#, Class::Opening),
            (
                r#"{"choices":[{"delta":{"role":"assistant","content":"","tool_calls":[ ]}}],"usage":null}"#,
                Class::Opening,
            ),
            (r#"{"choices":[{"delta":{"reasoning":"hm"}}],"error":null}"#, Class::Content),
            (r#"{"choices":[{"delta":{"content":"\"error\":{}"}}]}"#, Class::Content),
            (r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#, Class::Content),
            (r#"{"choices":[],"usage":{"prompt_tokens":1}}"#, Class::Usage),
            (r#"{"choices":[{"delta":{},"finish_reason":"error"}]}"#, Class::Error),
            (r#"{"error":"overloaded"}"#, Class::Error),
        ] {
            assert_eq!(inspect(chunk.as_bytes(), &mut Reading::default()), Ok(class), "{chunk}");
        }
    }
}
