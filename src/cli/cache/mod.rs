//! `tokenweir cache`. The cache is in a running gateway's memory, so all but `eval` go through its admin API.

mod eval;
mod table;

use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use http::Method;
use serde::Deserialize;
use serde_json::json;
use table::Row;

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
    let lines = json_lines(file)?;
    let query = [("model", model.as_deref()), ("tenant", tenant.as_deref()), ("tag", tag.as_deref())];
    let (mut lines, mut imported, mut expired, mut failed) = (lines.into_iter().peekable(), 0, 0, 0);
    while lines.peek().is_some() {
        let (mut batch, mut numbers) = (String::new(), Vec::new());
        while numbers.len() < BATCH_LINES
            && batch.len() < BATCH_BYTES
            && let Some((number, line)) = lines.next()
        {
            batch += &(line + "\n");
            numbers.push(number);
        }
        let report: Imported =
            serde_json::from_str(&api.request(Method::POST, "cache/import", &query, Some(batch)).await?)?;
        (imported, expired, failed) =
            (imported + report.imported, expired + report.expired, failed + report.errors.len());
        for LineError { line, message } in report.errors {
            eprintln!("{}:{}: {message}", file.display(), numbers.get(line.wrapping_sub(1)).unwrap_or(&line));
        }
    }
    print(format!("Entries imported: {imported}, expired: {expired}."))?;
    match failed {
        0 => Ok(()),
        _ => Err(format!("{failed} of the lines could not be imported. Mend them and import the file again.").into()),
    }
}

/// What to send, with each line's number. A row of the wrong shape stops it all: its neighbours may be misread too.
fn json_lines(file: &Path) -> Result<Vec<(usize, String)>, String> {
    let mut rows = read(file)?.into_iter().peekable();
    let heading = rows.peek().and_then(|Row { cells, .. }| {
        let column = |names: [&str; 2]| cells.iter().position(|cell| names.contains(&&*cell.to_lowercase()));
        Some((column(["question", "问题"])?, column(["answer", "答案"])?, cells.len()))
    });
    let (question, answer, width) = heading.unwrap_or((0, 1, 2));
    let json_line = |Row { line, cells }| match (&cells[..], cells.get(question).zip(cells.get(answer))) {
        ([json], _) if json.starts_with('{') => Ok((line, json.clone())),
        (_, Some((question, answer))) if cells.len() <= width => {
            Ok((line, json!({"question": question, "answer": answer}).to_string()))
        }
        _ => Err(format!(
            "{}:{line}: this is not a question, a tab and an answer, nor one JSON object, so nothing was imported. \
             Remove titles and comments. Save a table with tabs between its columns, and if there are more than two, \
             head those two `question` and `answer`.",
            file.display()
        )),
    };
    rows.skip(usize::from(heading.is_some())).map(json_line).collect()
}

fn read(file: &Path) -> Result<Vec<Row>, String> {
    read_text(file).map(|text| table::rows(&text)).map_err(|error| format!("cannot read {}: {error}", file.display()))
}
