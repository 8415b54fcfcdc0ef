use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Question;

const OWN_EN: &str = include_str!("../../../tests/data/pairs/own_en.tsv");
const OWN_ZH: &str = include_str!("../../../tests/data/pairs/own_zh.tsv");
const NEAR_TWINS: &str = include_str!("../../../tests/data/pairs/near_twins.tsv");
const EVERYDAY_ZH: &str = include_str!("../../../tests/data/pairs/everyday_zh.tsv");
const REWORDINGS: &str = include_str!("../../../tests/data/pairs/rewordings.tsv");

/// Also checks symmetry and the fingerprint's law, for every pair that any test compares.
fn same(a: &str, b: &str) -> bool {
    let (left, right) = (Question::new(a), Question::new(b));
    let accepted = left.same_as(&right);
    assert_eq!(accepted, right.same_as(&left), "not symmetric: {a:?}, {b:?}");
    assert!(!accepted || left.fingerprint() == right.fingerprint(), "fingerprints differ: {a:?}, {b:?}");
    accepted
}

fn pairs<'a>(table: &'a str, label: &str) -> Vec<(&'a str, &'a str)> {
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let pairs: Vec<_> = rows.filter(|row| row[2] == label).map(|row| (row[0], row[1])).collect();
    assert!(!pairs.is_empty(), "no pair has the label {label}");
    pairs
}

fn percent_accepted(table: &str, label: &str) -> f64 {
    let pairs = pairs(table, label);
    100.0 * pairs.iter().filter(|(a, b)| same(a, b)).count() as f64 / pairs.len() as f64
}

#[test]
fn near_twins_are_refused() {
    let twins = [NEAR_TWINS, OWN_EN, OWN_ZH].into_iter().flat_map(|table| pairs(table, "0"));
    assert_eq!(twins.filter(|(a, b)| same(a, b)).collect::<Vec<_>>(), []);
}

#[test]
fn each_kind_of_rewording_is_accepted() {
    assert_eq!(pairs(REWORDINGS, "1").into_iter().filter(|(a, b)| !same(a, b)).collect::<Vec<_>>(), []);
}

#[test]
fn typical_prompts_meet_the_recall_bound() {
    for table in [OWN_EN, OWN_ZH] {
        let recall = percent_accepted(table, "1");
        assert!(recall >= 45.0, "recall is {recall:.1}%");
    }
}

#[test]
fn everyday_chinese_meets_its_recall_bound() {
    let recall = percent_accepted(EVERYDAY_ZH, "1");
    assert!(recall >= 10.0, "recall is {recall:.1}%");
}

#[test]
fn public_sets_meet_the_bounds() {
    let Some(corpus) = std::env::var_os("TOKENWEIR_CORPUS") else {
        return println!("skipped: TOKENWEIR_CORPUS is not set");
    };
    for (name, least_recall) in [("qqp.tsv", Some(8.0)), ("paws.tsv", None), ("pawsx_zh.tsv", None)] {
        let table = std::fs::read_to_string(Path::new(&corpus).join("pairs").join(name)).unwrap();
        let (recall, false_hits) = (percent_accepted(&table, "1"), percent_accepted(&table, "0"));
        println!("{name}: recall {recall:.1}%, false hits {false_hits:.2}%");
        assert!(false_hits <= 1.0, "{name}: false hits are {false_hits:.2}%");
        assert!(least_recall.is_none_or(|least| recall >= least), "{name}: recall is {recall:.1}%");
    }
}

#[test]
fn order_changes_the_fingerprint() {
    for (a, b) in [("Flights from London to Paris", "Flights from Paris to London"), ("北京到上海", "上海到北京")]
    {
        assert_ne!(Question::new(a).fingerprint(), Question::new(b).fingerprint());
    }
}

#[test]
fn the_fingerprint_is_fnv1a_of_the_key() {
    assert_eq!(super::fnv1a(b"foobar"), 0x8594_4171_f739_67e8);
    assert_eq!(
        Question::new("How do I boil an egg?").fingerprint(),
        super::fnv1a(b"\xff\xffhow\xffto\xffboil\xffegg\xff")
    );
}

#[test]
fn material_after_a_colon_or_line_break_is_verbatim() {
    assert!(same("Please fix this:\n  a = 1", "Fix this:\n  a = 1"));
    assert!(!same("Fix this:\n  a = 1", "Fix this:\na = 1"));
    assert!(!same("Summarise: the cat sat", "Summarise: cat sat"));
    assert!(!same("the cat\nthe dog", "cat\nthe dog"));
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    assert!(same("\u{feff}Sort these:\r\nb\r\na\r\n", "Sort these:\nb\na"));
}

#[test]
fn long_prose_is_verbatim() {
    let filler = "and then some more ".repeat(50_000);
    assert!(same(&format!("How do I {filler}"), &format!("How do I {filler}")));
    assert!(!same(&format!("How do I {filler}"), &format!("How can I {filler}")));
}

/// Pieces that the rules look for, so that random texts reach them.
fn pieces() -> impl Strategy<Value = Vec<String>> {
    let known = "how to|how do I|how do you|what is|what is the best|what are some|why|which|the|a|my|of|in|on|and|or|is|\
        does|difference between|different from|brand of|that can|please|thanks|hi|tell me|can you|dog|dogs|Dog|Ann's|\
        mean|world|quickly|5|5mg|+|,|?|!|.|:|\n|\"|'|“|question:|怎么|怎么在|如何|为什么|有什么|是|什么|的|吗|呢|不|和|区别|\
        请问|谢谢|一下|安装|哪里|能|猫|三|个|，|\u{f0000}";
    let known = prop::sample::select(known.split('|').collect::<Vec<_>>()).prop_map(str::to_owned);
    prop::collection::vec(prop_oneof![20 => known, 1 => any::<char>().prop_map(String::from)], 0..9)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_the_same_as_itself(text in prop::collection::vec(any::<char>(), 0..40)) {
        let text: String = text.into_iter().collect();
        prop_assert!(same(&text, &text));
    }

    #[test]
    fn the_laws_hold_when_one_piece_is_dropped(mut pieces in pieces(), dropped in 0..9usize, gap in " ?") {
        let whole = pieces.join(&gap);
        if dropped < pieces.len() {
            pieces.remove(dropped);
        }
        same(&whole, &pieces.join(&gap));
    }

    #[test]
    fn a_changed_content_word_is_refused(before in pieces(), after in pieces(), gap in " ?") {
        let around = |word| format!("{} {word} {}", before.join(&gap), after.join(&gap));
        prop_assert!(!same(&around("import"), &around("export")));
        prop_assert!(!same(&around("升"), &around("降")));
    }
}
