//! `tokenweir import litellm`, and gateways that run on what it writes.

use std::fs;

use crate::support::*;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/litellm");
const VARIABLES: &str = "ANTHROPIC_API_KEY, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AZURE_API_KEY, BACKUP, \
                         GROQ_API_KEY, MAIN, MAIN_KEY";
const WITH_KEYS: &[&str] = &["--keys", "keys.csv", "--owners", "teams.csv"];

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{DATA}/{name}")).unwrap()
}

fn files() -> Setup {
    let names = ["config.yaml", "vendors.yaml", "keys.csv", "keys.json", "teams.csv"];
    names.iter().fold(Setup::new(""), |setup, name| setup.file(name, fixture(name)))
}

/// The configuration and the report.
async fn import(setup: &Setup, options: &[&str]) -> (String, String) {
    let done = setup.run_as(&[&["import", "litellm", "config.yaml"], options].concat()).await;
    assert!(done.succeeded, "{}", done.output);
    let (config, report) = done.output.split_at(done.output.find("\nexact ").unwrap() + 1);
    (config.to_owned(), report.to_owned())
}

async fn refusal(setup: &Setup, options: &[&str]) -> String {
    let done = setup.run_as(&[&["import", "litellm", "config.yaml"], options].concat()).await;
    assert!(!done.succeeded, "{}", done.output);
    done.output
}

async fn serve(main: &Simulator, backup: &Simulator) -> Gateway {
    let (config, _) = import(&files(), WITH_KEYS).await;
    let setup = Setup::new(&config.replace("127.0.0.1:4000", "127.0.0.1:0"));
    let setup = VARIABLES.split(", ").fold(setup, |setup, name| setup.env(name, "stand-in"));
    let setup = setup.url("MAIN", main).url("BACKUP", backup).env("MAIN_KEY", MAIN_KEY);
    let checked = setup.run("check", &[]).await;
    assert!(checked.succeeded, "{}", checked.output);
    setup.start().await
}

#[tokio::test]
async fn old_keys_work_and_get_no_more_than_they_had() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let gateway = serve(&main, &backup).await;
    gateway.chat().key("sk-ana").send().await.assert_answered();
    assert_eq!(last_request(&main).header("authorization"), Some(&*format!("Bearer {MAIN_KEY}")));
    for (key, model, status) in [
        ("sk-old-master", "long", 200),
        ("sk-ana", "助手", 200),
        ("sk-ana", "spare", 403),
        ("sk-bo", "spare", 200),
        ("sk-bo", "spare", 429),
        ("sk-weekly", "chat", 200),
        ("sk-weekly", "long", 403),
        ("sk-wild", "chat", 403),
        ("sk-old", "chat", 401),
        ("sk-blocked", "chat", 401),
        ("sk-closed-team", "chat", 401),
        ("sk-lost-team", "chat", 401),
        ("sk-spent", "chat", 401),
        ("sk-guarded", "chat", 401),
    ] {
        let got = gateway.chat().key(key).model(model).send().await;
        assert_eq!(got.status, status, "{key} asking for {model}: {}", got.text());
    }
    for (key, asked, sent) in [
        ("sk-wild", "openai/special", "special"),
        ("sk-old-master", "openai/unlisted", "unlisted"),
        ("sk-old-master", "gpt-5", "gpt-5"),
    ] {
        gateway.chat().key(key).model(asked).send().await.assert_answered();
        assert_eq!(last_request(&main).json()["model"], sent);
    }
}

