//! Scripts that describe coding work, and verdicts that know what they assumed.

use serde_json::{Value, json};

use crate::support::{Exits, Folder, NEW, Ran, agentfare, mock};

const STRATEGIES: &str = "prompt = 'Go.'\nmodel = 'claude-sonnet-4-6'\ntools = ['Agent', 'Bash', 'Edit', 'Read']\n\
    allowed_tools = ['Bash', 'Edit']\nvariants = { solo.subagents = 'none', foreground.subagents = 'foreground' }";

fn sim(folder: &Folder, arguments: &[&str]) -> Ran {
    agentfare().arg("run").arg(&**folder).arg("--format=json").args(arguments).exits(0)
}

fn figure(ran: &Ran, row: usize, field: &str) -> f64 {
    ran.json()["rows"][row][field].as_f64().unwrap()
}

#[test]
fn sequential_items_take_a_call_for_each_step_and_longer_in_subagents() {
    let steps = "[{ tool = 'Read' }, { tool = 'Edit' }, { tool = 'Bash' }, { tool = 'Edit' }]";
    let folder = Folder::with_scenario(&format!(
        "{STRATEGIES}\nscript = {{ items = 67, order = 'sequential', steps = {steps} }}"
    ));
    let ran = sim(&folder, &["--set=model=claude-sonnet-5-5"]);
    // Alone, the lead also needs one call to compact its context.
    assert_eq!(ran.column("api_calls"), json!([67 * 4 + 2, 67 * 6 + 1]));
    assert!(figure(&ran, 1, "time_ratio") > 1.3);
    assert_eq!(ran.json()["verdict"]["time"]["winner"], "solo");
}

#[test]
fn a_stand_in_takes_its_time_on_the_clock_only_and_a_real_command_runs() {
    let steps = "[{ tool = 'Bash', duration_s = 4000 }, { tool = 'Bash', input.command = 'echo $((6 * 7))-ran' }]";
    let expect = "expect.agents.lead.sent = ['42-ran']";
    let folder = Folder::with_scenario(&format!("{STRATEGIES}\n{expect}\nscript.steps = {steps}"));
    let time_s = figure(&mock(&folder, NEW).arg("--variant=solo").exits(0), 0, "time_s");
    assert!((4000.0..4100.0).contains(&time_s), "{time_s}");
}

#[test]
fn each_key_of_the_model_and_the_cache_moves_the_cost_its_own_way() {
    let script = "script = { items = 3, steps = [{ tool = 'Read', repeat = 4 }], after = [{ tool = 'Bash', duration_s = 400 }] }";
    let folder = Folder::with_scenario(&format!("{STRATEGIES}\n{script}"));
    let cost = |arguments: &[&str]| figure(&sim(&folder, arguments), 1, "cost_usd");
    let usual = cost(&[]);
    for (key, is_dearer) in [
        ("warm_start=true", false),
        ("effort=max", true),
        ("script.thinking_share=0", false),
        ("script.reread_share=0.5", true),
        ("subagent_prompt_cache_ttl=1h", true),
        // The lead's cache then outlives the 400 s.
        ("prompt_cache_ttl=1h", false),
    ] {
        let changed = cost(&["--set", key]);
        assert!(changed != usual && (changed > usual) == is_dearer, "{key}: {changed} against {usual}");
    }
}

#[test]
fn a_full_context_is_compacted_on_sim_as_on_the_real_cli() {
    let script = "script.steps = [{ tool = 'Read', result_tokens = 27000, repeat = 12 }]";
    let folder = Folder::with_scenario(&format!("{STRATEGIES}\n{script}"));
    // The CLI compacts the first by itself, and the second when the API refuses a request.
    for model in ["--set=model=claude-sonnet-4-6", "--set=model=claude-haiku-4-5"] {
        let (modelled, real) = (sim(&folder, &[model]), mock(&folder, NEW).arg(model).exits(0));
        assert_eq!(modelled.says("a full context was compacted").column("api_calls"), real.column("api_calls"));
        for (row, field) in [(0, "cost_usd"), (0, "time_s"), (1, "cost_usd"), (1, "time_s")] {
            let (ours, theirs) = (figure(&modelled, row, field), figure(&real, row, field));
            assert!((ours / theirs - 1.0).abs() < 0.02, "{model} {field}: {ours} against {theirs}");
        }
    }
}

#[test]
fn a_winner_that_rests_on_a_default_is_named_only_once_the_scenario_states_it() {
    let step = "{ tool = 'Read', repeat = 6, output_tokens = 100, duration_s = 0 }";
    let stated =
        "brief_tokens = 300, report_tokens = 900, thinking_share = 0, calls_per_response = 1, reread_share = 0";
    let folder = Folder::with_scenario(&format!(
        "{STRATEGIES}\nlater_turns = 10\nscript = {{ items = 4, {stated}, steps = [{step}] }}"
    ));
    let verdict = |ran: Ran| ran.json()["verdict"]["cost"].take();
    let out = format!("--out={}", folder.join("run").display());
    for open in [verdict(sim(&folder, &[])), verdict(mock(&folder, NEW).arg(out).exits(0))] {
        assert_eq!(open["winner"], Value::Null);
        assert!(open["text"].as_str().unwrap().contains("if the size of Read's results is"), "{open}");
    }
    agentfare().arg("report").arg(folder.join("run")).exits(0).says("State a step's result_tokens");
    for (tokens, winner) in [(100, "solo"), (6000, "foreground")] {
        let size = format!("--set=script.steps.0.result_tokens={tokens}");
        assert_eq!(verdict(sim(&folder, &[&size]))["winner"], winner);
    }
}

#[test]
fn a_verdict_on_what_sim_cannot_model_says_that_its_defaults_were_not_tested() {
    let folder = Folder::with_scenario(&format!("{STRATEGIES}\nmax_turns = 9\nscript.items = 1"));
    let ran = mock(&folder, NEW).exits(0);
    assert!(
        ran.json()["verdict"]["cost"]["text"]
            .as_str()
            .unwrap()
            .contains("not tested, because sim cannot model `max_turns`")
    );
}

#[test]
fn one_models_default_is_moved_apart_from_anothers() {
    let workers = "variants.workers = { subagents = 'foreground', script.spawn.model = 'sonnet' }";
    let script =
        "script = { items = 6, reread_share = 0, steps = [{ tool = 'Read', repeat = 6, result_tokens = 2000 }] }";
    let start =
        "prompt = 'Go.'\nmodel = 'claude-opus-5-5'\ntools = ['Agent', 'Read']\nvariants.solo.subagents = 'none'";
    let folder = Folder::with_scenario(&format!("{start}\n{workers}\n{script}"));
    sim(&folder, &[]).says("'s share of thinking is");
}

#[test]
fn a_name_that_is_nearly_a_known_one_is_refused() {
    for (script, calibration, meant) in [
        ("items = [{ name = 'a', wrok.step_count = 4 }]", "", "`work`"),
        ("", "models.claude-sonet-5-5.thinking_share = 0.1", "`sonnet`"),
        ("", "tools.bash = { result_tokens = 1, duration_ms = 1 }", "`Bash`"),
    ] {
        let folder = Folder::with_scenario(&format!("{STRATEGIES}\ncalibration = 'fit.toml'\n[script]\n{script}"));
        std::fs::write(folder.join("fit.toml"), calibration).unwrap();
        agentfare().arg("run").arg(&*folder).exits(2).says(meant);
    }
}
