//! The shipped scenarios. `agentfare check scenarios` shows that their claims hold, and these that they can fail.

use std::fs;
use std::process::Command;

use std::path::Path;

use agentfare::internals::find_scenarios;
use serde_json::json;

use crate::support::{Exits, Folder, NEW, OLD, Ran, agentfare, claude, mock, root};

/// Checks one variant of a copy of the scenarios, in whose `file` the first `old` has become `new`.
#[track_caller]
fn fails(file: &str, variant: &str, old: &str, new: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    Command::new("cp").arg("-R").arg(root().join("scenarios")).arg(folder.path()).exits(0);
    let copy = folder.path().join("scenarios");
    let text = fs::read_to_string(copy.join(file)).unwrap();
    assert!(text.contains(old), "no {old:?} in {file}");
    fs::write(copy.join(file), text.replacen(old, new, 1)).unwrap();
    let scenario = copy.join(file.split('/').next().unwrap());
    agentfare().arg("check").arg(scenario).args(["--variant", variant, "--claude"]).arg(claude(NEW)).exits(1)
}

#[test]
fn context_isolation_fails_once_the_secret_is_in_claude_md() {
    fails("context-isolation/scenario.toml", "fresh", "in yuan.", "in yuan. MARKER-SECRET")
        .says("order-analyst is not sent \"MARKER-SECRET\"");
}

#[test]
fn tool_limits_fails_once_the_analyst_has_the_refund_tool() {
    fails(
        "tool-limits/scenario.toml",
        "read-only-tools",
        r#".tools = ["mcp__"#,
        r#".tools = ["mcp__shop__refund_order", "mcp__"#,
    )
    .says("order-analyst never runs mcp__shop__refund_order");
}

#[test]
fn limits_fails_once_any_cap_is_lifted() {
    let file = "limits/scenario.toml";
    fails(file, "concurrency-2", "max_concurrent = 2", "").says("refused_spawns is 2");
    fails(file, "depth-1", "max_depth = 1", "max_depth = 2").says("clerk is not offered Agent");
    fails(file, "budget-foreground", "max_budget_usd = 0.016", "max_budget_usd = 1").says("the ending is max_budget");
}

#[test]
fn model_alias_fails_once_the_alias_leads_to_a_model_that_the_key_has() {
    let (table, redirect) = ("[variants.missing-model]", "env.ANTHROPIC_DEFAULT_HAIKU_MODEL = 'claude-sonnet-5-5'");
    fails("model-alias/scenario.toml", "missing-model", table, &format!("{table}\n{redirect}"))
        .says("failed_subagents is 3");
}

