//! The ledger: usage and cost.

mod row;

pub use row::{Account, BudgetClaim, Period, Row, Series, Totals};
