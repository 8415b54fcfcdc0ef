use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::wire::Endpoint;

fn request(endpoint: Endpoint, mut body: Value) -> Request {
    body["model"] = "m".into();
    Request::parse(endpoint, body.to_string().into()).unwrap()
}

/// One conversation as chat, as Responses and as Messages. The user speaks first.
fn dialects(system: &str, turns: &[&str]) -> [Request; 3] {
    let messages = |content: &dyn Fn(&str) -> Value| -> Vec<Value> {
        let roles = ["user", "assistant"].into_iter().cycle();
        turns.iter().zip(roles).map(|(text, role)| json!({"role": role, "content": content(text)})).collect()
    };
    let chat = [vec![json!({"role": "system", "content": system})], messages(&|text| text.into())].concat();
    let input = messages(&|text| json!([{"type": "input_text", "text": text}]));
    let blocks = |text: &str| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    [
        request(Endpoint::Chat, json!({"messages": chat})),
        request(Endpoint::Responses, json!({"input": input, "instructions": system})),
        request(Endpoint::Messages, json!({"messages": messages(&blocks), "system": blocks(system)})),
    ]
}

fn opening(system: &str, turns: &[&str]) -> Opening {
    let [chat, responses, messages] = dialects(system, turns).map(|request| Opening::of(&request));
    assert_eq!([chat, chat], [responses, messages]);
    chat
}

fn score(turns: &[&str]) -> f64 {
    let [chat, responses, messages] = dialects("Be brief.", turns).map(|request| complexity(&request));
    assert!((chat - responses).abs() < 0.02 && (chat - messages).abs() < 0.02);
    chat
}

#[test]
fn a_conversation_keeps_its_opening_and_differs_from_others_behind_its_system_prompt() {
    let system = "Rules. ".repeat(15_000);
    let (first, later) =
        (opening(&system, &["Where is order 1?"]), opening(&system, &["Where is order 1?", "Here.", "Thanks"]));
    assert_eq!(first, Opening { is_new: true, ..later });
    assert!(!later.is_new);
    let other = opening(&system, &["Where is order 2?"]);
    assert_ne!(other.conversation, first.conversation);
    assert!(other.long_system.is_some() && other.long_system == first.long_system && other.long_message.is_none());
}

#[test]
fn questions_about_one_long_document_share_its_start() {
    let about = |document: &str, question| opening("Be brief.", &[&(document.repeat(10_000) + question)]);
    let (one, two, other) = (about("合同。", "谁？"), about("合同。", "何时？"), about("报告。", "谁？"));
    assert!(one.long_message.is_some() && one.long_message == two.long_message && one.conversation != two.conversation);
    assert_ne!(one.long_message, other.long_message);
}

#[test]
fn a_greeting_from_the_model_does_not_end_the_opening() {
    let after_greeting = |text| {
        let messages = json!([{"role": "assistant", "content": "Hello!"}, {"role": "user", "content": text}]);
        Opening::of(&request(Endpoint::Chat, json!({"messages": messages})))
    };
    assert!(after_greeting("a").is_new && after_greeting("a").conversation != after_greeting("b").conversation);
}

#[test]
fn easy_questions_score_below_hard_ones_in_both_languages() {
    for easy in [
        "Hi",
        "What is the capital of France?",
        "How do I reset my password? I can't log in.",
        "What's 2 + 2?",
        "Thanks! That helps. Have a nice day.",
        "你好",
        "法国的首都是哪里？",
        "请问一下，怎么修改密码？",
        "今天杭州的天气怎么样？",
    ] {
        assert!(score(&[easy]) < 0.2, "{easy}: {}", score(&[easy]));
    }
    for hard in [
        "Why does this panic?\n```rust\nfn main() { let v = vec![1]; v[2]; }\n```",
        "Prove that there are infinitely many primes.",
        "A loan of 250,000 at 4.5% runs 30 years. After 7 years I repay 40,000 and the rate drops to 3.9%. What is left?",
        "How did the policies of the Federal Reserve, the ECB and the Bank of Japan differ under Powell, Lagarde and Ueda?",
        "这段代码为什么报错？def f(x): return x[0] + g(x) if x == [] else {}",
        "证明素数有无穷多个。",
        "贷款二百五十万元，利率4.5%，期限30年，第7年提前还款四十万，还剩多少？",
        "招商银行、平安集团和腾讯公司在广东省与浙江省的业务，受《数据安全法》的影响有何不同？",
    ] {
        assert!(score(&[hard]) > 0.3, "{hard}: {}", score(&[hard]));
    }
}

#[test]
fn length_and_turns_raise_the_score_and_only_the_latest_question_is_read() {
    assert!(score(&[&"and so on ".repeat(10_000)]) > 0.6);
    assert!(score(&["Go on"; 17]) > 0.3);
    assert!(score(&["Prove that 2^n > n^2 for n = 5, 6, 7", "Done.", "Thanks"]) < 0.2);
}

#[test]
fn escaped_chinese_scores_as_plain_chinese_does() {
    let text = "比较招商银行和《民法典》，共三百条。";
    let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    let of = |text| {
        complexity(&Request::parse(Endpoint::Responses, format!(r#"{{"model":"m","input":"{text}"}}"#).into()).unwrap())
    };
    assert!(of(text) > 0.4 && (of(text) - of(&escaped)).abs() < 0.001);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn any_prompt_can_be_read(value in crate::wire::json::tests::any_value(), text in "[a-cA9\\\\\"\n\u{1}北😀 ]{0,900}") {
        let messages = json!([value, {"role": "user", "content": [value, {"text": text}]}]);
        for body in [json!({"system": value, "messages": messages}), json!({"input": value})] {
            let request = request(Endpoint::Chat, body);
            Opening::of(&request);
            prop_assert!((0.0..1.0).contains(&complexity(&request)));
        }
    }
}

#[test]
fn a_changing_billing_line_does_not_start_a_new_conversation() {
    let opening = |stamp: u8| {
        let system = format!(
            r#"[{{"type":"text","text":"x-anthropic-billing-header: cch={stamp};"}},{{"type":"text","text":"Be brief."}}]"#
        );
        let body = format!(r#"{{"model":"m","system":{system},"messages":[{{"role":"user","content":"Hi"}}]}}"#);
        super::Opening::of(&crate::wire::Request::parse(crate::wire::Endpoint::Messages, body.into()).unwrap())
    };
    assert_eq!(opening(1), opening(2));
}
