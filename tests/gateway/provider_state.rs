//! Ids of what a provider stores work only for their maker, and only at that provider.

use crate::support::*;

/// Makes a response, and returns its id and the provider that issued it.
async fn make_response(gateway: &Gateway, streamed: bool) -> (Value, String) {
    let response = gateway.call(Responses).streamed_if(streamed).send().await;
    response.assert_answered();
    let mut made = if streamed { response.events().pop().unwrap().json()["response"].take() } else { response.json() };
    (made["id"].take(), response.provider().to_owned())
}

fn balanced(main: &Simulator, backup: &Simulator) -> Setup {
    Setup::standard(main)
        .backup(backup)
        .first_route("{ model: chat, targets: [{ provider: main }, { provider: backup }] }")
}

#[tokio::test]
async fn a_follow_up_goes_to_the_provider_that_issued_the_response() {
    let (main, backup) = (sound_provider().await, sound_provider().await);
    let gateway = balanced(&main, &backup).start().await;
    for round in 0..20 {
        let (id, issuer) = make_response(&gateway, round % 2 == 0).await;
        let follow_up = gateway.call(Responses).with(json!({"previous_response_id": id})).send().await;
        assert_eq!(follow_up.assert_answered().provider(), issuer);
    }
}

#[tokio::test]
async fn encrypted_reasoning_goes_back_to_the_provider_that_issued_it() {
    let reasoner = |request: &Request| {
        let (answer, serial) = (Answer::to(request), fastrand::u64(..));
        let item = json!({
            "id": format!("rs_{serial:x}"), "type": "reasoning", "summary": [], "encrypted_content": format!("gAAAA{serial:x}"),
        });
        let mut response: Value = serde_json::from_str(&answer.plain()).unwrap();
        response["output"].as_array_mut().unwrap().push(item);
        answer.header().send(response.to_string())
    };
    let (main, backup) = (provider(reasoner).await, provider(reasoner).await);
    let gateway = balanced(&main, &backup).start().await;
    for round in 0..30 {
        let first = gateway.call(Responses).send().await;
        let mut item = first.json()["output"][1].take();
        // Clients that store nothing with the provider leave the id out.
        if round % 2 == 1 {
            item.as_object_mut().unwrap().remove("id");
        }
        let input = json!([item, {"role": "user", "content": "Go on"}]);
        let follow_up = gateway.call(Responses).with(json!({"input": input})).send().await;
        assert_eq!(follow_up.assert_answered().provider(), first.provider(), "{input}");
    }
}

#[tokio::test]
async fn a_follow_up_does_not_fail_over_to_a_provider_that_lacks_its_state() {
    let main = provider(
        |request| if request.sequence == 0 { openai::answer(request) } else { Fault::Overloaded.reply(request) },
    );
    let (main, backup) = (main.await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).start().await;
    let (id, _) = make_response(&gateway, false).await;
    gateway.call(Responses).with(json!({"previous_response_id": id})).send().await.assert_error(503);
    assert_eq!(backup.received(), 0);
}

#[tokio::test]
async fn ids_work_only_for_the_tenant_that_made_them() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).other_tenant("lab: { keys: [lab-key] }").start().await;
    let made = gateway.call(Responses).send().await.json();
    for fields in [
        json!({"previous_response_id": made["id"]}),
        json!({"input": [{"type": "item_reference", "id": made["output"][0]["id"]}]}),
    ] {
        let (call, before) = (gateway.call(Responses).with(fields), main.received());
        call.clone().key("lab-key").send().await.assert_error(404);
        assert_eq!(main.received(), before);
        call.send().await.assert_answered();
    }
}

#[tokio::test]
async fn ids_made_elsewhere_need_a_route_that_allows_them() {
    let main = sound_provider().await;
    let open_route = "{ model: open, foreign_ids: true, targets: [{ provider: main }] }";
    let gateway = Setup::standard(&main).first_route(open_route).start().await;
    let user = |part: Value| json!([{"role": "user", "content": [part]}]);
    for (endpoint, fields) in [
        (Responses, json!({"previous_response_id": "resp_1"})),
        (Responses, json!({"conversation": "conv_1"})),
        (Responses, json!({"conversation": {"id": "conv_1"}})),
        (Responses, json!({"input": [{"type": "item_reference", "id": "msg_1"}]})),
        (Responses, json!({"input": [{"id": "msg_1"}]})),
        (Responses, json!({"input": user(json!({"type": "input_file", "file_id": "file-1"}))})),
        (Responses, json!({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]})),
        (
            Responses,
            json!({"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file-1"]}}]}),
        ),
        (Chat, json!({"messages": user(json!({"type": "file", "file": {"file_id": "file-1"}}))})),
    ] {
        println!("{fields}");
        let (call, before) = (gateway.call(endpoint).with(fields), main.received());
        call.clone().send().await.assert_error(404);
        assert_eq!(main.received(), before);
        call.model("open").send().await.assert_answered();
    }
}

#[tokio::test]
async fn what_only_looks_like_an_id_is_left_alone() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    let schema = json!({"type": "object", "properties": {"file_id": {"type": "string"}}});
    for fields in [
        json!({"previous_response_id": null}),
        json!({"input": r#"Explain "file_id":"file-1""#}),
        json!({"tools": [{"type": "function", "name": "open", "parameters": schema}]}),
    ] {
        gateway.call(Responses).with(fields).send().await.assert_answered();
    }
}
