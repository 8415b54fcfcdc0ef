//! `tokenweir demo`.

use std::path::Path;

use super::{Outcome, print};
use crate::config::{Config, FilePath};
use crate::server::Server;
use crate::simulator::{self, Simulator};

const CONFIGURATION: &str = include_str!("demo.yaml");
const FLAKY_SHARE: f64 = 0.4;

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The admin listener's address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9090")]
    admin: String,
}

pub fn run(arguments: Arguments) -> Outcome {
    tokio::runtime::Runtime::new()?.block_on(async {
        let any_port = ([127, 0, 0, 1], 0);
        let flaky = Simulator::start(any_port, simulator::flaky(FLAKY_SHARE, 1)).await?;
        let sound = Simulator::start(any_port, simulator::sound()).await?;
        let values =
            [("LISTEN", arguments.listen), ("ADMIN", arguments.admin), ("FLAKY", flaky.url()), ("SOUND", sound.url())];
        let variable = |name: &str| values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        let mut config = Config::parse(CONFIGURATION, Path::new("demo"), &variable)?;
        // Simulated spending stays out of the real ledger.
        config.state_dir = config.state_folder().map(|folder| FilePath(folder.join("demo")));
        let server = Server::start(config, None)?;
        print(things_to_try(&server.url, server.admin_url.as_deref().unwrap_or_default()))?;
        server.run().await;
        Ok(())
    })
}

fn things_to_try(url: &str, admin: &str) -> String {
    let call = |key: &str, extra: &str| {
        format!(
            "{url}/v1/chat/completions -H 'Authorization: Bearer {key}' \\\n    \
             -d '{{\"model\":\"chat\",{extra}\"messages\":[{{\"role\":\"user\",\"content\":\"Hello\"}}]}}'"
        )
    };
    format!(
        "
The gateway is in front of two simulated providers. `flaky` fails {:.0}% of its calls; `sound` is its fallback.

Ask a few times. It always works, and x-tokenweir-provider says who answered:
  curl -i {}

Stream:
  curl -N {}

Hit a limit. The tenant `trial` gets three requests a minute:
  curl -i {}

See the metrics:
  curl {admin}/metrics

The access log follows. Stop with Ctrl-C.
",
        FLAKY_SHARE * 100.0,
        call("demo-key", ""),
        call("demo-key", "\"stream\":true,"),
        call("trial-key", ""),
    )
}
