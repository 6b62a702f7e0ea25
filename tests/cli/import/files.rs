//! Logs as they are found on disk: saved by other programs, damaged, huge, or no logs at all.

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
