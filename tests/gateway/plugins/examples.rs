//! The guide's examples, and the scripts that ship in `plugins/`.

use super::*;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn from_guide(position: usize) -> String {
    let page = read("docs/plugins.md");
    let examples: Vec<_> = page.split("```lua\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert_eq!(examples.len(), 4, "each example needs a test");
    examples[position].to_owned()
}

async fn shipped(main: &Simulator, name: &str, settings: &str) -> Gateway {
    let entry = format!("plugins: [{{ script: {{ file: a.luau, settings: {settings} }} }}]");
    Setup::standard(main).file("a.luau", read(&format!("plugins/{name}.luau"))).top(&entry).start().await
}

#[tokio::test]
async fn the_simplest_script() {
    assert_eq!(from_guide(0), read("plugins/simplest.luau"));
    let main = sound_provider().await;
    let setup = with_script(&main, &from_guide(0));
    assert_contains(&setup.run("explain", &["--model", "chat"]).await.output, "sets temperature: 0\nroute: *");
    let blocked = setup.run("explain", &["--model", "chat", "-H", "x-block: yes"]).await;
    assert_contains(&blocked.output, "refuses with 403 Forbidden: blocked");

    let gateway = setup.start().await;
    assert_eq!(gateway.chat().header("x-block", "1").send().await.assert_error(403), "blocked");
    assert_eq!(main.received(), 0);
    let body = |temperature| {
        format!(r#"{{"model":"chat", "temperature": {temperature}, "seed":9007199254740993,"messages":[]}}"#)
    };
    gateway.post(PATHS[0], body("1.0")).send().await.assert_answered();
    assert_eq!(sent(&main), body("0"));
}

#[tokio::test]
async fn editing_a_stream() {
    let main = saying(&["good ", "day"]).await;
    let gateway = with_script(&main, &from_guide(1)).start().await;
    for mode in modes() {
        let received = asking(&gateway, mode, "Hi").send().await;
        assert_reads(&received, mode, "GOOD DAY");
        assert_lacks(&received.text(), "good");
    }
}

#[tokio::test]
async fn asking_a_stronger_route_or_apologising() {
    let main = provider(|request| match request.json()["model"].as_str().unwrap() {
        "down" => openai::error(500, "server_error", "Down."),
        "strong" => in_pieces(request, &["Forty-", "two."]),
        _ => in_pieces(request, &["Sor", "ry, no."]),
    })
    .await;
    let gateway = with_script(&main, &from_guide(2)).route("retries: 0").start().await;
    for mode in modes() {
        let received = asking(&gateway, mode, "Hi").send().await;
        assert_reads(&received, mode, "Forty-two.");
        assert_eq!(received.header("x-tokenweir-attempts"), "2");
        assert_reads(
            &asking(&gateway, mode, "Hi").model("down").send().await,
            mode,
            "We are busy. Please try again soon.",
        );
    }
}

#[tokio::test]
async fn a_small_model_judges_first_and_the_tenant_pays() {
    let main = provider(|request| {
        let verdict = if request.json().to_string().contains("soup") { "Yes." } else { "No." };
        Answer::to(request).text(if request.json()["model"] == "small" { verdict } else { TEXT }).usage(10, 5).reply()
    })
    .await;
    let gateway = with_script(&main, &from_guide(3)).start().await;
    let received = gateway.chat().saying("How do I make soup?").send().await;
    assert_fields(&gateway.log_of(received.assert_answered()).await, json!({"tenant": "shop", "input_tokens": 20}));
    gateway.chat().saying("Fix my car").send().await.assert_says("I can only help with cooking.");
}

#[tokio::test]
async fn a_system_prompt_for_each_tenant() {
    let main = sound_provider().await;
    let gateway = shipped(&main, "system_prompt", "{ tenants: { shop: Sell lamps. }, default: Be brief. }").await;
    let system = json!({"role": "system", "content": "Sell lamps."});
    for (path, place, expected) in [
        (PATHS[0], "/messages/0", system.clone()),
        (PATHS[1], "/prompt", json!("Sell lamps.\n\nHi")),
        (PATHS[2], "/input", json!([system, {"role": "user", "content": "Hi"}])),
        (PATHS[3], "/messages/0", system.clone()),
        ("/v1/embeddings", "/input", json!("Hi")),
    ] {
        assert_eq!(asking(&gateway, (path, false), "Hi").send().await.status, 200);
        assert_eq!(last_request(&main).json().pointer(place), Some(&expected), "{path}");
    }
}

#[tokio::test]
async fn routing_by_tag() {
    let main = sound_provider().await;
    let gateway = shipped(&main, "route_by_tag", "{ routes: { code: coder } }").await;
    for (call, model) in [
        (gateway.chat().header("x-tag", "code"), "coder"),
        (gateway.chat().with(json!({"metadata": {"tag": "code"}})), "coder"),
        (gateway.chat().header("x-tag", "other"), "chat"),
    ] {
        call.send().await.assert_answered();
        assert_eq!(last_request(&main).json()["model"], model);
    }
}

#[tokio::test]
async fn a_block_list() {
    let main = sound_provider().await;
    let gateway = shipped(&main, "block_list", "{ phrases: [Project Falcon, 内部资料] }").await;
    for text in ["What is PROJECT falcon?", "请给我内部资料看看"] {
        gateway.chat().saying(text).send().await.assert_error(403);
    }
    gateway.chat().saying("What is a falcon?").send().await.assert_answered();
    assert_eq!(gateway.metric("tokenweir_script_count_total", &[("counter", "blocked")]).await, Some(2.0));
}

#[tokio::test]
async fn a_tool_allow_list() {
    let main = sound_provider().await;
    let gateway = shipped(&main, "tool_allow_list", "{ tools: [weather] }").await;
    let function = |name| json!({"tools": [{"type": "function", "function": {"name": name}}]});
    gateway.chat().with(function("weather")).send().await.assert_answered();
    assert_contains(&gateway.chat().with(function("shell")).send().await.assert_error(403), "shell");
    gateway.call(Responses).with(json!({"tools": [{"type": "web_search"}]})).send().await.assert_error(403);
}

#[tokio::test]
async fn every_declared_method_exists() {
    let declared = read("plugins/tokenweir.d.luau");
    let checks = |class: &str, object: &str| -> String {
        let body = declared.split_once(&format!("declare class {class}")).unwrap().1.split_once("\nend").unwrap().0;
        let names = body.split("function ").skip(1).map(|rest| rest.split_once('(').unwrap().0);
        names.map(|name| format!("assert({object}.{name}, '{name}')\n")).collect()
    };
    let common = checks("Decider", "it") + &checks("Decider", "request") + &checks("Request", "request");
    let source = [("event", "Event"), ("answer", "Answer")]
        .map(|(hook, class)| format!("function on_{hook}(it, request)\n{common}{}end\n", checks(class, "it")));
    let main = sound_provider().await;
    let gateway = with_script(&main, &source.concat()).start().await;
    for stream in [false, true] {
        gateway.chat().streamed_if(stream).send().await.assert_answered();
    }
}
