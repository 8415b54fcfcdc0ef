//! Streams are relayed as they arrive, and end honestly.

use std::io::Write;
use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{StreamExt, stream};

use crate::support::*;

/// Says "one", waits for the gate, and says "two".
async fn hesitant_provider() -> (Simulator, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let simulator = provider(move |request| {
        let answer = Answer::to(request);
        answer.begin().send(answer.delta("one")).wait(&held).send(answer.delta("two")).send(answer.ending())
    });
    (simulator.await, gate)
}

#[tokio::test]
async fn each_event_is_flushed_as_it_arrives() {
    for endpoint in Endpoint::STREAMING {
        let (main, gate) = hesitant_provider().await;
        let gateway = Setup::standard(&main).start().await;
        let mut stream = gateway.call(endpoint).streamed().open().await;
        stream.until_content("one").await;
        assert_eq!(stream.so_far.header("x-accel-buffering"), "no");
        gate.open();
        stream.finish().await.assert_says("onetwo");
    }
}

#[tokio::test]
async fn a_stream_cut_after_content_ends_in_an_error_and_is_never_spliced() {
    let main = provider(|request| {
        let answer = Answer::to(request);
        let begun = answer.begin().send(answer.delta("one")).send(answer.delta("two"));
        match request.json()["model"].as_str().unwrap() {
            "close" => begun.close(),
            "reset" => begun.reset(),
            "half-an-event" => begun.send("data: {\"id\":\"cha").close(),
            "error-event" => begun.send(answer.failure("The model fell over.")),
            _ => begun,
        }
    })
    .await;
    let backup = sound_provider().await;
    let gateway = Setup::with_backup(&main, &backup).start().await;
    for endpoint in Endpoint::STREAMING {
        for ending in ["close", "reset", "half-an-event", "error-event", "no-terminator"] {
            let response = gateway.call(endpoint).model(ending).streamed().send().await;
            assert_eq!(response.content(), "onetwo", "{endpoint:?}, {ending}");
            response.assert_ends_in_error();
            assert_eq!(response.events().pop().unwrap().name.as_deref(), (endpoint == Responses).then_some("error"));
            assert_fields(&gateway.log_of(&response).await, json!({"outcome": "failed"}));
        }
    }
    assert_eq!(backup.received(), 0);
}

