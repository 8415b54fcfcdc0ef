//! Takes the wanted members out of an object in one pass, whatever their order.

use super::Text;
use crate::wire::Usage;
use crate::wire::json::{Json, JsonError, Scanner};

/// A member that may be missing. `null` counts as missing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Field<'a>(pub Option<Json<'a>>);

impl<'a> Field<'a> {
    pub fn of(value: Json<'a>) -> Self {
        Self(Some(value).filter(|value| !value.is_null()))
    }

    /// Empty unless it is a string.
    pub fn text(self) -> Text<'a> {
        self.0.and_then(Text::of).unwrap_or_default()
    }

    /// A string's bytes, to match against keywords.
    pub fn word(self) -> &'a [u8] {
        self.text().0
    }

    pub fn count(self) -> Option<u64> {
        self.0.and_then(Usage::count)
    }

    pub fn flag(self) -> Option<bool> {
        self.0?.as_bool()
    }

    /// Whether it holds anything but `false` or an empty value.
    pub fn is_set(self) -> bool {
        self.0.is_some_and(|value| !value.is_blank())
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    pub fn get(self, name: &str) -> Self {
        Self(self.0.and_then(|value| value.get(name)))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.0.into_iter().flat_map(Json::items).map(Self::of)
    }

    pub fn scanner(self) -> Scanner<'a> {
        Scanner::new(self.0.map_or(b"null", Json::raw))
    }

    pub fn pick<const N: usize>(self, names: &[&str; N]) -> [Self; N] {
        self.pick_within(names, &[])
    }

    /// See [`gather`] for `wrappers`.
    pub fn pick_within<const N: usize>(self, names: &[&str; N], wrappers: &[&str]) -> [Self; N] {
        self.0.and_then(|_| fields(&mut self.scanner(), names, wrappers).ok()).unwrap_or([Self(None); N])
    }
}

/// Consumes a value, and returns the members called `names`. The members of an object under one of the `wrappers`
/// count as the outer object's, all but `type`. Each other key is offered to `nested`, which says whether it has
/// consumed the value: that is how long values are read without being scanned twice.
#[inline]
pub fn gather<'a, const N: usize, E: From<JsonError>>(
    scanner: &mut Scanner<'a>,
    names: &[&str; N],
    wrappers: &[&str],
    mut nested: impl FnMut(&mut Scanner<'a>, &'a [u8]) -> Result<bool, E>,
) -> Result<[Field<'a>; N], E> {
    let mut found = [Field(None); N];
    if scanner.peek() == Some(b'{') {
        fill(scanner, names, wrappers, &mut nested, &mut found, true)?;
    } else {
        scanner.value()?;
    }
    Ok(found)
}

#[inline]
pub fn fields<'a, const N: usize>(
    scanner: &mut Scanner<'a>,
    names: &[&str; N],
    wrappers: &[&str],
) -> Result<[Field<'a>; N], JsonError> {
    gather(scanner, names, wrappers, |_, _| Ok(false))
}

/// Calls `item` for each item if the next value is an array, and says whether it was.
pub fn each<'a, E: From<JsonError>>(
    scanner: &mut Scanner<'a>,
    item: impl FnMut(&mut Scanner<'a>) -> Result<(), E>,
) -> Result<bool, E> {
    if scanner.peek() != Some(b'[') {
        return Ok(false);
    }
    scanner.array(item).map(|()| true)
}

fn fill<'a, const N: usize, E: From<JsonError>>(
    scanner: &mut Scanner<'a>,
    names: &[&str; N],
    wrappers: &[&str],
    nested: &mut impl FnMut(&mut Scanner<'a>, &'a [u8]) -> Result<bool, E>,
    found: &mut [Field<'a>; N],
    outermost: bool,
) -> Result<(), E> {
    scanner.object(|scanner, key| {
        if scanner.peek() == Some(b'{') && wrappers.iter().any(|wrapper| wrapper.as_bytes() == key) {
            return fill(scanner, names, wrappers, nested, found, false);
        }
        if nested(scanner, key)? {
            return Ok(());
        }
        let value = Json::next(scanner)?;
        if !value.is_null()
            && (outermost || key != b"type")
            && let Some((_, slot)) = names.iter().zip(found.iter_mut()).find(|(name, _)| name.as_bytes() == key)
        {
            *slot = Field(Some(value));
        }
        Ok(())
    })
}

/// Reads a value whose meaning depends on a `type` that may come after it. A failure is kept in `outcome`, for when
/// it turns out to matter, and leaves the value unconsumed.
pub fn attempt<'a, T, E>(
    scanner: &mut Scanner<'a>,
    outcome: &mut Result<T, E>,
    read: impl FnOnce(&mut Scanner<'a>) -> Result<T, E>,
) -> bool {
    let before = scanner.clone();
    *outcome = read(scanner);
    if outcome.is_err() {
        *scanner = before;
    }
    outcome.is_ok()
}
