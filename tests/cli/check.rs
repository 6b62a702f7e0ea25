//! `check`, `compare` and shards.

use std::fs;
use std::process::Command;

use agentfare::trial::{Count, Tokens};
use serde_json::json;

use crate::desk::{Desk, alone, trials};
use crate::support::{Exits, Folder, NEW, OLD, Ran, agentfare, mock, root};
use crate::upstream::Upstream;

const PROMPT: &str = "You analyse the orders of one customer.";

/// A copy of `orders` that has only `variant`, with a recording of it.
fn recorded(variant: &str) -> Folder {
    let folder = scripted(variant);
    mock(&folder, NEW).arg("--out").arg(folder.join("recording")).exits(0);
    folder
}

fn scripted(variant: &str) -> Folder {
    let read = |name: &str| fs::read_to_string(root().join("scenarios/orders").join(name)).unwrap();
    let mut scenario: toml_edit::DocumentMut = read("scenario.toml").parse().unwrap();
    scenario["variants"].as_table_mut().unwrap().retain(|name, _| name == variant);
    let folder = Folder::with_scenario(&scenario.to_string());
    folder.write("shop.toml", read("shop.toml"));
    folder
}

fn edit(folder: &Folder, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(folder.join(file)).unwrap();
    assert!(text.contains(old), "{file} lacks {old}");
    folder.write(file, text.replacen(old, new, 1));
}

fn check(folder: &Folder) -> Command {
    let mut command = agentfare();
    command.arg("check").arg(&**folder).args(["--claude", NEW]);
    command
}

fn cost(ran: &Ran) -> f64 {
    ran.column("cost_usd")[0].as_f64().unwrap()
}

#[test]
fn an_untouched_or_reworded_scenario_passes_from_another_folder_and_on_another_date() {
    let (original, folder, elsewhere) = (recorded("background"), scripted("background"), Folder::new());
    fs::rename(original.join("recording"), folder.join("recording")).unwrap();
    edit(&folder, "scenario.toml", "model =", "pass_env = ['TZ']\nmodel =");
    // The CLI tells the model the local date, and these two zones are never on the same one.
    for zone in ["Etc/GMT-14", "Etc/GMT+12"] {
        let ran = check(&folder)
            .env("TMPDIR", &*elsewhere)
            .env("TZ", zone)
            .current_dir("/")
            .args(["--format", "json"])
            .exits(0);
        assert_eq!((ran.column("cost_change"), ran.column("changes")), (json!([0.0]), json!([[]])));
    }
    edit(&folder, "scenario.toml", PROMPT, "You examine the orders of one shopper.");
    check(&folder).exits(0).says("1 variant passed");
}

#[test]
fn a_longer_prompt_fails_by_name_is_metered_as_a_new_run_would_be_and_can_be_accepted() {
    let folder = recorded("background");
    edit(
        &folder,
        "scenario.toml",
        PROMPT,
        &format!("{PROMPT} {}", "Always double-check every total twice. ".repeat(160)),
    );
    let junit = folder.join("junit.xml");
    let failed = check(&folder).args(["--format", "markdown", "--junit"]).arg(&junit).exits(1);
    failed.says("order-analyst: system prompt grew by").says("--accept").says("cannot show how a model would react");
    assert!(fs::read_to_string(junit).unwrap().contains("<failure message=\"the cost rose by"));
    assert!(!folder.join("baseline.toml").exists());

    let replayed = check(&folder).args(["--format", "json"]).exits(1);
    assert!((cost(&replayed) / cost(&mock(&folder, NEW).exits(0)) - 1.0).abs() < 0.02);
    let row = &replayed.json()["rows"][0];
    let rise = row["cost_usd"].as_f64().unwrap() - row["old_cost_usd"].as_f64().unwrap();
    assert!((row["changes"][0]["usd"].as_f64().unwrap() / rise - 1.0).abs() < 0.05, "{row}");

    let before = fs::read(folder.join("recording/trials/0001.json")).unwrap();
    check(&folder).arg("--accept").exits(0);
    check(&folder).exits(0);
    assert_eq!(fs::read(folder.join("recording/trials/0001.json")).unwrap(), before);
    assert!(fs::read_to_string(folder.join("baseline.toml")).unwrap().lines().count() < 70);
    mock(&folder, NEW).arg("--out").arg(folder.join("recording")).exits(2).says("never overwritten");
}

#[test]
fn a_large_new_tool_is_named_and_the_tolerance_is_the_scenarios() {
    let folder = recorded("foreground");
    let tool = format!("[tools.export]\ndescription = '{}'\n[tools.get_order]", "Exports many things. ".repeat(300));
    edit(&folder, "shop.toml", "[tools.get_order]", &tool);
    check(&folder).exits(1).says("lead: tool mcp__shop__export is new");
    edit(&folder, "scenario.toml", "model =", "tolerance = 0.5\nmodel =");
    check(&folder).exits(0);
}

