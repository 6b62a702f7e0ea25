//! Logs as they are found on disk: saved by other programs, damaged, huge, or no logs at all.

use std::io::Read;

use serde_json::json;

use super::logs::*;
use crate::support::Exits;

fn clean() -> String {
    let spawn = spawning(call("m1", 1, 1000, 100), "t1", "Explore", "查订单 🛒");
    text(&transcript("s", [spawn, launched("t1", "a1", 2), call("m2", 3, 2000, 0)]))
}

#[test]
fn encodings_line_endings_and_unknown_records_change_nothing() {
    let folder = Folder::new();
    let expected = folder.bytes("日 志.jsonl", clean()).json(&["日 志.jsonl"]).stdout;
    let windows = format!("\u{feff}{}", clean().replace('\n', "\r\n"));
    let unknown = r#"{"type": "new", "message": 3, "data": [], "timestamp": {}}"#;
    let half_a_pair = r#"{"type": "user", "message": {"content": "\ud83d"}}"#;
    let deep = format!(r#"{{"type": "new", "x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let saved: [Vec<u8>; 7] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        clean().replace('\n', "\n \n\n").into(),
        clean().trim_end().into(),
        format!("{unknown}\n{}{half_a_pair}\n{deep}\n", clean()).into(),
        format!("{}{}", clean(), &call("m3", 9, 1, 1).to_string()[..70]).into(),
    ];
    for bytes in saved {
        assert_eq!(folder.bytes("日 志.jsonl", bytes).json(&["日 志.jsonl"]).stdout, expected);
    }
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_counted_as_incomplete() {
    let wrong = r#"{"type": "assistant", "message": {"usage": {"input_tokens": -1}}}"#;
    for damaged in [r#"{"type": "assistant", "mess"#, "\0\0\0", wrong] {
        let folder = Folder::new();
        let line = |id| text(&transcript("s", [call(id, 1, 1000, 0)]));
        folder.bytes("s.jsonl", format!("{}\n{damaged}\n{}", line("m1"), line("m2")));
        folder.import(&["."]).exits(3).says("s.jsonl is damaged at line 3").says("≥ $0.0060").says("incomplete");
        let found = folder.import(&[".", "--format", "json"]).exits(3).json();
        assert_eq!([&found["incomplete"], &found["damaged"][0]["lines"]], [&json!(true), &json!([3])]);
    }
}

#[test]
fn a_line_of_50_megabytes_is_read() {
    let folder = Folder::new();
    let line = text(&transcript("s", [with(call("m1", 1, 1000, 0), json!({"padding": "@"}))]));
    let ran = folder.bytes("s.jsonl", line.replace('@', &"x".repeat(50_000_000))).json(&["."]);
    assert_eq!(ran.column("cost_usd"), json!([0.003]));
}

#[test]
fn what_is_no_log_is_refused_by_name_and_passed_over_in_a_folder() {
    let folder = Folder::new();
    folder.bytes("notes.log", "hello\n").bytes("empty.jsonl", "").bytes("other.jsonl", "{\"a\": 1}\n");
    folder.import(&["notes.log"]).exits(2).says("notes.log is not a stream-json log");
    folder.import(&["missing.jsonl"]).exits(2).says("cannot read missing.jsonl");
    folder.import(&["empty.jsonl"]).exits(2).says("found no stream-json log");
    assert_eq!(folder.bytes("s.jsonl", clean()).json(&["."]).column("variant"), json!(["s"]));
}

#[test]
fn nothing_is_read_beside_a_file_or_through_a_link() {
    let folder = Folder::new();
    folder.bytes("given/s.jsonl", clean()).log("other/o.jsonl", &transcript("o", [call("m9", 1, 1, 1)]));
    std::os::unix::fs::symlink(folder.join("other"), folder.join("given/link")).unwrap();
    assert_eq!(folder.json(&["given"]).column("variant"), json!(["s"]));
    folder.log("given/n.jsonl", &transcript("n", [call("m8", 1, 1, 1)]));
    assert_eq!(folder.json(&["given/s.jsonl"]).column("variant"), json!(["s"]));
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

#[test]
fn records_are_read_glued_in_an_array_pretty_printed_or_gzipped() {
    let lines = stream("s", [spawning(begun("m1", 1, 1000), "t", "Plan", "}\"{"), result((1000, 100), (1000, 100))]);
    let folder = Folder::new();
    let expected = folder.log("out.json", &lines).json(&["."]).stdout;
    let saved: [Vec<u8>; 5] = [
        text(&lines).replace('\n', "").into(),
        json!(lines).to_string().into(),
        format!("{:#}\n", json!(lines)).replace('\n', "\r\n").into(),
        format!("{}\n{:#}", lines[0], lines[1]).into(),
        [gzip(&text(&lines[..1])), gzip(&text(&lines[1..]))].concat(),
    ];
    for bytes in saved {
        assert_eq!(folder.bytes("out.json", bytes).json(&["."]).stdout, expected);
    }
    let pretty = format!("{:#}", lines[1]);
    assert_eq!(folder.bytes("out.json", &pretty).json(&["out.json"]).column("cost_usd"), json!([0.0045]));
    folder
        .bytes("out.json", format!("{}\n{}", lines[0], pretty.trim_end_matches('}')))
        .import(&["."])
        .exits(3)
        .says("damaged");
}

#[test]
fn a_record_that_follows_a_torn_one_is_counted() {
    let line = |id| text(&[with(call(id, 1, 1000, 0), json!({"sessionId": "s"}))]);
    let folder = Folder::new();
    folder.bytes("s.jsonl", format!("{}{}", &line("m1")[..50], line("m2")));
    folder.import(&["."]).exits(3).says("line 1").says("≥ $0.0030");
}

#[test]
fn a_gzipped_transcript_has_its_subagents_and_a_cut_one_is_damaged() {
    let folder = Folder::new();
    let own = gzip(&text(&subagent("s", "a1", [call("m3", 2, 1000, 0)])));
    folder.bytes("s.jsonl.gz", gzip(&clean())).bytes("s/subagents/agent-a1.jsonl.gz", &own);
    folder.bytes("s/subagents/agent-a1.meta.json.gz", gzip(r#"{"agentType": "x"}"#));
    for path in [".", "s.jsonl.gz"] {
        assert_eq!(folder.json(&[path]).column("cost_usd"), json!([0.0135]));
    }
    folder.bytes("s/subagents/agent-a1.jsonl.gz", &own[..own.len() / 2]);
    folder.import(&["."]).exits(3).says("agent-a1.jsonl.gz is damaged");
}

#[test]
fn files_that_are_passed_over_are_counted_by_reason() {
    let folder = Folder::new();
    folder.bytes("a.txt", clean()).bytes("b.md", "").bytes("package.json", "{\n\"type\": \"module\"\n}\n");
    folder.import(&["."]).exits(2).says("Passed over 3 files");
    folder.bytes("s.jsonl", clean());
    for format in ["table", "csv"] {
        folder.import(&[".", "--format", format]).exits(0).says("1 without a conversation (package.json); 2 not named");
    }
    let found = folder.bytes("old.jsonl.zst", "").import(&[".", "--format", "json"]).exits(3).json();
    assert_eq!(found["passed_over"][0], json!({"reason": "compression", "count": 1, "files": ["./old.jsonl.zst"]}));
    folder.import(&["old.jsonl.zst"]).exits(2).says("unpack it first");
}