#[tokio::test]
async fn the_last_events_may_be_split_at_any_byte() {
    fn tail(answer: &Answer, newline: &str) -> Bytes {
        (answer.delta("二") + &answer.ending()).replace('\n', newline).into()
    }
    let length = Arc::new(AtomicUsize::new(0));
    let measured = length.clone();
    let main = provider(move |request| {
        let (answer, asked) = (Answer::to(request).text("一二").usage(11, 7), request.json());
        let newline = asked["newline"].as_str().unwrap();
        let tail = tail(&answer, newline);
        measured.store(tail.len(), Ordering::Relaxed);
        let split = asked["split"].as_u64().unwrap() as usize;
        let head = (answer.opening() + &answer.delta("一")).replace('\n', newline);
        answer.header().send(head).send(tail.slice(..split)).pause(Duration::from_millis(2)).send(tail.slice(split..))
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    let mut calls = 0;
    for (endpoint, newline) in [(Chat, "\n"), (Chat, "\r\n"), (Responses, "\n"), (Responses, "\r\n")] {
        let call = gateway.call(endpoint).streamed();
        let split_at = async |split: usize| {
            call.clone().with(json!({"newline": newline, "split": split})).send().await.assert_says("一二");
        };
        split_at(0).await;
        let length = length.load(Ordering::Relaxed);
        stream::iter(1..length).for_each_concurrent(8, &split_at).await;
        calls += length;
    }
    for line in gateway.log(calls).await {
        assert_fields(
            &line,
            json!({"outcome": "ok", "input_tokens": 11, "output_tokens": 7, "usage_estimated": false}),
        );
    }
}

#[tokio::test]
async fn comments_between_deltas_do_no_harm() {
    let main = provider(|request| {
        let answer = Answer::to(request);
        answer
            .begin()
            .send(answer.delta("one"))
            .send(": ping\n\n:\n\n\n")
            .send(answer.delta("two"))
            .send(answer.ending())
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    for endpoint in Endpoint::STREAMING {
        gateway.call(endpoint).streamed().send().await.assert_says("onetwo");
    }
}

#[tokio::test]
async fn a_gzipped_stream_arrives_event_by_event_and_is_metered() {
    let gate = Gate::new();
    let held = gate.clone();
    let main = provider(move |request| {
        let answer = Answer::to(request).usage(11, 7);
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all((answer.opening() + &answer.delta("one")).as_bytes()).unwrap();
        gzip.flush().unwrap();
        let first = std::mem::take(gzip.get_mut());
        gzip.write_all((answer.delta("two") + &answer.ending()).as_bytes()).unwrap();
        answer.header().header("content-encoding", "gzip").send(first).wait(&held).send(gzip.finish().unwrap())
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    let mut stream = gateway.chat().streamed().header("accept-encoding", "gzip").open().await;
    assert_eq!(stream.so_far.headers.get("content-encoding"), None);
    stream.until_content("one").await;
    gate.open();
    let log = gateway.log_of(stream.finish().await.assert_says("onetwo")).await;
    assert_fields(&log, json!({"input_tokens": 11, "output_tokens": 7, "usage_estimated": false}));
}

#[tokio::test]
async fn heartbeats_fill_a_silence_in_the_dialects_own_way() {
    for (endpoint, heartbeat) in [(Chat, "\n: keep-alive"), (Responses, "\nevent: keepalive")] {
        let (main, gate) = hesitant_provider().await;
        let gateway = Setup::standard(&main).top("heartbeat: 50ms").start().await;
        let mut stream = gateway.call(endpoint).streamed().open().await;
        stream.until(|so_far| so_far.text().matches(heartbeat).count() >= 2).await;
        gate.open();
        stream.finish().await.assert_says("onetwo");
    }
}

#[tokio::test]
async fn a_client_that_leaves_early_closes_the_providers_connection() {
    for (fault, streamed) in
        [(Fault::Stall, true), (Fault::OpeningThenStall, true), (Fault::Stall, false), (Fault::OpeningThenStall, false)]
    {
        let (main, backup) = (provider(move |request| fault.reply(request)).await, sound_provider().await);
        let gateway = Setup::with_backup(&main, &backup).start().await;
        let call = gateway.chat().streamed_if(streamed).spawn();
        soon("the call to reach the provider", main.until_received(1)).await;
        call.abort();
        soon("the provider's connection to close", main.until_idle()).await;
        assert_fields(&gateway.log(1).await[0], json!({"outcome": "cancelled"}));
        assert_eq!(backup.received(), 0);
    }
}

#[tokio::test]
async fn a_client_that_leaves_mid_stream_closes_the_providers_connection() {
    for (client, protocol) in [(client(), "http: http1"), (client().http2_prior_knowledge(), "http: http2")] {
        let (main, _never_opened) = hesitant_provider().await;
        let mut gateway = Setup::standard(&main).provider(protocol).start().await;
        gateway.client = client.build().unwrap();
        gateway.chat().streamed().open().await.until_content("one").await;
        soon("the provider's connection to close", main.until_idle()).await;
        assert_fields(&gateway.log(1).await[0], json!({"outcome": "cancelled"}));
    }
}

#[tokio::test]
async fn the_idle_timeout_ends_a_stalled_stream_despite_heartbeats() {
    let (main, _never_opened) = hesitant_provider().await;
    let gateway = Setup::standard(&main).route("timeouts: { idle: 1s }").top("heartbeat: 50ms").start().await;
    let response = gateway.chat().streamed().send().await;
    assert_eq!(response.content(), "one");
    response.assert_ends_in_error();
    soon("the provider's connection to close", main.until_idle()).await;
}

#[tokio::test]
async fn the_total_deadline_ends_a_trickle() {
    let main = provider(|request| {
        Answer::to(request).text("x".repeat(5000)).events(5000).interval(Duration::from_millis(20)).reply()
    })
    .await;
    let gateway = Setup::standard(&main).route("timeouts: { total: 2s }").start().await;
    let response = gateway.chat().streamed().send().await;
    response.assert_ends_in_error();
    assert!(response.content().starts_with('x'));
    assert_fields(&gateway.log_of(&response).await, json!({"outcome": "failed"}));
}

#[tokio::test]
async fn a_slow_client_slows_its_provider() {
    const EVENTS_OF_64_KIB: usize = 2048;
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let main = provider(move |request| {
        let (answer, counter) = (Answer::to(request), counter.clone());
        let events = repeat_n(Bytes::from(answer.delta(&"x".repeat(64 << 10))), EVENTS_OF_64_KIB).map(move |event| {
            counter.fetch_add(1, Ordering::Relaxed);
            Step::Send(event)
        });
        answer.begin().generate(events).send(answer.ending())
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    let mut stream = gateway.chat().streamed().open().await;
    let stopped_at = eventually("the provider to stop", async || {
        let before = sent.load(Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(500)).await;
        (sent.load(Ordering::Relaxed) == before).then_some(before)
    })
    .await;
    assert!(stopped_at < EVENTS_OF_64_KIB / 2, "the gateway took {stopped_at} events that nobody read");
    stream.until(|_| sent.load(Ordering::Relaxed) > stopped_at).await;
}
