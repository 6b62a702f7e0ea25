//! The HTML report in a real browser: `cargo test --test browser`, with `chromium` on PATH.

mod chromium;
#[path = "../cli/support.rs"]
mod support;
#[path = "../cli/synthetic.rs"]
mod synthetic;

use std::path::Path;

use agentfare::trial::{Run, Source};
use serde_json::{Value, json};
use tempfile::tempdir;

use chromium::Chromium;
use support::{Exits, NEW, agentfare, mock};
use synthetic::{delegating, flat, hostile, run_of, save};

/// The box of each chart on show and of each of its labels, and how far the page sticks out sideways.
const MEASURE: &str = "({
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    charts: [...document.querySelectorAll('svg')].filter(svg => svg.checkVisibility()).map(svg =>
        [svg, ...svg.querySelectorAll('text')].map(node =>
            ({...node.getBoundingClientRect().toJSON(), text: node.textContent.trim().slice(0, 40)}))),
})";

/// How far two boxes reach into each other, in pixels.
fn overlap(one: &Value, other: &Value) -> [f64; 2] {
    let edges = |side: &str| [one, other].map(|rect| rect[side].as_f64().unwrap());
    [("left", "right"), ("top", "bottom")].map(|(start, end)| {
        let ([a, b], [c, d]) = (edges(start), edges(end));
        c.min(d) - a.max(b)
    })
}

fn assert_reads_well(run: &Path) {
    assert_page_reads_well(&agentfare().arg("report").arg(run).args(["--format", "html"]).exits(0).stdout);
}

fn assert_page_reads_well(html: &str) {
    let folder = tempdir().unwrap();
    let page = folder.path().join("report.html");
    std::fs::write(&page, html).unwrap();
    let url = format!("file://{}", page.display());
    let mut browser = Chromium::start();
    browser.open(&url);
    for width in [360, 1200] {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.ask("Emulation.setDeviceMetricsOverride", screen);
        let found =
            &browser.ask("Runtime.evaluate", json!({"expression": MEASURE, "returnByValue": true}))["result"]["value"];
        assert_eq!(found["overflow"], 0, "the page is wider than {width} pixels");
        let charts = found["charts"].as_array().unwrap();
        assert!(charts.len() > 3);
        for (chart, labels) in charts.iter().filter_map(|boxes| boxes.as_array()?.split_first()) {
            for (at, label) in labels.iter().enumerate() {
                let (inside, whole) = (overlap(chart, label), overlap(label, label));
                assert!(inside[0] + 1.0 > whole[0] && inside[1] + 1.0 > whole[1], "at {width}, {chart} cuts {label}");
                let covered =
                    labels[..at].iter().find(|other| overlap(label, other).iter().all(|pixels| *pixels > 1.0));
                assert_eq!(covered, None, "at {width}, under {label} in {chart}");
            }
        }
    }
    let events = |method: &'static str| browser.events.iter().filter(move |event| event["method"] == method);
    let requested = events("Network.requestWillBeSent").filter_map(|event| event["params"]["request"]["url"].as_str());
    assert_eq!(Vec::from_iter(requested), [&url]);
    for complaint in ["Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"] {
        assert_eq!(events(complaint).next(), None);
    }
}

fn assert_run_reads_well(run: &Run) {
    let folder = tempdir().unwrap();
    save(run, folder.path());
    assert_reads_well(folder.path());
}

#[test]
fn the_page_reads_well_with_few_subagents_and_with_many() {
    for count in [2, 40] {
        let trials = vec![
            flat("solo", 900, 2000),
            delegating("foreground", count, false),
            delegating("background", count, true),
        ];
        assert_run_reads_well(&run_of(Source::Mock, trials));
    }
}

#[test]
fn the_page_reads_well_with_markup_and_chinese_in_its_names() {
    assert_run_reads_well(&hostile());
}

#[test]
fn the_pages_of_whatif_and_import_read_well() {
    let logs = tempdir().unwrap();
    mock("scenarios/orders", NEW).arg("--keep-logs").arg(logs.path()).exits(0);
    for command in ["whatif", "import"] {
        assert_page_reads_well(&agentfare().arg(command).arg(logs.path()).args(["--format", "html"]).exits(0).stdout);
    }
}

#[test]
fn the_page_for_orders_reads_well_and_says_why_the_background_costs_more() {
    for items in [2, 40] {
        let run = tempdir().unwrap();
        let size = format!("script.item_count={items}");
        let answer = "expect.answer_contains=['Zhang Wei']";
        mock("scenarios/orders", NEW).args(["--set", &size, "--set", answer, "--out"]).arg(run.path()).exits(0);
        assert_reads_well(run.path());
        let page = agentfare().arg("report").arg(run.path()).args(["--format", "html"]).exits(0).stdout;
        let reason = page.lines().find(|line| line.contains("more than foreground:")).unwrap();
        assert!(reason.contains("wake-ups +$") && reason.contains("launch receipts +$"), "{reason}");
    }
}
