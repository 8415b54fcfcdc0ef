//! Lists in Redis: a hash for each, and for each tenant's shelf a sorted set of their ids.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{Address, Bounds, List, MAX_LISTS};
use crate::fleet::{Link, Script, millis, name};
use crate::plugin::Result;

/// Of the layout.
const FAMILY: &str = "talk1";

static ADD: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("add.lua")));
static ENROL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("enrol.lua")));

fn shelf_key(link: &Link, address: &Address) -> String {
    link.key(&name(&[FAMILY, address.shelf.name(), &address.tenant]))
}

fn list_key(link: &Link, address: &Address, id: &str) -> String {
    format!("{}:{id}", shelf_key(link, address))
}

pub async fn read(link: &Link, address: &Address) -> Result<List> {
    let fields: HashMap<String, Vec<u8>> =
        link.query(redis::cmd("HGETALL").arg(list_key(link, address, &address.id))).await?;
    let mut records: Vec<(u64, _)> =
        fields.into_iter().filter_map(|(number, record)| Some((number.parse().ok()?, record))).collect();
    records.sort_unstable_by_key(|(number, _)| *number);
    let added = records.last().map_or(0, |(number, _)| *number);
    Ok(List { added, records: records.into_iter().map(|(_, record)| record).collect() })
}

/// The shelf hears first, so that there is no list that a deletion cannot find.
pub async fn add(link: &Link, address: &Address, record: &[u8], bounds: Bounds) -> Result<u64> {
    let lifetime = millis(bounds.lifetime).max(1);
    let evicted: Vec<String> =
        link.run(&ENROL, &[shelf_key(link, address)], (&address.id, lifetime, MAX_LISTS)).await?;
    for id in evicted {
        link.query::<()>(redis::cmd("UNLINK").arg(list_key(link, address, &id))).await?;
    }
    let arguments = (record, lifetime, bounds.bytes, bounds.records);
    Ok(link.run(&ADD, &[list_key(link, address, &address.id)], arguments).await?)
}

pub async fn find(link: &Link, start: &Address) -> Result<Vec<String>> {
    let (mut ids, mut cursor, pattern) = (Vec::new(), 0u64, format!("{}*", start.id));
    loop {
        let mut scan = redis::cmd("ZSCAN");
        scan.arg(shelf_key(link, start)).arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(2000);
        let with_scores: Vec<String>;
        (cursor, with_scores) = link.query(&scan).await?;
        ids.extend(with_scores.into_iter().step_by(2));
        if cursor == 0 {
            ids.sort();
            ids.dedup();
            return Ok(ids);
        }
    }
}

pub async fn remove(link: &Link, address: &Address) -> Result<()> {
    link.query::<()>(redis::cmd("UNLINK").arg(list_key(link, address, &address.id))).await?;
    Ok(link.query(redis::cmd("ZREM").arg(shelf_key(link, address)).arg(&address.id)).await?)
}
