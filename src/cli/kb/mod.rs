//! `tokenweir kb`.

mod eval;
mod search;

use std::error::Error;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

use super::{Outcome, print};
use crate::config::{Config, Located, Place};
use crate::knowledge::{self, Answer, Base, Chunk, Report, Settings, Store};
use crate::model::{Embedder, Hub};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a new version of a base from its documents, and switch to it
    Index(Which),
    /// List the documents that have changed since indexing, and stop serving those that have vanished
    Check(Which),
    /// Switch back to an earlier version
    Rollback {
        #[command(flatten)]
        which: Which,
        /// [default: the one before the current one]
        #[arg(long, value_name = "VERSION")]
        to: Option<u64>,
    },
    /// Add a person's answer to a base, which gateways serve at once
    Answer {
        #[command(flatten)]
        which: Which,
        question: String,
        answer: String,
        /// Cited with it: a ticket's address, say
        #[arg(long, value_name = "URL")]
        source: Option<String>,
    },
    /// Show what a question finds, with each stage's scores
    Search(search::Arguments),
    /// Measure each stage on questions with known answers
    Eval(eval::Arguments),
    /// Show the chunks that a file would give
    Chunks { file: PathBuf },
    #[command(hide = true)]
    ReadPdf { file: PathBuf },
}

#[derive(clap::Args)]
pub struct Which {
    #[arg(short, long, value_name = "FILE", default_value = "tokenweir.yaml")]
    config: PathBuf,
    /// A name under `knowledge`
    base: String,
}

impl Which {
    fn load(&self) -> Result<(Config, Settings), Box<dyn Error>> {
        let config = Config::load(&self.config)?;
        let settings =
            Settings::of(&config, &Located { value: self.base.clone(), place: Place::start_of(&self.config) })?;
        Ok((config, settings))
    }
}

pub fn run(command: Command) -> Outcome {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Index(which) => runtime()?.block_on(index(&which.load()?.1)),
        Command::Check(which) => check(&which.load()?.1),
        Command::Rollback { which, to } => {
            let version = Store::new(&which.load()?.1.index).roll_back(to)?;
            print(format!("{} is now at version {version}.", which.base))
        }
        Command::Answer { which, question, answer, source } => {
            Base::shared(which.load()?.1).add_answer(Answer { question, answer, source })?;
            print(format!("The answer is now in {}.", which.base))
        }
        Command::Search(arguments) => runtime()?.block_on(search::run(arguments)),
        Command::Eval(arguments) => runtime()?.block_on(eval::run(arguments)),
        Command::Chunks { file } => chunks(&file),
        Command::ReadPdf { file } => print(knowledge::read_pdf_here(&file)?),
    }
}

async fn index(settings: &Settings) -> Outcome {
    let hub = Hub::from_env();
    let embedder = match &settings.embedder {
        Some(source) => Some(Embedder::load(&hub.pull(source).await?)?),
        None => None,
    };
    for source in settings.models() {
        if let Err(error) = hub.pull(source).await {
            log::warn!("searches will go without the reranker until it can be fetched: {error}");
        }
    }
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%, {eta} left  {wide_msg}")?;
    let progress = ProgressBar::no_length().with_style(style);
    let report = knowledge::build(settings, embedder.as_ref(), &progress);
    progress.finish_and_clear();
    let Report { version, documents, chunks, read, unchanged, removed, ignored, embedded, problems } = report?;
    problems.iter().for_each(|(file, cause)| eprintln!("tokenweir: warning: {file}: {cause}"));
    print(format!(
        "{} is now at version {version}, in {}\ndocuments: {documents}, chunks: {chunks}, newly embedded: {embedded}\n\
         files: {read} read, {unchanged} unchanged, {removed} removed, {ignored} ignored; warnings: {}",
        settings.name,
        Store::new(&settings.index).folder_of(version).display(),
        problems.len(),
    ))
}

fn check(settings: &Settings) -> Outcome {
    let store = Store::new(&settings.index);
    let version = store.open_current()?;
    let (drift, number) = (knowledge::check(settings, &version)?, version.manifest.version);
    drift.added.iter().try_for_each(|name| print(format!("added     {name}")))?;
    drift.changed.iter().try_for_each(|name| print(format!("changed   {name}")))?;
    drift.vanished.iter().try_for_each(|name| print(format!("vanished  {name}")))?;
    store.note_vanished(number, &drift.vanished)?;
    if drift.is_empty() {
        return print(format!("Version {number} of {} is up to date.", settings.name));
    }
    let lag = humantime::format_duration(std::time::Duration::from_secs(drift.lag.as_secs()));
    Err(format!("version {number} of {} is {lag} behind. Run `tokenweir kb index`.", settings.name).into())
}

fn chunks(file: &Path) -> Outcome {
    let reading = knowledge::read_file(file).map_err(|cause| format!("{}: {cause}", file.display()))?;
    for document in &reading.documents {
        for piece in knowledge::split(&document.text) {
            let Chunk { section, text, .. } = Chunk::new(document.title.as_deref(), piece);
            let url = document.url.as_ref().map(|url| format!(" <{url}>")).unwrap_or_default();
            print(format!("── {section}{url}\n{text}\n"))?;
        }
    }
    match reading.problems.as_slice() {
        [] => Ok(()),
        problems => Err(format!("{}: {}", file.display(), problems.join("\n")).into()),
    }
}