#[tokio::test]
async fn both_kinds_of_fallback_take_over() {
    let too_long = json!({"error": {"code": "context_length_exceeded", "message": "maximum context length is 8000"}});
    let main = provider(move |request| {
        Reply::json(if request.json()["model"] == "short" { 400 } else { 500 }, too_long.to_string())
    });
    let (main, backup) = (main.await, sound_provider().await);
    let gateway = serve(&main, &backup).await;
    gateway.chat().key("sk-old-master").model("short").send().await.assert_answered();
    assert_eq!(last_request(&backup).json()["model"], "long");

    let mut main = main;
    let _closed = ClosedPort::left_by(&mut main).await;
    gateway.chat().key("sk-ana").send().await.assert_answered();
    assert_fields(&last_request(&backup).json(), json!({"model": "Qwen/Qwen3-8B", "temperature": 0.2}));
}

#[tokio::test]
async fn providers_routes_prices_and_budgets_are_carried_over() {
    let (config, _) = import(&files(), WITH_KEYS).await;
    let config: Value = serde_saphyr::from_str(&config).unwrap();
    let providers = &config["providers"];
    assert_fields(&providers["azure"], json!({"api_version": "2024-10-21", "key": "${AZURE_API_KEY}"}));
    assert_eq!(providers["bedrock"]["region"], "eu-west-1");
    assert_eq!(providers["anthropic"]["url"], "https://relay.example/anthropic/v1");
    assert_eq!(providers["ollama"]["url"], "http://gpu-1:11434/v1");
    assert_eq!(providers["groq"]["url"], "${GROQ_API_BASE:-https://api.groq.com/openai/v1}");
    assert_fields(
        &providers["openai-2"],
        json!({"limits": {"requests": "600/min"}, "ejection": {"after": 3, "for": "30s"}}),
    );
    let route = |name: &str| config["routes"].as_array().unwrap().iter().find(|route| route["model"] == name).unwrap();
    assert_fields(&route("chat")["targets"][0], json!({"weight": 3, "drop": ["logit_bias"], "context_window": 8000}));
    assert_eq!(route("chat")["timeouts"]["answer"], "45500ms");
    assert_eq!(route("mixed")["fallback"], json!([{"provider": "bedrock", "model": "amazon.nova-pro-v1:0"}]));
    assert_eq!(config["prices"]["openai/small"], json!({"input": 0.15, "output": 0.6}));
    assert_eq!(config["tenants"]["weekly"]["keys"][0]["budget"], json!(["10/day"]));
    assert_eq!(config["tenants"]["shop"]["limits"], json!({"requests": "300/min", "budget": ["50/month"]}));
    assert_eq!(config["tenants"]["shop-2"]["limits"], json!({"requests": "1/min", "budget": ["50/month"]}));
}

#[tokio::test]
async fn the_report_judges_settings_and_holds_no_secret() {
    let (config, report) = import(&files().env("MAIN_KEY", MAIN_KEY), WITH_KEYS).await;
    for line in [
        "exact        model_list[0].litellm_params.weight (config.yaml:12)",
        "approximate  litellm_settings.drop_params",
        "unsupported  litellm_settings.fallbacks[0].chat[1]",
        "unsupported  litellm_settings.success_callback",
        "unsupported  model_list[11] (vendors.yaml:16)",
        "unsupported  key lost-team (keys.csv, row 7): left out: its team is in no export",
        VARIABLES,
    ] {
        assert_contains(&report, line);
    }
    assert_lacks(&report, "sk-written-in-place");
    for secret in ["sk-old-master", "db-password", MAIN_KEY] {
        assert_lacks(&report, secret);
        assert_lacks(&config, secret);
    }
}

