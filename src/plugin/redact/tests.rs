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
        ("tel13800138000, 13900139000call card4111111111111111exp", "tel[PHONE_1], [PHONE_2]call card[CARD_1]exp"),
        ("ID11010519491231002X tel+8613800138000 415-555-0132x12", "ID[CHINESE_ID_1] tel[PHONE_1] [PHONE_2]x12"),
        ("电话１３８００１３８０００，（４１５）５５５－０１３２。", "电话[PHONE_1]，[PHONE_2]。"),
        ("４１１１　１１１１　１１１１　１１１１或１１０１０５１９４９１２３１００２Ｘ", "[CARD_1]或[CHINESE_ID_1]"),
        ("415 555 2671, 1 800 555 0100, (010) 12345678", "[PHONE_1], [PHONE_2], [PHONE_3]"),
        ("3.4111111111111111\n12.378282246310005 0.4111 1111 1111 1111", "3.[CARD_1]\n12.[CARD_2] 0.[CARD_3]"),
        ("4111\u{a0}1111\u{202f}1111\u{2009}1111 415\u{2011}555\u{2013}0132", "[CARD_1] [PHONE_1]"),
        ("José: josé.núñez@correo.es, ada@münchen.de, иван@пример.рф", "José: [EMAIL_1], [EMAIL_2], [EMAIL_3]"),
        ("邮箱：张三@example.com或ada＠例子.中国，bo@example.com.谢谢", "邮箱：[EMAIL_1]或[EMAIL_2]，[EMAIL_3].谢谢"),
        ("?to=ada%2Bx%40example.com&next=%3Fto%3Djos%C3%A9%2540x.org", "?to=[EMAIL_1]&next=%3Fto%3D[EMAIL_2]"),
        (
            "tel%3A%2B86%2013800138000%22 Call%2013900139000 50%13700137000",
            "tel%3A[PHONE_1]%22 Call%20[PHONE_2] 50%[PHONE_3]",
        ),
        ("git@ada.example: mine. ada@example.com:secret", "[EMAIL_1]: mine. [EMAIL_2]:secret"),
        ("[INFO] call 13800138000. Or-13900139000", "[INFO] call [PHONE_1]. Or-[PHONE_2]"),
        ("[1] 13800138000.", "[1] [PHONE_1]."),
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
        "0.13812345678, -1.13812345678, x = 2.15443469003, 116.13812345678, 1.13812345678e-05, it is 2.15443469003",
        "1.7320508075688772 1.5707963267948966 1.6180339887498949 256 512 1024, n+1000000007",
        "git@github.com, ssh://git@code.example.com/shop, git@code.example.com:shop/site.git",
        "使用@pytest.fixture，谢谢@ada.lee，100%40 50%",
        "9f8ea13812345678 13812345678a9f8e 550e8400-e29b-41d4-a716-a13812345678",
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
    let endless = format!("sk-{}", "a".repeat(detector::MAX_KEY + 100));
    assert_eq!(streamed(&DETECTORS[0], Kind::Text, &[&endless])[0], format!("[API_KEY_1]{}", "a".repeat(103)));
}

#[test]
fn a_long_token_is_masked_whole() {
    let text = format!("Bearer eyJhbGciOiJSUzI1NiJ9.eyJ{}.{} ok", "c3Vi-_Ij".repeat(2000), "x".repeat(342));
    let pieces: Vec<_> = text.as_bytes().chunks(1000).map(|piece| std::str::from_utf8(piece).unwrap()).collect();
    assert_eq!(masked(&DETECTORS[0], Kind::Text, &text), "Bearer [API_KEY_1] ok");
    assert_eq!(streamed(&DETECTORS[0], Kind::Text, &pieces).pop().unwrap(), "Bearer [API_KEY_1] ok");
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
    "tel",
    "f",
    "3.",
    "0.",
    " is ",
    "4111111111111111",
    "１３８１２３４５６７８",
    "415 555 2671",
    "\u{a0}",
    "＠",
    "é",
    "例子.中国",
    "example.com",
    "git@",
    ":",
    "/",
    "%",
    "%40",
    "%2540",
    "%20",
    "%C3%A9",
    "+",
    "(",
    "[",
    "]",
    "eyJhbGciOiJ9.eyJzdWIiOiJ9",
];

proptest! {
    #![proptest_config(crate::seeded(1024))]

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
