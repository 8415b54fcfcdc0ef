//! The ways in which providers fail before they have sent any content.

use super::openai::{self, Answer};
use super::{Reply, Request, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// 500.
    ServerError,
    /// 503.
    Overloaded,
    /// 429, with no wait hint.
    Throttled,
    /// A TCP reset in place of a header.
    Reset,
    /// A 200 that holds only an error.
    ErrorInside200,
    /// A 200 and the opening events (blank lines on a plain call), then an error.
    OpeningThenError,
    /// A 200 and the opening, then the connection closes.
    OpeningThenClose,
    /// No header, ever.
    Stall,
    /// A 200 and the opening, then silence.
    OpeningThenStall,
}

impl Fault {
    /// The faults that show at once.
    pub const QUICK: &[Self] = &[
        Self::ServerError,
        Self::Overloaded,
        Self::Throttled,
        Self::Reset,
        Self::ErrorInside200,
        Self::OpeningThenError,
        Self::OpeningThenClose,
    ];

    /// The faults that only a timeout finds.
    pub const STALLS: &[Self] = &[Self::Stall, Self::OpeningThenStall];

    pub fn reply(self, request: &Request) -> Reply {
        const MESSAGE: &str = "The simulated provider failed.";
        let answer = Answer::to(request);
        match self {
            Self::ServerError => openai::error(500, "server_error", MESSAGE),
            Self::Overloaded => openai::error(503, "overloaded", MESSAGE),
            Self::Throttled => openai::error(429, "rate_limit_exceeded", MESSAGE),
            Self::Reset => Reply::new(200).before_header(Step::Reset),
            Self::ErrorInside200 => answer.header().send(answer.failure(MESSAGE)),
            Self::OpeningThenError => answer.begin().send(answer.failure(MESSAGE)),
            Self::OpeningThenClose => answer.begin().close(),
            Self::Stall => Reply::new(200).before_header(Step::Stall),
            Self::OpeningThenStall => answer.begin().stall(),
        }
    }
}

/// The behaviour of a provider that fails `share` (0 to 1) of its calls with one of [`Fault::QUICK`].
pub fn flaky(share: f64, seed: u64) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static {
    flaky_with(share, seed, Fault::QUICK.to_vec(), openai::answer)
}

/// Fails `share` of the POSTs with one of `faults`, and leaves the rest to `otherwise`.
/// The seed and the request's sequence number alone decide which.
pub fn flaky_with(
    share: f64,
    seed: u64,
    faults: Vec<Fault>,
    otherwise: impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static,
) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static {
    let base = fastrand::Rng::with_seed(seed).u64(..);
    move |request| {
        let mut random = fastrand::Rng::with_seed(base.wrapping_add(request.sequence)).fork();
        let fails = request.method == http::Method::POST && random.f64() < share;
        match random.choice(&faults) {
            Some(fault) if fails => fault.reply(request),
            _ => otherwise(request),
        }
    }
}
