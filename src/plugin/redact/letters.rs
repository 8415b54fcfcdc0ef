//! Text as the built-in detectors read it: one byte for each character, however it is spelled. `４`, `%40` and a
//! no-break space are `4`, `@` and a space.

/// A letter that is not ASCII, of a script that has spaces between its words.
pub const SPACED: u8 = 1;
/// One of a script such as Chinese, where nothing shows where a word begins.
pub const UNSPACED: u8 = 2;
const OTHER: u8 = 0;

/// The first letter, and its size in bytes.
#[inline]
pub fn first(text: &[u8]) -> Option<(u8, usize)> {
    let bits = |byte: &u8, shift: u32| u32::from(byte & 0x3f) << shift;
    Some(match text {
        [] => return None,
        [b'%', high, low, ..] if let Some(letter) = percent(*high, *low) => (letter, 3),
        [ascii @ b'\t'..0x80, ..] => (*ascii, 1),
        [lead @ 0xc0..0xe0, last, ..] => (fold(bits(lead, 6) | bits(last, 0)), 2),
        [lead @ 0xe0..0xf0, next, last, ..] => (fold(bits(&(lead & 0xf), 12) | bits(next, 6) | bits(last, 0)), 3),
        [0xf0, 0xa0..0xc0, _, _, ..] => (UNSPACED, 4),
        [0xf0..=0xf4, _, _, _, ..] => (OTHER, 4),
        _ => (OTHER, 1),
    })
}

#[inline]
pub fn last(text: &[u8]) -> Option<(u8, usize)> {
    match text {
        [.., b'%', high, low] if let Some(letter) = percent(*high, *low) => Some((letter, 3)),
        _ => first(text.get(text.iter().rposition(|byte| !(0x80..0xc0).contains(byte))?..)?),
    }
}

/// Each letter with its size.
pub fn forward(mut text: &[u8]) -> impl Iterator<Item = (u8, usize)> + Clone {
    std::iter::from_fn(move || first(text).inspect(|(_, size)| text = text.get(*size..).unwrap_or_default()))
}

/// The same, from the end.
pub fn backward(mut text: &[u8]) -> impl Iterator<Item = (u8, usize)> + Clone {
    std::iter::from_fn(move || last(text).inspect(|(_, size)| text = text.get(..text.len() - size).unwrap_or_default()))
}

/// Whether the place between these two is inside an escape such as `%20`.
pub fn splits_escape(before: &[u8], after: &[u8]) -> bool {
    match (before, after) {
        ([.., b'%'], [high, low, ..]) | ([.., b'%', high], [low, ..]) => percent(*high, *low).is_some(),
        _ => false,
    }
}

/// The size of an escape that `text` ends in the middle of.
pub fn unfinished_escape(text: &[u8]) -> usize {
    match text {
        [.., b'%'] => 1,
        [.., b'%', high] if high.is_ascii_hexdigit() => 2,
        _ => 0,
    }
}

/// Nobody encodes ASCII letters, digits or bells, so in `50%13812345678` there is no escape.
fn percent(high: u8, low: u8) -> Option<u8> {
    match (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8 {
        0x80.. => Some(SPACED),
        byte => Some(byte).filter(|byte| byte.is_ascii_punctuation() || matches!(byte, b' ' | b'\t' | b'\n' | b'\r')),
    }
}

fn fold(code: u32) -> u8 {
    match code {
        0x4e00..0xa000 => UNSPACED,
        0xff01..=0xff5e => (code - 0xfee0) as u8,
        0xa0 | 0x2000..=0x200a | 0x202f | 0x205f | 0x3000 => b' ',
        0x2010..=0x2013 | 0x2212 => b'-',
        0x3001..=0x3004 => OTHER,
        // Combining accents, and the scripts of India with their signs.
        0x300..0x370 | 0x900..0x964 | 0x966..0xe00 => SPACED,
        _ if !char::from_u32(code).is_some_and(char::is_alphabetic) => OTHER,
        ..0xe00 | 0x1e00..0x2000 => SPACED,
        _ => UNSPACED,
    }
}