#[tokio::test]
async fn cache_redis_strategy_and_default_fallbacks_are_carried_over() {
    let theirs = "
model_list:
  - { model_name: a, litellm_params: { model: gpt-4o, tpm: 30000 } }
  - { model_name: a, litellm_params: { model: gemini/gemini-2.5-flash, tpm: 60000 } }
  - { model_name: '*', litellm_params: { model: 'deepseek/*' } }
router_settings: { routing_strategy: least-busy }
litellm_settings:
  default_fallbacks: [deepseek-chat]
  cache: true
  cache_params: { type: redis, host: os.environ/HOST, port: 6380, password: os.environ/PASSWORD, ttl: 600 }
";
    let (config, _) = import(&Setup::new("").file("config.yaml", theirs), &[]).await;
    let config: Value = serde_saphyr::from_str(&config).unwrap();
    assert_eq!(config["redis"], json!({"url": "redis://${HOST}:6380", "password": "${PASSWORD}"}));
    assert_eq!(config["tenants"], json!({"master": {"keys": ["${LITELLM_MASTER_KEY}"]}}));
    let expected = json!({
        "balance": "least_busy",
        "cache": {"match": "exact", "ttl": "600s"},
        "fallback": [{"provider": "deepseek", "model": "deepseek-chat"}],
    });
    assert_fields(&config["routes"][0], expected);
    assert_eq!(config["routes"][0]["targets"][0]["weight"], 500);
    assert_eq!(config["routes"][1]["targets"], json!([{"provider": "deepseek"}]));
}

#[tokio::test]
async fn json_and_windows_files_give_the_same_result() {
    let (expected, _) = import(&files(), WITH_KEYS).await;
    assert_eq!(import(&files(), &["--keys", "keys.json", "--owners", "teams.csv"]).await.0, expected);
    let windows = |name: &str| -> Vec<u8> {
        format!("\u{feff}{}", fixture(name).replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let setup = files().file("config.yaml", windows("config.yaml")).file("keys.csv", windows("keys.csv"));
    assert_eq!(import(&setup, WITH_KEYS).await.0, expected);
}

#[tokio::test]
async fn bad_input_is_refused_and_no_file_is_overwritten() {
    assert_contains(&refusal(&files(), &["-o", "keys.csv"]).await, "cannot create keys.csv");
    for (file, content, message) in [
        ("keys.csv", fixture("keys.csv").replacen("blocked", "other", 1), "there is no `blocked`"),
        ("keys.csv", r#"{"keys": ["0a1b"]}"#.into(), "return_full_object"),
        ("vendors.yaml", "include: config.yaml".into(), "include each other"),
        ("config.yaml", "general_settings: {}".into(), "no model that can be imported"),
    ] {
        assert_contains(&refusal(&files().file(file, content), WITH_KEYS).await, message);
    }
}

#[tokio::test]
async fn wildcards_reach_their_own_vendor_beside_a_catch_all() {
    let theirs = "
model_list:
  - { model_name: '*', litellm_params: { model: 'openai/*', api_base: os.environ/BACKUP, api_key: k } }
  - { model_name: 'groq/*', litellm_params: { model: 'groq/*', api_base: os.environ/MAIN, api_key: k } }
  - { model_name: 'groq/big-*', litellm_params: { model: 'groq/llama-*-70b', api_base: os.environ/MAIN, api_key: k } }
  - { model_name: 'a*/b*', litellm_params: { model: 'groq/*-*', api_base: os.environ/MAIN, api_key: k } }
general_settings: { master_key: sk-old-master }
";
    let (config, report) = import(&Setup::new("").file("config.yaml", theirs), &[]).await;
    for line in [
        "exact        model_list[1].model_name",
        "exact        model_list[2].model_name",
        "unsupported  model_list[3].model_name",
    ] {
        assert_contains(&report, line);
    }
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let setup = Setup::new(&config.replace("127.0.0.1:4000", "127.0.0.1:0"));
    let gateway = setup.url("MAIN", &main).url("BACKUP", &backup).start().await;
    for (asked, vendor, sent) in [
        ("groq/qwen/qwen3-32b", &main, "qwen/qwen3-32b"),
        ("groq/big-3.3", &main, "llama-3.3-70b"),
        ("a1/b2", &main, "a1/b2"),
        ("other", &backup, "other"),
    ] {
        gateway.chat().key("sk-old-master").model(asked).send().await.assert_answered();
        assert_eq!(last_request(vendor).json()["model"], sent);
    }
    assert_eq!(backup.received(), 1);
}
