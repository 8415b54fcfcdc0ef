//! The files in `conf/` name only what the binary really has.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex_automata::meta::Regex;
use tokio::process::Command;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Prometheus adds these to every series.
const TARGET_LABELS: [&str; 2] = ["instance", "job"];

/// Each metric's labels, with the values that they have had.
type Exposed = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

fn read(file: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{file}")).unwrap()
}

/// The groups of each match.
fn captures<'a, const N: usize>(pattern: &str, text: &'a str) -> Vec<[&'a str; N]> {
    let regex = Regex::new(pattern).unwrap();
    let found = regex.captures_iter(text);
    found.map(|found| std::array::from_fn(|group| found.get_group(group + 1).map_or("", |span| &text[span]))).collect()
}

/// Takes a gateway through everything that the rules and panels watch for.
async fn exposed() -> Exposed {
    let (main, redis) = (sound_provider().await, Redis::start().await);
    let backup = provider(|request| match request.json()["model"].as_str() {
        Some("unpaid") => openai::error(429, "insufficient_quota", "No credit."),
        _ => openai::error(401, "invalid_api_key", "Wrong key."),
    })
    .await;
    let (held, gate) = holding_provider().await;
    let gateway = Setup::new(
        r#"
        redis: ${REDIS}
        providers:
          main: { url: "${MAIN}", key: "${MAIN_KEY}" }
          backup: { url: "${BACKUP}", key: "${BACKUP_KEY}" }
          held: { url: "${HELD}", concurrency: 1 }
        routes:
          - { model: chat, targets: [{ provider: main }], cache: { match: exact } }
          - { model: held, targets: [{ provider: held }] }
          - { model: "*", targets: [{ provider: backup }] }
        prices: { "*": { input: 1, output: 1 } }
        tenants:
          shop: { keys: ["${SHOP_KEY}"], limits: { budget: 5/day, max_wait: 30s } }
        "#,
    );
    let gateway =
        gateway.env("REDIS", &redis.url()).url("MAIN", &main).url("BACKUP", &backup).url("HELD", &held).start().await;
    for model in ["chat", "chat", "rejected", "unpaid"] {
        gateway.chat().model(model).streamed().send().await;
    }
    gateway.chat().key("wrong").send().await.assert_error(401);
    let first = gateway.chat().model("held").spawn();
    eventually("the first call to be held", async || (held.received() == 1).then_some(())).await;
    let second = gateway.chat().model("held").spawn();
    gateway.until_metric("tokenweir_queue_depth", &[], 1.0).await;
    let mut page = gateway.admin("/metrics").await.text();
    gate.open();
    for call in [first, second] {
        call.await.unwrap().assert_answered();
    }
    gateway.until_metric("tokenweir_requests_total", &[], 7.0).await;
    page += &gateway.admin("/metrics").await.text();

    let mut exposed = Exposed::new();
    for [name, labels] in captures(r"(?m)^(tokenweir_\w+)(.*)$", &page) {
        let known = exposed.entry(name.into()).or_default();
        for [label, value] in captures(r#"(\w+)="([^"]*)""#, labels) {
            known.entry(label.into()).or_default().insert(value.into());
        }
    }
    exposed
}

/// What a query, or the text that is filled in from its result, names in vain.
fn unknown_names(exposed: &Exposed, query: &str, text: &str) -> Vec<String> {
    let mut unknown = Vec::new();
    let mut labels = BTreeSet::from(TARGET_LABELS);
    let metrics = captures(r"(tokenweir_\w+)(?:\{([^}]*)\})?", query);
    assert!(!metrics.is_empty(), "no metric in {query}");
    for [name, matchers] in metrics {
        let Some(known) = exposed.get(name) else {
            unknown.push(name.to_owned());
            continue;
        };
        labels.extend(known.keys().map(String::as_str));
        for [label, values] in captures(r#"(\w+)(?:=~|!~|!=|=)"([^"]*)""#, matchers) {
            let has = |value| TARGET_LABELS.contains(&label) || known.get(label).is_some_and(|all| all.contains(value));
            unknown.extend(values.split('|').filter(|value| !has(*value)).map(|value| format!("{label}={value}")));
        }
    }
    let lists = captures(r"\b(?:by|on|without|ignoring) \(([^)]*)\)", query);
    let grouped = lists.iter().flat_map(|[list]| list.split(", "));
    let shown = captures::<1>(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text).into_iter().flatten();
    unknown.extend(grouped.chain(shown).filter(|label| !labels.contains(label)).map(Into::into));
    unknown
}

