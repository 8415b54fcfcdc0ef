//! LiteLLM's keys and their owners, as tenants.
//!
//! Models and rates belong to tenants here. So a team's keys share a tenant while they agree in those, and the team's
//! limits are divided among the tenants that it becomes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Arguments;
use super::allowance::{Allowance, Limits, Models, intersect};
use super::export::Row;
use super::report::Verdict;
use super::routes::Catalogue;
use super::source::Source;
use super::yaml::Map;
use crate::config::KeyHash;

/// A row is of the kind whose column it has first, and may belong to owners of the later kinds.
const OWNER_COLUMNS: [&str; 5] = ["user_id", "project_id", "team_id", "organization_id", "budget_id"];
/// Without one of these, a key would silently lose a restriction.
const KEY_COLUMNS: &[&str] =
    &["token", "models", "expires", "blocked", "team_id", "max_budget", "rpm_limit", "tpm_limit", "metadata"];

/// A column of [`OWNER_COLUMNS`], and its value.
type OwnerId = (&'static str, String);
type SharedLimits = BTreeMap<OwnerId, Limits>;
type Owners<'r> = HashMap<OwnerId, &'r Row>;

pub struct Import<'a> {
    pub source: &'a Source,
    pub catalogue: &'a Catalogue,
    pub arguments: &'a Arguments,
}

struct Key {
    hash: KeyHash,
    name: String,
    subject: String,
    team: Option<String>,
    /// Its models and expiry are already narrowed by its owners'.
    allowance: Allowance,
    owners: SharedLimits,
}

