//! Five hundred calls at once, across two gateways, against a limit that fewer than half of them fit.

use futures_util::future::join_all;

use super::*;

const CALLS: usize = 500;
/// A token costs a millionth of a dollar, so a budget can be read as a count of tokens.
const PRICES: &str = "prices: { chat: { input: 1, output: 1 } }";

struct Workload {
    content: Value,
    cap: Option<u64>,
    /// What the provider counts for each call.
    input: u64,
    output: u64,
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    Tokens,
    Budget,
}

/// What the provider counted, as a percentage of a limit of two hundred calls' worth.
async fn percent_used(limit: Limit, Workload { content, cap, input, output }: &Workload) -> f64 {
    let (input, output, gate) = (*input, *output, Gate::new());
    let (allowed, held) = (200 * (input + output), gate.clone());
    let main = provider(move |request| {
        Answer::to(request).usage(input, output).reply().before_header(Step::Wait(held.clone()))
    });
    let (main, redis) = (main.await, Redis::start().await);
    let limits = match limit {
        // Too slow a refill to add a token during the test.
        Limit::Tokens => format!("tokens: {{ rate: 1/day, burst: {allowed} }}"),
        Limit::Budget => format!("budget: {}/month", allowed as f64 / 1e6),
    };
    let gateways = pair(|| limited(&main, &limits).top(PRICES).top(ADMIN).top(&on(&redis, ""))).await;
    let call = |gateway: &Gateway| gateway.chat().saying(content.clone()).with(json!({"max_tokens": cap}));

    // No call ends until every one has been admitted or refused.
    let calls: Vec<_> = gateways.iter().cycle().take(CALLS).map(|gateway| call(gateway).spawn()).collect();
    let decided = || calls.iter().filter(|call| call.is_finished()).count() + main.requests().len();
    eventually("every call to be decided", async || (decided() == CALLS).then_some(())).await;
    gate.open();
    for response in join_all(calls).await {
        assert!(matches!(response.unwrap().status, 200 | 429));
    }
    // What they reserved and did not use is there for the next calls.
    while answered(gateways.iter().map(call)).await > 0 {}

    let count = main.requests().len() as u64;
    let bill = json!({"attempts": count, "input_tokens": count * input, "output_tokens": count * output, "estimated_attempts": 0});
    for gateway in &gateways {
        let shown = until_bill(gateway, count).await;
        assert_fields(&shown, bill.clone());
        assert_eq!(shown["cost_usd"].as_f64(), Some((count * (input + output)) as f64 / 1e6));
    }
    let percent = (100 * count * (input + output)) as f64 / allowed as f64;
    println!("{limit:?}, {input} tokens in and {output} out: {percent}% of the limit");
    percent
}

#[tokio::test]
async fn capped_calls_never_pass_a_token_limit_or_a_budget_and_can_use_nearly_all_of_it() {
    let content = "Summarise this order for the customer. ".repeat(10).into();
    let workload = Workload { content, cap: Some(100), input: 90, output: 80 };
    for limit in [Limit::Tokens, Limit::Budget] {
        let percent = percent_used(limit, &workload).await;
        assert!((90.0..=100.0).contains(&percent), "{limit:?}: {percent}%");
    }
}

#[tokio::test]
#[ignore = "prints the overshoot table of docs/fleets.md"]
async fn overshoot_when_calls_use_more_than_they_reserve() {
    let chinese = "请根据下面的订单记录，说明为什么这批货物延迟发出，并给客户写一封简短的道歉信。仓库周二收到订单，但由于供应商缺货，直到周五才完成打包。".repeat(3);
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
    for (name, content, cap, input, output) in [
        // The text's tokens, and seven for the message around it.
        ("Chinese, by o200k_base", json!(chinese), Some(100), 153 + 7, 100),
        ("Chinese, by cl100k_base", json!(chinese), Some(100), 219 + 7, 100),
        ("a small image", image.clone(), Some(100), 765, 100),
        ("a large image", image.clone(), Some(100), 1600, 100),
        ("a very large image", image, Some(100), 4000, 100),
        ("no cap, a short answer", json!("Hi"), None, 8, 500),
        ("no cap, a long answer", json!("Hi"), None, 8, 2000),
        ("no cap, a very long answer", json!("Hi"), None, 8, 8000),
    ] {
        println!("{name}");
        let workload = Workload { content, cap, input, output };
        for limit in [Limit::Tokens, Limit::Budget] {
            percent_used(limit, &workload).await;
        }
    }
}
