//! Who owns provider-side ids, across hosts.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use jiff::Timestamp;

use crate::fleet::{Fleet, name};
use crate::telemetry::ledger::{Ledger, OwnedId};
use crate::tenant::OwnerPeers;

const DAY: u64 = 86_400;
/// As long as a ledger keeps them.
const KEPT: Duration = Duration::from_secs(90 * DAY);
const LASTING: Duration = Duration::from_secs(3660 * DAY);
const PAGE: usize = 512;
/// How often the ledger's recent ids are sent again, which makes up for any write that was dropped.
const RESEND_EVERY: Duration = Duration::from_secs(6 * 3600);
const RETRY: Duration = Duration::from_secs(5);

pub struct SharedIds(pub Arc<Fleet>);

fn name_of(tenant: Option<&str>, id: &[u8; 16]) -> String {
    name(&["id", tenant.unwrap_or_default(), &hex::encode(id)])
}

/// Its name, its value and its lifetime.
fn encode(owned: &OwnedId) -> (String, Vec<u8>, Duration) {
    let value = serde_json::json!([owned.provider, owned.instance, owned.lasting]).to_string();
    (name_of(owned.tenant.as_deref(), &owned.id), value.into(), if owned.lasting { LASTING } else { KEPT })
}

#[async_trait]
impl OwnerPeers for SharedIds {
    fn recorded(&self, owned: &OwnedId) {
        let (name, value, lifetime) = encode(owned);
        self.0.link.set_soon(name, value, lifetime);
    }

    async fn find(&self, tenant: Option<Arc<str>>, ids: Vec<[u8; 16]>) -> Vec<OwnedId> {
        let values = self.0.link.get_all(ids.iter().take(PAGE).map(|id| name_of(tenant.as_deref(), id))).await;
        let found = ids.into_iter().zip(values).filter_map(|(id, value)| {
            let (provider, instance, lasting) = serde_json::from_slice(&value?).ok()?;
            Some(OwnedId { id, tenant: tenant.clone(), provider, instance, lasting })
        });
        found.collect()
    }
}

/// Whenever the host joins, sends the ids that Redis may have missed: all of them, if it has come back empty.
pub async fn resend_ids(fleet: Arc<Fleet>, ledger: Arc<Ledger>) {
    let mut sessions = fleet.sessions();
    loop {
        let pause = if resend(&fleet, &ledger).await.is_some() { RESEND_EVERY } else { RETRY };
        let _joined = tokio::time::timeout(pause, sessions.changed()).await;
    }
}

async fn resend(fleet: &Fleet, ledger: &Ledger) -> Option<()> {
    let (link, today) = (&fleet.link, Timestamp::now().as_second() / DAY as i64);
    let mark = link.slot_key(&name(&["ids-sent", &fleet.ledger]));
    let since = link.query::<Option<i64>>(redis::cmd("GET").arg(&mark)).await.ok()?.unwrap_or(0);
    let mut after = None;
    loop {
        let page = ledger.read(move |store| store.ids_used_since(since, after, PAGE as u32)).await.ok()?;
        let writes =
            page.iter().map(encode).map(async |(name, value, lifetime)| link.set(&name, &value, lifetime).await);
        try_join_all(Vec::from_iter(writes)).await.ok()?;
        match page.last() {
            Some(last) => after = Some(last.id),
            None => return link.query(redis::cmd("SET").arg(mark).arg(today).arg("EX").arg(KEPT.as_secs())).await.ok(),
        }
    }
}
