//! The [`Plugin`] trait, the chain that runs it, and the built-in plugins. `docs/plugins.md` is the manual.
//!
//! A request goes through `on_request`, the cache, `on_miss` and the provider. Its answer, stored or live, comes back
//! through `on_event` or `on_answer`, or else `on_failure`. `on_complete` follows, off the request's path.

mod callout;
mod chain;
mod compress;
mod context;
mod conversation;
mod error_texts;
mod escalate;
mod host;
#[cfg(feature = "knowledge")]
mod knowledge;
mod member;
mod memory;
mod miss;
mod output;
mod redact;
mod registry;
mod relay;
mod run;
mod script;
mod talk;
mod text;
mod verdict;
mod watch;

use std::time::Duration;

pub use async_trait::async_trait;
pub use chain::{Chains, Instance};
pub use context::Context;
pub use conversation::{Changes, Conversation, Message, Part, Role};
pub use host::{Host, host};
pub use output::{Event, Holdback, Lane, Output, Rewrite, Stop, Text, ToolCall};
pub use registry::{Registration, Setup, register};
pub use run::{Next, Run};
pub use text::Kind;
pub use verdict::{AdminRequest, Completion, Error, Failure, Flow, Hooks, Result, Verdict};

pub use crate::config::ConfigError;
use crate::wire::ApiError;

/// One entry of a `plugins` list. It serves many requests at once: what belongs to one goes in [`Context::state`].
///
/// A hook that returns an error, panics or runs out of time fails its request with a 500, unless the entry says
/// `on_error: continue`.
#[async_trait]
#[expect(unused_variables, reason = "the defaults do nothing, and their parameters' names are documentation")]
pub trait Plugin: Send + Sync + 'static {
    /// The hooks to call. It is asked once, and the others cost nothing.
    fn hooks(&self) -> Hooks;

    /// For one run of one hook, unless the entry has a `timeout`. Only a hook that awaits can be cut short.
    fn timeout(&self) -> Duration {
        Duration::from_secs(30)
    }

    /// Runs when a gateway begins to serve with this entry, and never in `tokenweir check`: the place to open files
    /// and start background work.
    fn start(&self) {}

    /// Whether its hooks still run while an operator has it skipped, so that it can tell the client or refuse. It
    /// must then ask [`Context::is_skipped`].
    fn handles_skip(&self) -> bool {
        false
    }

    /// Runs once for a request, before the cache, whatever routes it takes later.
    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        Ok(Verdict::Continue)
    }

    /// Runs before each call to a route's providers. Its edits are not in the cache key, so they keep the answer out
    /// of the cache, unless `on_request` has named them with [`Context::vary_cache`]. It cannot change the route.
    async fn on_miss(&self, context: &mut Context<'_>) -> Result<Verdict> {
        Ok(Verdict::Continue)
    }

    /// Sees each event of a stream. `held` has those that this plugin has held; they go out before `event` when it
    /// passes, and may be edited, cleared or added to. Without `on_answer`, a plain answer comes as one last event.
    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, held: &mut Output) -> Result<Flow> {
        Ok(Flow::Pass)
    }

    /// Sees a plain answer. Without `on_event` it sees streams too, which are then held until they have finished.
    async fn on_answer(&self, context: &mut Context<'_>, answer: &mut Output) -> Result<Verdict> {
        Ok(Verdict::Continue)
    }

    /// Runs when the route gave an error and nothing has been sent.
    async fn on_failure(&self, context: &mut Context<'_>, failure: &Failure) -> Result<Verdict> {
        Ok(Verdict::Continue)
    }

    /// May edit the texts of an error before the client or `on_failure` reads them, also in the middle of a stream.
    /// They are the strings of its JSON, or else its whole body. It comes with [`Hooks::EVENT`].
    async fn on_error_texts(&self, context: &mut Context<'_>, texts: &mut [String]) -> Result<()> {
        Ok(())
    }

    /// Runs in the background once the request has ended, however it did.
    async fn on_complete(&self, context: &mut Context<'_>, completion: &Completion) -> Result<()> {
        Ok(())
    }

    /// Is offered each authorised request under `/admin/` that the gateway does not know. The first to answer wins.
    async fn on_admin(&self, request: &AdminRequest) -> Option<Result<serde_json::Value, ApiError>> {
        None
    }
}
