//! What makes the demo look lived in: providers that take their time, clients, and a week of past spending.

use std::error::Error;
use std::f64::consts::TAU;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::simulator::openai::{self, Answer};
use crate::simulator::{Reply, Request, Step};
use crate::telemetry::ledger::{self, Row, Series, Store, Totals};

/// A tenant of `demo.yaml`, and how it behaves.
struct Habit {
    tenant: &'static str,
    model: &'static str,
    calls_per_second: f64,
    /// The seconds from one peak of its calls to the next.
    wave: f64,
    /// How many different things it asks.
    questions: u32,
    past_usd_per_hour: f64,
    past_hit_share: f64,
}

#[rustfmt::skip]
const HABITS: &[Habit] = &[
    Habit { tenant: "shop", model: "chat", calls_per_second: 3.0, wave: 97.0, questions: u32::MAX, past_usd_per_hour: 15.0, past_hit_share: 0.0 },
    Habit { tenant: "support", model: "faq", calls_per_second: 5.0, wave: 71.0, questions: 120, past_usd_per_hour: 13.0, past_hit_share: 0.6 },
    Habit { tenant: "research", model: "summarize", calls_per_second: 3.0, wave: 43.0, questions: u32::MAX, past_usd_per_hour: 5.4, past_hit_share: 0.0 },
    Habit { tenant: "trial", model: "faq", calls_per_second: 0.25, wave: 59.0, questions: 10, past_usd_per_hour: 0.1, past_hit_share: 0.0 },
];

/// A provider whose first token comes after about this many milliseconds.
pub fn unhurried(first_token_ms: f64) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static {
    move |request| {
        if !request.path.ends_with("/chat/completions") {
            return openai::answer(request);
        }
        let wait = Duration::from_secs_f64(first_token_ms / 1000.0 * (0.7 + fastrand::f64().powi(3)));
        let answer = Answer::to(request).usage(fastrand::u64(300..900), fastrand::u64(40..160));
        answer.interval(Duration::from_millis(fastrand::u64(60..220))).reply().before_header(Step::Pause(wait))
    }
}

/// Calls the gateway until the runtime ends.
pub fn start(gateway_url: &str) -> reqwest::Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30)).build()?;
    for habit in HABITS {
        tokio::spawn(habit.follow(client.clone(), format!("{gateway_url}/v1/chat/completions")));
    }
    Ok(())
}

impl Habit {
    async fn follow(&self, client: reqwest::Client, url: String) {
        let started = Instant::now();
        loop {
            let question = format!("Question {}", fastrand::u32(..self.questions));
            let body =
                json!({"model": self.model, "stream": true, "messages": [{"role": "user", "content": question}]});
            let call = client.post(&url).bearer_auth(format!("{}-key", self.tenant)).json(&body);
            tokio::spawn(async { call.send().await?.bytes().await });
            let tide = 1.0 + 0.6 * (started.elapsed().as_secs_f64() / self.wave * TAU).sin();
            tokio::time::sleep(Duration::from_secs_f64((0.5 + fastrand::f64()) / (self.calls_per_second * tide))).await;
        }
    }
}

/// Gives budgets and forecasts something to go by.
pub fn invent_past(state_folder: &Path) -> Result<(), Box<dyn Error>> {
    const TOKENS_PER_CALL: u64 = 700;
    let (now, mut rows) = (Timestamp::now(), Vec::new());
    for habit in HABITS {
        let requests = (habit.calls_per_second * 3600.0) as u64;
        let cache_hits = (requests as f64 * habit.past_hit_share) as u64;
        let saved = habit.past_usd_per_hour * habit.past_hit_share / (1.0 - habit.past_hit_share);
        let totals = Totals {
            requests,
            cache_hits,
            saved_tokens: cache_hits * TOKENS_PER_CALL,
            cost_usd: format!("{:.2}", habit.past_usd_per_hour).parse()?,
            saved_usd: format!("{saved:.2}").parse()?,
            ..Totals::default()
        };
        let series = Series { tenant: Some(habit.tenant.into()), ..Series::default() };
        let hours = (1..=7 * 24).map(|ago| now - SignedDuration::from_hours(ago));
        rows.extend(hours.map(|start| Row { start, series: series.clone(), totals }));
    }
    Store::open(&ledger::file_in(state_folder))?.add(&rows)?;
    Ok(())
}
