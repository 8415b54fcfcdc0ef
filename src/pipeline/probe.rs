//! The background work of routing: DNS discovery and active health checks. Each ends when its snapshot is dropped.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use tokio::time::{sleep, timeout};

use crate::config::HealthCheck;
use crate::routing::ProviderHealth;
use crate::snapshot::{Pool, Snapshot};
use crate::upstream::{Exchange, Failure, Instance, Provider};
use crate::wire::request::Rendered;

/// Call it once for each snapshot that goes into service.
pub fn start_probes(snapshot: &Snapshot) {
    for (provider, config) in snapshot.providers().iter().zip(snapshot.config.providers.values()) {
        let handles = || (Arc::downgrade(&provider.upstream), Arc::downgrade(&provider.health));
        if let Some(discover) = config.discover {
            tokio::spawn(follow_dns(handles(), discover.every.0));
        }
        if let Some(check) = &config.health_check {
            tokio::spawn(keep_checking(handles(), check.clone()));
        }
    }
}

type Handles = (Weak<Provider>, Weak<ProviderHealth>);

fn upgrade((provider, health): &Handles) -> Option<(Arc<Provider>, Arc<ProviderHealth>)> {
    provider.upgrade().zip(health.upgrade())
}

async fn follow_dns(handles: Handles, every: Duration) {
    let mut was_failing = false;
    while let Some((provider, health)) = upgrade(&handles) {
        let refresh =
            async |pool: Pool<'_>| pool.by_name().look_up().await.map(|found| pool.update(&found, Instant::now()));
        let error =
            join_all(Pool::all(&provider.instances, &health).map(refresh)).await.into_iter().find_map(Result::err);
        if let Some(error) = error.as_ref().filter(|_| !was_failing) {
            log::warn!(
                "cannot resolve a host of the provider {:?}, so its last instances stay in use: {error}",
                provider.name
            );
        }
        was_failing = error.is_some();
        drop((provider, health));
        sleep(every).await;
    }
}

async fn keep_checking(handles: Handles, check: HealthCheck) {
    while let Some((provider, health)) = upgrade(&handles) {
        let present = provider.instances.iter().zip(&health.instances).filter(|(_, health)| health.is_present());
        let (asked, check) = (&provider, &check);
        join_all(present.map(|(instance, health)| async move {
            let result = ask(asked, instance, check).await;
            match (health.checked(result.is_ok(), check.failures.get(), Instant::now()), result) {
                (false, _) => {}
                (true, Ok(())) => log::info!("{} passes its health check", instance.name()),
                (true, Err(problem)) => log::warn!("{} is out: on its health check it {problem}", instance.name()),
            }
        }))
        .await;
        drop((provider, health));
        sleep(check.every.0).await;
    }
}

/// Any status below 500 passes: a server that refuses the key or the path is still up.
async fn ask(provider: &Provider, instance: &Arc<Instance>, check: &HealthCheck) -> Result<(), String> {
    let (no_headers, within) = (HeaderMap::new(), check.timeout.0);
    let exchange = async {
        let (path, query) = check.path.split_once('?').unzip();
        let target = instance.target_for_client_path(path.unwrap_or(&check.path), query);
        let head = provider.head(instance, (Method::GET, target), &no_headers, &[]);
        let mut exchange = Exchange::send(instance, &head, &Rendered::default(), within, &mut false).await?;
        let status = exchange.head()?.status;
        // A connection is kept only once its body has been read.
        while exchange.read_body().await?.is_some() {}
        Ok::<_, Failure>(status)
    };
    match timeout(within, exchange).await {
        Ok(Ok(status)) if status.as_u16() < 500 => Ok(()),
        Ok(Ok(status)) => Err(format!("answered {status}")),
        Ok(Err(failure)) => Err(failure.to_string()),
        Err(_) => Err(format!("gave no answer within {}", check.timeout)),
    }
}
