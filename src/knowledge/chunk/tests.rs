use proptest::prelude::*;

use super::{MAX_CHARS, split};

#[test]
fn chunks_stop_at_headings_and_know_them() {
    let text = "# Guide\n\n## Leave\n\nAsk first.\n\n```sh\n# no heading\n\nleave --ask\n```\n\nPay\n---\nMonthly.\n";
    let found: Vec<_> = split(text).into_iter().map(|piece| (piece.section, piece.text)).collect();
    let leave = "# Guide\n\n## Leave\n\nAsk first.\n\n```sh\n# no heading\n\nleave --ask\n```";
    assert_eq!(found, [("Guide > Leave".into(), leave.into()), ("Guide > Pay".into(), "Pay\n---\nMonthly.".into())]);
}

#[test]
fn long_tables_and_code_repeat_their_frames() {
    let rows: String = (0..200).map(|number| format!("| port {number} | open |\n")).collect();
    for (head, foot) in [("| Port | State |\n|---|---|\n", ""), ("```text\n", "```")] {
        let pieces = split(&format!("{head}{rows}{foot}"));
        assert!(pieces.len() > 3);
        assert!(pieces.iter().all(|piece| piece.text.starts_with(head) && piece.text.ends_with(foot)));
        assert!(rows.lines().all(|row| pieces.iter().filter(|piece| piece.text.contains(row)).count() == 1));
    }
}

#[test]
fn long_paragraphs_are_cut_between_sentences() {
    for (sentence, end) in [("Rule {} is short. ", '.'), ("第{}条很短。", '。')] {
        let text: String = (0..400).map(|number| sentence.replace("{}", &number.to_string())).collect();
        let pieces = split(&text);
        assert!(pieces.len() > 2 && pieces.iter().all(|piece| piece.text.ends_with(end) && text.contains(&piece.text)));
    }
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn no_chunk_is_too_long_and_no_word_is_lost(
        joints in prop::collection::vec("( {1,3}|\\. |。|\n|\n\n|\n\\| |\n```\n|\n# h\n|[ 字]{990,1100} )", 0..300),
    ) {
        let text: String = joints.iter().enumerate().map(|(number, joint)| format!("W{number}x{joint}")).collect();
        let pieces = split(&text);
        prop_assert!(pieces.iter().all(|piece| piece.text.chars().count() <= MAX_CHARS));
        let all: String = pieces.into_iter().map(|piece| piece.text).collect();
        for number in 0..joints.len() {
            let word = format!("W{number}x");
            prop_assert!(all.contains(&word), "{word} is lost");
        }
    }
}
