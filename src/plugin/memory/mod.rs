//! `memory`: keeps a conversation, so that a client sends only what is new.

mod arrival;
mod history;
mod meanings;
mod recall;
mod rounds;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use self::arrival::Arrival;
use self::history::{Exchange, Turn};
use self::meanings::Meanings;
use self::recall::{Recall, Sizes, recall, spoken};
use super::talk::{Address, Bounds, DEFAULT_LIFETIME, Desk, Shelf, Store, is_first_to_see, off_thread, report};
use super::{
    AdminRequest, Completion, ConfigError, Context, Event, Flow, Hooks, Output, Plugin, Result, Setup, Verdict,
    async_trait,
};
use crate::config::{Interval, Located, Mode, Size};
use crate::model::ModelSource;
use crate::wire::ApiError;

const HEADER: &str = "x-tokenweir-memory";
const MAX_EXCHANGES: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    keep_turns: Option<NonZeroUsize>,
    window_tokens: Option<u64>,
    recall_tokens: Option<u64>,
    ttl: Option<Interval>,
    max_size: Option<Size>,
    embedder: Option<Located<String>>,
    embedder_deadline: Option<Interval>,
}

struct Memory {
    sizes: Sizes,
    bounds: Bounds,
    meanings: Option<Meanings>,
    store: Arc<Store>,
    desk: Desk,
    is_forwarding: bool,
}

#[derive(Default)]
struct Visit {
    address: Option<Address>,
    /// Until it has been answered.
    exchange: Option<Exchange>,
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Box<dyn Plugin>, ConfigError> {
    let Settings { keep_turns, window_tokens, recall_tokens, ttl, max_size, embedder, embedder_deadline } =
        setup.settings()?;
    let deadline = embedder_deadline.map_or(Duration::from_millis(500), |deadline| deadline.0);
    Ok(Box::new(Memory {
        sizes: Sizes {
            keep_turns: keep_turns.map_or(4, NonZeroUsize::get),
            window_tokens: window_tokens.unwrap_or(4000),
            recall_tokens: recall_tokens.unwrap_or(1200),
        },
        bounds: Bounds {
            lifetime: ttl.map_or(DEFAULT_LIFETIME, |ttl| ttl.0),
            bytes: max_size.unwrap_or(Size::mebibytes(1)).0,
            records: MAX_EXCHANGES,
        },
        meanings: embedder.as_ref().map(model).transpose()?.flatten().map(|source| Meanings::new(source, deadline)),
        store: Store::shared(setup.config),
        desk: Desk::new(setup.config),
        is_forwarding: setup.config.mode() == Mode::Forwarding,
    }))
}

fn model(Located { value, place }: &Located<String>) -> Result<Option<ModelSource>, ConfigError> {
    match (value.as_str(), value.parse()) {
        ("off" | "false", _) => Ok(None),
        ("default" | "true", _) => Ok(Some(ModelSource::default())),
        (_, Ok(ModelSource::Folder(_))) => Ok(Some(ModelSource::Folder(place.resolve(value)))),
        (_, parsed) => parsed.map(Some).map_err(|error| place.error(error)),
    }
}

#[async_trait]
impl Plugin for Memory {
    fn hooks(&self) -> Hooks {
        let learning = Hooks::COMPLETE.only_if(self.meanings.is_some());
        Hooks::REQUEST | Hooks::EVENT | Hooks::TRANSCRIPT | Hooks::LAST | learning
    }

    fn start(&self) {
        self.store.start();
        self.meanings.as_ref().map(Meanings::pool);
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        if !is_first_to_see(context, HEADER) {
            return Ok(Verdict::Continue);
        }
        let given = |field| context.request().get(field).is_some_and(|value| !value.is_null());
        let is_kept_by_provider = given("previous_response_id") || given("conversation");
        let address = Address::of(context, Shelf::Exchanges, self.is_forwarding);
        let address = address.filter(|_| !is_kept_by_provider && !context.is_rehearsal());
        match address.and_then(|address| Some((address, Arrival::of(&context.conversation())?))) {
            Some((address, arrival)) => self.remind(context, address, arrival).await,
            None => context.set_header(HEADER, "none").map(|()| Verdict::Continue),
        }
    }

