//! `priority`: whose calls go first when they must wait.

use std::fmt;

use serde::Deserialize;

/// 1 is served first and 5 last, so a greater value is a lower priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "u64")]
pub struct Priority(u8);

impl Priority {
    pub const FIRST: Self = Self(1);
    pub const LOW: Self = Self(4);
    pub const LAST: Self = Self(5);
    pub const ALL: [Self; 5] = [Self(1), Self(2), Self(3), Self(4), Self(5)];

    pub fn get(self) -> u8 {
        self.0
    }

    /// Priorities 1 and 2 may use the share of a provider's window that is kept free of the others.
    pub fn is_urgent(self) -> bool {
        self.0 <= 2
    }
}

impl Default for Priority {
    fn default() -> Self {
        Self(3)
    }
}

impl TryFrom<u64> for Priority {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|priority| u64::from(priority.0) == number);
        known.ok_or_else(|| format!("{number} is not a priority. Give a number from 1 (first) to 5 (last)."))
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
