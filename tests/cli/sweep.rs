//! `sim` and `sweep`.

use std::fs;

use serde_json::json;

use crate::desk::ask;
use crate::support::{Exits, Folder, NEW, OLD, agentfare, claude};
use crate::upstream::{KEY, Upstream, says};

const SIZE: &str = "mcp.docs.result_tokens";

fn demo() -> Folder {
    let folder = Folder::new();
    agentfare().arg("init").arg(&*folder).exits(0);
    folder
}

#[test]
fn sim_needs_no_cli_and_says_which_profile_it_models() {
    let run = |more: &[&str]| agentfare().env_clear().args(["run", "scenarios/orders"]).args(more).exits(0);
    run(&[]).says("sim with the profile of Claude Code 2.1.358. All figures are modelled.");
    run(&["--claude", OLD, "--format", "csv"]).says("sim").says(OLD);
    assert_eq!(run(&["--format", "json"]).column("results"), json!([1, 1, 4, 4]));
    agentfare()
        .args(["run", "scenarios/orders", "--claude", "2.1.1"])
        .exits(2)
        .says("agentfare profile --claude 2.1.1");
}

#[test]
fn what_sim_cannot_model_is_refused_with_the_flag_that_can() {
    let cases = [
        ("mcp.real.command=server", "a real MCP server"),
        ("hooks.Stop=[{}]", "a hook"),
        ("script.steps=[{tool='Bash',input.command='ls'}]", "what a real call to Bash returns"),
        ("command=true.sh", "`command`"),
        ("history_tokens=1000000", "alone fills the context"),
        ("mcp.shop.result_tokens=40000", "put it in a file"),
        ("files.'.claude/settings.json'='{}'", "a workspace with .claude"),
    ];
    for (set, reason) in cases {
        agentfare().args(["run", "scenarios/orders", "--set", set]).exits(2).says(reason).says("--backend mock");
    }
}

#[test]
fn a_sweeps_point_is_the_run_at_that_point() {
    let folder = demo();
    let ran = |command: &str, turns: &str| {
        agentfare()
            .arg(command)
            .arg(&*folder)
            .args(["--set", turns, "--set", "model=opus", "--format", "json"])
            .exits(0)
    };
    let (sweep, run) = (ran("sweep", "later_turns=0..6:3"), ran("run", "later_turns=3"));
    assert_eq!(sweep.column("point")[4], json!({"later_turns": 3}));
    for field in ["variant", "cost_usd", "time_s", "results", "api_calls", "subagents", "tokens"] {
        assert_eq!(sweep.column(field).as_array().unwrap()[4..8], run.column(field).as_array().unwrap()[..], "{field}");
    }
}

#[test]
fn the_break_even_is_where_the_winner_changes_and_the_real_cli_agrees() {
    let folder = demo();
    claude(NEW);
    let sweep = |more: &[&str]| {
        let mut command = agentfare();
        command.arg("sweep").arg(&*folder).args(["--variant", "solo", "--variant", "foreground"]);
        command.args(["--set", "later_turns=0..120:20", "--set", &format!("{SIZE}=10000")]).args(more).exits(0)
    };
    let ran = sweep(&["--format", "json"]);
    let rows = ran.json()["rows"].as_array().unwrap().clone();
    let turn = rows.chunks(2).find(|pair| pair[1]["cost_usd"].as_f64() < pair[0]["cost_usd"].as_f64()).unwrap();
    let turns = &turn[0]["point"]["later_turns"];
    assert!(turns.as_u64().unwrap() > 0);
    ran.says(&format!("foreground first becomes cheaper than solo at later_turns = {turns};"));
    let shifts = ran.json()["sensitivity"].as_array().unwrap().clone();
    let at = |assumption: &str| {
        shifts.iter().find(|shift| shift["assumption"] == assumption).unwrap()["cheaper_from"].clone()
    };
    assert_eq!(at("the output speed halved"), turns.to_string());
    assert_ne!(at("the size of responses halved"), at("the size of responses doubled"));
    sweep(&["--verify"]).says(&format!("mock agrees at later_turns = {turns}: foreground is cheapest"));
}

#[test]
fn a_map_is_drawn_and_no_simulated_trial_is_stored() {
    let (folder, out) = (demo(), Folder::new());
    let sets = ["--set", "later_turns=0..40:10", "--set", &format!("{SIZE}=1000..32000:x2")];
    let ran = agentfare().arg("sweep").arg(&*folder).args(sets).arg("--out").arg(&*out).exits(3);
    ran.says("At 10 points, from later_turns = 0 and mcp.docs.result_tokens = 16000: sim cannot model");
    assert_eq!(fs::read_dir(&*out).unwrap().count(), 2);
    assert_eq!(fs::read_to_string(out.join("sweep.csv")).unwrap().lines().count(), 1 + 5 * 6 * 4);
    assert!(fs::read_to_string(out.join("sweep.svg")).unwrap().contains("The cheapest variant (modelled)"));
}

