//! Whether the answer to a question reaches the model, and whether drift tells the sets apart.

use std::time::Duration;

use http::Method;
use tokenweir::plugin::{Conversation, Result};
use tokenweir::wire::Request;

use crate::corpus::Set;
use crate::rig::{Rig, chat};

const TOLD_TOKENS: u64 = 8000;
const TOLD_TURNS: u64 = 50;

fn reply(set: &Set) -> &'static str {
    if set.is_chinese { "好的，我记下了。" } else { "Thank you, I have noted that." }
}

fn size(request: &Request) -> u64 {
    request.facts().prompt_tokens
}

/// Before the question itself.
fn holds(request: &Request, answer: &str) -> bool {
    Conversation::of(request).messages.iter().rev().skip(1).any(|message| message.text().contains(answer))
}

fn percent(part: impl Into<f64>, whole: usize) -> String {
    format!("{:.1}%", 100.0 * part.into() / whole as f64)
}

pub async fn compress(sets: &[Set]) -> Result<()> {
    let rig = Rig::new("compress: { max_tokens: 1000 }")?;
    println!(
        "| Set | Cases | Last turns | Tokens | Removed | Answer kept | By truncation |\n|---|---|---|---|---|---|---|"
    );
    for (set, has_small_talk) in sets.iter().flat_map(|set| [(set, true), (set, false)]) {
        let small_talk = if set.is_chinese {
            ["先说到这里。", "我想问个问题。"]
        } else {
            ["That is all for now.", "I have a question."]
        };
        let (mut removed, mut kept, mut truncated, mut sizes) = (0.0, 0, 0, [0, 0]);
        for (number, (case, _)) in set.cases.iter().enumerate() {
            let mut texts =
                set.told(number, TOLD_TOKENS, |passage| chat(&[passage, ""], reply(set)).map_or(0, |turn| size(&turn)));
            texts.extend(small_talk.iter().filter(|_| has_small_talk));
            texts.push(&case.question);
            let whole = chat(&texts, reply(set))?;
            let sent = rig.send("", whole.clone(), None).await?;
            removed += 1.0 - size(&sent) as f64 / size(&whole) as f64;
            sizes = [sizes[0] + size(&whole), sizes[1] + size(&sent)];
            kept += u32::from(holds(&sent, &case.answer));
            let tails = (0..texts.len()).rev().filter_map(|from| chat(&texts[from..], reply(set)).ok());
            let longest = tails.take_while(|tail| size(tail) <= size(&sent)).last();
            truncated += u32::from(longest.is_some_and(|tail| holds(&tail, &case.answer)));
        }
        let (cases, last) = (set.cases.len(), if has_small_talk { "small talk" } else { "passages" });
        let figures = [percent(removed, cases), percent(kept, cases), percent(truncated, cases)];
        let [before, after] = sizes.map(|size| size / cases as u64);
        println!("| {} | {cases} | {last} | {before} → {after} | {} |", set.name, figures.join(" | "));
    }
    println!();
    Ok(())
}

/// Whether the answer came back, and the prompt's size.
async fn remembers(rig: &Rig, set: &Set, number: usize) -> Result<(bool, u64)> {
    let (case, name) = (&set.cases[number].0, format!("{} {number}", set.name));
    for passage in set.told(number, TOLD_TURNS, |_| 1) {
        rig.send(&name, chat(&[passage], "")?, Some(reply(set))).await?;
    }
    let sent = rig.send(&name, chat(&[&case.question], "")?, None).await?;
    Ok((holds(&sent, &case.answer), size(&sent)))
}

pub async fn memory(sets: &[Set]) -> Result<()> {
    let rig = Rig::new("memory")?;
    println!("| Set | Cases | Answer brought back | Tokens sent |\n|---|---|---|---|");
    for set in sets {
        let (cases, mut kept, mut tokens) = (set.cases.len(), 0, 0);
        for number in 0..cases {
            let (is_kept, size) = remembers(&rig, set, number).await?;
            (kept, tokens) = (kept + u32::from(is_kept), tokens + size);
        }
        println!("| {} | {cases} | {} | {} |", set.name, percent(kept, cases), tokens / cases as u64);
    }
    println!();
    Ok(())
}

/// The first half of one set's questions is the baseline, and the second half of another's the sample.
pub async fn drift(sets: &[Set]) -> Result<()> {
    let (rig, names) = (Rig::new("watch")?, sets.iter().map(|set| set.name.as_str()).collect::<Vec<_>>());
    println!("| Baseline | {} |\n|---{}|", names.join(" | "), "|---".repeat(sets.len()));
    for baseline in sets {
        print!("| {} |", baseline.name);
        for sample in sets {
            rig.admin(Method::DELETE, "/admin/drift").await?;
            let half = |set: &Set| set.asked.len() / 2;
            for question in baseline.asked[..half(baseline)].iter().chain(&sample.asked[half(sample)..]) {
                rig.send("", chat(&[question], "")?, Some("Yes.")).await?;
                // It is counted in the background.
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            let drift = rig.admin(Method::GET, "/admin/drift").await?["rows"][0]["drift"].as_f64();
            print!(" {:.2} |", drift.ok_or("the sets have too few questions")?);
        }
        println!();
    }
    println!();
    Ok(())
}
