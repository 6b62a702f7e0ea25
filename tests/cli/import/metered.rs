//! The real CLI's own logs of a trial, against what the gateway metered.

use std::path::Path;

use serde_json::Value;

use super::logs::Folder;
use crate::support::{NEW, OLD, Ran, mock, root};

const SCENARIOS: [&str; 3] = ["orders", "fork", "limits"];

fn logs_agree_with_the_gateway(version: &str) {
    for scenario in SCENARIOS {
        let folder = Folder::new();
        let mut run = mock(root().join("scenarios").join(scenario), version);
        let ran = Ran::from(run.arg("--keep-logs").arg(folder.join("logs")).output().unwrap());
        // The older CLI refuses a fork without its switch, which breaks an expectation and no log.
        let metered = ran.exited(i32::from((scenario, version) == ("fork", OLD))).json();
        let rows = metered["rows"].as_array().unwrap();
        assert!(!rows.is_empty());
        for row in rows {
            let logs = Path::new("logs").join(format!("{}-1", row["variant"].as_str().unwrap()));
            for kind in ["stream.jsonl", "projects"] {
                let path = logs.join(kind).display().to_string();
                // Modelled calls have the latest prices, whatever today's date is.
                let imported = folder.json(&[&path, "--price-date", metered["price_date"].as_str().unwrap()]).json();
                agrees(&imported["rows"][0], row, kind == "stream.jsonl", &format!("{scenario}: {path}"));
            }
        }
    }
}

fn agrees(imported: &Value, metered: &Value, is_stream: bool, name: &str) {
    assert_eq!(imported["subagents"], metered["subagents"], "{name}");
    if is_stream {
        assert_eq!(imported["results"], metered["results"], "{name}");
    }
    if imported["cost_bound"] == "exact" {
        assert_eq!([&imported["cost_usd"], &imported["tokens"]], [&metered["cost_usd"], &metered["tokens"]], "{name}");
    } else {
        assert_eq!(imported["cost_bound"], "at_least", "{name}");
        let [bound, cost] = [imported, metered].map(|row| row["cost_usd"].as_f64().unwrap());
        assert!(bound <= cost, "{name}: {bound} is no lower bound of {cost}");
    }
}

#[test]
fn the_new_clis_logs_give_what_was_metered_or_a_marked_bound() {
    logs_agree_with_the_gateway(NEW);
}

#[test]
fn the_old_clis_logs_give_what_was_metered_or_a_marked_bound() {
    logs_agree_with_the_gateway(OLD);
}