#[tokio::test]
async fn alerts_and_panels_name_only_metrics_labels_and_values_that_are_exposed() {
    let exposed = exposed().await;
    let wrong = r#"sum by (team) (tokenweir_attempts_total{result="ok|wrong_key"}) + tokenweir_nothing"#;
    assert_eq!(
        unknown_names(&exposed, wrong, "{{ $labels.who }}"),
        ["result=wrong_key", "tokenweir_nothing", "team", "who"]
    );

    let alerts: Value = serde_saphyr::from_str(&read("conf/alerts.yml")).unwrap();
    let grafana: Value = serde_json::from_str(&read("conf/grafana.json")).unwrap();
    for (groups, member, text) in
        [(&alerts["groups"], "rules", "annotations"), (&grafana["panels"], "targets", "legendFormat")]
    {
        let queries: Vec<_> =
            groups.as_array().unwrap().iter().flat_map(|group| group[member].as_array().unwrap()).collect();
        assert!(!queries.is_empty());
        for query in queries {
            let unknown = unknown_names(&exposed, query["expr"].as_str().unwrap(), &query[text].to_string());
            assert!(unknown.is_empty(), "{unknown:?} in {query}");
        }
    }
}

#[tokio::test]
async fn the_shipped_schema_is_the_binarys() {
    let printed = Setup::new("").run_as(&["schema"]).await.output;
    assert!(
        printed == read("conf/tokenweir.schema.json"),
        "the configuration has changed. Run: cargo run -q -- schema > conf/tokenweir.schema.json"
    );
}

/// The schema's complaint about each configuration, as Python's `jsonschema` words it.
async fn complaints(configurations: &[&str]) -> Vec<Option<String>> {
    const VALIDATE: &str = "import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
found = (jsonschema.exceptions.best_match(jsonschema.Draft7Validator(schema).iter_errors(json.loads(text))) for text in sys.argv[2:])
print(json.dumps([error and f'{error.json_path}: {error.message}' for error in found]))";
    let as_json = |yaml: &&str| serde_saphyr::from_str::<Value>(yaml).unwrap_or_else(|error| panic!("{yaml}\n{error}"));
    let mut command =
        Command::new(std::env::var_os("TOKENWEIR_PYTHON").expect("set TOKENWEIR_PYTHON, or run `make test`"));
    command.args(["-c", VALIDATE, &format!("{ROOT}/conf/tokenweir.schema.json")]).kill_on_drop(true);
    command.args(configurations.iter().map(|yaml| as_json(yaml).to_string()));
    let done = soon("the validator", command.output()).await.unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_slice(&done.stdout).unwrap()
}

#[tokio::test]
async fn the_schema_accepts_every_example() {
    let files = |pattern: &str| {
        let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap();
        found.map(|file| fs::read_to_string(file.unwrap()).unwrap()).collect::<Vec<_>>()
    };
    let whole = ["conf/*.yaml", "systemd/*.yaml", "src/cli/demo.yaml"].map(files).concat();
    let pages = ["*.md", "docs/*.md"].map(files).concat().concat();
    let mut examples = captures::<1>(r"(?s)```yaml\n(.*?)```", &pages).concat();
    assert!(!examples.is_empty());
    examples.extend(whole.iter().map(String::as_str));
    for (example, complaint) in examples.iter().zip(complaints(&examples).await) {
        assert_eq!(complaint, None, "in:\n{example}");
    }
}

#[tokio::test]
async fn the_schema_and_the_binary_agree_on_forms_and_mistakes() {
    let route = |setting| format!("routes: [{{ model: chat, targets: {{ provider: main }}, {setting} }}]");
    let limits = |limits| format!("tenants: {{ shop: {{ keys: tw-0123456789abcdef, limits: {{ {limits} }} }} }}");
    let cases = [
        (true, route("balance: least_busy")),
        (true, route("balance: { latency: { slow_after: 2s } }")),
        (true, route("retries: '${RETRIES:-2}'")),
        (true, limits("requests: { rate: 5/s, burst: 9 }")),
        (true, "ledger: off".into()),
        (true, "threads: null".into()),
        (false, route("balance: quickest")),
        (false, route("balance: { cost: {} }")),
        (false, route("balance: { latency: { slow: 2s } }")),
        (false, route("retries: many")),
        (false, route("foreign_ids: perhaps")),
        (false, limits("requests: { rate: 5/s, bursts: 9 }")),
        (false, limits("concurrency: [1]")),
        (false, "listen: { port: 80 }".into()),
        (false, "tenant: {}".into()),
    ]
    .map(|(valid, yaml)| (valid, format!("providers: {{ main: {{ url: 'http://127.0.0.1:1/v1' }} }}\n{yaml}\n")));
    let complaints = complaints(&cases.each_ref().map(|(_, yaml)| yaml.as_str())).await;
    for ((valid, yaml), complaint) in cases.iter().zip(complaints) {
        let checked = Setup::new(yaml).run("check", &[]).await;
        assert_eq!([checked.succeeded, complaint.is_none()], [*valid; 2], "{yaml}\n{checked:?}\n{complaint:?}");
    }
}
