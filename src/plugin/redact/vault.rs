//! One request's placeholders. The originals live here, in memory, until the request ends, and nowhere else.

use std::collections::HashMap;

use super::detector::Class;
use super::scan::{Found, Setting};
use crate::wire::json::quote;

#[derive(Default)]
pub struct Vault {
    /// By original.
    placeholders: HashMap<String, String>,
    /// Every placeholder in use, with its original if the caller sent that.
    originals: HashMap<String, Option<String>>,
    /// The last number given, by label.
    numbers: HashMap<String, u64>,
}

impl Vault {
    /// Keeps a placeholder that is in the request already from being given a second meaning.
    pub fn reserve(&mut self, placeholder: &str) {
        self.originals.entry(placeholder.to_owned()).or_default();
    }

    /// The same value always gets the same placeholder. Only what the caller has sent can be restored.
    pub fn mask(&mut self, found: &Found<'_>, from_caller: bool) -> Option<String> {
        let (Found { detector, value, .. }, label) = (found, &found.detector.label);
        if detector.class == Class::Placeholder {
            return None;
        }
        if !self.placeholders.contains_key(value) {
            let number = self.numbers.entry(label.clone()).or_default();
            let mut candidates = std::iter::repeat_with(|| {
                *number += 1;
                format!("[{label}_{number}]")
            });
            let placeholder = candidates.find(|candidate| !self.originals.contains_key(candidate))?;
            self.originals.insert(placeholder.clone(), from_caller.then(|| value.clone()));
            self.placeholders.insert(value.clone(), placeholder);
        }
        let placeholder = self.placeholders.get(value)?;
        Some(if found.setting == Setting::JsonNumber { quote(placeholder) } else { placeholder.clone() })
    }

    pub fn restore(&self, found: &Found<'_>) -> Option<String> {
        let original = self.originals.get(&found.value)?.as_ref()?;
        Some(match found.setting {
            Setting::Prose => original.clone(),
            Setting::JsonString => quote(original).strip_prefix('"')?.strip_suffix('"')?.to_owned(),
            Setting::JsonNumber => quote(original),
        })
    }

    pub fn is_callers(&self, value: &str) -> bool {
        self.placeholders
            .get(value)
            .and_then(|placeholder| self.originals.get(placeholder))
            .is_some_and(Option::is_some)
    }
}

/// `source` with the matches replaced, if any is.
pub fn substitute(
    source: &str,
    found: &[Found<'_>],
    mut new: impl FnMut(&Found<'_>) -> Option<String>,
) -> Option<String> {
    let (mut out, mut copied) = (None::<String>, 0);
    for (found, new) in found.iter().filter_map(|found| Some((found, new(found)?))) {
        let out = out.get_or_insert_with(|| String::with_capacity(source.len() + 16));
        out.extend([source.get(copied..found.range.start).unwrap_or_default(), &new]);
        copied = found.range.end;
    }
    out.map(|out| out + source.get(copied..).unwrap_or_default())
}
