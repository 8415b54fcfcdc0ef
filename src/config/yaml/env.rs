//! `${NAME}` and `${NAME:-default}`.

/// Looks a variable up.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

// Braces end a plain value inside `{ }` or `[ ]`, so a reference's braces are hidden from the YAML parser behind
// private-use characters.
const OPEN: &str = "$\u{f8f0}";
const CLOSE: char = '\u{f8f1}';

pub fn hide_references(source: &str) -> String {
    let mut parts = source.split("${");
    let mut hidden = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').filter(|(reference, _)| !reference.contains('\n')) {
            Some((reference, rest)) => hidden.extend([OPEN, reference, &CLOSE.to_string(), rest]),
            None => hidden.extend(["${", part]),
        }
    }
    hidden
}

pub fn has_reference(text: &str) -> bool {
    text.contains(OPEN)
}

/// Replaces the hidden references in one value. `$${` stands for a literal `${`.
pub fn expand(text: &str, environment: Environment<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(OPEN) {
        let (reference, after) = after.split_once(CLOSE).ok_or("a `${` is not closed. Put the value in quotes.")?;
        expanded.push_str(before);
        rest = after;
        if before.ends_with('$') {
            expanded.extend(["{", reference, "}"]);
            continue;
        }
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
        let value =
            environment(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(Into::into));
        expanded += &value.ok_or_else(|| {
            format!("the environment variable {name} is not set. Set it, or give a default: ${{{name}:-default}}")
        })?;
    }
    if rest.contains("${") && !rest.contains("$${") {
        return Err("a `${` is not closed. Write ${NAME}, or $${ for the characters themselves.".into());
    }
    Ok(expanded + rest)
}
