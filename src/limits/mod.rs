//! Limits on requests, tokens and concurrency.

mod bucket;
mod budget;
mod budget_rules;
mod end_user;
mod hold;
mod limiter;
mod line;
mod price;
mod price_book;
mod price_list;
mod provider;
mod queue;
mod refusal;
mod succession;
mod tenant;

pub use budget::{Budget, BudgetClaims, Budgets, Purse, TenantBudgets};
pub use budget_rules::{Cap, Detour, SpendingRules, check_prices};
pub use hold::Hold;
pub use limiter::{Claim, Limiter, Need};
pub use line::Shortfall;
pub use price::Price;
pub use price_book::PriceBook;
pub use provider::{ProviderLimiter, Signal, Ticket};
pub use queue::{Queue, Restriction};
pub use refusal::{Cause, Refusal};
pub use succession::{Heir, Operation, QuotaId, Quotas};
pub use tenant::{Admitted, Allowance, TenantLimits};
