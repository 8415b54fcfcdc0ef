use std::time::Duration;

use futures_util::FutureExt;

use super::mock_hub::{Fault, MockHub, source};
use super::tiny_model::{WINDOW, bert};
use crate::model::queue::Queue;
use crate::model::{EmbedError, EmbedderPool, ModelSource, ModelState, PoolOptions, Urgency};

fn start(mock: &MockHub, source: ModelSource, options: PoolOptions) -> EmbedderPool {
    let options = PoolOptions { first_retry_delay: Duration::from_millis(10), ..options };
    EmbedderPool::start(mock.hub(), source, &options).unwrap()
}

async fn ready(pool: &EmbedderPool) {
    assert_eq!(pool.wait_for(|state| *state == ModelState::Ready).await, ModelState::Ready);
}

#[tokio::test]
async fn a_failed_download_is_retried_until_the_model_serves() {
    let mock = MockHub::start(bert(), Some(Fault::Status(503))).await;
    let pool = start(&mock, source(), PoolOptions { threads: 2.try_into().unwrap(), ..PoolOptions::default() });
    let state = pool.wait_for(|state| *state != ModelState::Downloading).await;
    assert!(matches!(&state, ModelState::Failed(reason) if reason.contains("503")), "{state:?}");
    assert_eq!(pool.embed("a", Urgency::Lookup).now_or_never(), Some(Err(EmbedError::Unavailable)));

    mock.recover();
    ready(&pool).await;
    let (lookup, background) = tokio::join!(pool.embed("a b", Urgency::Lookup), pool.embed("b", Urgency::Background));
    assert_eq!(lookup.unwrap(), pool.embedder().unwrap().embed("a b").unwrap());
    assert_eq!(background.unwrap(), pool.embedder().unwrap().embed("b").unwrap());
}

#[tokio::test]
async fn a_model_on_disk_loads_and_refusals_do_not_wait() {
    let mock = MockHub::start(bert(), None).await;
    mock.hub().pull(&source()).await.unwrap();
    let pool = start(&mock, source(), PoolOptions { queued_background: 0, ..PoolOptions::default() });
    assert_eq!(pool.wait_for(|state| *state != ModelState::Loading).await, ModelState::Ready);

    let at_once = |text: &str| pool.embed(text, Urgency::Background).now_or_never();
    assert_eq!(at_once("a"), Some(Err(EmbedError::Busy)));
    assert_eq!(at_once(&"a ".repeat(WINDOW)), Some(Err(EmbedError::TooLong { window: WINDOW })));
    pool.embed("a", Urgency::Lookup).await.unwrap();
}

#[tokio::test]
async fn dropping_the_pool_ends_its_download() {
    let mock = MockHub::start(bert(), Some(Fault::Stall)).await;
    let pool = start(&mock, source(), PoolOptions::default());
    mock.weights_requested().await;
    assert_eq!(pool.state(), ModelState::Downloading);
    drop(pool);
    mock.recover();
    // The stalled download would hold the lock for twice as long as this.
    tokio::time::timeout(Duration::from_secs(30), mock.hub().pull(&source())).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_missing_folder_fails_and_downloads_nothing() {
    let mock = MockHub::start(bert(), None).await;
    let pool = start(&mock, ModelSource::Folder(mock.cache.path().join("absent")), PoolOptions::default());
    let state = pool.wait_for(|state| matches!(state, ModelState::Failed(_))).await;
    assert!(matches!(&state, ModelState::Failed(reason) if reason.contains("absent/config.json")), "{state:?}");
    assert!(mock.weights_requests().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_threads_that_compute_run_at_low_priority() {
    let mock = MockHub::start(bert(), None).await;
    let own_niceness = rustix::process::getpriority_process(None).unwrap();
    let pool = start(&mock, source(), PoolOptions::default());
    ready(&pool).await;
    pool.embed("a", Urgency::Lookup).await.unwrap();

    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let statistics: Vec<_> = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("stat"))).collect();
    let lowered = (own_niceness + 10).min(19).to_string();
    for name in ["(embedder)", "(rten-0)"] {
        assert!(
            statistics.iter().any(|line| line.contains(name) && line.split(' ').nth(18) == Some(&lowered)),
            "{name}"
        );
    }
    assert_eq!(rustix::process::getpriority_process(None).unwrap(), own_niceness);
}

#[test]
fn lookups_go_first_and_a_withdrawn_job_frees_its_place() {
    let queue = Queue::new(2, 1);
    let _background = queue.push("background", Urgency::Background).unwrap();
    assert!(queue.push("no room", Urgency::Background).is_none());
    let withdrawn = queue.push("withdrawn", Urgency::Lookup).unwrap();
    let first = queue.push("first", Urgency::Lookup).unwrap();
    assert!(queue.push("no room", Urgency::Lookup).is_none());
    drop(withdrawn);
    let _second = queue.push("second", Urgency::Lookup).unwrap();
    assert_eq!([(); 3].map(|()| queue.pop().unwrap()), ["first", "second", "background"]);

    drop(first);
    assert_eq!([(); 3].map(|()| queue.push("more", Urgency::Lookup)).iter().flatten().count(), 2);
    queue.close();
    assert_eq!(queue.pop(), None);
}
