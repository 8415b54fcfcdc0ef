//! What is sent, what the provider does with it, and what must come back.

use bytes::Bytes;
use http::Response;
use tokenweir::simulator::{Gate, Reply, Request};

use crate::prompts::{LARGE, SMALL, plain_chat, streamed_chat};
use crate::{Result, answers};

pub const WORKLOADS: &[Workload] = &[
    SMALL_CHAT,
    Workload { name: "large", body: |serial| plain_chat(LARGE, serial), ..SMALL_CHAT },
    Workload {
        name: "event",
        measure: Measure::Cpu { connections: 200, unit: "µs/event" },
        body: |serial| streamed_chat(SMALL, serial),
        provider: answers::paced,
        check: answers::check_stream,
        ..SMALL_CHAT
    },
    OPEN_STREAMS,
    Workload { name: "open-100k", body: |serial| streamed_chat(LARGE, serial), ..OPEN_STREAMS },
    Workload { name: "latency", measure: Measure::AddedLatency, ..SMALL_CHAT },
    Workload { name: "throughput", measure: Measure::Throughput { connections: 64 }, ..SMALL_CHAT },
];

const SMALL_CHAT: Workload = Workload {
    name: "small",
    measure: Measure::Cpu { connections: 64, unit: "µs/answer" },
    path: "/v1/chat/completions",
    body: |serial| plain_chat(SMALL, serial),
    provider: answers::at_once,
    check: answers::check_plain,
};

const OPEN_STREAMS: Workload = Workload {
    name: "open-1k",
    measure: Measure::OpenStreams { count: 2_000 },
    body: |serial| streamed_chat(SMALL, serial),
    provider: answers::held,
    check: answers::check_stream,
    ..SMALL_CHAT
};

pub struct Workload {
    pub name: &'static str,
    pub measure: Measure,
    pub path: &'static str,
    /// Makes a request's body from its serial number, which is never repeated.
    pub body: fn(u64) -> Bytes,
    /// The gate is open, except while open streams are being measured.
    pub provider: fn(&Request, &Gate) -> Reply,
    /// Judges the response to a request's body, and says how many units (answers or events) it holds.
    pub check: fn(&[u8], &Response<Bytes>) -> Result<u64>,
}

#[derive(Clone, Copy)]
pub enum Measure {
    /// CPU time for each unit that passes the check.
    Cpu { connections: u32, unit: &'static str },
    /// Answers each second, and CPU time for each, with two cores for the proxy. One may be the load's.
    Throughput { connections: u32 },
    /// Growth of resident memory for each stream that has had its first content.
    OpenStreams { count: u32 },
    /// Latency at one connection, less that of calling the provider directly.
    AddedLatency,
}
