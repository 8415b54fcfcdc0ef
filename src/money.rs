//! Amounts of money, in exact arithmetic.

use std::fmt::{self, Display};
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

const MILLION: u128 = 1_000_000;
const PICOS_PER_DOLLAR: u128 = MILLION * MILLION;

/// US dollars, as whole picodollars. A price per million tokens with six decimals is a whole number of those for
/// each token, so no cost is ever rounded. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Usd(u128);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub const fn from_picos(picos: u128) -> Self {
        Self(picos)
    }

    pub const fn picos(self) -> u128 {
        self.0
    }

    /// Whole microdollars, and the picodollars that are left. Stores with 64-bit integers can sum each part by itself.
    pub fn split(self) -> [u64; 2] {
        [u64::try_from(self.0 / MILLION).unwrap_or(u64::MAX), (self.0 % MILLION) as u64]
    }

    pub fn join([micros, picos]: [u64; 2]) -> Self {
        Self(u128::from(micros) * MILLION + u128::from(picos))
    }

    /// To the nearest picodollar. `None` for what is negative, or too large to be meant.
    pub fn from_f64(dollars: f64) -> Option<Self> {
        dollars.to_string().parse().ok()
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / PICOS_PER_DOLLAR as f64
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// `numerator / denominator` of this, to the nearest picodollar.
    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let denominator = u128::from(denominator.max(1));
        Self(self.times(numerator).0.saturating_add(denominator / 2) / denominator)
    }

    /// What is left after paying `other`: never less than nothing.
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Usd {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let number = text.trim().trim_start_matches('$').replace('_', "");
            if number.contains(['e', 'E']) {
                return Self::from_f64(number.parse().ok()?);
            }
            let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
            if whole.len() > 12 || whole.len() + fraction.len() == 0 {
                return None;
            }
            // One digit more than is kept, to round by.
            format!("{whole}{fraction:0<13.13}").parse::<u128>().ok().map(|tenths| Self((tenths + 5) / 10))
        };
        parse().ok_or_else(|| format!("`{text}` is not an amount of US dollars. Write one such as 50 or 0.15."))
    }
}

impl TryFrom<String> for Usd {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// With every decimal that is not a trailing zero, and no currency sign.
impl Display for Usd {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fraction, mut digits) = ((self.0 % PICOS_PER_DOLLAR) as u64, 12);
        write!(out, "{}", self.0 / PICOS_PER_DOLLAR)?;
        if fraction == 0 {
            return Ok(());
        }
        while fraction.is_multiple_of(10) {
            (fraction, digits) = (fraction / 10, digits - 1);
        }
        write!(out, ".{fraction:0digits$}")
    }
}

/// As a JSON number with its exact digits.
impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(Error::custom)?.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_their_digits() {
        for (written, shown) in [
            ("0.60", "0.6"),
            ("$1_000", "1000"),
            (".5", "0.5"),
            ("1.5e-7", "0.00000015"),
            ("0.08333333333333334", "0.083333333333"),
            ("999999999999.000000000001", "999999999999.000000000001"),
        ] {
            let amount: Usd = written.parse().unwrap();
            assert_eq!(serde_json::to_string(&amount).unwrap(), shown);
            assert_eq!(Usd::join(amount.split()), amount);
        }
    }

    #[test]
    fn nonsense_is_no_amount() {
        for written in ["", ".", "-1", "1,5", "1.2.3", "NaN", "inf", "1e400", "五十", "1.五", "1000000000000"] {
            assert!(written.parse::<Usd>().is_err(), "{written}");
        }
    }
}
