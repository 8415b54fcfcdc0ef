//! Requests, and ways of sending many.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use serde_json::json;

use crate::Result;
use crate::client::Connection;
use crate::machine::PROXY;

const PATH: &str = "/v1/chat/completions";
const CONNECTIONS: u64 = 16;

pub fn chat(model: &str, text: &str, stream: bool) -> Bytes {
    json!({"messages": [{"role": "user", "content": text}], "model": model, "stream": stream}).to_string().into()
}

/// Fails unless the cache's verdict is `wanted`, which is empty on a route with no cache.
pub async fn ask(connection: &mut Connection, body: Bytes, wanted: &str) -> Result<Duration> {
    let start = Instant::now();
    let response = connection.post(PATH, body).await?;
    let verdict = response.headers().get("x-tokenweir-cache").map_or(Ok(""), |verdict| verdict.to_str())?;
    if verdict != wanted {
        return Err(format!("the cache said {verdict:?} and not {wanted:?}").into());
    }
    response.collect().await?;
    Ok(start.elapsed())
}

/// One request for each serial number, over several connections.
pub async fn flood(serials: Range<u64>, body: impl Fn(u64) -> Bytes, wanted: &str) -> Result<()> {
    let share = async |lane| {
        let mut connection = Connection::open(PROXY).await?;
        for serial in serials.clone().filter(|serial| serial % CONNECTIONS == lane) {
            ask(&mut connection, body(serial), wanted).await?;
        }
        Ok(())
    };
    try_join_all((0..CONNECTIONS).map(share)).await.map(drop)
}

/// Keeps the embedder's queue full. Returns only on an error.
pub async fn saturate_embedder() -> Result<()> {
    let lane = async |lane| -> Result<()> {
        let mut connection = Connection::open(PROXY).await?;
        loop {
            let text = format!("Why is parcel {} for customer {lane} late?", fastrand::u64(..));
            connection.post(PATH, chat("similarity", &text, false)).await?.collect().await?;
        }
    };
    // As many as the queue holds: more would be turned away at once, and only load the gateway.
    try_join_all((0..8).map(lane)).await.map(drop)
}

/// The times between the events of one paced stream on a route with no cache.
pub async fn gaps() -> Result<Vec<Duration>> {
    let mut connection = Connection::open(PROXY).await?;
    let mut body = connection.post(PATH, chat("proxied", "paced", true)).await?.into_body();
    let (mut gaps, mut last) = (Vec::new(), Instant::now());
    while body.frame().await.transpose()?.is_some() {
        gaps.push(std::mem::replace(&mut last, Instant::now()).elapsed());
    }
    Ok(gaps)
}

/// In milliseconds.
pub fn percentile(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort();
    times.get(times.len() * percent / 100).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}
