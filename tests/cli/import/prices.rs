//! What a logged call is billed: by its model's spelling and region, and by whether it was refused.

use serde_json::{Value, json};

use super::logs::*;
use crate::support::Exits;

/// A transcript for each model, with one call of 100,000 input tokens.
fn calls_on(models: &[&str]) -> Folder {
    let folder = Folder::new();
    for (model, number) in models.iter().zip(1..) {
        let (id, line) = (format!("s{number}"), call(&format!("m{number}"), number, 100_000, 0));
        folder.log(&format!("logs/{id}.jsonl"), &transcript(&id, [saying(line, json!({"model": model}))]));
    }
    folder
}

fn entry(id: &str) -> String {
    format!("[[model]]\nid = {id:?}\ninput = 7\noutput = 7\ncache_read = 7\n")
}

#[test]
fn a_model_has_its_price_in_any_spelling_and_region() {
    let expected = [
        ("openrouter/anthropic/claude-opus-4.6", json!(0.5)),
        ("claude-4.5-haiku-thinking", json!(0.1)),
        ("global.anthropic.claude-opus-4-6-v1", json!(0.5)),
        ("bedrock/converse/jp.anthropic.claude-opus-4-6-v1[1m]", json!(0.55)),
        (
            "arn:aws-us-gov:bedrock:us-gov-west-1:1:inference-profile/us-gov.anthropic.claude-haiku-4-5-v1:0",
            json!(0.12),
        ),
        ("eu.anthropic.claude-sonnet-4-20250514-v1:0", json!(0.3)),
        ("claude-mythos-5-2", json!(0.8)),
        ("claude-3-opus-latest", json!(1.5)),
        ("claude-3-haiku@20240307", json!(0.025)),
        ("claude-opus-4.6-fast", Value::Null),
        ("kimi-k2", Value::Null),
    ];
    let (models, costs): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    assert_eq!(calls_on(&models).json(&["logs"]).column("cost_usd"), json!(costs));
}

#[test]
fn a_region_that_only_the_cli_names_is_billed() {
    let id = format!("eu.anthropic.{MODEL}");
    let totals = json!({"modelUsage": {&id: {"inputTokens": 3000, "outputTokens": 0}}});
    let log = stream("s", [call("m1", 1, 1000, 0), with(result((1000, 0), (3000, 0)), totals)]);
    assert_eq!(row_of(&log)["cost_usd"], 0.0099);
    let asked = with(call("m1", 1, 1000, 0), json!({"requestedModel": id}));
    assert_eq!(row_of(&transcript("s", [asked]))["cost_usd"], 0.0033);
}

#[test]
fn a_price_entry_is_read_in_any_spelling_and_a_regional_one_holds_only_there() {
    let ids = ["eu.", "us.", "global."].map(|region| format!("{region}anthropic.claude-opus-5"));
    let folder = calls_on(&[&ids[0], &ids[1], &ids[2], "claude-opus-5"]);
    for (id, costs) in [
        ("claude-opus-5.0", [0.77, 0.77, 0.7, 0.7]),
        ("eu.anthropic.claude-opus-5-v1:0", [0.7, 0.55, 0.5, 0.5]),
        (&ids[2], [0.55, 0.55, 0.7, 0.5]),
    ] {
        let ran = folder.bytes("p.toml", entry(id)).json(&["logs", "--prices", "p.toml"]);
        assert_eq!(ran.column("cost_usd"), json!(costs), "{id}");
    }
}

#[test]
fn a_price_entry_that_can_match_nothing_is_refused_with_a_hint() {
    let folder = calls_on(&["glm-5"]);
    for (id, hint) in [
        ("sonnet", "claude-sonnet-"),
        ("Opus[1m]", "claude-opus-"),
        ("claude-haiku", "claude-haiku-"),
        ("claude-sonet-4-6", "\"claude-sonnet-4-6\""),
        ("claude-opus-*", "claude-opus-"),
        ("opusplan", "claude-"),
        ("", "claude-"),
    ] {
        let ran = folder.bytes("p.toml", entry(id)).import(&["logs", "--prices", "p.toml"]).exits(2);
        assert!(ran.says("such as").stderr.rsplit("such as").next().unwrap().contains(hint), "{}", ran.stderr);
    }
    assert_eq!(folder.bytes("p.toml", entry("glm-5")).json(&["logs", "--prices", "p.toml"]).column("cost_usd")[0], 0.7);
}

#[test]
fn a_refusal_before_any_output_is_billed_only_in_some_categories() {
    for (category, output, cost) in [("general_harms", 0, 0.0), ("bio", 0, 0.003), ("cyber", 100, 0.0045)] {
        let ending = json!({"stop_reason": "refusal", "stop_details": {"category": category}});
        let line = saying(call("m1", 1, 1000, output), ending);
        let log = stream("s", [line.clone(), result((1000, output), (1000, output))]);
        for lines in [transcript("s", [line]), log] {
            assert_eq!(fields(&row_of(&lines), ["cost_usd", "cost_bound"]), json!([cost, "exact"]), "{category}");
        }
    }
}

#[test]
fn a_declined_attempt_is_free_although_its_block_and_its_usage_are_on_different_lines() {
    let declined = json!({"model": "claude-opus-5", "input_tokens": 2000, "output_tokens": 0});
    let mut last = call("m1", 2, 1000, 100);
    last["message"]["usage"]["iterations"] = json!([declined, usage(1000, 100)]);
    for (trigger, expected) in [
        (json!({"trigger": {"category": "cyber"}}), json!([0.0045, "exact"])),
        (json!({"trigger": {"category": "frontier_llm"}}), json!([0.0145, "exact"])),
        (json!({}), json!([0.0045, "at_least"])),
    ] {
        let block = with(json!({"type": "fallback", "from": {"model": "claude-opus-5"}}), trigger);
        let first = saying(begun("m1", 1, 1000), json!({"content": [block]}));
        assert_eq!(fields(&row_of(&transcript("s", [first, last.clone()])), ["cost_usd", "cost_bound"]), expected);
    }
}

#[test]
fn a_refusal_that_only_the_totals_count_is_left_out_of_a_lower_bound() {
    let notice = with(prompt("Stopped.", 1), json!({"refused_message_id": "m0"}));
    let row = row_of(&stream("s", [notice, begun("m1", 2, 1000), result((1900, 100), (1900, 100))]));
    assert_eq!(fields(&row, ["cost_usd", "cost_bound"]), json!([0.0045, "at_least"]));
}
