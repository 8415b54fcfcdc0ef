//! `tokenweir usage`.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{Outcome, print};
use crate::config::Config;
use crate::fleet;
use crate::telemetry::ledger::{Query, Store, file_in};

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file, which says where the ledger is
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The state folder, in place of a configuration
    #[arg(long, value_name = "FOLDER", conflicts_with = "config")]
    state_dir: Option<PathBuf>,
    /// Any of tenant, key, agent, route, provider and model, and one of hour, day and month [default: tenant]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    by: Vec<String>,
    /// One month, such as 2027-01 [default: this month]
    #[arg(long)]
    month: Option<String>,
    /// The first day, or a moment
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// The last day, or the moment to stop at
    #[arg(long, value_name = "DATE")]
    to: Option<String>,
    /// The time zone of dates, such as Asia/Shanghai [default: UTC]
    #[arg(long)]
    zone: Option<String>,
    /// Only this tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// table, csv or json
    #[arg(long, default_value = "table")]
    format: String,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { config, state_dir, by, month, from, to, zone, tenant, format } = arguments;
    let single =
        [("month", month), ("from", from), ("to", to), ("zone", zone), ("tenant", tenant), ("format", Some(format))];
    let options = single.into_iter().chain(by.into_iter().map(|column| ("by", Some(column))));
    let options: Vec<_> = options.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    let query = Query::parse(&options, Timestamp::now())?;

    let config = config.map(|file| Config::load(&file)).transpose()?.unwrap_or_default();
    let folder =
        state_dir.or_else(|| config.state_folder()).ok_or("there is no state folder. Name it with --state-dir.")?;
    let path = file_in(&folder);
    let report = Store::open_to_read(&path).and_then(|store| match &config.redis {
        Some(redis) => fleet::report_from_outside(redis, &folder, store, query),
        None => store.report(query),
    });
    let report = report.map_err(|error| {
if fleet::is_outage(&error) { return format!("{error}. Try again, or name the state folder with --state-dir for this host's part."); }
        format!(
            "cannot read the ledger {}: {error}. Name the gateway's state folder with --state-dir, and run as its user.",
            path.display()
        )
    })?;
    let text = report.render(());
    print(text.strip_suffix('\n').unwrap_or(&text))
}
