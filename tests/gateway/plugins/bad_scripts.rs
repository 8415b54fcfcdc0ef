//! A script that goes wrong fails its own request, and nothing else.

use futures_util::future::join_all;

use super::*;

const BAD: [(&str, &str, &str); 7] = [
    ("loop", "while true do end", "cpu_limit"),
    ("guarded", "while true do pcall(function() while true do end end) end", "cpu_limit"),
    ("pattern", "string.find(string.rep('a', 300), string.rep('a-', 12) .. 'b')", "cpu_limit"),
    ("hog", "local all = {}; for i = 1, 1e9 do all[i] = string.rep('x', 1e6 + i) end", "memory_limit"),
    ("deep", "local function down(n) return 1 + down(n + 1) end; down(1)", "stack overflow"),
    ("cycle", "local own = {}; own.own = own; request:set('a', own)", "holds itself"),
    ("error", "request:header('x-none'):lower()", "attempt to index nil"),
];

#[tokio::test]
async fn bad_scripts_under_load_leave_other_routes_unharmed() {
    let main = sound_provider().await;
    let mut setup = Setup::standard(&main).top("threads: 1");
    for (name, line, cause) in BAD {
        let limit = if cause == "cpu_limit" { "50ms" } else { "10s" };
        let script = format!("{{ file: {name}.luau, cpu_limit: {limit}, memory_limit: 16MiB }}");
        setup = setup
            .file(
                &format!("{name}.luau"),
                format!("function on_request(request)\nif request:header('x-fine') then return end\n{line}\nend"),
            )
            .first_route(&format!(
                "{{ model: {name}, targets: [{{ provider: main }}], plugins: [{{ script: {script} }}] }}"
            ));
    }
    let gateway = setup.start().await;
    let bad = join_all(BAD.iter().cycle().take(6 * BAD.len()).map(|(name, ..)| gateway.chat().model(name).send()));
    let good = join_all((0..100).map(|count| gateway.chat().streamed_if(count % 2 == 0).send()));
    let (bad, good) = tokio::join!(bad, good);
    bad.iter().for_each(|received| assert_lacks(&received.assert_error(500), ".luau"));
    good.iter().for_each(|received| _ = received.assert_answered());

    let log = gateway.stderr();
    for (name, _, cause) in BAD {
        let lines = log.lines().filter(|line| line.contains(&format!("{name}.luau:3: ")) && line.contains(cause));
        assert_eq!(lines.count(), 6, "{name} in {log}");
        gateway.chat().model(name).header("x-fine", "1").send().await.assert_answered();
    }
    assert_eq!(gateway.metric("tokenweir_plugin_errors_total", &[]).await, Some(42.0));
}

#[tokio::test]
async fn a_script_known_to_be_slow_does_not_hold_the_only_thread() {
    let source = r#"function on_request(request)
        if request:model() == "warm" then for _ = 1, 1e6 do end return end
        log.info("spinning")
        while true do end
      end"#;
    let main = sound_provider().await;
    let route = "{ model: chat, targets: [{ provider: main }] }";
    let setup = Setup::standard(&main).top("threads: 1").first_route(route).file("a.luau", source);
    let gateway = setup.route("plugins: [{ script: { file: a.luau, cpu_limit: 10m } }]").start().await;
    gateway.chat().model("warm").send().await.assert_answered();
    let endless = gateway.chat().model("spin").spawn();
    eventually("the script to spin", async || gateway.stderr().contains("spinning").then_some(())).await;
    gateway.chat().send().await.assert_answered();
    assert!(!endless.is_finished());
}

#[tokio::test]
async fn with_on_error_continue_a_failed_script_has_changed_nothing() {
    let main = sound_provider().await;
    let setup = Setup::standard(&main).file("a.luau", "function on_request(r) r:set('seed', 1); error('no') end");
    let gateway = setup.route("plugins: [{ script: { file: a.luau }, on_error: continue }]").start().await;
    gateway.chat().send().await.assert_answered();
    assert_lacks(&sent(&main), "seed");
    assert_contains(&gateway.stderr(), "a.luau:1: no");
}

#[tokio::test]
async fn time_inside_library_calls_counts() {
    // A handful of calls, each of which keeps the script from looking at the clock for long.
    let source = r#"function on_request(request)
        local text = string.rep("a", 1e8)
        for _ = 1, 4 do string.upper(text) end
      end"#;
    let main = sound_provider().await;
    let entry = "plugins: [{ script: { file: a.luau, cpu_limit: 60ms, memory_limit: 1GiB } }]";
    let gateway = Setup::standard(&main).file("a.luau", source).route(entry).start().await;
    gateway.chat().send().await.assert_error(500);
    assert_contains(&gateway.stderr(), "cpu_limit");
}
