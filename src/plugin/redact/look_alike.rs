//! Tells a real find from what merely has its shape, by what stands around it. In doubt, it is real.

use smallvec::SmallVec;

use super::detector::BuiltIn;
use super::letters::{self, UNSPACED};

/// How much of a word beside a number is looked at.
const NEIGHBOURS: usize = 8;
const FILES: &[&str] = &[".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"];
const UNSPACED_DOMAINS: &[&str] = &["中国", "中國", "公司", "网络", "网址", "香港", "台湾", "台灣", "한국"];
const COMMON_DOMAINS: &[&str] =
    &[".com", ".net", ".org", ".edu", ".gov", ".io", ".cn", ".hk", ".tw", ".jp", ".kr", ".th"];
const FORGES: &[&str] = &["github.com", "gitlab.", "gitee.com", "bitbucket.", "codeberg.org", "git.", "ssh."];
/// What a quantity follows, and an item of a list does not.
const BEFORE_QUANTITY: &[&str] = &["=", "≈", "\":", " is", " was", " of", "about", "equals", "等于", "约"];

type Letters = SmallVec<[u8; 32]>;

/// Text that a detector's pattern fits.
pub struct Candidate<'a> {
    pub before: &'a [u8],
    pub text: &'a [u8],
    pub after: &'a [u8],
    /// Whether nothing will follow `after`.
    pub complete: bool,
}

impl Candidate<'_> {
    /// `None` if that depends on text that has not come.
    pub fn is_real(&self, kind: BuiltIn) -> Option<bool> {
        let next = letters::first(self.after).map_or(0, |(letter, _)| letter);
        Some(match kind {
            BuiltIn::ApiKey => !self.after.first().is_some_and(u8::is_ascii_alphanumeric),
            BuiltIn::Email => !next.is_ascii_alphabetic() && self.has_mail_domain() && !self.is_git_remote()?,
            _ if next.is_ascii_digit() => false,
            BuiltIn::Card | BuiltIn::ChineseId | BuiltIn::Phone => {
                let number: Letters = letters::forward(self.text).map(|(letter, _)| letter).collect();
                let adds_up = match kind {
                    BuiltIn::Card => passes_luhn(&number),
                    BuiltIn::Phone => !is_series(&number) && !self.is_sum(&number),
                    _ => true,
                };
                adds_up && !self.is_fraction(kind, &number, next) && !self.is_in_hash()?
            }
        })
    }

    fn behind(&self) -> impl Iterator<Item = u8> + Clone {
        letters::backward(self.before).map(|(letter, _)| letter)
    }

    /// Not so `icon@2x.png`.
    fn has_mail_domain(&self) -> bool {
        let ends_in = |list: &[&str]| list.iter().any(|end| self.text.ends_with(end.as_bytes()));
        if matches!(letters::last(self.text), Some((UNSPACED, _))) {
            ends_in(UNSPACED_DOMAINS)
        } else if matches!(letters::first(self.text), Some((UNSPACED, _))) {
            // Chinese puts no space before `@pytest.fixture` or `@ada.lee`, so here the ending must be known.
            let backward = letters::backward(self.text).map(|(letter, _)| letter.to_ascii_lowercase());
            COMMON_DOMAINS.iter().any(|end| backward.clone().take(end.len()).eq(end.bytes().rev()))
        } else {
            !ends_in(FILES)
        }
    }

    /// Such as `git@github.com`, or `git@example.com:shop/site.git`.
    fn is_git_remote(&self) -> Option<bool> {
        const LONGEST_REST: usize = 64;
        let Some(host) = self.text.strip_prefix(b"git@") else { return Some(false) };
        if FORGES.iter().any(|forge| host.starts_with(forge.as_bytes())) {
            return Some(true);
        }
        let is_in_host = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-');
        match self.after.get(self.after.iter().take(LONGEST_REST).take_while(is_in_host).count()..)? {
            [] | [b':'] => self.complete.then_some(false),
            [b':', path, ..] => Some(path.is_ascii_graphic()),
            [next, ..] => Some(*next == b'/'),
        }
    }

    /// Such as `n+1000000007`.
    fn is_sum(&self, number: &[u8]) -> bool {
        number.starts_with(b"+")
            && self.behind().next().is_some_and(|letter| letter.is_ascii_alphabetic())
            && number.iter().filter(|letter| letter.is_ascii_digit()).count() < 11
    }

    /// Digits after a number and a dot are a fraction, unless that number may count the items of a list.
    fn is_fraction(&self, kind: BuiltIn, number: &[u8], next: u8) -> bool {
        let mut behind = letters::backward(self.before);
        let Some((b'.', dot)) = behind.next() else { return false };
        let whole: SmallVec<[_; 16]> = behind.take_while(|(letter, _)| letter.is_ascii_digit()).collect();
        if whole.is_empty() || !number.iter().all(u8::is_ascii_digit) {
            return false;
        }
        let start = self.before.len() - dot - whole.iter().map(|(_, size)| size).sum::<usize>();
        let lead = self.before.get(..start).unwrap_or_default();
        matches!(whole[..], [_, _, _, ..] | [.., (b'0', _)])
            || matches!(next, b'e' | b'E' | b'%')
            || matches!(lead, [.., b'-' | b'+' | b'.' | b'$' | b'[' | b'/'])
            || BEFORE_QUANTITY.iter().any(|word| lead.trim_ascii_end().ends_with(word.as_bytes()))
            || kind == BuiltIn::Card && !has_issuer(number)
    }

    /// Whether it is a part of a hexadecimal word, such as a commit's id or a UUID.
    fn is_in_hash(&self) -> Option<bool> {
        let is_in_word = |letter: &u8| letter.is_ascii_alphanumeric();
        let ahead = letters::forward(self.after).map(|(letter, _)| letter).take(NEIGHBOURS);
        if !self.complete
            && ahead.clone().count() < NEIGHBOURS
            && ahead.clone().all(|letter| letter.is_ascii_hexdigit())
        {
            return None;
        }
        let behind = self.behind().take(NEIGHBOURS).take_while(|letter| is_in_word(letter) || *letter == b'-');
        let ahead = ahead.take_while(is_in_word);
        let touches =
            [behind.clone().next(), ahead.clone().next()].map(|letter| letter.as_ref().is_some_and(is_in_word));
        let mut around = behind.chain(ahead).filter(is_in_word);
        Some(
            touches.contains(&true)
                && around.clone().all(|letter| letter.is_ascii_hexdigit())
                && (touches == [true; 2] || around.any(|letter| letter.is_ascii_digit())),
        )
    }
}

