//! What a key or one of its owners allows. Whatever cannot be said exactly is rounded towards less.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use wildmatch::WildMatch;

use super::export::Row;
use super::routes::Catalogue;
use super::yaml::Map;
use crate::config::{CalendarUnit, Expiry};

/// Restrictions that have no counterpart, as columns or in `metadata`.
const UNENFORCEABLE: &[&str] = &[
    "allowed_ips",
    "tpd_limit",
    "model_max_budget",
    "budget_limits",
    "access_group_ids",
    "policies",
    "guardrails",
    "enforced_params",
    "model_rpm_limit",
    "model_tpm_limit",
    "team_member_budget_id",
    "default_team_member_models",
];

/// None allows every model.
pub type Models = Option<Vec<String>>;

#[derive(Clone, Default)]
pub struct Allowance {
    pub models: Models,
    pub limits: Limits,
    pub expires: Option<Timestamp>,
    /// How it differs from the original.
    pub notes: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct Limits {
    /// Requests a minute, tokens a minute, and calls at once.
    pub rates: [Option<u64>; 3],
    pub budgets: Vec<(f64, CalendarUnit)>,
}

impl Allowance {
    /// The error is why the row's keys must be left out.
    pub fn read(row: &Row, catalogue: &Catalogue) -> Result<Self, String> {
        if row.is_set("blocked") {
            return Err("it is blocked".into());
        }
        let metadata = row.nested("metadata")?;
        if let Some(name) = UNENFORCEABLE.iter().find(|name| row.is_set(name) || metadata.is_set(name)) {
            return Err(format!("its `{name}` cannot be enforced"));
        }
        let routes = row.list("allowed_routes");
        if !routes.is_empty() && !routes.iter().any(|route| route == "llm_api_routes") {
            return Err("its `allowed_routes` cannot be enforced".into());
        }
        let expires = row.text("expires").map(Expiry::try_from).transpose();
        let expires = expires.map_err(|_| "`expires` is not a date such as 2031-06-01 18:00:00")?;
        let mut allowance = Self { models: models(row, catalogue), expires: expires.map(|at| at.0), ..Self::default() };
        for (rate, name) in allowance.limits.rates.iter_mut().zip(["rpm_limit", "tpm_limit", "max_parallel_requests"]) {
            *rate = row.number(name)?.map(|amount| amount.min(4e9) as u64);
        }
        if let Some(dollars) = row.number("max_budget")? {
            allowance.add_budget(dollars.min(1e11), row)?;
        }
        if row.is_set("aliases") {
            allowance.notes.push("its own model aliases are not carried over");
        }
        Ok(allowance)
    }

    fn add_budget(&mut self, dollars: f64, row: &Row) -> Result<(), String> {
        let Some(duration) = row.text("budget_duration") else {
            let left = dollars - row.number("spend")?.ok_or("it has a budget for life, but no `spend`")?;
            let month = TimeZone::UTC.to_datetime(Timestamp::now()).date().last_of_month().tomorrow();
            let end =
                month.and_then(|day| TimeZone::UTC.to_timestamp(day.into())).map_err(|error| error.to_string())?;
            self.expires = self.expires.into_iter().chain([end]).min();
            self.limits.budgets.push((left, CalendarUnit::Month));
            self.notes
                .push("what is left of a budget for life is this month's, and the key EXPIRES when the month ends");
            return Ok(());
        };
        let hours = hours(&duration).ok_or("`budget_duration` is not a time such as 30d")?;
        let (unit, length) = match hours {
            720.0.. => (CalendarUnit::Month, 720.0),
            24.0.. => (CalendarUnit::Day, 24.0),
            _ => (CalendarUnit::Hour, 1.0),
        };
        self.limits.budgets.push((dollars * f64::min(length / hours, 1.0), unit));
        self.notes.push("a budget goes by the calendar's hour, day or month, and starts with nothing spent");
        Ok(())
    }
}

fn hours(duration: &str) -> Option<f64> {
    let duration = match duration {
        "hourly" => "1h",
        "daily" => "1d",
        "weekly" => "7d",
        "monthly" => "30d",
        other => other,
    };
    let units = [("mo", 720.0), ("w", 168.0), ("d", 24.0), ("h", 1.0), ("m", 1.0 / 60.0), ("s", 1.0 / 3600.0)];
    let (count, length) = units.iter().find_map(|(unit, length)| Some((duration.strip_suffix(unit)?, length)))?;
    count.parse::<u32>().ok().filter(|count| *count > 0).map(|count| f64::from(count) * length)
}

fn models(row: &Row, catalogue: &Catalogue) -> Models {
    let mut names = row.list("models");
    let is_all = |name: &String| {
        name == "*" || name == "all-proxy-models" || name == "all-team-models" && row.text("team_id").is_some()
    };
    if names.iter().any(|name| name == "no-default-models") {
        return Some(Vec::new());
    }
    if names.is_empty() || names.iter().any(is_all) {
        return None;
    }
    for (holder, granted) in &catalogue.grants {
        if names.contains(holder) {
            names.push(granted.clone());
        }
    }
    // These would mean more in our configuration than they did in LiteLLM.
    names.retain(|name| !name.is_empty() && !name.contains(['?', '$']) && name != "all-team-models");
    Some(names)
}

/// The names and globs of each list that the other covers.
pub fn intersect(one: Models, other: Models) -> Models {
    let (Some(one), Some(other)) = (&one, &other) else { return one.or(other) };
    let covers = |globs: &[String], name: &str| globs.iter().any(|glob| WildMatch::new(glob).matches(name));
    let mut both: Vec<_> =
        one.iter().chain(other).filter(|name| covers(one, name) && covers(other, name)).cloned().collect();
    both.sort();
    both.dedup();
    Some(both)
}

impl Limits {
    pub fn is_none(&self) -> bool {
        self.rates == [None; 3] && self.budgets.is_empty()
    }

    pub fn allows_nothing(&self) -> bool {
        self.rates.contains(&Some(0)) || self.budgets.iter().any(|(dollars, _)| *dollars < 1e-6)
    }

    /// Narrows these limits to one of `shares` equal parts of the other's.
    pub fn narrow(&mut self, other: &Self, shares: u64) {
        for (own, theirs) in self.rates.iter_mut().zip(other.rates) {
            *own = own.iter().copied().chain(theirs.map(|amount| amount / shares)).min();
        }
        for &(dollars, unit) in &other.budgets {
            let share = dollars / shares as f64;
            match self.budgets.iter_mut().find(|(_, own)| *own == unit) {
                Some((own, _)) => *own = own.min(share),
                None => self.budgets.push((share, unit)),
            }
        }
    }

    pub fn written(&self) -> Map {
        let [requests, tokens, concurrency] = self.rates;
        let budget =
            |(dollars, unit): &(f64, CalendarUnit)| format!("{}/{}", (dollars * 1e6).floor() / 1e6, unit.label());
        Map::new()
            .with_some("requests", requests.map(|amount| format!("{amount}/min")))
            .with_some("tokens", tokens.map(|amount| format!("{amount}/min")))
            .with_some("concurrency", concurrency)
            .with("budget", self.budgets.iter().map(budget).collect::<Vec<_>>())
    }
}
