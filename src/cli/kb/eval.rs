//! `tokenweir kb eval`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressIterator};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::search::Target;
use crate::cli::{Outcome, print};
use crate::config::read_text;
use crate::knowledge::{Candidate, Limits, Stage, select};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// On each line: {"question": "...", "doc": "FILE", "answer": "words that the chunk must hold"}
    #[arg(value_name = "QUESTIONS.jsonl")]
    questions: PathBuf,
}

#[derive(Deserialize)]
struct Case {
    question: String,
    doc: String,
    answer: String,
}

impl Case {
    fn names(&self, file: &str) -> bool {
        Path::new(&composed(file)).ends_with(composed(&self.doc).replace('\\', "/"))
    }
}

/// macOS often writes an accent as a character of its own.
fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// A stage's result for each question: the position of its first hit, and its time.
#[derive(Default)]
struct Row {
    ranks: Vec<Option<usize>>,
    times: Vec<Duration>,
}

type Score = fn(&Candidate) -> Option<f32>;

const STAGES: [(&str, Stage, Score); 4] = [
    ("bm25", Stage::Keywords, |candidate| candidate.keywords),
    ("vectors", Stage::Vectors, |candidate| candidate.cosine.filter(|_| candidate.is_near)),
    ("fusion", Stage::Fusion, |candidate| Some(candidate.fused)),
    ("rerank", Stage::Rerank, |candidate| candidate.rerank.map(|_| candidate.score())),
];

pub async fn run(Arguments { target, questions }: Arguments) -> Outcome {
    let (cases, opened) = (read_cases(&questions)?, target.open().await?);
    let (version, mut rows, mut last, mut incomplete) =
        (&opened.view.version, STAGES.map(|_| Row::default()), Row::default(), 0);
    if let Some(case) = cases.iter().find(|case| !version.manifest.files.iter().any(|file| case.names(&file.name))) {
        log::warn!("the base has no document `{}`, so questions on it cannot hit", case.doc);
    }
    // Loads the models, which is no part of a question's time.
    opened.retrieve("").await?;
    for case in cases.iter().progress_with(ProgressBar::new(cases.len() as u64)) {
        let is_hit = |chunk, text: &str| {
            composed(text).contains(&composed(&case.answer))
                && opened.view.source(chunk).is_some_and(|(file, _)| case.names(file))
        };
        let began = Instant::now();
        let retrieval = opened.retrieve(&case.question).await?;
        let passages = retrieval.passages(&opened.view);
        last.ranks
            .push(select(&passages, Limits::default()).iter().position(|passage| is_hit(passage.chunk, &passage.text)));
        last.times.push(began.elapsed());
        incomplete += usize::from(retrieval.shortfall.is_some());
        for ((_, stage, score), row) in STAGES.iter().zip(&mut rows) {
            let Some((_, time)) = retrieval.times.iter().find(|(ran, _)| ran == stage) else { continue };
            let mut scored: Vec<_> =
                retrieval.candidates.iter().filter_map(|found| Some((score(found)?, found))).collect();
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            row.ranks.push(scored.iter().position(|(_, found)| is_hit(found.number, &found.chunk.text)));
            row.times.push(*time);
        }
    }
    print(format!(
        "{:<9}{:>10}{:>8}{:>8}{:>8}{:>11}{:>11}",
        "stage", "questions", "hit@1", "hit@5", "recall", "median", "p95"
    ))?;
    for (name, row) in STAGES.map(|(name, ..)| name).into_iter().zip(rows).chain([("final", last)]) {
        row.line(name).map(print).transpose()?;
    }
    if incomplete > 0 {
        log::warn!("for {incomplete} questions a model was late or failed; `kb search` says why");
    }
    Ok(())
}

impl Row {
    fn line(mut self, name: &str) -> Option<String> {
        self.times.sort();
        let count = self.ranks.len();
        let time = |percent: usize| Some(self.times.get(count * percent / 100)?.as_secs_f64() * 1000.0);
        let within =
            |top| 100.0 * self.ranks.iter().flatten().filter(|rank| **rank < top).count() as f64 / count as f64;
        let hits = format!("{:>7.1}%{:>7.1}%{:>7.1}%", within(1), within(5), within(usize::MAX));
        Some(format!("{name:<9}{count:>10}{hits}{:>8.1} ms{:>8.1} ms", time(50)?, time(95)?))
    }
}

fn read_cases(file: &Path) -> Result<Vec<Case>, Box<dyn Error>> {
    let text =
        read_text(file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let cases = lines.map(|(line, number)| {
        let advice = "Each line needs the strings `question`, `doc` and `answer`.";
        serde_json::from_str(line).map_err(|error| format!("{}:{number}: {error}. {advice}", file.display()))
    });
    match cases.collect::<Result<Vec<_>, _>>()? {
        cases if cases.is_empty() => Err(format!("{} holds no questions. Add some.", file.display()).into()),
        cases => Ok(cases),
    }
}