#[test]
fn a_lost_tool_and_a_lowered_cap_are_named_with_a_recording_and_without() {
    let without_tool =
        ("tools = [\"mcp__shop__find_orders\", \"mcp__shop__get_order\"]", "tools = [\"mcp__shop__find_orders\"]");
    let capped = ("model =", "max_concurrent = 1\nmodel =");
    let accepted = scripted("background");
    check(&accepted).arg("--accept").exits(0);
    for folder in [recorded("background"), accepted] {
        for ((old, new), agent, cause) in
            [(without_tool, "order-analyst", "mcp__shop__get_order"), (capped, "lead", "concurrency cap")]
        {
            edit(&folder, "scenario.toml", old, new);
            let ran = check(&folder).exits(1);
            assert!(ran.stdout.lines().any(|line| line.contains(agent) && line.contains(cause)), "{}", ran.stdout);
            edit(&folder, "scenario.toml", new, old);
        }
    }
}

#[test]
fn a_changing_value_at_the_top_of_the_system_prompt_is_named() {
    let folder = Folder::with_scenario("command = 'sh ask.sh'\nscript.items = 1");
    let script = format!(
        r#"top=
        curl -sSf "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{{"model": "claude-sonnet-5-5",
          "system": [{{"type": "text", "text": "'"$top"'{}", "cache_control": {{"type": "ephemeral"}}}}],
          "messages": [{{"role": "user", "content": "Hello"}}]}}'"#,
        "Be brief and exact. ".repeat(300)
    );
    folder.write("workspace/ask.sh", script);
    mock(&folder, NEW).arg("--out").arg(folder.join("recording")).exits(0);
    check(&folder).exits(0);
    edit(&folder, "workspace/ask.sh", "top=", "top=\"Request $$ at $(date). \"");
    check(&folder).exits(1).says("lead: the cached prefix now breaks at the system prompt");
}

#[test]
fn an_expectation_that_cannot_be_evaluated_fails_and_nothing_to_check_is_not_success() {
    let folder = Folder::with_scenario("prompt = 'Go.'\ntools = []\nmodel = 'claude-novel-9'\nscript.items = 1\n");
    check(&folder).exits(1).says("nothing to check");
    let run = |line: &str| agentfare().arg("run").arg(&*folder).args(["--set", line]).exits(1);
    run("expect.cost_usd={max=1}").says("cost_usd is at most 1; found: unknown");
    run("expect.agents.Plan.not_sent=['x']").says("no such agent ran");
    agentfare().arg("check").arg(&*Folder::new()).exits(2).says("nothing to check");
}

#[test]
fn compare_says_what_a_newer_cli_changes_and_what_it_costs() {
    let folder = scripted("foreground");
    for version in [OLD, NEW] {
        mock(&folder, version).arg("--out").arg(folder.join(version)).exits(0);
    }
    let ran = agentfare().arg("compare").args([OLD, NEW].map(|version| folder.join(version))).exits(0);
    ran.says("lead: tool Agent grew by").says("order-analyst: system prompt grew by").says("(about +$0.00");
    let same = agentfare().arg("compare").args([NEW, NEW].map(|version| folder.join(version))).exits(0);
    same.says("Nothing has changed");
}

#[test]
fn merged_shards_give_the_table_of_the_whole_run_ratios_included() {
    let folder = Folder::new();
    let run = |code: i32, more: &[&str]| {
        let ratio = "variants.background.expect.ratio_to.solo.cost_usd={max=2}";
        let mut command = agentfare();
        command.current_dir(&*folder).arg("run").arg(root().join("scenarios/orders"));
        command.args(["--trials", "2", "--format", "json", "--set", ratio]).args(more).exits(code)
    };
    let whole = run(1, &[]);
    whole.says("cost_usd as a multiple of solo's is at most 2");
    (1..=3).for_each(|shard| drop(run(0, &["--shard", &format!("{shard}/3"), "--out", &shard.to_string()])));
    let report = |runs: &[&str], code| {
        agentfare().current_dir(&*folder).arg("report").args(runs).args(["--format", "json"]).exits(code)
    };
    assert_eq!(report(&["3", "1", "2"], 0).stdout, whole.stdout);
    report(&["1", "2"], 2).says("3/3");
    report(&["1", "2", "2", "3"], 2).says("2/3");
}

#[test]
fn the_shards_of_a_check_cover_each_variant_once() {
    let shard = |shard| {
        agentfare().args(["check", "scenarios/orders", "--claude", NEW, "--format", "json", "--shard", shard]).exits(0)
    };
    assert_eq!(shard("1/3").column("variant"), json!(["solo", "concurrency-1"]));
    assert_eq!(shard("2/3").column("variant"), json!(["foreground"]));
}

#[test]
fn a_changed_script_is_run_and_held_to_its_scripted_recording() {
    let folder = recorded("foreground");
    edit(&folder, "scenario.toml", "[script]", "[script]\nitem_count = 5");
    check(&folder).exits(1).says("subagents went from 3 to 5");
    check(&folder).arg("--accept").exits(0);
    check(&folder).exits(0);
}