impl Import<'_> {
    pub fn add_keys(&self, rows: &[Row], owner_rows: &[Row], tenants: &mut Map) -> Result<(), String> {
        let owners = index(owner_rows)?;
        let mut groups: BTreeMap<(String, Models, Vec<OwnerId>, bool), Vec<Key>> = BTreeMap::new();
        let mut seen = HashSet::new();
        for row in rows {
            require(row, if row.is_csv { KEY_COLUMNS } else { &["token", "models"] })?;
            let hash: KeyHash = format!("sha256:{}", row.text("token").unwrap_or_default()).parse().map_err(|_| {
                format!("{}: `token` is not a SHA-256 of 64 hexadecimal digits. Export it as it is stored.", row.place)
            })?;
            if !seen.insert(hash) {
                return Err(format!("{}: this key is listed twice. Keep one of them.", row.place));
            }
            let name = row.text("key_alias").map_or_else(|| hash.id(), |alias| as_name(&alias));
            let subject = format!("key {name} ({})", row.place);
            let (allowance, limiting, team) = match self.read(row, &owners) {
                Ok(read) => read,
                Err(why) => {
                    self.source.remark(Verdict::Unsupported, &subject, &format!("left out: {why}"));
                    continue;
                }
            };
            let team_id = row.text("team_id").filter(|_| allowance.limits.rates == [None; 3]);
            let group = team_id.map_or_else(|| format!("with key {hash}"), |id| format!("team {id}"));
            let has_budget = !allowance.limits.budgets.is_empty() && self.arguments.price_list.is_none();
            let likeness = (group, allowance.models.clone(), limiting.keys().cloned().collect(), has_budget);
            groups.entry(likeness).or_default().push(Key { hash, name, subject, team, allowance, owners: limiting });
        }
        let mut shares = HashMap::new();
        groups.keys().flat_map(|(_, _, owners, _)| owners).for_each(|id| *shares.entry(id).or_insert(0) += 1);
        groups.values().for_each(|keys| self.add_tenant(keys, &shares, tenants));
        Ok(())
    }

    /// Returns the key's allowance, the limits that it shares with others, and its team's name.
    fn read(&self, row: &Row, owners: &Owners) -> Result<(Allowance, SharedLimits, Option<String>), String> {
        let mut team = row.text("team_id");
        if team.as_deref() == Some("litellm-dashboard") {
            return Err("it is a login to LiteLLM's dashboard".into());
        }
        let mut key = Allowance::read(row, self.catalogue)?;
        let (mut shared, mut pending) = (BTreeMap::new(), owners_of(row, &OWNER_COLUMNS));
        while let Some(id) = pending.pop() {
            let kind = id.0.trim_end_matches("_id");
            let Some(owner) = owners.get(&id) else {
                if self.arguments.assume_unlimited_owners || id.1 == "default_user_id" {
                    key.notes.push("an owner that is in no export is taken to have no limits");
                    continue;
                }
                return Err(format!(
                    "its {kind} is in no export; add it with --owners, or see --assume-unlimited-owners"
                ));
            };
            let allowed = Allowance::read(owner, self.catalogue).map_err(|why| format!("as for its {kind}, {why}"))?;
            // A user's own models do not bind the keys that they hold in a team.
            if kind != "user" || team.is_none() {
                key.models = intersect(key.models, allowed.models);
            }
            if kind != "user" {
                let later: Vec<_> = OWNER_COLUMNS.into_iter().skip_while(|column| *column != id.0).skip(1).collect();
                pending.extend(owners_of(owner, &later));
            }
            if kind == "team" {
                team = owner.text("team_alias").or(team);
            }
            key.expires = key.expires.into_iter().chain(allowed.expires).min();
            key.notes.extend(allowed.notes);
            if kind == "budget" && row.text("budget_id").as_ref() == Some(&id.1) {
                key.limits.narrow(&allowed.limits, 1);
            } else if !allowed.limits.is_none() {
                shared.insert(id, allowed.limits);
            }
        }
        if key.limits.allows_nothing() {
            return Err("its budget is spent, or one of its limits is zero".into());
        }
        let has_budget = shared.values().chain([&key.limits]).any(|limits| !limits.budgets.is_empty());
        if has_budget && self.arguments.price_list.is_none() {
            key.models = intersect(key.models, Some(self.catalogue.priced.clone()));
            key.notes.push("under a budget it may use only models with a price; --price-list prices the others");
            if key.models.as_ref().is_some_and(Vec::is_empty) {
                return Err("it is under a budget, and none of its models has a price; add --price-list".into());
            }
        }
        if key.models.as_ref().is_some_and(Vec::is_empty) {
            return Err("it may use no model".into());
        }
        Ok((key, shared, team))
    }

    fn add_tenant(&self, keys: &[Key], shares: &HashMap<&OwnerId, u64>, tenants: &mut Map) {
        let Some(first) = keys.first() else { return };
        let mut limits = Limits { rates: first.allowance.limits.rates, budgets: Vec::new() };
        let share = |id| shares.get(id).copied().unwrap_or(1);
        first.owners.iter().for_each(|(id, owner)| limits.narrow(owner, share(id)));
        if limits.allows_nothing() {
            let note = "left out: its part of an owner's limit or budget comes to nothing";
            return keys.iter().for_each(|key| self.source.remark(Verdict::Unsupported, &key.subject, note));
        }
        let tenant = tenants.free_key(&first.team.as_deref().map_or_else(|| first.name.clone(), as_name));
        let (mut written, mut names) = (Vec::new(), HashSet::new());
        for key in keys {
            // Keys of one name would share their budget.
            let name =
                if names.insert(&key.name) { key.name.clone() } else { format!("{}-{}", key.name, key.hash.id()) };
            let budget = Limits { rates: [None; 3], budgets: key.allowance.limits.budgets.clone() };
            let expires = key.allowance.expires.map(|at| at.to_string());
            written.push(
                budget.written().with("name", name).with("key", key.hash.to_string()).with_some("expires", expires),
            );

            let mut notes = key.allowance.notes.clone();
            if key.owners.keys().any(|id| share(id) > 1) {
                notes.push("an owner's limits are divided equally among the tenants of its keys");
            }
            notes.sort_unstable();
            notes.dedup();
            let verdict = if notes.is_empty() { Verdict::Exact } else { Verdict::Approximate };
            let place = format!("in the tenant {tenant}");
            notes.insert(0, &place);
            self.source.remark(verdict, &key.subject, &notes.join("; "));
        }
        let settings = Map::new().with("keys", written).with_some("models", first.allowance.models.clone());
        tenants.set(&tenant, settings.with("limits", limits.written()));
    }
}

fn index(rows: &[Row]) -> Result<Owners<'_>, String> {
    let mut owners = Owners::new();
    for row in rows {
        let id = owners_of(row, &OWNER_COLUMNS).into_iter().next().filter(|_| !row.has_column("token"));
        let id =
            id.ok_or_else(|| format!("{}: this is not a team or another owner. Give keys with --keys.", row.place))?;
        if row.is_csv && id.0 == "team_id" {
            require(row, &["models", "blocked", "max_budget", "rpm_limit", "tpm_limit"])?;
        }
        owners.insert(id, row);
    }
    Ok(owners)
}

fn owners_of(row: &Row, columns: &[&'static str]) -> Vec<OwnerId> {
    // The API has another name for a key's `organization_id`.
    let id = |column| row.text(column).or_else(|| row.text("org_id").filter(|_| column == "organization_id"));
    columns.iter().filter_map(|&column| Some((column, id(column)?))).collect()
}

fn require(row: &Row, columns: &[&str]) -> Result<(), String> {
    let missing = columns.iter().find(|column| !row.has_column(column));
    missing.map_or(Ok(()), |column| {
        Err(format!("{}: there is no `{column}`. Export every column, with their names as the first line.", row.place))
    })
}

/// Anyone who made a key chose its alias, so it must not be read as a variable.
fn as_name(alias: &str) -> String {
    alias
        .chars()
        .take(80)
        .map(|letter| if letter.is_alphanumeric() || "_.@".contains(letter) { letter } else { '-' })
        .collect()
}
