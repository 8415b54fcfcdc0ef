//! Keys that are created or revoked on one host reach the others, and each keeps them in its own file.

use std::sync::Arc;

use tokio::sync::broadcast::error::RecvError;

use crate::fleet::{Bulletin, Fleet, Position};
use crate::tenant::{KeyRecord, KeyStore};

/// Far more than the hosts' stores hold, so that no revocation falls off.
const KEPT: usize = 1_000_000;

pub async fn share_keys(fleet: Arc<Fleet>, store: Arc<KeyStore>) {
    let bulletin = Bulletin::new(&fleet.link, "keys", KEPT);
    let (mut changes, mut sessions) = (store.local_changes(), fleet.sessions());
    let (mut read_to, mut post_all) = (Position::default(), true);
    let mut polls = tokio::time::interval(Bulletin::POLL);
    loop {
        tokio::select! {
            _ = polls.tick() => {}
            Ok(()) = sessions.changed() => (read_to, post_all) = (Position::default(), true),
            change = changes.recv() => match change {
                Ok(record) => post_all |= bulletin.post(&[record]).await.is_err(),
                Err(RecvError::Lagged(_)) => post_all = true,
                Err(RecvError::Closed) => return,
            },
        }
        let Ok(news) = bulletin.read::<KeyRecord>(read_to).await else { continue };
        if let Some((last, _)) = news.last() {
            read_to = *last;
            let store = store.clone();
            let _panic_is_printed = tokio::task::spawn_blocking(move || apply(&store, news)).await;
        }
        if post_all {
            post_all = bulletin.post(&store.records()).await.is_err();
        }
    }
}

fn apply(store: &KeyStore, news: Vec<(Position, KeyRecord)>) {
    if let Some(error) =
        news.into_iter().filter_map(|(_, record)| store.apply_remote(record).err()).reduce(|first, _| first)
    {
        log::warn!("another host's change to a key holds here, but was not saved: {error}");
    }
}
