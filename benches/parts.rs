//! The parts that take the time, each on a small input and on one ten times as large.

use std::hint::black_box;

use agentfare::internals::report::{self, Format};
use agentfare::internals::{Assembler, Cache, Detail, Meter, Prefix, Reader, Simulator};
use agentfare::pricing::Prices;
use agentfare::scenario::Scenario;
use agentfare::sim::Profile;
use agentfare::trial::{Provenance, Run, Trial};
use criterion::{Criterion, criterion_group, criterion_main};
use serde_json::{Value, json};

const MODEL: &str = "claude-sonnet-5-5";

fn request(turns: usize) -> Vec<u8> {
    let turn = |turn: usize| {
        let call = json!({"type": "tool_use", "id": turn.to_string(), "name": "Read", "input": {"file_path": "a.rs"}});
        let result =
            json!({"type": "tool_result", "tool_use_id": turn.to_string(), "content": "fn main() {}\n".repeat(300)});
        [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
    };
    let messages: Value = (0..turns).flat_map(turn).collect();
    json!({"model": MODEL, "cache_control": {}, "messages": messages}).to_string().into()
}

fn wire(bench: &mut Criterion) {
    for turns in [24, 240] {
        let (body, reader) = (request(turns), Reader::default());
        let size = format!("{} kB", body.len() / 1000);
        bench.bench_function(&format!("request view, new/{size}"), |run| run.iter(|| Reader::default().read(&body)));
        bench.bench_function(&format!("request view, seen before/{size}"), |run| run.iter(|| reader.read(&body)));
        let (view, meter) = (reader.read(&body).unwrap().view, Meter::new(MODEL, Prices::built_in()));
        bench.bench_function(&format!("meter and cache/{size}"), |run| {
            run.iter(|| Cache::default().bill(&Prefix::of(meter, 0, black_box(&view.blocks)), &view.markers, 0, |_| 0));
        });
    }
    for deltas in [1000, 10_000] {
        let event = |data: Value| format!("data: {data}\n\n");
        let start =
            event(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}));
        let delta = event(
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "some words"}}),
        );
        let stream = bytes::Bytes::from(start + &delta.repeat(deltas));
        bench.bench_function(&format!("SSE/{deltas} events"), |run| {
            run.iter(|| Assembler::default().push(stream.clone()))
        });
    }
}

fn background(items: usize) -> impl Fn() -> Trial {
    let scenario =
        Scenario::load("scenarios/orders", &[format!("script.item_count={items}").parse().unwrap()]).unwrap();
    let (variant, profile) =
        (scenario.select(&["background".to_owned()]).unwrap().variants.remove(0), Profile::of(None).unwrap());
    move || Simulator::new(&profile, Prices::built_in(), Detail::Whole).run(&variant).unwrap()
}

fn sim(bench: &mut Criterion) {
    for items in [10, 100] {
        let trial = background(items);
        bench.bench_function(&format!("sim/{items} subagents"), |run| run.iter(&trial));
    }
}

fn import(bench: &mut Criterion) {
    for calls in [1000, 10_000] {
        let line = |call: usize| {
            let (content, usage) = (
                json!([{"type": "text", "text": "words ".repeat(300)}]),
                json!({"input_tokens": 5, "output_tokens": 300}),
            );
            let message = json!({"id": format!("msg_{call}"), "model": MODEL, "content": content, "stop_reason": "end_turn", "usage": usage});
            format!(
                "{}\n",
                json!({"type": "assistant", "sessionId": "s", "timestamp": "2027-01-02T00:00:00Z", "message": message})
            )
        };
        let log: String = (0..calls).map(line).collect();
        bench.bench_function(&format!("import/{calls} calls"), |run| {
            run.iter(|| agentfare::import::import_from(log.as_bytes(), "log", Default::default()).unwrap());
        });
    }
}

fn reports(bench: &mut Criterion) {
    for trials in [100, 1000] {
        let (trial, provenance) =
            (background(3)(), Provenance { variants: vec!["background".to_owned()], trials, ..Provenance::default() });
        let all = Run { provenance, trials: (1..=trials).map(|number| Trial { number, ..trial.clone() }).collect() };
        bench.bench_function(&format!("report/{trials} trials"), |run| {
            run.iter(|| report::render(&all, Prices::built_in(), Format::Json))
        });
    }
}

criterion_group!(parts, wire, sim, import, reports);
criterion_main!(parts);
