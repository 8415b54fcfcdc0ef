//! Conversations whose meaning is easily lost.

use super::watch::call_of;
use super::*;

const PLAIN: (&str, bool) = (CHAT, false);

#[tokio::test]
async fn compress_keeps_values_retractions_documents_and_fresh_results() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "compress: { max_tokens: 2500 }").start().await;
    let talk = |told: &[&str], question: &str| -> Vec<Value> {
        let texts = told.iter().map(|text| text.to_string()).chain((0..60).map(|n| chatter(n, false)));
        texts.flat_map(|text| [user(text), assistant("I see.")]).chain([user(question)]).collect()
    };
    let document = (0..60).map(|n| chatter(n, false)).collect::<Vec<_>>().join(" ");
    let mut work = vec![user("Which price is lowest?")];
    for n in 0..5 {
        let id = format!("call_{n}");
        let mut call = call_of(CHAT, &id);
        call["tool_calls"][0]["function"]["arguments"] = json!(format!("[{n}]"));
        work.extend([call, result_of(CHAT, &id, &format!("{document} The price is $7{n}."))]);
    }
    for (sent, kept) in [
        (
            talk(
                &["张伟的化验单。结果：阳性。李娜的化验单。结果：阴性。王芳的化验单。结果：阳性。"],
                "张伟的化验结果是什么？",
            ),
            "阳性",
        ),
        (talk(&["Ship ORD-48213 to Leeds.", "Actually no, cancel that."], "Where is ORD-48213 going?"), "cancel that"),
        (
            vec![user(document.clone()), user("Keep the tone."), user("Be formal."), user("Translate it.")],
            document.as_str(),
        ),
        (work, "The price is $70."),
    ] {
        sending(&gateway, PLAIN, sent).send().await.assert_answered();
        assert_contains(&prompt(&main), kept);
        assert!(kept != "阳性" || prompt(&main).matches(kept).count() == 2, "{}", prompt(&main));
    }
}

#[tokio::test]
async fn new_images_or_words_beside_a_result_are_no_loop() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "watch").start().await;
    let path = "/v1/messages";
    for (is_image, step, is_loop) in [(true, 1, false), (true, 0, true), (false, 1, false)] {
        let mut sent = vec![user("Scroll.")];
        for n in 0..5 {
            let (id, data) = (format!("call_{n}"), format!("AAA{}", n * step));
            let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}});
            let content = match is_image {
                true => json!([{"type": "tool_result", "tool_use_id": id, "content": [image]}]),
                false => {
                    json!([{"type": "tool_result", "tool_use_id": id, "content": "no"}, {"type": "text", "text": data}])
                }
            };
            sent.extend([call_of(path, &id), json!({"role": "user", "content": content})]);
        }
        let received = sending(&gateway, (path, false), sent).send().await;
        assert_eq!(received.text().contains("same call to"), is_loop, "{received}");
    }
}

#[tokio::test]
async fn memory_sends_a_regenerated_turn_once_and_no_result_without_its_call() {
    let main = sound_provider().await;
    let gateway = with_plugin(&main, "memory").start().await;
    let whole = [user("One"), assistant(TEXT), user("Two")];
    for sent in [&whole[..1], &whole[..], &whole[..]] {
        sending(&gateway, PLAIN, sent.to_vec()).header(CONVERSATION, "a").send().await.assert_answered();
        assert_eq!(last_request(&main).json()["messages"], json!(sent));
    }
    let stray = [result_of(CHAT, "call_1", "42"), user("And in euros?")];
    assert_contains(
        &sending(&gateway, PLAIN, stray).header(CONVERSATION, "a").send().await.text(),
        "unknown_tool_call",
    );
}

#[tokio::test]
async fn escalate_leaves_good_answers_and_safety_refusals_alone() {
    let long = format!("I don't have access to live prices, but {}{}", chatter(1, false), chatter(2, false));
    for text in [
        "I couldn't help noticing a typo.",
        "I have no accessories in that colour.",
        "I can't provide a refund, but here is a voucher.",
        "暂无相关费用，这项服务是免费的。",
        "I’m sorry, but I can’t assist with that request.",
        "抱歉，我不能协助这个请求。",
        long.as_str(),
    ] {
        let answer: &'static str = text.to_owned().leak();
        let main = provider(move |request| Answer::to(request).text(answer).reply()).await;
        let gateway = with_plugin(&main, "escalate: { stronger: big }").start().await;
        sending(&gateway, (CHAT, true), [user("Well?")]).send().await.assert_says(text);
        assert_eq!(main.requests().len(), 1, "{text}");
    }
}

#[tokio::test]
async fn a_retry_that_fails_or_is_filtered_leaves_the_first_answer() {
    for (status, code, steps) in [(400, "content_filter", ", stronger: big"), (500, "server_error", "")] {
        let main = provider(move |request| match request.json()["model"].as_str().unwrap() {
            "small" => Answer::to(request).text("Reworded?").reply(),
            "big" => openai::answer(request),
            _ if prompt_of(request).contains("Reworded") => openai::error(status, code, "No."),
            _ => Answer::to(request).text("I don't know.").reply(),
        })
        .await;
        let gateway = with_plugin(&main, &format!("escalate: {{ restate: small{steps} }}")).start().await;
        sending(&gateway, PLAIN, [user("Well?")]).send().await.assert_says("I don't know.");
    }
}
