//! Keys that are created and revoked while the gateway runs.

use http::Method;
use tempfile::TempDir;

use crate::support::*;

const ADMIN_KEY: &str = "admin-4d2f8b";

/// Gateways and commands that share one `state_dir`.
struct Host {
    main: Simulator,
    state: TempDir,
}

impl Host {
    async fn new() -> Self {
        Self { main: sound_provider().await, state: TempDir::new().unwrap() }
    }

    fn setup(&self) -> Setup {
        let setup = Setup::standard(&self.main).other_tenant("lab: { keys: [{ name: nightly, key: lab-key }] }");
        setup
            .top(&format!("state_dir: {}", self.state.path().display()))
            .top(&format!("admin: {{ listen: 127.0.0.1:0, key: {ADMIN_KEY} }}"))
    }

    /// Runs `tokenweir key`, and returns whether it succeeded and what it printed.
    async fn key(&self, arguments: &[&str]) -> (bool, String) {
        let finished = self.setup().run_as(&[&["key"], arguments, &["-c", "tokenweir.yaml"]].concat()).await;
        (finished.succeeded, finished.output)
    }
}

fn admin(gateway: &Gateway, method: Method, path: &str) -> Call {
    let diagnostics = gateway.stderr();
    let url = diagnostics.lines().find_map(|line| line.strip_prefix("tokenweir: admin on ")).unwrap();
    Call::new(&gateway.client, method, format!("{url}/admin/keys{path}")).key(ADMIN_KEY)
}

async fn create(gateway: &Gateway, order: Value) -> Received {
    admin(gateway, Method::POST, "").body(order.to_string()).send().await
}

async fn until_status(gateway: &Gateway, key: &str, status: u16) -> Received {
    let what = format!("the key to get {status}");
    eventually(&what, async || Some(gateway.chat().key(key).send().await).filter(|got| got.status == status)).await
}

fn audit_lines(gateway: &Gateway) -> Vec<Value> {
    let diagnostics = gateway.stderr();
    let lines = diagnostics.lines().filter_map(|line| line.strip_prefix("tokenweir: audit: "));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn the_admin_api_creates_lists_and_revokes_with_an_audit_line_and_keeps_no_secret() {
    let host = Host::new().await;
    let gateway = host.setup().env("TOKENWEIR_LOG", "error").start().await;
    let created = create(&gateway, json!({"tenant": "lab", "name": "小安", "expires": "30d"})).await;
    assert_eq!(created.status, 201, "{created}");
    let created = created.json();
    let (key, id) = (created["key"].as_str().unwrap(), created["id"].as_str().unwrap());
    let response = gateway.chat().key(key).send().await;
    assert_fields(&gateway.log_of(response.assert_answered()).await, json!({"tenant": "lab", "key": "小安"}));

    assert_eq!(admin(&gateway, Method::DELETE, &format!("/{id}")).send().await.status, 200);
    assert_contains(&gateway.chat().key(key).send().await.assert_error(401), "revoked");
    let listed = admin(&gateway, Method::GET, "?tenant=lab").send().await;
    assert_fields(&listed.json()["keys"][0], json!({"name": "nightly", "source": "configuration", "status": "active"}));
    assert_fields(&listed.json()["keys"][1], json!({"id": id, "source": "run_time", "status": "revoked"}));

    let [made, revoked] = &audit_lines(&gateway)[..] else { panic!("{}", gateway.stderr()) };
    assert_fields(made, json!({"action": "key_created", "id": id, "tenant": "lab", "via": "admin_api"}));
    assert_fields(revoked, json!({"action": "key_revoked", "id": id}));
    let stored = std::fs::read_to_string(host.state.path().join("keys.jsonl")).unwrap();
    assert_lacks(&[stored, listed.text(), gateway.stderr(), gateway.stdout()].concat(), key);
}

#[tokio::test]
async fn the_command_line_reaches_a_running_gateway_and_its_changes_outlive_it() {
    let host = Host::new().await;
    let gateway = host.setup().start().await;
    let (_, output) = host.key(&["create", "--tenant", "shop", "--name", "ana"]).await;
    let key = output.lines().find_map(|line| line.strip_prefix("key: ")).expect(&output);
    until_status(&gateway, key, 200).await;
    for (which, secret) in [("nightly", "lab-key"), (SHOP_KEY, SHOP_KEY)] {
        assert!(host.key(&["revoke", which]).await.0);
        until_status(&gateway, secret, 401).await;
    }
    assert_fields(&audit_lines(&gateway)[1], json!({"action": "key_revoked", "via": "command_line"}));
    let (_, listed) = host.key(&["list"]).await;
    assert_eq!((listed.matches("revoked").count(), listed.matches("active").count()), (2, 1), "{listed}");

    drop(gateway);
    let gateway = host.setup().start().await;
    gateway.chat().key(key).send().await.assert_answered();
    gateway.chat().send().await.assert_error(401);
    assert_eq!(audit_lines(&gateway), [] as [Value; 0]);
}

#[tokio::test]
async fn a_key_stops_working_when_it_expires() {
    let host = Host::new().await;
    let setup = host.setup().other_tenant("old: { keys: [{ key: old-key, expires: 2020-01-01 }] }");
    let gateway = setup.start().await;
    assert_contains(&gateway.chat().key("old-key").send().await.assert_error(401), "expired");
    let created = create(&gateway, json!({"tenant": "shop", "expires": "1s"})).await.json();
    assert_contains(&until_status(&gateway, created["key"].as_str().unwrap(), 401).await.text(), "expired");
}

#[tokio::test]
async fn mistakes_change_nothing_and_say_what_was_wrong() {
    let host = Host::new().await;
    let gateway = host.setup().start().await;
    for (order, words) in [
        (json!({"tenant": "shp"}), "`shop`"),
        (json!({"tenant": "shop", "expires": "2020-01-01"}), "future"),
        (json!({"tenant": "shop", "expiry": "1d"}), "expiry"),
        (json!({"tenant": "shop", "name": "two\nlines"}), "one line"),
    ] {
        assert_contains(&create(&gateway, order).await.assert_error(400), words);
    }
    admin(&gateway, Method::DELETE, "/absent").send().await.assert_error(404);
    admin(&gateway, Method::DELETE, "/nightly").key(SHOP_KEY).send().await.assert_error(401);
    assert_eq!(audit_lines(&gateway), [] as [Value; 0]);

    create(&gateway, json!({"tenant": "shop", "name": "nightly"})).await;
    admin(&gateway, Method::DELETE, "/nightly").send().await.assert_error(409);
    assert_eq!(admin(&gateway, Method::DELETE, "/nightly?tenant=shop").send().await.json()["status"], "revoked");
    gateway.chat().key("lab-key").send().await.assert_answered();
}

#[tokio::test]
async fn the_command_does_not_guess_at_a_folder_that_no_gateway_uses() {
    let setup = Setup::standard(&sound_provider().await);
    let revoked = setup.run_as(&["key", "revoke", SHOP_KEY, "-c", "tokenweir.yaml"]).await;
    assert!(!revoked.succeeded);
    assert_contains(&revoked.output, "state_dir");
}
