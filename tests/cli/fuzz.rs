//! Seeded damage to what the parsers read: each must give a result or an error, and never panic.
//! `PROPTEST_CASES=100000` makes a longer run of it.

use std::fs;

use agentfare::internals::report::{self, Format};
use agentfare::internals::{Assembler, Progress, Reader, emit};
use agentfare::pricing::Prices;
use agentfare::trial::Run;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{Exits, Folder, agentfare, root};

const STORED: &str = "tests/format-1";

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn odd_value() -> impl Strategy<Value = Value> {
    let odd = [
        json!(null),
        json!(0),
        json!(7),
        json!(-1),
        json!(u64::MAX),
        json!(1e300),
        json!(""),
        json!("é\u{0}"),
        json!([]),
        json!({}),
        json!(true),
    ];
    proptest::sample::select(odd.to_vec())
}

fn damage() -> impl Strategy<Value = Vec<(Index, Value)>> {
    proptest::collection::vec((any::<Index>(), odd_value()), 1..4)
}

/// `value` with some of its parts replaced.
fn damaged(mut value: Value, damage: &[(Index, Value)]) -> Value {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        value.as_object().into_iter().flatten().for_each(|(key, inner)| pointers(inner, format!("{at}/{key}"), all));
        value
            .as_array()
            .into_iter()
            .flatten()
            .zip(0..)
            .for_each(|(inner, index)| pointers(inner, format!("{at}/{index}"), all));
        all.push(at);
    }
    for (place, odd) in damage {
        let mut all = Vec::new();
        pointers(&value, String::new(), &mut all);
        value.pointer_mut(place.get::<String>(&all)).into_iter().for_each(|part| *part = odd.clone());
    }
    value
}

fn message() -> (Value, Vec<Value>) {
    let content = vec![
        json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}),
        json!({"type": "text", "text": "你好\n", "citations": [{"type": "char_location"}]}),
        json!({"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "a"}}),
    ];
    (
        json!({"id": "m", "model": "m", "stop_reason": "tool_use", "usage": {"input_tokens": 1, "output_tokens": 2}}),
        content,
    )
}

fn stream(message: &Value, content: &[Value]) -> String {
    let blocks: String = content.iter().enumerate().map(|(index, block)| emit::block(index, block, true)).collect();
    [emit::start(message), blocks, emit::delta(message), emit::stop()].concat()
}

fn assemble(bytes: &[u8], chunk: usize) -> (Value, Vec<Value>) {
    let mut assembler = Assembler::default();
    let mut progress: Vec<_> = bytes.chunks(chunk).flat_map(|bytes| assembler.push(bytes.to_vec().into())).collect();
    let (last, assembled) = assembler.finish();
    progress.extend(last);
    (
        assembled.message,
        progress
            .into_iter()
            .filter_map(|step| if let Progress::Block(block) = step { Some(block) } else { None })
            .collect(),
    )
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_stream_assembles_alike_however_it_is_cut(chunk in 1..200_usize, crlf: bool) {
        let (message, content) = message();
        let text = stream(&message, &content).replace('\n', if crlf { "\r\n" } else { "\n" });
        prop_assert_eq!(assemble(text.as_bytes(), chunk), (message, content));
    }

    #[test]
    fn a_damaged_stream_gives_no_more_blocks_than_it_had(damage in damage(), at: Index, byte: u8, chunk in 1..200_usize) {
        let (message, content) = message();
        let events = stream(&message, &content).lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok()).collect();
        let events = damaged(events, &damage);
        let mut bytes: Vec<_> = events.as_array().into_iter().flatten().flat_map(|event| format!("data: {event}\n\n").into_bytes()).chain(*b"\n").collect();
        *at.get_mut(&mut bytes) = byte;
        let (message, blocks) = assemble(&bytes, chunk);
        prop_assert!(blocks.len() <= content.len());
        prop_assert!(stream(&message, &blocks).ends_with("\n\n"));
    }

    #[test]
    fn a_damaged_request_is_refused_or_has_its_markers_on_blocks(damage in damage()) {
        let result = json!({"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "x"}, {"type": "image"}]});
        let request = json!({
            "model": "m", "cache_control": {"ttl": "1h"}, "tools": [{"name": "Read", "cache_control": {}}], "system": "s",
            "output_config": {"effort": "low"},
            "messages": [{"role": "user", "content": "u"}, {"role": "assistant", "content": message().1}, {"role": "user", "content": [result]}],
        });
        if let Ok(parsed) = Reader::default().read(damaged(request, &damage).to_string().as_bytes()) {
            prop_assert!(parsed.view.markers.iter().all(|marker| marker.block < parsed.view.blocks.len()));
        }
    }

    #[test]
    fn a_damaged_run_is_refused_or_reported(damage in damage(), in_header in proptest::bool::weighted(0.1)) {
        let folder = Folder::new();
        for (name, is_header) in [("run.json", true), ("trials/0002.json", false)] {
            let value = serde_json::from_slice(&fs::read(root().join(STORED).join(name)).unwrap()).unwrap();
            folder.write(name, damaged(value, if in_header == is_header { &damage } else { &[] }).to_string());
        }
        if let Ok(run) = Run::open(&folder) {
            let prices = Prices::built_in();
            prop_assert!(serde_json::from_str::<Value>(&report::render(&run, prices, Format::Json)).is_ok());
            report::render(&run, prices, Format::Table);
            report::chart::files(&report::Report::new(&run, prices));
            agentfare::internals::compare(&run, &run, prices);
        }
    }
}

#[test]
fn a_run_of_format_1_opens_whole_and_replays() {
    let expected = json!([0.0137524, 0.0573058]);
    let ran = agentfare().args(["report", STORED, "--format", "json", "--price-date", "2027-01-02"]).exits(0);
    assert_eq!(
        (ran.column("cost_usd"), ran.column("results"), ran.column("api_calls")),
        (expected, json!([1, 4]), json!([3, 13]))
    );
    // Nothing is dropped on the way in.
    for (trial, name) in Run::open(&root().join(STORED)).unwrap().trials.iter().zip(["0001", "0002"]) {
        let stored: Value =
            serde_json::from_slice(&fs::read(root().join(format!("{STORED}/trials/{name}.json"))).unwrap()).unwrap();
        assert_eq!(serde_json::to_value(trial).unwrap(), stored);
    }
    crate::support::claude(crate::support::NEW);
    let replay = [
        "run",
        "scenarios/orders",
        "--backend",
        "replay",
        "--from",
        STORED,
        "--variant",
        "background",
        "--format",
        "json",
    ];
    assert_eq!(agentfare().args(replay).exits(0).column("results"), json!([4]));
}

#[test]
fn a_run_of_a_newer_format_is_refused_by_name_and_a_link_out_of_a_run_is_not_followed() {
    let folder = Folder::new();
    folder.write("run.json", r#"{"format": 2, "source": "future"}"#);
    agentfare().arg("report").arg(&*folder).exits(2).says("format 2").says("upgrade");
    fs::copy(root().join(STORED).join("run.json"), folder.join("run.json")).unwrap();
    fs::create_dir(folder.join("trials")).unwrap();
    std::os::unix::fs::symlink(root().join(STORED).join("trials/0001.json"), folder.join("trials/0001.json")).unwrap();
    agentfare().arg("report").arg(&*folder).exits(2).says("not a plain file");
    agentfare().args(["compare", STORED]).arg(&*folder).exits(2).says("not a plain file");
}
