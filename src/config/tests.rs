use std::path::Path;

use super::*;

const PROVIDER: &str = "providers: { main: { url: 'http://127.0.0.1:1/v1' } }\n";

fn parse(rest: &str) -> Result<Config, String> {
    let environment = |name: &str| {
        [("KEY", "0123: #x"), ("TWO", "2"), ("EMPTY", "")]
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value.to_string())
    };
    Config::parse(&format!("{PROVIDER}{rest}"), Path::new("conf/a.yaml"), &environment)
        .map_err(|error| error.to_string())
}

#[test]
fn variables_work_quoted_or_not_and_are_never_read_as_yaml() {
    let config =
        parse("threads: \"${TWO}\" # ${UNSET}\ntenants: { a: { keys: [${KEY}, ${EMPTY:-other}, '$${KEY}'] } }")
            .unwrap();
    assert_eq!(config.threads.unwrap().get(), 2);
    let hashes = config.tenants["a"].keys.iter().map(|key| key.hash);
    assert!(hashes.eq(["0123: #x", "other", "${KEY}"].map(|key| KeyHash::of(key.as_bytes()))));
}

#[test]
fn values_keep_their_spelling() {
    let config =
        parse("routes: [{ model: 3.10, targets: { provider: main, set: { a: { z: 1.0, b: [no, '1', True, .5] } } } }]")
            .unwrap();
    assert_eq!(config.routes[0].name(), "3.10");
    assert_eq!(config.routes[0].targets[0].set["a"].0, r#"{"z":1.0,"b":["no","1",true,0.5]}"#);
}

#[test]
fn anchors_and_merges_work() {
    let config = parse(
        "tenants:\n  a: { limits: &l { requests: 5/s, concurrency: 1 } }\n  b: { limits: { <<: *l, concurrency: 2 } }",
    )
    .unwrap();
    let limits = config.tenants["b"].limits.overall();
    assert_eq!((limits.requests.unwrap().to_string(), limits.concurrency.unwrap().get()), ("5/s".into(), 2));
}

#[test]
fn errors_give_the_line_and_a_way_out() {
    for (rest, expected) in [
        ("\nlistne: 1", "a.yaml:3: unknown key `listne`. Did you mean `listen`?"),
        ("threads: many", "a.yaml:2: expected a whole number"),
        ("heartbeat: 15", "a.yaml:2: `15` is not a length of time"),
        ("tenants:\n  a:\n    keys: ${UNSET}", "a.yaml:4: the environment variable UNSET is not set"),
        ("tenants:\n  a:\n    keys: ${EMPTY}", "a.yaml:4: the value is empty"),
        ("tenants:\n  a:\n    limits:\n      tokens:\n\n  b:", "a.yaml:5: expected a single value, but found nothing"),
        ("tenants:\n  a:\n  a:", "a.yaml:4: `a` is already set at conf/a.yaml:3"),
        (
            "routes:\n- model: a\n  targets:\n  - provider: mian",
            "a.yaml:5: there is no provider `mian`. Did you mean `main`?",
        ),
        ("routes:\n- model: a", "a.yaml:3: this route has no target"),
        ("tenants:\n#  a:", "a.yaml:2: this yields no tenant"),
        ("include: tenants.d/*.yaml", "a.yaml:2: this yields no tenant"),
        ("routes: [{ model: a, targets: { provider: main }, timeouts: { idle: 0s } }]", "a timeout of zero"),
        ("routes: [\n", "not valid YAML"),
    ] {
        let error = parse(rest).unwrap_err();
        assert!(error.contains(expected), "{rest:?} gave {error:?}");
    }
}

#[test]
fn a_credential_in_a_url_or_header_counts_as_a_key() {
    for provider in
        ["url: 'http://h/v1?api_key=k'", "url: 'http://u:p@h/v1'", "url: 'http://h', headers: { api-key: k }"]
    {
        let config =
            Config::parse(&format!("providers: {{ a: {{ {provider} }} }}"), Path::new("a"), &|_| None).unwrap();
        assert_eq!(config.mode(), Mode::Anonymous, "{provider}");
    }
}
