use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::wire::json::tests::any_value;
use crate::wire::state::{RefKind, StateId};

fn parse(body: impl ToString) -> Result<Request, ApiError> {
    Request::parse(Endpoint::Chat, body.to_string().into())
}

fn prompt_tokens(content: Value) -> u64 {
    parse(json!({"model": "m", "messages": [{"role": "user", "content": content}]})).unwrap().facts().prompt_tokens
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn edits_by_splicing_equal_edits_of_a_tree(
        fields in prop::collection::vec(("[a-dx-z]", any_value()), 0..6),
        edits in prop::collection::vec(("[a-ex-z]|model", prop::option::of(any_value())), 0..6),
        pretty: bool,
    ) {
        let mut tree = Value::from_iter(fields);
        tree["model"] = "m".into();
        let text = if pretty { format!("{tree:#}\n") } else { tree.to_string() };
        let request = parse(&text).unwrap();
        prop_assert_eq!(request.render(&[]).into_bytes(), text);

        let mut splices = Vec::new();
        for (field, value) in edits {
            splices.push(Edit { field: field.clone().into(), value: value.as_ref().map(|value| value.to_string().into()) });
            match value {
                Some(value) => tree[field] = value,
                None => drop(tree.as_object_mut().unwrap().remove(&field)),
            }
        }
        let rendered = request.render(&splices.iter().collect::<Vec<_>>()).into_bytes();
        prop_assert_eq!(serde_json::from_slice::<Value>(&rendered).unwrap(), tree);
    }
}

#[test]
fn bytes_outside_an_edit_stay_as_sent() {
    let request = parse(r#"{ "z" : 1.0, "model":"a", "Top_P":1, "big":9007199254740993 }"#).unwrap();
    let rendered = request.render(&[&Edit::set("model", r#""b""#), &Edit::set("top_p", "0")]).into_bytes();
    assert_eq!(rendered, r#"{ "z" : 1.0, "model":"b", "big":9007199254740993,"top_p":0 }"#);
}

#[test]
fn facts_follow_edits() {
    let mut request = parse(r#"{"model":"a","temperature":1}"#).unwrap();
    request.edit(Edit::set("temperature", "0")).unwrap();
    request.edit(Edit::set("max_tokens", "7")).unwrap();
    assert!(request.edit(Edit::remove("model")).is_err());
    assert_eq!(request.facts().output_cap, Some(7));
    assert_eq!(request.render(&[]).into_bytes(), r#"{"model":"a","temperature":0,"max_tokens":7}"#);
}

#[test]
fn fields_that_a_provider_could_read_differently_are_refused() {
    for extra in [
        r#""model":"b""#,
        r#""mod\u0065l":"b""#,
        r#""Model":"b""#,
        r#""maxTokens":1"#,
        r#""max_to\u212aens":1"#,
        r#""ſtream":true"#,
        r#""stream":"true""#,
        r#""max_tokens":"9000""#,
        r#""stream_options":{"include_usage":true,"include_usage":false}"#,
    ] {
        assert_eq!(parse(format!(r#"{{"model":"a",{extra}}}"#)).unwrap_err().status(), 400, "{extra}");
    }
}

#[test]
fn the_largest_cap_and_every_generation_count() {
    let body = json!({"model": "m", "max_tokens": 1, "max_completion_tokens": 1e4, "n": 2, "best_of": 3, "prompt": ["a", "b"]});
    let request = Request::parse(Endpoint::Completions, body.to_string().into()).unwrap();
    let facts = request.facts();
    assert_eq!((facts.output_cap, facts.choices, facts.generations), (Some(10_000), 4, 6));
}

#[test]
fn estimates_suit_english_chinese_and_media() {
    assert!((1000..1010).contains(&prompt_tokens("word".repeat(1000).into())));
    assert!((1000..1010).contains(&prompt_tokens("京".repeat(1000).into())));
    let escaped = parse(format!(r#"{{"model":"m","messages":[{{"content":"{}"}}]}}"#, r"\u4eac".repeat(1000)));
    assert!((1000..1010).contains(&escaped.unwrap().facts().prompt_tokens));
    let image = format!("data:image/png;base64,{}", "A".repeat(4_000_000));
    assert!((1000..1020).contains(&prompt_tokens(json!([{"type": "image_url", "image_url": {"url": image}}]))));
    assert!(prompt_tokens(json!([{"type": "input_audio", "input_audio": {"data": "A".repeat(500_000)}}])) < 1100);
}

#[test]
fn stored_state_is_found_wherever_it_is_named() {
    let body = r#"{"model":"m","previous_response_id":"a","conversation":{"id":"b"},"input":[
        {"id":"c"}, {"type":"item_reference","id":"d"}, {"type":"reasoning","id":"e","summary":[]},
        {"type":"reasoning","id":"no","encrypted_content":"sealed"},
        {"type":"message","id":"no","content":[{"type":"input_file","file\u005fid":"f"}]}],
        "tools":[{"type":"file_search","vector_store_ids":["g"]},{"type":"function","parameters":{"file_id":"no"}}]}"#;
    let request = parse(body).unwrap();
    let of_kind =
        |kind| request.facts().state_refs.iter().filter(move |found| found.kind == kind).map(|found| found.id);
    assert!(of_kind(RefKind::Stored).eq(["a", "b", "c", "d", "e", "f", "g"].map(StateId::of)));
    assert!(of_kind(RefKind::Sealed).eq([StateId::of("sealed")]));
}

#[test]
fn a_cap_that_the_provider_may_ignore_is_no_cap() {
    for caps in [r#""max_output_tokens":1"#, r#""max_tokens":-1,"n_predict":1"#, r#""max_tokens":1,"n_predict":-1"#] {
        assert_eq!(parse(format!(r#"{{"model":"m",{caps}}}"#)).unwrap().facts().output_cap, None, "{caps}");
    }
    assert_eq!(parse(r#"{"model":"m","max_tokens":1,"n_predict":9}"#).unwrap().facts().output_cap, Some(9));
}

#[test]
fn calling_text_an_image_does_not_hide_it() {
    let message = json!({"role": "user", "type": "image", "content": "word".repeat(50_000)});
    assert!(parse(json!({"model": "m", "messages": [message]})).unwrap().facts().prompt_tokens > 50_000);
}

#[test]
fn padding_does_not_hide_a_reference_and_other_fields_hold_none() {
    let references = |body: Value| parse(body).unwrap().facts().state_refs.len();
    assert_eq!(references(json!({"model": "m", "input": [{"id": "a", "x": "padding"}]})), 1);
    assert_eq!(
        references(json!({"model": "m", "input": [{"type": "reasoning", "id": "a", "encrypted_content": ""}]})),
        1
    );
    assert_eq!(references(json!({"model": "m", "chat_template_kwargs": {"container": "docker"}})), 0);
}