/// Such as `200 300 4000` or `256 512 1024`.
fn is_series(number: &[u8]) -> bool {
    let mut groups = number.rsplit(|letter| *letter == b' ').map(|group| std::str::from_utf8(group).ok()?.parse().ok());
    let [Some(last @ 1000..10_000u32), Some(middle @ 100..1000), Some(first @ 100..1000)] =
        std::array::from_fn(|_| groups.next().flatten())
    else {
        return false;
    };
    !number.starts_with(b"+")
        && ([first, middle, last].iter().all(|group| group % 50 == 0) || (middle, last) == (first * 2, first * 4))
}

fn passes_luhn(number: &[u8]) -> bool {
    let digits = || number.iter().rev().filter(|letter| letter.is_ascii_digit()).map(|digit| u32::from(digit - b'0'));
    let weighted = digits().zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    (13..=19).contains(&digits().count()) && weighted.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// A printed float has 14 to 16 decimals, and one in ten passes the check digit. So at those lengths, the first digits
/// must be those of a network that issues such cards.
fn has_issuer(digits: &[u8]) -> bool {
    match digits.len() {
        14 => matches!(digits, [b'3', b'0' | b'6' | b'8' | b'9', ..]),
        15 => matches!(digits, [b'3', b'4' | b'7', ..]),
        16 => matches!(
            digits,
            [b'2' | b'4', ..] | [b'3', b'5', ..] | [b'5', b'0'..=b'5', ..] | [b'6', b'0' | b'2' | b'4' | b'5', ..]
        ),
        _ => true,
    }
}
