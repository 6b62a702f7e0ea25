//! `agentfare report`

use std::fs;
use std::process::Command;

use agentfare::internals::report::formats::{TABLES, names};
use agentfare::trial::{Check, Count, Ending, Provenance, Run, Shard, Source, Trial};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::{Exits, agentfare};
use crate::synthetic::{HOSTILE, delegating, flat, hostile, run_of, save};

struct Saved(TempDir);

impl Saved {
    fn new(run: &Run) -> Self {
        let folder = tempdir().unwrap();
        save(run, &folder.path().join("run"));
        Self(folder)
    }

    fn report(&self, args: &str) -> Command {
        let mut command = agentfare();
        command.current_dir(&self.0).args(["report", "run"]).args(args.split_whitespace());
        command
    }
}

fn pair(source: Source, cheap: &[u64], dear: &[u64]) -> Run {
    let trials = |name, outputs: &[u64]| Vec::from_iter(outputs.iter().map(|&output| flat(name, output, output)));
    run_of(source, [trials("dear", dear), trials("cheap", cheap)].concat())
}

fn clear() -> Run {
    pair(Source::Live, &[1000, 1100, 900], &[3000, 3300, 2700])
}

#[test]
fn a_clear_difference_gets_a_winner_with_an_interval() {
    let saved = Saved::new(&clear());
    saved.report("").exits(0).says("cheap is cheapest, at $0.0100").says("3.00× as much (95% interval 2.39× to 3.77×)");
    let json = saved.report("--format json").exits(0);
    assert_eq!(json.column("cost_usd"), json!([0.03, 0.01]));
    assert_eq!(json.json()["verdict"]["time"]["winner"], "cheap");
}

#[test]
fn a_small_difference_asks_for_more_trials() {
    let run = pair(Source::Live, &[1000, 1200, 800], &[1200, 1400, 1000]);
    Saved::new(&run).report("").exits(0).says("cannot tell cheap ($0.0100) from dear").says("more trials of each");
}

#[test]
fn only_independent_measurements_get_an_interval() {
    let mut replay = pair(Source::Replay, &[1000; 3], &[3000; 3]);
    replay.provenance.recording =
        Some(Box::new(Provenance { source: Source::Live, trials: 1, ..Provenance::default() }));
    for (run, words) in [
        (pair(Source::Live, &[1000], &[3000]), "one trial cannot tell"),
        (replay, "one trial cannot tell"),
        (pair(Source::Mock, &[1000; 3], &[3000; 3]), "Cost, as modelled: cheap is cheapest"),
    ] {
        assert_eq!(
            Saved::new(&run).report("--format json").exits(0).says(words).column("cost_spread"),
            json!([null, null])
        );
    }
}

#[test]
fn a_variant_that_fails_or_is_not_fully_priced_never_wins() {
    type Flaw = fn(&mut Trial);
    let flaws: [(Flaw, &str); 4] = [
        (|trial| trial.ending = Ending::Failed("it hung".into()), "is left out of the means (1 of 3"),
        (|trial| trial.checks.push(Check { expected: "A".into(), found: "B".into(), passed: false }), "$0.0150"),
        (|trial| trial.calls[0].count = Count::AtLeast, "≥ $0.0100"),
        (|trial| trial.calls[0].charges[0].model = "new-model".into(), "no price for new-model"),
    ];
    for (flaw, words) in flaws {
        let mut run = clear();
        flaw(&mut run.trials[3]);
        let saved = Saved::new(&run);
        for format in ["table", "markdown", "html"] {
            saved.report(&format!("--format {format}")).exits(0).says("Cost: only dear can be ranked").says(words);
        }
    }
}

#[test]
fn a_trial_that_was_interrupted_and_run_again_does_not_count_against_its_variant() {
    let mut run = clear();
    run.trials.insert(3, Trial { ending: Ending::Interrupted, ..run.trials[3].clone() });
    Saved::new(&run).report("").exits(0).says("cheap is cheapest").says("1 trial stopped and run again cost $0.0100");
}

#[test]
fn the_estimated_part_of_a_replay_is_marked() {
    let mut run = pair(Source::Replay, &[1000], &[3000]);
    run.trials[0].calls[0].count = Count::Remetered { recorded: Box::new(run.trials[1].calls[0].charges.clone()) };
    Saved::new(&run).report("").exits(0).says("~$0.0300").says("+$0.0200 of the cost is an estimate");
}