#[test]
fn a_sweep_runs_on_the_real_cli_too() {
    claude(NEW);
    let mut command = agentfare();
    let folder = demo();
    command.arg("sweep").arg(&*folder).args(["--backend", "mock", "--claude", NEW, "--variant", "foreground"]);
    let ran = command.args(["--set", "agents.reader.model=haiku,opus", "--format", "json"]).exits(0);
    let costs = ran.column("cost_usd");
    assert!(costs[0].as_f64() < costs[1].as_f64());
    assert_eq!(costs, ran.column("client_cost_usd"));
}

#[test]
fn the_shards_of_a_sweep_have_each_row_once() {
    let rows = |more: &[&str]| {
        let ran = agentfare()
            .args(["sweep", "scenarios/orders", "--set=later_turns=0..4", "--format=json"])
            .args(more)
            .exits(0);
        ran.json()["rows"].as_array().unwrap().clone()
    };
    let mut parts = [rows(&["--shard=1/2"]), rows(&["--shard=2/2"])].concat();
    parts.sort_by_key(|row| row["point"]["later_turns"].as_u64());
    assert_eq!(parts, rows(&[]));
}

#[test]
fn what_a_sweep_remembers_from_point_to_point_changes_no_figure() {
    let axes = [
        "script.item_count=2,5",
        "script.step_count=1,3",
        "script.brief_tokens=10,900",
        "script.report_tokens=10,900",
        "script.waiting_tokens=10,900",
        "script.size_scale=1,3",
        "script.items=2,['Li Na']",
        "start=fresh,fork",
        "script.steps.0.input.customer='Li Na','Nobody At All'",
        "script.spawn.model=haiku,opus",
        "script.delegate_to=order-analyst,general-purpose",
        "mcp.shop.result_tokens=100,900",
        "mcp.shop.tools.get_order.description='a','a b c d e f'",
        "system_prompt='a','a b c d e f'",
    ];
    for axis in axes {
        let ran = |command: &str, set: &str| {
            let mut run = agentfare();
            run.env("RAYON_NUM_THREADS", "1").args([command, "scenarios/orders", "--format=json", "--set", set]);
            crate::support::Ran::from(run.output().unwrap()).column("tokens").as_array().unwrap().clone()
        };
        // Many points, since each part of a grid that a core takes on starts with nothing remembered.
        let (key, values) = axis.split_once('=').unwrap();
        let swept = ran("sweep", &format!("{key}={}", [values; 8].join(",")));
        let alone = values.splitn(2, ',').flat_map(|value| ran("run", &format!("{key}={value}"))).collect::<Vec<_>>();
        assert_ne!(alone[..4], alone[4..], "{axis}");
        assert!(swept.chunks(8).all(|pair| pair == alone), "{axis}");
    }
}

#[test]
fn a_key_that_every_variant_overrides_cannot_be_swept() {
    agentfare().args(["sweep", "scenarios/orders", "--set=subagents=none,background"]).exits(2).says("changes nothing");
}

#[test]
fn the_points_of_a_live_sweep_share_one_budget() {
    // Each point makes one call of about two cents, so any one of them fits the budget and all twenty do not.
    let (folder, upstream) = (
        Folder::with_scenario("command = 'sh \"$AGENTFARE_SCENARIO/agent.sh\"'"),
        Upstream::start(|_| says("Twelve.")),
    );
    folder.write("agent.sh", ask(&"the ".repeat(6000)) + " -f");
    claude(NEW);
    let mut sweep = agentfare();
    sweep.env("ANTHROPIC_API_KEY", KEY).current_dir(&folder).args(["sweep", ".", "--set=max_turns=1..20"]);
    sweep.args(["--backend=live", "--budget=0.10", "--claude", NEW, "--upstream", &upstream.url]);
    sweep.exits(3).says("The budget is reached");
    let calls = upstream.calls().len();
    assert!((2..20).contains(&calls), "{calls} calls");
    assert!(upstream.bill() <= 0.10 + upstream.dearest_call(), "{}", upstream.bill());
    // Running it again with the same budget counts what the first command spent.
    sweep.exits(3);
    assert_eq!(upstream.calls().len(), calls);
}
