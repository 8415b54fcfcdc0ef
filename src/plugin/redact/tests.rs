use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::wire::{Class as EventClass, Endpoint};

/// The built-in detectors, without and with patterns of an operator's.
static DETECTORS: LazyLock<[Vec<Detector>; 2]> = LazyLock::new(|| {
    let built_in = || BuiltIn::ALL.map(Detector::built_in).into_iter();
    let custom =
        [("order", r"\bORD-\d{4,6}\b"), ("staff", r"工号\w+")].map(|(name, text)| Detector::custom(name, text));
    [built_in().map(Result::unwrap).collect(), custom.into_iter().chain(built_in()).map(Result::unwrap).collect()]
});

fn masked(detectors: &[Detector], kind: Kind, text: &str) -> String {
    let (mut vault, (found, settled)) = (Vault::default(), scan(detectors, kind, &mut Cursor::default(), text, true));
    assert_eq!(settled, text.len());
    substitute(text, &found, |found| vault.mask(found, true)).unwrap_or_else(|| text.to_owned())
}

/// What a client has after each of these pieces, and at the end.
fn streamed(detectors: &[Detector], kind: Kind, pieces: &[&str]) -> Vec<String> {
    let (mut vault, mut holdback, mut sent) = (Vault::default(), Holdback::<Cursor>::default(), Output::default());
    let delta = |piece| match kind {
        Kind::Arguments => json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}),
        _ => json!({"content": piece}),
    };
    let frames = pieces.iter().map(|piece| json!({"choices": [{"index": 0, "delta": delta(piece)}]}));
    let frames = frames.map(|chunk| (EventClass::Content, format!("data: {chunk}\n\n")));
    let mut so_far = Vec::new();
    for (class, frame) in frames.chain([(EventClass::End, "data: [DONE]\n\n".into())]) {
        let (mut event, mut before) =
            (Event::from_frame(Endpoint::Chat, class, frame.into()).unwrap(), Output::default());
        let rewrite = |_, cursor: &mut Cursor, text: &str, complete| {
            let (found, settled) = scan(detectors, kind, cursor, text, complete);
            Rewrite { settled, replacement: substitute(&text[..settled], &found, |found| vault.mask(found, true)) }
        };
        holdback.rewrite(&mut event, &mut before, rewrite).unwrap();
        let read_again = |event: &Event| Event::from_frame(Endpoint::Chat, event.class(), event.render()).unwrap();
        sent.events.extend(before.events.iter().chain([&event]).map(read_again));
        so_far.push(sent.all(kind));
    }
    so_far
}

#[test]
fn finds_each_kind() {
    for (text, expected) in [
        ("Write to ada.o'neil+x@mail.example.co.uk.", "Write to [EMAIL_1]."),
        ("a@example.com, b@example.com, a@example.com", "[EMAIL_1], [EMAIL_2], [EMAIL_1]"),
        ("我的邮箱是ada@example.com，电话13812345678谢谢", "我的邮箱是[EMAIL_1]，电话[PHONE_1]谢谢"),
        ("13812345678@qq.com", "[EMAIL_1]"),
        ("+86 138 1234 5678 or (415) 555-0132 or 415.555.0132", "[PHONE_1] or [PHONE_2] or [PHONE_3]"),
        ("+44 20 7946 0958; 010-12345678", "[PHONE_1]; [PHONE_2]"),
        ("4111 1111 1111 1111 12/29, 3782-822463-10005", "[CARD_1] 12/29, [CARD_2]"),
        ("身份证11010519491231002X已核实", "身份证[CHINESE_ID_1]已核实"),
        (concat!("KEY=sk-", "abcdefghijklmnopqrstuvwx AKIA", "ABCDEFGHIJKLMNOP"), "KEY=[API_KEY_1] [API_KEY_2]"),
        ("订单ORD-12345，工号A17的", "订单[ORDER_1]，[STAFF_1]的"),
        (r"\u7535\u8bdd13812345678\nada\u0040example.com", r"\u7535\u8bdd[PHONE_1]\n[EMAIL_1]"),
    ] {
        assert_eq!(masked(&DETECTORS[1], Kind::Text, text), expected);
    }
}

#[test]
fn leaves_look_alikes_alone() {
    for text in [
        "4111 1111 1111 1112 fails its check digit",
        "at 1735689600000 ms, on 2027-01-02 10:30:45, from 192.168.100.200",
        "3.14159265358 and 0.4111111111111111",
        "2019 2020 2021 2022, 200 300 4000",
        "icon@2x.png, @ada, react@18.2.0, task-management-for-large-teams",
        "a13812345678f, 550e8400-e29b-41d4-a716-446655440000",
    ] {
        assert_eq!(masked(&DETECTORS[1], Kind::Text, text), text);
    }
}

#[test]
fn arguments_stay_valid_json() {
    let arguments = r#"{"card":4111111111111111,"note":"say \"hi\"\nada@example.com","sum":-13812345678}"#;
    let value: Value = serde_json::from_str(&masked(&DETECTORS[0], Kind::Arguments, arguments)).unwrap();
    assert_eq!(value, json!({"card": "[CARD_1]", "note": "say \"hi\"\n[EMAIL_1]", "sum": -13812345678i64}));
}

#[test]
fn holds_back_only_what_could_become_a_match() {
    let sent = streamed(&DETECTORS[0], Kind::Text, &["你好，", "write to ada@exa", "mple.com ", "soon", "!"]);
    let expected = ["你好，", "你好，write to ", "你好，write to [EMAIL_1] ", "你好，write to [EMAIL_1] "];
    assert_eq!(sent[..4], expected);
    assert_eq!(sent[4], "你好，write to [EMAIL_1] soon!");
}

#[test]
fn what_is_held_has_a_bound() {
    let endless = format!("sk-{}", "a".repeat(3 * detector::MAX_MATCH));
    assert!(streamed(&DETECTORS[0], Kind::Text, &[&endless])[0].len() >= 2 * detector::MAX_MATCH);
}

const FRAGMENTS: &[&str] = &[
    "ada@example.com",
    "bo",
    "@",
    "x.org",
    ".",
    " ",
    "13812345678",
    "138",
    "+86",
    "-",
    "4111 1111 1111 1111",
    "1",
    "(415) 555-0132",
    "11010519491231002X",
    "sk-",
    "abcdefghijklmnopqrst",
    "AIza",
    "电话",
    "工号",
    "😀",
    "ORD-",
    "1234",
    "\\",
    "\\n",
    "\\u0040",
    "\\ud83d",
    "\\ude00",
    "\"",
    "{",
    "[EMAIL_1]",
    "\n",
    "'",
    "_",
];

proptest! {
    #![proptest_config(crate::seeded(2048))]

    #[test]
    fn masking_gives_the_same_text_however_the_stream_is_split(
        fragments in prop::collection::vec(prop::sample::select(FRAGMENTS), 0..14),
        sizes in prop::collection::vec(1usize..12, 1..6),
        kind in prop::sample::select(vec![Kind::Text, Kind::Arguments]),
        custom: bool,
    ) {
        let (text, detectors) = (fragments.concat(), &DETECTORS[usize::from(custom)]);
        let (mut pieces, mut rest) = (Vec::new(), text.as_str());
        for size in sizes.iter().cycle() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(*size));
            pieces.push(piece);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        prop_assert_eq!(streamed(detectors, kind, &pieces).pop().unwrap(), masked(detectors, kind, &text));
    }
}