    /// The turn is stored before the client sees its end, so that the next message finds it, on any host.
    async fn on_event(&self, context: &mut Context<'_>, event: &mut Event, _: &mut Output) -> Result<Flow> {
        // What a guard has turned away must not reach the model with the next message.
        let is_turned_away = || context.is_plugins_answer() && context.call_details().journal.entry().attempts == 0;
        if !event.is_last() || is_turned_away() {
            return Ok(Flow::Pass);
        }
        if context
            .response_header("x-tokenweir-escalate")
            .is_some_and(|said| said.as_bytes().starts_with(b"fixed_reply"))
        {
            return Ok(Flow::Pass);
        }
        let Visit { address, exchange } = context.state();
        let Some((address, exchange)) = address.clone().zip(exchange.take()) else { return Ok(Flow::Pass) };
        let record = serde_json::to_vec(&exchange.answered(context.transcript(), context.request().endpoint()))?;
        if let Err(cause) = self.store.add(&address, record, self.bounds).await {
            log::error!("memory could not store a turn: {cause}");
            report(context, HEADER, "not_stored")?;
        }
        Ok(Flow::Pass)
    }

    async fn on_complete(&self, context: &mut Context<'_>, _: &Completion) -> Result<()> {
        if let Some((meanings, address)) = self.meanings.as_ref().zip(context.state::<Visit>().address.take()) {
            let stored = read_all(&self.store.read(&address).await?.records)?;
            let turns = Turn::all(&stored);
            meanings.learn(&address, &spoken(&turns, turns.len())).await;
        }
        Ok(())
    }

    async fn on_admin(&self, request: &AdminRequest) -> Option<Result<Value, ApiError>> {
        self.desk.serve(request).await
    }
}

impl Memory {
    async fn remind(&self, context: &mut Context<'_>, address: Address, arrival: Arrival) -> Result<Verdict> {
        let results = arrival.rounds.last().into_iter().flatten().map(|result| &result.text);
        if results.chain(&arrival.user).map(String::len).sum::<usize>() > self.bounds.bytes {
            return Ok(Verdict::Refuse(too_large(self.bounds.bytes)));
        }
        let records = self.store.read(&address).await?.records;
        let cosine = match self.meanings.as_ref().zip(arrival.user.as_ref()) {
            Some((meanings, user)) if records.len() > 1 => meanings.cosine(&address, user).await,
            _ => None,
        };
        let (request, sizes) = (context.request().clone(), self.sizes);
        let tokens = records.iter().map(Vec::len).sum::<usize>() as u64 / 4;
        let recalled = off_thread(tokens, move || {
            let cosine = |sentence: &str| cosine.as_ref()?(sentence);
            read_all(&records).map(|stored| recall(&request, arrival, &stored, sizes, cosine))
        });
        let Recall { edits, exchange, turns, window, recalled_tokens } = match recalled.await?? {
            Ok(recalled) => recalled,
            Err(error) => return Ok(Verdict::Refuse(error)),
        };
        if !edits.is_empty() {
            context.apply(edits)?;
            // The answer may repeat what only this conversation knows, and must go when that is deleted.
            context.keep_out_of_cache();
        }
        *context.state() = Visit { address: Some(address), exchange: Some(exchange) };
        report(context, HEADER, &format!("kept; turns={turns}; window={window}; recalled_tokens={recalled_tokens}"))?;
        Ok(Verdict::Continue)
    }
}

fn read_all(records: &[Vec<u8>]) -> Result<Vec<Exchange>> {
    records.iter().map(|record| Exchange::read(record)).collect()
}

fn too_large(limit: usize) -> ApiError {
    let message = format!(
        "This message is larger than the {limit} bytes that a conversation may hold. Shorten it, or send it without \
         `x-tokenweir-conversation`."
    );
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "conversation_too_large", message)
}
