//! Bytes pass through unchanged, but for the edits that were asked for.

use crate::support::*;

const ODD_BODY: &str = r#"{ "zebra" : 1.0, "model":"chat",
  "messages":[{"role":"user","content":"caf\u00e9 你好 \"model\":\"chat\"","model":"chat"}],
  "tools":[{"type":"function","function":{"name":"f","parameters":{"properties":{"zebra":{},"apple":{}},"required":[]}}}],
  "seed":9007199254740993, "unheard_of": {"apple": [1e3, -0.0, null]} }"#;

#[tokio::test]
async fn a_body_reaches_the_provider_byte_for_byte() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).start().await;
    for endpoint in Endpoint::ALL {
        gateway.post(endpoint.path(), ODD_BODY).send().await.assert_answered();
        let request = last_request(&main);
        assert_eq!((request.path.as_str(), request.body), (endpoint.path(), ODD_BODY.into()));
    }
}

#[tokio::test]
async fn renaming_the_model_changes_nothing_else() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).target("model: gpt-real").start().await;
    gateway.post(Chat.path(), ODD_BODY).send().await.assert_answered();
    assert_eq!(last_request(&main).body, ODD_BODY.replacen(r#""chat""#, r#""gpt-real""#, 1));
}

#[tokio::test]
async fn an_answer_reaches_the_client_byte_for_byte() {
    const PLAIN: &str = "\n {\"zebra\":1.0, \"choices\":[{\"message\":{\"content\":\"caf\\u00e9\"}}],\"apple\":1e3}\n";
    const STREAM: &str = "id: 1\r\ndata:{\"zebra\":1.0, \"choices\":[{\"delta\":{\"content\":\"é\"}}]}\r\n\r\n: ping\n\ndata: [DONE]\n\n";
    let main = provider(|request| {
        let answer = Answer::to(request);
        answer.header().send(if answer.is_streamed() { STREAM } else { PLAIN })
    })
    .await;
    let gateway = Setup::standard(&main).start().await;
    assert_eq!(gateway.chat().send().await.text(), PLAIN);
    assert_eq!(gateway.chat().streamed().send().await.text(), STREAM);
}

#[tokio::test]
async fn a_target_sets_and_drops_fields_for_itself_alone() {
    let (main, backup) = (provider(|request| Fault::Overloaded.reply(request)).await, sound_provider().await);
    let setup = Setup::with_backup(&main, &backup).target("set: { temperature: 0, extra: { a: [1] } }");
    let gateway = setup.target("drop: [store, user, absent]").start().await;
    for body in [
        r#"{"store":true,"model":"chat","temperature":1,"messages":[],"user":"u"}"#,
        r#"{ "model":"chat" , "store":true , "user":"u" , "messages":[] }"#,
    ] {
        gateway.post(Chat.path(), body).send().await.assert_answered();
        let edited = json!({"model": "chat", "messages": [], "temperature": 0, "extra": {"a": [1]}});
        assert_eq!(last_request(&main).json(), edited);
        assert_eq!(last_request(&backup).body, body);
    }
}

#[tokio::test]
async fn a_large_body_is_replayed_whole_to_the_backup() {
    let (main, backup) = (provider(|request| Fault::Reset.reply(request)).await, sound_provider().await);
    let gateway = Setup::with_backup(&main, &backup).start().await;
    let body = json!({"model": "chat", "messages": [{"role": "user", "content": "long ".repeat(400_000)}]}).to_string();
    gateway.post(Chat.path(), body.clone()).send().await.assert_answered();
    assert!(last_request(&backup).body == body);
}

#[tokio::test]
async fn the_providers_base_path_replaces_v1() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&format!("http://{}/openai/v2/", main.address())).start().await;
    gateway.chat().send().await.assert_answered();
    assert_eq!(last_request(&main).path, "/openai/v2/chat/completions");
}

#[tokio::test]
async fn with_a_provider_key_only_known_client_headers_go_on() {
    let main = sound_provider().await;
    let gateway = Setup::standard(&main).provider("headers: { x-team: platform }").start().await;
    let private = ["cookie", "x-internal-secret", "openai-organization", "openai-project", "x-team"];
    let call = private.iter().fold(gateway.chat(), |call, name| call.header(name, "from-the-client"));
    call.send().await.assert_answered();
    let request = last_request(&main);
    assert_lacks(&format!("{:?}", request.headers), "from-the-client");
    assert_eq!(request.header("x-team"), Some("platform"));
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(request.header("host"), Some(main.address().to_string().as_str()));
}

#[tokio::test]
async fn an_image_in_a_gemini_answer_is_not_lost() {
    let parts = json!([{"text": "Here:"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]);
    let answer = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}).to_string();
    let main = provider(move |_| Reply::json(200, answer.clone())).await;
    let gateway = Setup::standard(&main).provider("kind: gemini").start().await;
    gateway.chat().send().await.assert_says("Here:![](data:image/png;base64,AAAA)");
}
