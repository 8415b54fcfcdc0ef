//! What each plugin adds to a plain request and its answer: the fastest of many, less the same with no plugin.

use std::hint::black_box;
use std::time::{Duration, Instant};

use http::Method;
use tokenweir::plugin::Result;

use crate::rig::{Rig, chat};

const REPLY: &str = "Thank you, I have noted that.";

fn turn(number: usize, is_chinese: bool) -> String {
    let sentence = |part: usize| match (number * 8 + part, is_chinese) {
        (id, true) => format!("第{id}批台灯已经从仓库发出，客户希望周末之前能够送到，否则就要求退款并取消后面的订单。"),
        (id, false) => format!(
            "Shipment {id} of lamps has left the warehouse, and the customer would like it before the weekend or else \
             the money back. "
        ),
    };
    (0..8).map(sentence).collect()
}

async fn fastest(plugin: &str, texts: &[&str]) -> Result<Duration> {
    let (rig, mut best) = (Rig::new(plugin)?, Duration::MAX);
    let (earlier, sent) = texts.split_at(if plugin == "memory" { texts.len() - 1 } else { 0 });
    let request = chat(sent, REPLY)?;
    for _ in 0..if earlier.len() > 10 { 15 } else { 300 } {
        for text in earlier {
            rig.send("a", chat(&[text], "")?, Some(REPLY)).await?;
        }
        let start = Instant::now();
        black_box(rig.send("a", request.clone(), Some(REPLY)).await?.render(&[]));
        best = best.min(start.elapsed());
        if !earlier.is_empty() {
            rig.admin(Method::DELETE, "/admin/conversations/a").await?;
        }
        tokio::task::yield_now().await;
    }
    Ok(best)
}

pub async fn all() -> Result<()> {
    println!("| Plugin | 2 KB | 100 KB of English | 100 KB of Chinese |\n|---|---|---|---|");
    for plugin in ["compress", "memory", "escalate", "watch"] {
        print!("| `{plugin}` |");
        for (bytes, is_chinese) in [(2000, false), (100_000, false), (100_000, true)] {
            let turns: Vec<_> = (0..bytes / turn(20, is_chinese).len()).map(|n| turn(n, is_chinese)).collect();
            let question =
                if is_chinese { "第7批台灯什么时候送到？" } else { "When will shipment 7 arrive?" };
            let texts: Vec<_> = turns.iter().map(String::as_str).chain([question]).collect();
            let added = fastest(plugin, &texts).await?.saturating_sub(fastest("", &texts).await?);
            print!(" {:.1} µs |", added.as_secs_f64() * 1e6);
        }
        println!();
    }
    Ok(())
}
