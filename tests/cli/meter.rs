//! The rules of the prompt cache, and prices.

use agentfare::api::{Charge, Reader, Tokens, Usage};
use agentfare::pricing::Prices;
use agentfare::tokens::{Cache, Meter, Prefix};
use serde_json::{Value, json};

const MINUTE: u64 = 60_000;

fn text(words: usize, marker: Option<&str>) -> Value {
    json!({"type": "text", "text": "word ".repeat(words), "cache_control": marker.map(|ttl| json!({"type": "ephemeral", "ttl": ttl}))})
}

fn request(blocks: impl IntoIterator<Item = Value>) -> Value {
    json!({"model": "claude-sonnet-5-5", "messages": [{"role": "user", "content": Value::from_iter(blocks)}]})
}

/// Bills a request sent at `ms`, whose response begins a second later.
fn bill(cache: &mut Cache, request: &Value, ms: u64) -> Tokens {
    let view = Reader::default().read(request.to_string().as_bytes()).unwrap().view;
    let prefix = Prefix::of(Meter::new(&view.model, Prices::built_in()), view.settings, &view.blocks);
    cache.bill(&prefix, &view.markers, ms, |_| ms + 1000)
}

/// Whether `second` reads what `first` wrote at time 0.
fn reads(first: &Value, second: &Value, ms: u64) -> bool {
    let mut cache = Cache::default();
    bill(&mut cache, first, 0);
    bill(&mut cache, second, ms).cache_read > 0
}

#[test]
fn an_entry_is_readable_from_its_responses_start_to_the_end_of_its_life_and_a_read_renews_it() {
    let (short, long) = (request([text(900, Some("5m"))]), request([text(900, Some("1h"))]));
    assert_eq!([999, 1000, 5 * MINUTE - 1, 5 * MINUTE].map(|ms| reads(&short, &short, ms)), [false, true, true, false]);
    assert_eq!([59, 60].map(|minutes| reads(&long, &long, minutes * MINUTE)), [true, false]);
    let mut cache = Cache::default();
    assert_eq!(
        [0, 4, 8, 14].map(|minutes| bill(&mut cache, &short, minutes * MINUTE).cache_read > 0),
        [false, true, true, false]
    );
}

#[test]
fn a_short_prefix_another_model_or_another_effort_reads_nothing() {
    let (small, large) = (request([text(100, Some("5m"))]), request([text(900, Some("5m"))]));
    assert_eq!(bill(&mut Cache::default(), &small, 0).cache_write(), 0);
    for (key, value) in [("model", json!("claude-opus-5-5")), ("output_config", json!({"effort": "low"}))] {
        let mut other = large.clone();
        other[key] = value;
        assert!(!reads(&large, &other, 2000), "{key}");
    }
}

#[test]
fn a_read_looks_back_twenty_positions_and_a_run_of_tool_results_is_one() {
    let first = request([text(900, Some("5m"))]);
    let after = |block: Value, count| {
        request([text(900, None)].into_iter().chain(vec![block; count]).chain([text(1, Some("5m"))]))
    };
    assert_eq!([18, 19].map(|count| reads(&first, &after(text(1, None), count), 2000)), [true, false]);
    assert!(reads(&first, &after(json!({"type": "tool_result", "tool_use_id": "a", "content": "x"}), 50), 2000));
}

fn usd(model: &str, usage: Value, date: &str) -> String {
    let charges = serde_json::from_value::<Usage>(usage).unwrap().charges(model);
    let cost: agentfare::pricing::Cost =
        charges.iter().map(|charge| Prices::built_in().cost(charge, date.parse().ok())).sum();
    cost.figure().map_or("unknown".to_owned(), |usd| usd.normalize().to_string())
}

#[test]
fn a_call_is_priced_by_its_date_size_lifetimes_and_extras() {
    let reads = || json!({"cache_read_input_tokens": 1_000_000});
    assert_eq!(["2026-10-07", "2026-10-08"].map(|date| usd("claude-sonnet-5-5", reads(), date)), ["0.2", "0.1"]);
    assert_eq!(
        [100_000, 100_001].map(|input| usd("claude-haiku-5-5", json!({"input_tokens": input}), "")),
        ["0.01", "0.0500005"]
    );
    let writes = json!({"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}});
    assert_eq!(usd("claude-opus-5[1m]", writes, ""), "0.0225");
    let extras = json!({"output_tokens": 1000, "speed": "fast", "inference_geo": "us", "server_tool_use": {"web_search_requests": 2}});
    assert_eq!(usd("claude-haiku-4-5-20251001", extras, ""), "0.031");
    assert_eq!(usd("claude-sonnet-5-9", reads(), ""), "unknown");
    assert_eq!(Prices::built_in().cost(&Charge::new("", Tokens::default()), None).figure(), None);
}
