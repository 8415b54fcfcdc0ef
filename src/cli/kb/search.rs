//! `tokenweir kb search`.

use std::error::Error;
use std::sync::Arc;

use super::Which;
use crate::call::Call;
use crate::cli::{Outcome, print};
use crate::config::{AccessLogTarget, Config};
use crate::knowledge::{Base, Limits, Question, Rerank, Retrieval, View, select};
use crate::model::Hub;
use crate::snapshot::Snapshot;

const PREVIEW_CHARS: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    question: String,
    /// How many candidates to show
    #[arg(long, default_value_t = 10)]
    top: usize,
}

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    which: Which,
    /// Whose calls those to a rerank route are [default: the first tenant]
    #[arg(long)]
    tenant: Option<String>,
}

/// A base, opened as the gateway would.
pub struct Opened {
    base: Arc<Base>,
    pub view: Arc<View>,
    call: Option<Call>,
}

impl Target {
    pub async fn open(self) -> Result<Opened, Box<dyn Error>> {
        let (config, settings) = self.which.load()?;
        let base = Base::shared(settings);
        base.refresh();
        let view = base.view()?;
        for source in base.settings.models() {
            Hub::from_env().pull(source).await?;
        }
        let mut call = None;
        if matches!(base.settings.rerank, Rerank::Route(_)) {
            let tenant = self.tenant.or_else(|| config.tenants.keys().next().cloned());
            let config = Config { access_log: AccessLogTarget::Off, ..config };
            let memory = Default::default();
            let pipeline = Arc::new(crate::server::pipeline(Snapshot::compile(config, &memory)?, memory)?);
            call = Some(pipeline.operator_call(tenant.as_deref()).map_err(|error| error.to_string())?);
        }
        Ok(Opened { base, view, call })
    }
}

impl Opened {
    pub async fn retrieve(&self, question: &str) -> crate::knowledge::Result<Retrieval> {
        self.base.retrieve(&self.view, Question::new(question), self.call.as_ref()).await
    }
}

pub async fn run(Arguments { target, question, top }: Arguments) -> Outcome {
    let opened = target.open().await?;
    let retrieval = opened.retrieve(&question).await?;
    let passages = retrieval.passages(&opened.view);
    let chosen = select(&passages, Limits::default());
    let score = |score: Option<f32>| score.map_or("-".to_owned(), |score| format!("{score:.2}"));
    print(format!(
        "{:>3}{:>8}{:>8}{:>9}{:>8}{:>8}{:>8}  {:<12}source",
        "", "bm25", "vector", "overlap", "fusion", "rerank", "final", "fate"
    ))?;
    for (candidate, rank) in retrieval.candidates.iter().zip(1..).take(top) {
        let fate = match () {
            () if chosen.iter().any(|passage| passage.chunk == candidate.number) => "used",
            () if !retrieval.is_relevant(candidate) => "irrelevant",
            () if passages.iter().any(|passage| passage.chunk == candidate.number) => "no room",
            () => "duplicate",
        };
        let file = opened.view.source(candidate.number).map_or("", |(file, _)| file);
        let preview: String = candidate.chunk.text.chars().take(PREVIEW_CHARS).collect();
        print(format!(
            "{rank:>3}{:>8}{:>8}{:>9.2}{:>8.2}{:>8}{:>8.2}  {fate:<12}{file}: {}\n     {}",
            score(candidate.keywords),
            score(candidate.cosine),
            candidate.coverage(),
            candidate.fused,
            score(candidate.rerank),
            candidate.score(),
            candidate.chunk.section,
            preview.replace('\n', " "),
        ))?;
    }
    retrieval.shortfall.iter().for_each(|cause| log::warn!("{cause}"));
    let times: Vec<_> = retrieval.times.iter().map(|(stage, time)| format!("{stage:?} {time:.1?}")).collect();
    print(format!(
        "version {}; {} candidates; {}",
        opened.view.number(),
        retrieval.candidates.len(),
        times.join(", ").to_lowercase()
    ))
}
