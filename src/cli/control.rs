//! `tokenweir reload` and `tokenweir switch`.

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::admin_api::{self, AdminApi};
use super::{Outcome, print};

#[derive(clap::Args)]
pub struct SwitchArguments {
    /// cache, shed, skip:PLUGIN, drain:PROVIDER or fallback:ROUTE. Without it, all are listed
    #[arg(requires = "position")]
    name: Option<String>,
    position: Option<Position>,
    #[command(flatten)]
    gateway: admin_api::Arguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Position {
    On,
    Off,
}

#[derive(Deserialize)]
struct Listing {
    switches: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    on: bool,
    automatic: bool,
}

pub fn reload(gateway: admin_api::Arguments) -> Outcome {
    send(gateway, Method::POST, "reload")?;
    print("The configuration is reloaded.")
}

pub fn switch(arguments: SwitchArguments) -> Outcome {
    let path = arguments
        .name
        .map_or("switches".into(), |name| format!("switches/{}", utf8_percent_encode(&name, NON_ALPHANUMERIC)));
    let method = match arguments.position {
        Some(Position::On) => Method::PUT,
        Some(Position::Off) => Method::DELETE,
        None => Method::GET,
    };
    let Listing { switches } = serde_json::from_str(&send(arguments.gateway, method, &path)?)?;
    let line = |Row { name, on, automatic }| {
        format!("{:3}  {name}{}", if on { "on" } else { "off" }, if automatic { "  (because of pressure)" } else { "" })
    };
    print(switches.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn send(gateway: admin_api::Arguments, method: Method, path: &str) -> Result<String, Box<dyn std::error::Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(AdminApi::new(gateway)?.request(method, path, &[], None))
}