#[test]
fn a_recording_from_a_relay_that_caches_nothing_is_remetered_so_and_recorded_again_there() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    upstream.live(&desk.scenario(), NEW, &desk.path("recording")).exits(0);
    let mut trial = trials(&desk.path("recording")).remove(0);
    for charge in trial.calls.iter_mut().flat_map(|call| &mut call.charges) {
        charge.tokens = Tokens { input: charge.tokens.prompt(), output: charge.tokens.output, ..Tokens::default() };
    }
    fs::write(desk.path("recording/trials/0001.json"), serde_json::to_vec(&trial).unwrap()).unwrap();
    let check = |top: &str, format: &str| {
        fs::copy(Desk::with(top, "").scenario(), desk.scenario()).unwrap();
        agentfare().arg("check").arg(desk.scenario()).args(["--format", format]).exits(1)
    };
    let longer = check("history_tokens = 5000\neffort = 'low'", "json");
    let tokens = &longer.column("tokens")[0];
    assert_eq!((&tokens["cache_read"], &tokens["cache_write_5m"]), (&json!(0), &json!(0)));
    longer.says("its effort is not the recorded one");
    check("later_turns = 1", "table").says("--backend live --upstream URL-OF-127.0.0.1 --variant default");
}

#[test]
fn a_change_of_model_fails_even_where_it_is_cheaper() {
    let accepted = scripted("solo");
    check(&accepted).arg("--accept").exits(0);
    for folder in [recorded("solo"), accepted] {
        edit(&folder, "scenario.toml", "claude-sonnet-5-5", "claude-haiku-5-5");
        check(&folder).exits(1).says("lead: runs on claude-haiku-5-5 and no longer on claude-sonnet-5-5");
        check(&folder).arg("--accept").exits(0);
        check(&folder).exits(0);
    }
}

#[test]
fn compare_states_no_change_from_or_to_a_lower_bound() {
    let folder = scripted("solo");
    let in_folder = |arguments: &[&str]| agentfare().current_dir(&folder).args(arguments).exits(0);
    in_folder(&["run", ".", "--out", "cut"]);
    in_folder(&["run", ".", "--out", "whole", "--set", "history_tokens=900", "--set", "script.answer_tokens=200"]);
    let mut trial = trials(&folder.join("cut")).remove(0);
    trial.calls[0].count = Count::AtLeast;
    folder.write("cut/trials/0001.json", serde_json::to_vec(&trial).unwrap());
    for [old, new] in [["cut", "whole"], ["whole", "cut"]] {
        let table = in_folder(&["compare", old, new]);
        assert!(!table.says("≥ $").stdout.contains('%') && !table.stdout.contains("output tokens"), "{}", table.stdout);
        assert_eq!(in_folder(&["compare", old, new, "--format", "json"]).column("cost_change"), json!([null]));
    }
    let ran = in_folder(&["compare", "cut", "whole", "--format", "json"]);
    assert_eq!(ran.column("old_cost_bound"), json!(["at_least"]));
    assert!(ran.column("changes")[0].as_array().unwrap().iter().all(|change| change["usd"].is_null()));
}

#[test]
fn check_and_compare_apply_a_long_context_rate_wherever_it_begins() {
    let folder = scripted("solo");
    edit(&folder, "scenario.toml", "model =", "history_tokens = 60000\nmodel =");
    let tier = "long_context = { above = 50000, input_times = 2, output_times = 2 }";
    folder.write(
        "tier.toml",
        format!("[[model]]\nid = 'claude-sonnet-5-5'\ninput = 2\noutput = 10\ncache_read = 0.1\n{tier}"),
    );
    let usual = cost(&mock(&folder, NEW).arg("--out").arg(folder.join("run")).exits(0));
    // The baseline is written without the price file.
    check(&folder).arg("--accept").exits(0);
    for arguments in [&["check", "."][..], &["compare", "run", "run"]] {
        let ran =
            agentfare().current_dir(&folder).args(arguments).args(["--prices=tier.toml", "--format=json"]).exits(0);
        assert!((ran.column("old_cost_usd")[0].as_f64().unwrap() / usual - 2.0).abs() < 1e-6, "{}", ran.stdout);
        assert_eq!(ran.column("cost_change"), json!([0.0]));
    }
}

#[test]
fn compare_takes_time_in_proportion_to_a_conversations_length() {
    let folder = scripted("solo");
    let sets = ["--set=later_turns=10000", "--set=script.reply_tokens=5", "--out=run"];
    agentfare().current_dir(&folder).args(["run", "."]).args(sets).exits(0);
    let mut command = Command::new("/bin/sh");
    command.env_clear().args(["-c", "ulimit -t 10; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_agentfare")]);
    command.current_dir(&folder).args(["compare", "run", "run"]).exits(0).says("Nothing has changed");
}
