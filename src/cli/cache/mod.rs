//! `tokenweir cache`. The cache is in a running gateway's memory, so all but `eval` go through its admin API.

mod eval;

use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::admin_api::{self, AdminApi};
use super::{Outcome, print};
use crate::config::read_text;

/// How much of a file one request imports. Each line may need an embedding.
const BATCH_LINES: usize = 100;
const BATCH_BYTES: usize = 4 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Drop the entries that match all that is given, answers in flight included
    Purge {
        #[command(flatten)]
        gateway: admin_api::Arguments,
        #[command(flatten)]
        which: Which,
    },
    /// Write every entry, one JSON object a line
    Export {
        #[command(flatten)]
        gateway: admin_api::Arguments,
        /// Where to write [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add exported entries, or questions with their answers
    Import {
        #[command(flatten)]
        gateway: admin_api::Arguments,
        /// An export; JSON lines with `question` and `answer`; or a question, a tab and an answer on each line
        file: PathBuf,
        #[command(flatten)]
        defaults: PairDefaults,
    },
    /// Print recall and false hits for each way of accepting, on your own pairs
    Eval(eval::Arguments),
}

#[derive(clap::Args, serde::Serialize)]
#[group(required = true)]
pub struct Which {
    /// Entries with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Entries of the route with this name
    #[arg(long)]
    route: Option<String>,
    /// Entries that this tenant's requests brought
    #[arg(long)]
    tenant: Option<String>,
    /// Every entry
    #[arg(long, conflicts_with_all = ["tag", "route", "tenant"])]
    all: bool,
}

#[derive(clap::Args)]
pub struct PairDefaults {
    /// The model that clients ask for, for pairs that name none
    #[arg(long)]
    model: Option<String>,
    /// The tenant, for pairs that name none
    #[arg(long)]
    tenant: Option<String>,
    /// A tag for every pair
    #[arg(long)]
    tag: Option<String>,
}

pub fn run(command: Command) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::Purge { gateway, which } => {
                let reply = AdminApi::new(gateway)?
                    .request(Method::POST, "cache/purge", &[], Some(serde_json::to_string(&which)?))
                    .await?;
                print(format!("Entries purged: {}.", serde_json::from_str::<serde_json::Value>(&reply)?["purged"]))
            }
            Command::Export { gateway, file } => export(&AdminApi::new(gateway)?, file.as_deref()).await,
            Command::Import { gateway, file, defaults } => import(&AdminApi::new(gateway)?, &file, &defaults).await,
            Command::Eval(arguments) => eval::run(arguments).await,
        }
    })
}

async fn export(api: &AdminApi, file: Option<&Path>) -> Outcome {
    #[derive(Deserialize)]
    struct Keyed {
        key: String,
    }
    // Asked first, so that a gateway that is down costs no earlier export.
    let (mut page, mut count) = (api.request(Method::GET, "cache/export", &[], None).await?, 0);
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match file {
        // It holds prompts and answers.
        Some(file) => {
            let opened = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
            Box::new(opened.map_err(|error| format!("cannot write {}: {error}", file.display()))?)
        }
        None => Box::new(std::io::stdout()),
    });
    while let Some(last) = page.lines().next_back() {
        let Keyed { key } = serde_json::from_str(last)?;
        out.write_all(page.as_bytes())?;
        count += page.lines().count();
        page = api.request(Method::GET, "cache/export", &[("after", Some(&key))], None).await?;
    }
    out.flush()?;
    eprintln!("Entries exported: {count}.");
    Ok(())
}

#[derive(Deserialize)]
struct Imported {
    imported: usize,
    expired: usize,
    errors: Vec<LineError>,
}

#[derive(Deserialize)]
struct LineError {
    line: usize,
    message: String,
}

async fn import(api: &AdminApi, file: &Path, PairDefaults { model, tenant, tag }: &PairDefaults) -> Outcome {
    let text = read(file)?;
    let query = [("model", model.as_deref()), ("tenant", tenant.as_deref()), ("tag", tag.as_deref())];
    let (mut lines, mut sent, mut imported, mut expired, mut failed) = (text.lines().peekable(), 0, 0, 0, 0);
    while lines.peek().is_some() {
        let (mut batch, before) = (String::new(), sent);
        while sent < before + BATCH_LINES
            && batch.len() < BATCH_BYTES
            && let Some(line) = lines.next()
        {
            batch += &(as_json(line, sent == 0) + "\n");
            sent += 1;
        }
        let report: Imported =
            serde_json::from_str(&api.request(Method::POST, "cache/import", &query, Some(batch)).await?)?;
        (imported, expired, failed) =
            (imported + report.imported, expired + report.expired, failed + report.errors.len());
        for LineError { line, message } in report.errors {
            eprintln!("{}:{}: {message}", file.display(), before + line);
        }
    }
    print(format!("Entries imported: {imported}, expired: {expired}."))?;
    match failed {
        0 => Ok(()),
        _ => Err(format!("{failed} of the lines could not be imported. Mend them and import the file again.").into()),
    }
}

fn as_json(line: &str, is_first: bool) -> String {
    match &cells(line)[..] {
        _ if line.trim_start().starts_with('{') => line.to_owned(),
        [question, _] if is_first && question.eq_ignore_ascii_case("question") => String::new(),
        [question, answer] => json!({"question": question, "answer": answer}).to_string(),
        _ => line.to_owned(),
    }
}

/// Spreadsheets put a cell that holds a quote in quotes, and double those inside it.
fn cells(line: &str) -> Vec<String> {
    let cell = |cell: &str| match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains(['"', ',']) && !inner.replace("\"\"", "").contains('"') => {
            inner.replace("\"\"", "\"")
        }
        _ => cell.to_owned(),
    };
    line.split('\t').map(cell).collect()
}

fn read(file: &Path) -> Result<String, String> {
    read_text(file).map_err(|error| format!("cannot read {}: {error}", file.display()))
}
