//! Finds the end of a JSON string, checking it on the way. Most of a prompt's bytes pass through here.

use wide::u8x16;

const BLOCK: usize = 64;

/// The inside of a string.
#[derive(Default)]
pub struct Extent {
    pub length: usize,
    pub non_ascii: usize,
    pub unicode_escapes: usize,
}

/// `text` starts just after the opening quote. An error is the offset of the first bad byte.
#[inline]
pub fn measure(text: &[u8]) -> Result<Extent, usize> {
    // Keys and most values are short and plain.
    if let Some(start) = text.first_chunk().copied().map(u8x16::from_array) {
        let special = equal(start, b'"') | equal(start, b'\\') | control(start) | start;
        let length = special.to_bitmask().trailing_zeros() as usize;
        if length < 16 && text.get(length) == Some(&b'"') {
            return Ok(Extent { length, ..Extent::default() });
        }
    }
    measure_long(text)
}

/// Works on one bit per byte, so that the common escapes cost no branch.
fn measure_long(text: &[u8]) -> Result<Extent, usize> {
    let (mut extent, mut first_is_escaped, mut digits_due) = (Extent::default(), 0, 0);
    // Base64 stays in this loop. In prose, asking again after the first escape costs more than it saves.
    while Block::load(text.get(extent.length..).unwrap_or_default()).is_plain() {
        extent.length += BLOCK;
    }
    loop {
        let rest = text.get(extent.length..).unwrap_or_default();
        let block = Block::load(rest);
        let (quotes, backslashes) = (block.bits(|lane| equal(lane, b'"')), block.bits(|lane| equal(lane, b'\\')));
        let escaped = escaped_bytes(backslashes, &mut first_is_escaped);
        let stops = quotes & !escaped | block.bits(control);
        let inside = stops.wrapping_sub(1) & !stops;
        extent.non_ascii += (block.bits(|lane| lane) & inside).count_ones() as usize;

        let mut unchecked = escaped & inside & !(quotes | backslashes | block.bits(|lane| equal(lane, b'n')));
        if unchecked | digits_due != 0 {
            // Python writes all Chinese as `\u` escapes. The digits of the last may run into the next block.
            let unicode = unchecked & block.bits(|lane| equal(lane, b'u'));
            let digits = (1..=4).fold(0, |digits, offset| digits | u128::from(unicode) << offset);
            let wrong = (digits as u64 | digits_due) & !block.bits(hexadecimal);
            if wrong != 0 {
                return Err(extent.length + wrong.trailing_zeros() as usize);
            }
            extent.unicode_escapes += unicode.count_ones() as usize;
            (unchecked, digits_due) = (unchecked & !unicode, (digits >> BLOCK) as u64);
        }
        while unchecked != 0 {
            let at = unchecked.trailing_zeros() as usize;
            if !matches!(rest.get(at), Some(b't' | b'r' | b'/' | b'b' | b'f')) {
                return Err(extent.length + at);
            }
            unchecked &= unchecked - 1;
        }
        if stops != 0 {
            extent.length += stops.trailing_zeros() as usize;
            return if text.get(extent.length) == Some(&b'"') { Ok(extent) } else { Err(extent.length) };
        }
        extent.length += BLOCK;
    }
}

/// The bytes that follow a backslash which is not itself escaped. In a run of backslashes every second one escapes;
/// the subtraction flips the alternating pattern for exactly those runs that start on an odd bit.
#[inline]
fn escaped_bytes(backslashes: u64, first_is_escaped: &mut u64) -> u64 {
    const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let runs = backslashes & !*first_is_escaped;
    let escaping_or_run_end = (runs << 1 | ODD_BITS).wrapping_sub(runs) ^ ODD_BITS;
    let escaped = escaping_or_run_end ^ (backslashes | *first_is_escaped);
    *first_is_escaped = (escaping_or_run_end & backslashes) >> 63;
    escaped
}

struct Block([u8x16; 4]);

impl Block {
    /// Past the end of the input it holds zeros, which end a string as an error.
    #[inline]
    fn load(rest: &[u8]) -> Self {
        let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let (lanes, _) = bytes.as_chunks();
        Self(std::array::from_fn(|lane| u8x16::from_array(lanes[lane])))
    }

    /// Whether it is ASCII with no quote, backslash or control character.
    #[inline]
    fn is_plain(&self) -> bool {
        let odd = |lane: u8x16| equal(lane, b'"') | equal(lane, b'\\') | control(lane) | lane;
        self.0.iter().fold(u8x16::splat(0), |found, lane| found | odd(*lane)).to_bitmask() == 0
    }

    /// The top bit of each byte of what `test` gives.
    #[inline]
    fn bits(&self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        self.0.iter().rev().fold(0, |bits, lane| bits << 16 | u64::from(test(*lane).to_bitmask()))
    }
}

#[inline]
fn equal(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline]
fn control(lane: u8x16) -> u8x16 {
    within(lane, 0, 0x1f)
}

#[inline]
fn hexadecimal(lane: u8x16) -> u8x16 {
    within(lane, b'0', b'9') | within(lane | u8x16::splat(0x20), b'a', b'f')
}

#[inline]
pub(super) fn within(lane: u8x16, first: u8, last: u8) -> u8x16 {
    let offset = lane - u8x16::splat(first);
    offset.min(u8x16::splat(last - first)).simd_eq(offset)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn agrees_with_serde_across_blocks(
            parts in prop::collection::vec(prop_oneof![
                30 => r#"[a-z ]{0,20}|[a-z]{60,70}|(\\\\){1,40}|\\"|\\n|\\t|(\\u[0-9a-fA-F]{4}){1,14}|京"#,
                1 => r#"\\|\\x|\\u12|\\u[/0:@G`g]{4}|\\u000\\u0000|\n|""#,
            ], 0..20),
        ) {
            let text = format!("\"{}\" and more", parts.concat());
            let mut values = serde_json::Deserializer::from_str(&text).into_iter::<serde::de::IgnoredAny>();
            let expected = values.next().unwrap().ok().map(|_| values.byte_offset() - 2);
            let extent = measure(&text.as_bytes()[1..]).ok();
            prop_assert_eq!(extent.as_ref().map(|extent| extent.length), expected);
            if let Some(extent) = extent {
                prop_assert_eq!(extent.non_ascii, text[1..=extent.length].matches('京').count() * 3);
                prop_assert_eq!(extent.unicode_escapes, text[1..=extent.length].replace(r"\\", "").matches(r"\u").count());
            }
        }
    }
}
