//! Limits for each end user of one tenant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;

use super::Limiter;
use super::succession::{Bequest, Heir, QuotaId};
use crate::config::EndUserLimits;
use crate::wire::state::StateId;
use crate::wire::{ApiError, Request};

static HEADER: HeaderName = HeaderName::from_static("x-tokenweir-user");
const MAX_NAME: usize = 512;
const MAX_USERS: usize = 100_000;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub struct EndUsers {
    pub limits: EndUserLimits,
    pub(super) owner: Arc<str>,
    /// How long the request rate takes to fill up from nothing.
    refill: Duration,
    capacity: usize,
    table: Mutex<Table>,
}

struct Table {
    /// By a digest of their names, with when each was last asked for.
    users: HashMap<u64, (Arc<Limiter>, Instant)>,
    /// Shared by those that find the table full. Forgetting somebody instead would hand out a fresh quota.
    overflow: Option<Arc<Limiter>>,
    swept: Instant,
    heir: Option<Arc<dyn Heir>>,
}

impl EndUsers {
    pub fn new(tenant: &str, limits: EndUserLimits, now: Instant) -> Self {
        let owner: Arc<str> = format!("each end user of the tenant `{tenant}`").into();
        let seconds =
            limits.requests.map(|rate| rate.period.as_secs_f64() * rate.burst.get() as f64 / rate.amount.get() as f64);
        let overflow = Limiter::new(owner.clone(), limits.each());
        Self {
            limits,
            owner,
            refill: Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(Duration::MAX),
            capacity: MAX_USERS,
            table: Mutex::new(Table { users: HashMap::default(), overflow, swept: now, heir: None }),
        }
    }

    pub fn limiter(&self, user: &str, now: Instant) -> Option<Arc<Limiter>> {
        self.limiter_of(u128::from_le_bytes(StateId::of(user).0) as u64, now)
    }

    pub(super) fn retire(&self, heir: &Arc<dyn Heir>) {
        let mut table = self.table.lock();
        table.users.iter().for_each(|(key, (limiter, _))| limiter.retire(self.bequest(*key, heir)));
        table.heir = Some(heir.clone());
    }

    fn bequest(&self, key: u64, heir: &Arc<dyn Heir>) -> Bequest {
        Bequest { id: QuotaId { owner: self.owner.clone(), end_user: Some(key) }, heir: heir.clone() }
    }

    pub(super) fn limiter_of(&self, key: u64, now: Instant) -> Option<Arc<Limiter>> {
        let mut table = self.table.lock();
        if let Some((limiter, asked)) = table.users.get_mut(&key) {
            *asked = now;
            return Some(limiter.clone());
        }
        if now.saturating_duration_since(table.swept) >= SWEEP_EVERY {
            table.swept = now;
            // Only those that a new limiter would stand for exactly are forgotten.
            table.users.retain(|_, (limiter, asked)| {
                now.saturating_duration_since(*asked) < self.refill
                    || Arc::strong_count(limiter) > 1
                    || !limiter.has_all_tokens(now)
            });
        }
        if table.users.len() >= self.capacity {
            return table.overflow.clone();
        }
        let limiter = Limiter::new(self.owner.clone(), self.limits.each())?;
        table.heir.iter().for_each(|heir| limiter.retire(self.bequest(key, heir)));
        table.users.insert(key, (limiter.clone(), now));
        Some(limiter)
    }
}

pub fn named_in_header(headers: &HeaderMap) -> Result<Option<Arc<str>>, ApiError> {
    headers.get(&HEADER).map_or(Ok(None), |value| checked(&String::from_utf8_lossy(value.as_bytes())))
}

/// Where OpenAI's and Anthropic's SDKs put it.
pub fn named_in_body(request: &Request) -> Result<Option<Arc<str>>, ApiError> {
    let fields = [
        request.get("safety_identifier"),
        request.get("user"),
        request.get("metadata").and_then(|all| all.get("user_id")),
    ];
    let names = fields
        .into_iter()
        .flatten()
        .filter_map(|field| field.as_str().or_else(|| Some(field.as_u64()?.to_string().into())));
    names.map(|name| checked(&name)).find_map(Result::transpose).transpose()
}

fn checked(name: &str) -> Result<Option<Arc<str>>, ApiError> {
    if name.len() > MAX_NAME {
        let message = format!("The end user's name is over {MAX_NAME} bytes. Send a short id, or a hash.");
        return Err(ApiError::bad_request("invalid_end_user", message));
    }
    Ok((!name.is_empty()).then(|| name.into()))
}

pub fn missing() -> ApiError {
    let message = format!("This call must name its end user. Send the `{HEADER}` header, or `user` in the body.");
    ApiError::bad_request("missing_end_user", message)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::limits::Claim;

    #[test]
    fn a_full_table_forgets_only_those_whose_quota_is_whole() {
        let (start, limits) = (Instant::now(), EndUserLimits { requests: "1/day".parse().ok(), ..Default::default() });
        let users = EndUsers { capacity: 2, ..EndUsers::new("shop", limits, start) };
        let admits = |name, hours: u64| {
            let limiter = users.limiter(name, start + Duration::from_secs(hours * 3600)).unwrap();
            limiter
                .acquire(Claim { call: true, tokens: None }, &mut Duration::default())
                .now_or_never()
                .unwrap()
                .is_ok()
        };
        assert_eq!(["a", "b", "a"].map(|name| admits(name, 0)), [true, true, false]);
        assert_eq!(["c", "d", "a"].map(|name| admits(name, 1)), [true, false, false]);
        assert_eq!(["d", "e"].map(|name| admits(name, 26)), [true, true]);
    }
}