#[test]
fn the_page_says_why_the_background_costs_more_and_what_its_results_hide() {
    let run = run_of(Source::Mock, vec![delegating("foreground", 3, false), delegating("background", 3, true)]);
    let page = Saved::new(&run).report("--format html").exits(0);
    page.says("more than foreground: wake-ups +$").says("misses the answer, which is in message 4");
}

#[test]
fn a_price_file_reprices_an_old_run() {
    let saved = Saved::new(&clear());
    let prices = "[[model]]\nid = 'claude-sonnet-5-5'\nfrom = 2030-01-01\ninput = 1\noutput = 20\ncache_read = 1";
    fs::write(saved.0.path().join("p.toml"), prices).unwrap();
    let costs = |args: &str| saved.report(&format!("--format json --prices p.toml {args}")).exits(0).column("cost_usd");
    assert_eq!((costs(""), costs("--price-date 2030-01-01")), (json!([0.03, 0.01]), json!([0.06, 0.02])));
}

#[test]
fn csv_has_a_line_for_each_variant_trial_or_call() {
    let saved = Saved::new(&run_of(Source::Mock, vec![delegating("a", 2, false); 3]));
    let lines = |by| saved.report(&format!("--format csv --by {by}")).exits(0).stdout.lines().count() - 1;
    assert_eq!(["variant", "trial", "call"].map(lines), [1, 3, 18]);
}

#[test]
fn users_text_stays_text_in_every_format_and_reports_repeat_byte_for_byte() {
    let saved = Saved::new(&hostile());
    let text = |args: &str| {
        let text = saved.report(args).exits(0).stdout;
        assert!(!text.contains(['\u{1b}', '\u{7}']) && text == saved.report(args).exits(0).stdout, "{args}");
        text
    };
    for table in names(TABLES) {
        text(&format!("--by {table}"));
        let markdown = text(&format!("--by {table} --format markdown"));
        assert!(
            !["<script", "a|b", "](x)", " *后台"].iter().any(|markup| markdown.replace("\\]", "").contains(markup))
        );
        let csv = text(&format!("--by {table} --format csv"));
        assert!(
            csv::Reader::from_reader(csv.as_bytes())
                .records()
                .all(|line| line.unwrap().iter().all(|cell| !cell.starts_with('=')))
        );
    }
    assert!(!text("--format html").contains("<script") && !text("--format markdown").contains("<script"));
    assert_eq!(saved.report("--format json").exits(0).column("variant"), json!(HOSTILE));
    saved.report("--format svg").exits(2).says("--out FOLDER");
    saved.report("--format svg --out charts").exits(0);
    let charts = fs::read_dir(saved.0.path().join("charts")).unwrap();
    let charts = Vec::from_iter(charts.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()));
    assert_eq!(charts.len(), 3 + HOSTILE.len());
    assert!(!charts.concat().contains("<script") && !charts.concat().contains('\u{1b}'));
}

#[test]
fn update_rewrites_the_marked_tables_and_nothing_else() {
    let saved = Saved::new(&clear());
    let path = saved.0.path().join("doc.md");
    let before = "\u{feff}# 标题\r\n```\r\n<!-- agentfare variant -->\r\n```\r\n<!-- agentfare cause for other -->\r\nkept\r\n\
                  <!-- /agentfare -->\r\n<!-- agentfare variant for made-up -->\r\n";
    let after = "<!-- /agentfare -->\r\nno last newline";
    fs::write(&path, format!("{before}stale\r\n{after}")).unwrap();
    saved.report("--update doc.md --check").exits(1).says("doc.md is stale");
    assert!(fs::read_to_string(&path).unwrap().contains("stale"));
    saved.report("--update doc.md").exits(0);
    let document = fs::read_to_string(&path).unwrap();
    let table = document.strip_prefix(before).unwrap().strip_suffix(after).unwrap();
    assert!(table.contains("| cheap | 3 |") && !table.contains("stale") && !table.replace("\r\n", "").contains('\n'));
    saved.report("--update doc.md --check").exits(0);

    for (document, words) in [
        ("no marker", "no table for this run"),
        ("<!-- agentfare variant -->\nmy text\n<!-- agentfare time -->\n<!-- /agentfare -->", "on line 1 has no"),
        ("\n<!-- agentfare costs -->\n<!-- /agentfare -->", "line 2 names no table"),
    ] {
        fs::write(&path, document).unwrap();
        saved.report("--update doc.md").exits(2).says(words);
        assert_eq!(fs::read_to_string(&path).unwrap(), document);
    }
}

