//! Request bodies: prose, code and Chinese with the escapes that real prompts have, different for every serial number.

use std::sync::LazyLock;

use bytes::Bytes;

pub const MODEL: &str = "bench-model";

const PASSAGES: &[&str] = &[
    "The order left the warehouse on Tuesday, but the carrier has not scanned it since, and the customer has written twice. ",
    "Summarise the thread below for the engineer on call, and keep every figure exactly as it was reported.\n\n",
    "She wrote: \"We were charged twice in March, and the second invoice has a different address on it.\" ",
    "Replication lag rose from 40 ms to 12 s after the migration, then recovered once the index had been rebuilt. ",
    "Refunds are paid to the original method within five working days, unless the card has expired in the meantime. ",
    "Steps so far:\n1. Restarted the worker.\n2. Cleared the queue.\n3. Compared both configuration files.\n",
    "If the answer is not in the documents you were given, say so plainly and suggest whom the reader could ask. ",
    "```python\ndef total(rows):\n\treturn sum(row[\"amount\"] for row in rows if row.get(\"paid\"))\n```\n",
    "Revenue in the northern region grew by 7.5% over the quarter, mostly from renewals, while new sales stayed flat. ",
    "The export is saved under C:\\Reports\\2026, where the finance team’s nightly job expects to find it. ",
    "A shorter timeout would hide the symptom, but the connections would still pile up behind the slow query. ",
    "请把下面的会议记录整理成三条要点，并注明每一项的负责团队和截止日期。",
    "Either party may end the agreement with thirty days of written notice, and fees already paid are not returned. ",
    "That makes sense. Could you explain why the second option is cheaper when most of the traffic arrives at night? ",
    "The survey covered four hundred households, of which about a third had changed supplier in the past two years. ",
    "Before you change anything, list the assumptions you are making and say which of them would be easiest to check. ",
];

/// The passages as they stand inside a JSON string, so that making a body is only copying.
static ESCAPED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let quoted = PASSAGES.iter().map(|passage| serde_json::Value::from(*passage).to_string());
    quoted.map(|quoted| quoted[1..quoted.len() - 1].to_owned()).collect()
});

#[derive(Clone, Copy)]
pub struct Size {
    bytes: usize,
    messages: usize,
}

pub const SMALL: Size = Size { bytes: 1_000, messages: 2 };
pub const LARGE: Size = Size { bytes: 100_000, messages: 40 };

pub fn plain_chat(size: Size, serial: u64) -> Bytes {
    chat(size, serial, "")
}

pub fn streamed_chat(size: Size, serial: u64) -> Bytes {
    chat(size, serial, r#","stream":true"#)
}

/// Messages come first and the model after them, as the OpenAI SDK sends them.
fn chat(size: Size, serial: u64, more_fields: &str) -> Bytes {
    const TYPICAL_OVERSHOOT: usize = 120;
    let mut random = fastrand::Rng::with_seed(serial);
    let mut body = String::with_capacity(size.bytes + 512);
    body.push_str(r#"{"messages":["#);
    for position in 1..=size.messages {
        let (comma, role) = match position {
            1 => ("", "system"),
            _ if position % 2 == 0 => (",", "user"),
            _ => (",", "assistant"),
        };
        body.push_str(&format!(r#"{comma}{{"role":"{role}","content":"Ticket {serial}. "#));
        while body.len() + TYPICAL_OVERSHOOT < size.bytes * position / size.messages {
            body.push_str(&ESCAPED[random.usize(..ESCAPED.len())]);
        }
        body.push_str(r#""}"#);
    }
    body.push_str(&format!(r#"],"model":"{MODEL}","max_tokens":256,"temperature":0.7{more_fields}}}"#));
    body.into()
}

/// The serial number in a body made here.
pub fn ticket(body: &[u8]) -> Option<&str> {
    const LABEL: &[u8] = b"Ticket ";
    let rest = &body[memchr::memmem::find(body, LABEL)? + LABEL.len()..];
    std::str::from_utf8(&rest[..memchr::memchr(b'.', rest)?]).ok()
}
