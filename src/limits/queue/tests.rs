use std::path::Path;

use futures_util::FutureExt;

use super::*;
use crate::config::Config;

fn provider(concurrency: u32) -> Arc<ProviderLimiter> {
    let source = format!("providers: {{ main: {{ url: 'http://localhost/v1', concurrency: {concurrency} }} }}");
    let config = Config::parse(&source, Path::new("test"), &|_| None).unwrap();
    ProviderLimiter::new("main", &config.providers["main"], &config).unwrap()
}

fn ticket(priority: u64) -> Ticket {
    Ticket { tenant: None, priority: priority.try_into().unwrap(), need: None }
}

fn queue() -> Arc<Queue> {
    Queue::new(1000, &Metrics::new().unwrap()).unwrap()
}

async fn wait(queue: &Arc<Queue>, providers: &[Arc<ProviderLimiter>], priority: u64, patience: Duration) -> Turn {
    queue.wait(&ticket(priority), providers.into(), &mut { patience }).await.unwrap()
}

const LONG: Duration = Duration::from_secs(30);

#[tokio::test]
async fn a_restriction_sheds_low_priorities_and_shortens_new_waits() {
    let (queue, main) = (queue(), [provider(1)]);
    let held = main[0].try_acquire(&ticket(3)).unwrap();
    let (mut kept, mut shed) = (Box::pin(wait(&queue, &main, 3, LONG)), Box::pin(wait(&queue, &main, 4, LONG)));
    assert!((&mut kept).now_or_never().is_none() && (&mut shed).now_or_never().is_none());

    queue.restrict(Restriction { max_wait: Some(Duration::ZERO), shed_from: Some(ticket(4).priority) });
    assert_eq!(shed.await.err().unwrap().code(), "queue_full");
    assert_eq!(wait(&queue, &main, 1, Duration::from_secs(3600)).await.err().unwrap().code(), "queue_timeout");
    drop(held);
    assert!(kept.await.is_ok());
}

#[test]
fn a_provider_keeps_its_state_while_its_limits_stay_the_same() {
    let (before, mut same, mut changed) = (provider(1), provider(1), provider(2));
    let _held = before.try_acquire(&ticket(3)).unwrap();
    same.inherit(&before);
    changed.inherit(&before);
    assert!(same.try_acquire(&ticket(3)).is_err() && changed.try_acquire(&ticket(3)).is_ok());
}

/// Waiters that leave just as they are served are where a slot or a wake-up would be lost.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_slot_is_lost_or_lent_twice_when_waiters_leave_at_any_moment() {
    let (queue, providers) = (queue(), [provider(2), provider(1)]);
    let tasks = (0..16).map(|seed| {
        let (queue, providers, mut random) = (queue.clone(), providers.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            for _ in 0..300 {
                let mut turn = Box::pin(wait(&queue, &providers[random.usize(..2)..], random.u64(1..=5), LONG));
                if random.bool() {
                    let _served = (&mut turn).now_or_never();
                    tokio::task::yield_now().await;
                    continue;
                }
                let (provider, _hold) = turn.await.unwrap();
                tokio::task::yield_now().await;
                let door = &provider.state.lock().door;
                assert!(Some(door.in_flight()) <= door.slots());
            }
        })
    });
    futures_util::future::try_join_all(tasks).await.unwrap();
    assert_eq!(queue.depth(), 0);
    assert!(providers.iter().all(|provider| provider.state.lock().door.in_flight() == 0));
}
