//! `tokenweir cache eval`: runs the cache's own matcher over labelled pairs.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressIterator};

use super::read;
use super::table::Row;
use crate::cache::{Matcher, Semantic, Verdicts};
use crate::cli::{Outcome, print};
use crate::config::{AccessLogTarget, CacheAccept, Config};
use crate::model::{ModelSource, ModelState};
use crate::pipeline::Pipeline;
use crate::snapshot::Snapshot;

/// Shown beside the route's own, for calibrating.
const THRESHOLDS: [f32; 3] = [0.90, 0.95, 0.98];

/// Only these make the first row a heading, so that a pair with a mistyped label is never passed over.
const LABEL_HEADINGS: [&str; 7] = ["same", "label", "duplicate", "is_duplicate", "match", "标签", "相同"];

#[derive(clap::Args)]
pub struct Arguments {
    /// On each line: a prompt, a tab, another prompt, a tab, and 1 if one answer serves both or else 0
    #[arg(value_name = "PAIRS.tsv")]
    pairs: PathBuf,
    /// Use the embedder, threshold and judge of a route in this configuration
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// That route's name [default: the first with `match: semantic`]
    #[arg(long, requires = "config")]
    route: Option<String>,
    /// Whose calls those to a judge or an embeddings route are [default: the first tenant]
    #[arg(long, requires = "config")]
    tenant: Option<String>,
    /// A Hugging Face name or a folder [default: the default embedder]
    #[arg(long, value_name = "MODEL", conflicts_with = "config")]
    embedder: Option<ModelSource>,
}

struct LabelledPair {
    a: String,
    b: String,
    same: bool,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let pairs = read_pairs(&arguments.pairs)?;
    let (semantic, call) = match &arguments.config {
        None => (Semantic::local(arguments.embedder.unwrap_or_default()), None),
        Some(file) => {
            let config = Config { access_log: AccessLogTarget::Off, ..Config::load(file)? };
            let tenant = arguments.tenant.or_else(|| config.tenants.keys().next().cloned());
            let memory = Default::default();
            let pipeline = Arc::new(crate::server::pipeline(Snapshot::compile(config, &memory)?, memory)?);
            let call = pipeline.operator_call(tenant.as_deref()).map_err(|error| error.to_string())?;
            (semantic_of(&pipeline, arguments.route.as_deref())?, Some(call))
        }
    };
    let matcher = Matcher::default();
    if let Some(pool) = matcher.prepare(&semantic)
        && let ModelState::Failed(why) =
            pool.wait_for(|state| matches!(state, ModelState::Ready | ModelState::Failed(_))).await
    {
        return Err(why.into());
    }
    let mut results = Vec::new();
    for LabelledPair { a, b, same } in pairs.iter().progress_with(ProgressBar::new(pairs.len() as u64)) {
        results.push((*same, matcher.compare(&semantic, a, b, call.as_ref()).await));
    }
    print(report(&semantic, &results).trim_end())
}

fn semantic_of(pipeline: &Pipeline, route: Option<&str>) -> Result<Semantic, &'static str> {
    let mut named = pipeline.cache_policies().filter(|policy| route.is_none_or(|name| *policy.route == *name));
    let found = named.find_map(|policy| policy.semantic.clone());
    found.ok_or("no such route has `cache: { match: semantic }`. Name one that has, or leave out --config.")
}

fn read_pairs(file: &Path) -> Result<Vec<LabelledPair>, Box<dyn Error>> {
    let mut rows = read(file)?.into_iter().peekable();
    let is_label_heading = |cell: &String| LABEL_HEADINGS.contains(&&*cell.to_lowercase());
    let label_column = rows.peek().and_then(|first| first.cells.iter().take(3).position(is_label_heading));
    let pair = |Row { line, cells }| {
        labelled_pair(cells, label_column.unwrap_or(2)).map_err(|problem| {
            format!(
                "{}:{line}: this is not a pair: {problem}. Write two prompts and 1 or 0, with tabs between. A heading \
                 must call the column of those numbers `same`.",
                file.display()
            )
        })
    };
    let pairs: Vec<_> = rows.skip(usize::from(label_column.is_some())).map(pair).collect::<Result<_, _>>()?;
    if pairs.is_empty() { Err(format!("{} holds no pairs. Add some.", file.display()).into()) } else { Ok(pairs) }
}

fn labelled_pair(cells: Vec<String>, label_column: usize) -> Result<LabelledPair, String> {
    let mut cells: [String; 3] = cells.first_chunk().cloned().ok_or("it has fewer than three columns")?;
    cells.get_mut(label_column..).unwrap_or_default().rotate_left(1);
    let [a, b, label] = cells;
    let same = match (label.to_ascii_lowercase().as_str(), label.parse::<f32>()) {
        ("true" | "yes", _) | (_, Ok(1.0)) => true,
        ("false" | "no", _) | (_, Ok(0.0)) => false,
        _ => return Err(format!("its label is {label:?}")),
    };
    if a.is_empty() || b.is_empty() { Err("a prompt is empty".into()) } else { Ok(LabelledPair { a, b, same }) }
}

fn report(semantic: &Semantic, results: &[(bool, Verdicts)]) -> String {
    let row = |name: &str, least: f32, accepts: &dyn Fn(&Verdicts) -> bool| {
        let rate = |label: bool| {
            let labelled = || results.iter().filter(|(same, _)| *same == label);
            match (labelled().filter(|(_, verdicts)| accepts(verdicts)).count(), labelled().count()) {
                (_, 0) => "-".to_owned(),
                (accepted, all) => format!("{:.1}% ({accepted}/{all})", 100.0 * accepted as f64 / all as f64),
            }
        };
        format!("{name:<12}{least:<11}{:<20}{}\n", rate(true), rate(false))
    };
    let mut table = format!("{:<12}{:<11}{:<20}false hits\n", "accept", "threshold", "recall");
    table += &row("strict", semantic.threshold(CacheAccept::Strict), &|verdicts| verdicts.strict);
    table += &match semantic.has_judge() {
        true => row("judge", semantic.threshold(CacheAccept::Judge), &|verdicts| verdicts.judge),
        false => format!("{:<12}not measured: pass --config, with a route that has `judge`\n", "judge"),
    };
    let mut thresholds = [&THRESHOLDS[..], &[semantic.threshold(CacheAccept::Similarity)]].concat();
    thresholds.sort_by(f32::total_cmp);
    thresholds.dedup();
    for least in thresholds {
        table += &row("similarity", least, &|verdicts| verdicts.cosine.is_some_and(|cosine| cosine >= least));
    }
    let count = |holds: fn(&Verdicts) -> bool| results.iter().filter(|(_, verdicts)| holds(verdicts)).count();
    for (pairs, why) in [
        (
            count(|verdicts| verdicts.cosine.is_none()),
            "a text was past the window, unknown to the model, or not embedded",
        ),
        (count(|verdicts| verdicts.judge_failed), "the judge failed or was late"),
    ] {
        if pairs > 0 {
            table += &format!("Pairs that missed because {why}: {pairs}.\n");
        }
    }
    table
}
