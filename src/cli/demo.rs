//! `tokenweir demo`.

use std::path::Path;

use super::{Outcome, demo_traffic, print};
use crate::config::Config;
use crate::server::Server;
use crate::simulator::{self, Fault, Simulator};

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
    /// Fill the dashboard with simulated clients and a simulated past week, and print no access log
    #[arg(long)]
    traffic: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    // Simulated spending stays out of the real ledger.
    let state = tempfile::Builder::new().prefix("tokenweir-demo-").tempdir()?;
    if arguments.traffic {
        demo_traffic::invent_past(state.path())?;
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let any_port = ([127, 0, 0, 1], 0);
        let flaky = simulator::flaky_with(FLAKY_SHARE, 1, Fault::QUICK.to_vec(), demo_traffic::unhurried(320.0));
        let flaky = Simulator::start(any_port, flaky).await?;
        let sound = Simulator::start(any_port, demo_traffic::unhurried(220.0)).await?;
        let local = Simulator::start(any_port, demo_traffic::unhurried(650.0)).await?;
        let values = [
            ("LISTEN", arguments.listen),
            ("ADMIN", arguments.admin),
            ("STATE", state.path().display().to_string()),
            ("LOG", if arguments.traffic { "off" } else { "stdout" }.into()),
            ("FLAKY", flaky.url()),
            ("SOUND", sound.url()),
            ("LOCAL", local.url()),
        ];
        let variable = |name: &str| values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        let server = Server::start(Config::parse(CONFIGURATION, Path::new("demo"), &variable)?, None)?;
        print(things_to_try(&server.url, server.admin_url.as_deref().unwrap_or_default()))?;
        if arguments.traffic {
            demo_traffic::start(&server.url)?;
            print("Simulated clients are calling, so there is no access log. Stop with Ctrl-C.")?;
        } else {
            print("With --traffic, simulated clients fill the dashboard. The access log follows. Stop with Ctrl-C.")?;
        }
        server.run().await;
        Ok(())
    })
}

fn things_to_try(url: &str, admin: &str) -> String {
    let call = |key: &str, model: &str, extra: &str| {
        format!(
            "{url}/v1/chat/completions -H 'Authorization: Bearer {key}' \\\n    \
             -d '{{\"model\":\"{model}\",{extra}\"messages\":[{{\"role\":\"user\",\"content\":\"Hello\"}}]}}'"
        )
    };
    format!(
        "
The gateway is in front of simulated providers. `flaky` fails {:.0}% of its calls; `sound` is its fallback.

Watch the dashboard:
  {admin}/#key=demo-admin-key

Ask a few times. It always works, and x-tokenweir-provider says who answered:
  curl -i {}

Stream:
  curl -N {}

Ask twice, and x-tokenweir-cache says `hit`:
  curl -i {}

Hit a limit. The tenant `trial` gets three requests a minute:
  curl -i {}

See the metrics:
  curl {admin}/metrics
",
        FLAKY_SHARE * 100.0,
        call("demo-key", "chat", ""),
        call("demo-key", "chat", "\"stream\":true,"),
        call("demo-key", "faq", ""),
        call("trial-key", "chat", ""),
    )
}