#[test]
fn shards_give_the_table_of_the_whole_run_only_if_each_is_there_once() {
    let whole = clear();
    let saved = Saved::new(&whole);
    for (name, index, plan) in [("one", 1, 0), ("two", 2, 0), ("alien", 2, 7)] {
        let shard = Shard { index, count: 2 };
        let trials = whole.trials.iter().zip(0..).filter(|(_, at)| shard.takes(*at)).map(|(trial, _)| trial.clone());
        let provenance = Provenance { shard: Some(shard), plan, ..whole.provenance.clone() };
        save(&Run { provenance, trials: trials.collect() }, &saved.0.path().join(name));
    }
    let merge = |folders: &[&str], code| agentfare().current_dir(&saved.0).arg("report").args(folders).exits(code);
    assert_eq!(merge(&["two", "one"], 0).stdout, merge(&["run"], 0).stdout);
    merge(&["two"], 2).says("shard 1/2 is missing");
    merge(&["one", "two", "one"], 2).says("shard 1/2 is given twice");
    merge(&["one", "alien"], 2).says("not shards of one run");
    merge(&["one", "run"], 2).says("run is a whole run");
}

#[test]
fn figures_far_off_a_chart_do_not_break_the_page() {
    let mut run = pair(Source::Live, &[10, 1000], &[3000, 3001]);
    (run.trials[0].agents[0].started_ms, run.trials[0].agents[0].ended_ms) = (Some(0), Some(u64::MAX));
    Saved::new(&run).report("--format html").exits(0).says("cannot tell");
}

#[test]
fn a_variant_is_set_against_the_one_most_like_it_and_a_files_name_gives_its_format() {
    let folder = tempdir().unwrap();
    let (run, page) = (folder.path().join("run"), folder.path().join("page.html"));
    let variant = "--set=variants.cheap={extends='foreground', agents.order-analyst.model='haiku'}";
    agentfare().args(["run", "scenarios/orders", variant, "--out"]).arg(&run).exits(0).says("less than foreground:");
    agentfare().arg("report").arg(&run).arg("--out").arg(&page).exits(0);
    assert!(std::fs::read_to_string(page).unwrap().contains("<html"));
}

#[test]
fn every_csv_has_plain_numbers_and_its_bounds_in_a_column() {
    let mut trials = vec![delegating("a", 2, false), delegating("a", 3, false), delegating("b", 2, true)];
    trials[2].gaps.push(agentfare::trial::Gap("a call is missing".to_owned()));
    let saved = Saved::new(&run_of(Source::Live, trials));
    let lines = |csv: &str| -> Vec<std::collections::HashMap<String, String>> {
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
    };
    let by = |table: &str| saved.report(&format!("--by {table} --format csv")).exits(0).stdout;
    let compared =
        agentfare().arg("compare").current_dir(&saved.0).args(["run", "run"]).args(["--format", "csv"]).exits(0);
    for csv in names(TABLES).into_iter().map(by).chain([compared.stdout]) {
        assert!(csv.lines().next().unwrap().ends_with("source,modelled,client"), "{csv}");
        for (column, cell) in lines(&csv).into_iter().flatten() {
            let is_text = ["text", "notes", "changes"].contains(&column.as_str());
            assert!(
                is_text || !cell.contains(['$', '≥', '×', '–', '%', '→']) && !cell.ends_with(" s"),
                "{column}: {cell}"
            );
        }
    }
    let (total, parts): (Vec<_>, Vec<_>) = lines(&by("cause"))
        .into_iter()
        .filter(|line| line["variant"] == "b")
        .partition(|line| line["cause"] == "total");
    let sum: f64 = parts.iter().filter_map(|line| line["cost_usd"].parse::<f64>().ok()).sum();
    let cost = saved.report("--format json").exits(0).column("cost_usd")[1].as_f64().unwrap();
    assert!((sum - cost).abs() < 1e-9 && total[0]["cost_usd"].parse() == Ok(cost));
    assert!(
        parts.iter().chain(&total).all(|line| line["cost_bound"] == "at_least" && line["difference_usd"].is_empty())
    );
}
