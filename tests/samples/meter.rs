//! The token estimate and the cache model against the API's own counts.

use std::collections::HashMap;
use std::io::Read;

use agentfare::internals::{Assembler, Cache, Meter, Prefix, Reader, RequestView, Size, Usage, chain};
use agentfare::pricing::Prices;
use agentfare::trial::Tokens;
use serde_json::Value;

use crate::sample;

/// Each message call of a recording, with the tokens that the API counted.
fn calls(name: &str) -> Vec<(RequestView, Tokens)> {
    let lines = std::fs::read_to_string(sample(&format!("api/{name}.jsonl"))).unwrap();
    let call = |line: Value| {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let message = serde_json::from_str::<Value>(&text(&line["response"])).unwrap_or_else(|_| {
            let mut assembler = Assembler::default();
            assembler.push(text(&line["response"]).into());
            assembler.finish().1.message
        });
        let usage: Usage = serde_json::from_value(message["usage"].clone()).unwrap();
        (Reader::default().read(text(&line["request"]).as_bytes()).unwrap().view, usage.tokens())
    };
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["path"] == "/v1/messages").map(call).collect()
}

#[test]
fn given_the_real_prefix_sizes_the_cache_model_predicts_every_read_and_write() {
    for name in [
        "cache-automatic-1h",
        "cache-mid-conversation-system",
        "cache-tool-loop",
        "claude-code-2.1.113",
        "claude-code-2.1.233",
    ] {
        let (mut cache, mut sizes) = (Cache::default(), HashMap::new());
        for ((view, real), second) in calls(name).into_iter().zip(0..) {
            // The usage tells the size up to the last marker and up to the last one-hour marker, and no others.
            let hashes: Vec<_> = view
                .blocks
                .iter()
                .scan(0, |hash, block| {
                    *hash = chain(*hash, block.exact);
                    Some(*hash)
                })
                .collect();
            if let Some(last) = view.markers.last() {
                sizes.insert(hashes[last.block], real.prompt() - real.input);
            }
            if let Some(long) = view.markers.iter().rfind(|marker| marker.long).filter(|_| real.cache_write_1h > 0) {
                sizes.insert(hashes[long.block], real.cache_read + real.cache_write_1h);
            }
            let mut prefix = Prefix::new(Meter::new(&view.model, Prices::built_in()), view.settings);
            let mut so_far = 0;
            for (block, hash) in view.blocks.iter().zip(&hashes) {
                let size = sizes.get(hash).copied().unwrap_or(so_far);
                prefix.push_counted(block, size - std::mem::replace(&mut so_far, size));
            }
            let billed = cache.bill(&prefix, &view.markers, second * 1000, |_| second * 1000);
            assert_eq!(billed.buckets()[2..], real.buckets()[2..], "{name}, call {second}");
        }
    }
}

#[test]
fn claude_codes_requests_are_estimated_within_a_tenth() {
    for (view, real) in ["claude-code-2.1.113", "claude-code-2.1.233"].into_iter().flat_map(calls) {
        let estimate = Prefix::of(Meter::new(&view.model, Prices::built_in()), 0, &view.blocks).tokens();
        let error = estimate as f64 / real.prompt() as f64 - 1.0;
        println!("{}: {estimate} against {}, {:+.1}%", view.model, real.prompt(), error * 100.0);
        assert!(error.abs() < 0.1);
    }
}

#[test]
fn code_is_estimated_within_a_tenth_and_so_is_the_median_language() {
    for (corpus, share) in [("multipl_e", 1.0), ("udhr", 0.5)] {
        let mut lines = String::new();
        let file = std::fs::File::open(sample(&format!("tokens/{corpus}.jsonl.gz"))).unwrap();
        flate2::read::GzDecoder::new(file).read_to_string(&mut lines).unwrap();
        let counts: Value =
            serde_json::from_slice(&std::fs::read(sample(&format!("tokens/{corpus}_counts.json"))).unwrap()).unwrap();
        for (generation, is_newer) in [("v3", false), ("v4.7", true)] {
            let error = |line: &str| {
                let line: Value = serde_json::from_str(line).unwrap();
                let real = line
                    .as_object()
                    .unwrap()
                    .values()
                    .find_map(|name| counts[generation]["counts"][name.as_str()?].as_f64())
                    .unwrap();
                let Size(older, newer) = Size::of(line["text"].as_str().unwrap());
                (f64::from(if is_newer { newer } else { older }) / real - 1.0).abs()
            };
            let mut errors: Vec<_> = lines.lines().map(error).collect();
            errors.sort_by(f64::total_cmp);
            let at = |share: f64| errors[((errors.len() - 1) as f64 * share) as usize];
            println!(
                "{corpus} {generation}: median {:.3}, 90th percentile {:.3}, worst {:.3}",
                at(0.5),
                at(0.9),
                at(1.0)
            );
            assert!(at(share) < 0.1);
        }
    }
}