#[test]
fn skills_fails_once_the_project_is_a_setting_source() {
    fails("skills/scenario.toml", "user-settings", r#"["user"]"#, r#"["user", "project"]"#)
        .says("lead is not sent \"MARKER-BODY\"");
}

#[test]
fn plugins_fails_once_the_plugin_has_another_name() {
    fails("plugins/desk/.claude-plugin/plugin.json", "no-setting-sources", "\"desk\"", "\"counter\"")
        .says("desk:clerk runs");
}

#[test]
fn fork_fails_once_there_is_no_cache_to_read() {
    let table = "[variants.fork-short-1]";
    fails("fork/scenario.toml", "fork-short-1", table, &format!("{table}\nenv.DISABLE_PROMPT_CACHING = '1'"))
        .says("fork's first_call_cached");
}

#[test]
fn agent_types_fails_once_the_custom_agent_has_every_tool() {
    fails("agent-types/workspace/.claude/agents/note-reader.md", "custom", "tools: Read\n", "")
        .says("note-reader's first_call_tokens is at most");
}

#[test]
fn agent_options_fails_once_an_option_is_left_out() {
    let without =
        |variant, option| fails("agent-options/scenario.toml", variant, &format!("agents.clerk.{option}"), "#");
    without("skills", "skills").says("clerk is sent \"MARKER-BODY\"");
    without("mcp-servers", "mcp_servers").says("clerk runs mcp__stock__count");
    without("permission-mode", "permission_mode").says("clerk runs Write");
    without("disallowed-tools", "disallowed_tools").says("clerk is refused mcp__shop__get_order");
    without("max-turns", "max_turns").says("clerk's api_calls is 2");
    without("background", "background").says("clerk runs in the background");
}

#[test]
fn delegation_guard_fails_once_the_hook_lets_the_call_through() {
    fails("delegation-guard/scenario.toml", "hook", "exit 2", "exit 0").says("refused_spawns is 1");
}

#[test]
fn resume_fails_once_the_user_waits_past_the_life_of_the_cache() {
    fails("resume/scenario.toml", "resumed", "idle_s = 60 ", "idle_s = 600 ").says("reviewer's last_call_cached");
}

#[test]
fn big_read_fails_once_the_files_are_small() {
    fails("big-read/scenario.toml", "foreground", "repeat = 24, file_tokens = 1500", "repeat = 3, file_tokens = 200")
        .says("cost_usd as a multiple of solo's");
}

/// Records on `mock`, lets `doctor` change the stored run, and holds the replay's rows to the recording's.
fn replays_exactly(scenario: &Path, options: &[&str], code: i32, doctor: impl Fn(&Folder)) -> Ran {
    let run = Folder::new();
    let ran = mock(scenario, NEW).args(options).arg("--out").arg(&*run).exits(code);
    doctor(&run);
    let mut replay = agentfare();
    replay
        .arg("run")
        .arg(scenario)
        .args(options)
        .args(["--backend", "replay", "--format", "json", "--from"])
        .arg(&*run);
    let (replayed, recorded) = (replay.exits(code).json(), ran.json());
    for (index, row) in recorded["rows"].as_array().unwrap().iter().enumerate() {
        for (field, value) in row.as_object().unwrap() {
            let place = format!("{field} of {} in {}", row["variant"], scenario.display());
            assert_eq!(&replayed["rows"][index][field], value, "{place}");
        }
    }
    ran
}

#[test]
fn every_scenario_replays_exactly() {
    for scenario in find_scenarios(&root().join("scenarios")).unwrap() {
        replays_exactly(&scenario, &[], 0, |_| {});
    }
}

#[test]
fn calls_in_flight_end_as_recorded_when_the_cli_stops_at_its_budget_a_step_sooner() {
    replays_exactly(Path::new("scenarios/limits"), &["--variant=budget-foreground"], 0, |run| {
        // A step that the CLI will not take, just before its last result.
        let mut trial = agentfare::trial::Run::open(run).unwrap().trials.remove(0);
        let (at, tool) = (trial.tools.last().unwrap().ended.unwrap(), trial.tools[0].id.clone());
        trial.notices.push(agentfare::internals::SubagentEnd { agent: 1, tool, at });
        run.write("trials/0001.json", serde_json::to_vec(&trial).unwrap());
    });
}

#[test]
fn an_idle_cli_that_stops_nested_subagents_at_its_budget_has_not_completed() {
    let options = ["--variant=no-cap", "--set=max_budget_usd=0.07", "--set=script.delegation_depth=3"];
    replays_exactly(Path::new("scenarios/limits"), &options, 1, |_| {}).says("stopped at max_budget_usd");
}

#[test]
fn a_fork_can_run_in_the_foreground() {
    for version in [NEW, OLD] {
        let ran = mock("scenarios/context-isolation", version).args(["--variant", "fork"]).exits(0);
        assert_eq!(ran.column("results"), json!([2]));
    }
}

#[test]
fn a_fork_does_its_work_although_its_history_holds_notifications() {
    let works = "--set=expect.agents.fork.called=['mcp__shop__get_order']";
    mock("scenarios/fork", NEW).args(["--variant", "fork-short-4", "--set=max_concurrent=1", works]).exits(0);
}

#[test]
fn a_subagent_can_be_resumed_in_the_foreground() {
    let ran = mock("scenarios/resume", NEW).args(["--variant", "resumed", "--set=subagents=foreground"]).exits(0);
    assert_eq!(ran.column("results"), json!([2]));
}

#[test]
fn a_ratio_to_a_variant_that_was_left_out_is_noted_and_does_not_fail() {
    let ran = mock("scenarios/skills", NEW).args(["--variant", "by-name"]).exits(0);
    ran.says("its ratios to default were not checked");
}
