//! Ids, and the `traceparent` header of W3C Trace Context.

use std::num::{NonZeroU64, NonZeroU128};

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Serialize, Serializer};

pub static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
pub static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

const SAMPLED: u8 = 1;
const RANDOM_ID: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceId(pub(super) [u8; 16]);

impl Serialize for TraceId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanId(pub(super) NonZeroU64);

impl SpanId {
    pub(super) fn random() -> Self {
        Self(NonZeroU64::MIN.saturating_add(fastrand::u64(..)))
    }

    pub(super) fn to_bytes(self) -> [u8; 8] {
        self.0.get().to_be_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: TraceId,
    pub span: SpanId,
    pub flags: u8,
}

impl TraceParent {
    pub fn fresh() -> Self {
        Self { trace: TraceId(fastrand::u128(1..).to_be_bytes()), span: SpanId::random(), flags: SAMPLED }
    }

    /// `None` unless there is exactly one, and it is valid.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(&TRACEPARENT).iter();
        let mut fields = values.next()?.to_str().ok()?.trim().split('-');
        let [version] = field(fields.next()?)?;
        let trace = NonZeroU128::new(u128::from_be_bytes(field(fields.next()?)?))?;
        let span = NonZeroU64::new(u64::from_be_bytes(field(fields.next()?)?))?;
        let [flags] = field(fields.next()?)?;
        // Later versions may add fields.
        let is_valid = version != 0xff && (version > 0 || fields.next().is_none()) && values.next().is_none();
        let flags = flags & (SAMPLED | RANDOM_ID);
        is_valid.then_some(Self { trace: TraceId(trace.get().to_be_bytes()), span: SpanId(span), flags })
    }

    pub fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }

    pub fn header(self) -> Option<HeaderValue> {
        let trace = u128::from_be_bytes(self.trace.0);
        format!("00-{trace:032x}-{:016x}-{:02x}", self.span.0, self.flags).try_into().ok()
    }
}

fn field<const N: usize>(digits: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).ok()?;
    (!digits.bytes().any(|digit| digit.is_ascii_uppercase())).then_some(bytes)
}
