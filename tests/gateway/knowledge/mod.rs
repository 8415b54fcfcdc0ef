//! Knowledge bases: reading, indexing, and what a client and a provider see.

mod formats;
mod indexing;
mod models;
mod placement;
mod safeguards;
mod serving;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

const LEAVE: &str = "# Leave\n\n## Holidays\n\nStaff get 25 days of paid holiday a year.\n\n\
    ## Parental leave\n\nParental leave lasts 16 weeks. Apply through the people portal.\n";
const VPN: &str = "# VPN\n\nThe VPN certificate expires every 90 days. Apply for a new one at the help desk.\n";
const EXPENSES: &str = "# 报销制度\n\n## 差旅\n\n出差住宿费每晚上限为六百元，须在十个工作日内提交发票。\n";

const HOLIDAY_QUESTION: &str = "How many days of paid holiday do staff get?";
const VPN_QUESTION: &str = "When does the VPN certificate expire?";
const NO_MODELS: &str = "embedder: off, rerank: off";
const STATUS: &str = "x-tokenweir-knowledge";

/// The base `handbook`, in a folder that outlives any one command or gateway.
struct Handbook {
    folder: TempDir,
    provider: Simulator,
    settings: String,
    models: String,
}

impl Handbook {
    async fn new(settings: &str) -> Self {
        let (folder, provider) = (TempDir::new().unwrap(), sound_provider().await);
        let handbook = Self { folder, provider, settings: settings.to_owned(), models: String::new() };
        for (name, text) in [("hr/leave.md", LEAVE), ("vpn.md", VPN), ("报销.md", EXPENSES)] {
            handbook.write(name, text);
        }
        handbook
    }

    async fn indexed(settings: &str) -> Self {
        let handbook = Self::new(settings).await;
        handbook.index().await;
        handbook
    }

    fn path(&self, below: &str) -> PathBuf {
        self.folder.path().join(below)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path("docs").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn setup(&self) -> Setup {
        let (docs, index) = (self.path("docs"), self.path("index"));
        let base = format!("knowledge: {{ handbook: {{ paths: [{docs:?}], index: {index:?}, {} }} }}", self.settings);
        Setup::standard(&self.provider).top(&base).env("TOKENWEIR_MODELS", &self.models)
    }

    /// With the plugin on the standard route.
    fn routed(&self, options: &str) -> Setup {
        self.setup().route(&format!("plugins: [{{ knowledge: {{ base: handbook, {options} }} }}]"))
    }

    /// Whether it succeeded, and its output.
    async fn kb(&self, command: &str, arguments: &[&str]) -> (bool, String) {
        let done =
            self.setup().run_as(&[&["kb", command, "-c", "tokenweir.yaml", "handbook"], arguments].concat()).await;
        (done.succeeded, done.output)
    }

    async fn index(&self) -> String {
        let (succeeded, output) = self.kb("index", &[]).await;
        assert!(succeeded, "{output}");
        output
    }

    /// The texts of the messages that the provider got last.
    fn sent(&self) -> Vec<String> {
        let body = last_request(&self.provider).json();
        body["messages"].as_array().unwrap().iter().map(|message| message["content"].as_str().unwrap().into()).collect()
    }

    /// What was put before this question, if anything.
    async fn reference(&self, gateway: &Gateway, question: &str) -> String {
        gateway.chat().saying(question).send().await.assert_answered();
        self.sent().into_iter().rev().nth(1).unwrap_or_default()
    }

    async fn until_reference(&self, gateway: &Gateway, question: &str, holds: impl Fn(&str) -> bool) {
        eventually("the index to be switched", async || holds(&self.reference(gateway, question).await).then_some(()))
            .await;
    }
}

fn sources(received: &Received) -> Value {
    serde_json::from_str(received.header("x-tokenweir-sources")).unwrap()
}
