//! Names and patterns in a scenario: each matches what it says, or is refused.

use std::process::Command;

use serde_json::json;

use crate::support::{Exits, Folder, NEW, agentfare, mock};

const DOCS: &str = "prompt = 'Go.'
model = 'claude-sonnet-5-5'
tools = ['Agent']
allowed_tools = ['Agent', 'mcp__docs']
agents.reader = { description = 'Reads.', prompt = 'Read.' }
mcp.docs.tools.changes = { description = 'Lists changes.', result = 'None.' }
script.steps = [{ tool = 'mcp__docs__changes' }]
variants.foreground.subagents = 'foreground'
";

fn run(folder: &Folder, sets: &[&str]) -> Command {
    let mut command = agentfare();
    command.arg("run").arg(&**folder).args(sets.iter().flat_map(|set| ["--set", set]));
    command
}

#[test]
fn the_clis_patterns_match_in_every_list() {
    let folder = Folder::with_scenario(DOCS);
    let cases = [
        ("reader", "called", "mcp__docs__*"),
        ("reader", "called", "mcp__docs"),
        ("reader", "offered", "mcp__docs__ch*"),
        ("lead", "offered", "Task"),
        ("lead", "called", "Task"),
        ("lead", "called", "Agent(reader)"),
    ];
    for (who, key, rule) in cases {
        run(&folder, &[&format!("expect.agents.{who}.{key}=['{rule}']")]).exits(0);
        run(&folder, &[&format!("expect.agents.{who}.not_{key}=['{rule}']")]).exits(1).says(rule);
    }
    run(&folder, &["expect.agents.lead.not_called=['Agent(Plan)', 'mcp__docs__*']"]).exits(0);
}

#[test]
fn a_pattern_tells_a_command_or_skill_that_ran_from_one_that_was_refused() {
    let folder = Folder::with_scenario(
        "prompt = 'Go.'
        tools = ['Bash', 'Skill', 'Read']
        allowed_tools = ['Bash', 'Skill']
        disallowed_tools = ['Bash(git *)']
        files.'a.txt' = 'x'
        files.'.claude/skills/ship/SKILL.md' = \"---\\ndescription: Ships.\\n---\\nShip it.\"
        script.steps = [
          { tool = 'Read', input = { file_path = '{workspace}/a.txt' } },
          { tool = 'Bash', input = { command = 'echo git && rm a.txt' } },
          { tool = 'Bash', input = { command = 'git status' }, may_fail = true },
          { tool = 'Skill', input = { skill = 'ship' } },
        ]
        [expect.agents.lead]
        called = ['Bash(rm:*)', 'Skill(ship)', 'Read(*.txt)']
        refused = ['Bash(git *)']
        not_called = ['Bash(git *)', 'Bash(rmdir:*)', 'Skill(other)', 'Read(.env)']",
    );
    mock(&folder, NEW).exits(0);
    let set = |rule| format!("--set=expect.agents.lead.not_called=['{rule}']");
    mock(&folder, NEW).arg(set("Bash(rm:*)")).exits(1).says("never runs Bash(rm:*)");
    mock(&folder, NEW).arg(set("Skill(shp)")).exits(2).says("did you mean `ship`");
}

#[test]
fn a_name_that_can_match_nothing_is_refused() {
    let folder = Folder::with_scenario(DOCS);
    let rules = [
        ("changes", "did you mean `mcp__docs__changes`"),
        ("mcp__wiki__*", "unknown tool"),
        ("mcp__docs__get_*", "unknown tool"),
        ("mcp_docs_changes", "did you mean `mcp__docs__changes`"),
        ("Workflw", "did you mean `Workflow`"),
        ("Shell", "unknown tool"),
        ("Bash, Edit", "one name or pattern"),
        ("Agent(raeder)", "did you mean `reader`"),
        ("Bash(rm", "must end with"),
        ("Bash(ls && rm *)", "a single one"),
        ("Grep(x)", "cannot be checked"),
        ("Read(~/.ssh/**)", "inside the working folder"),
        ("WebFetch(a.org)", "domain:"),
    ];
    for (rule, hint) in rules {
        run(&folder, &[&format!("expect.agents.lead.not_called=['{rule}']")]).exits(2).says(hint);
    }
    let sets = [
        ("expect.agents.lead.not_offered=['Bash(rm:*)']", "offered as a whole"),
        ("latency.models.hiaku.first_token_ms=1", "did you mean `haiku`"),
        ("latency.models.claude-haiku-45.first_token_ms=1", "did you mean `claude-haiku-4-5`"),
        ("script.missing_models=['Haiku']", "did you mean `haiku`"),
        ("expect.agents.reader.model=sonet", "did you mean `sonnet`"),
        ("script.spawn.model=hiaku", "did you mean `haiku`"),
        ("script.spawn.model=claude-haiku-4-5", "agents.NAME.model"),
        ("script.spawn.modle=haiku", "did you mean `model`"),
        ("script={items=[{name='a', pages=[1]}], steps.0.each='pgaes'}", "did you mean `pages`"),
        ("hooks.PreToolUs=[]", "did you mean `PreToolUse`"),
        ("variants.forground.model=opus", "did you mean `foreground`"),
        ("agents.raeder.model=opus", "did you mean `reader`"),
        ("variants.foreground.mcp.dcos.result_tokens=9", "did you mean `docs`"),
        ("mcp.docs.tools.chnages.result_tokens=9", "did you mean `changes`"),
        ("mcp.docs.tools.chnages.result=x", "did you mean `changes`"),
        ("script.steps.1.repeat=2", "`steps` has no entry 1"),
    ];
    for (set, hint) in sets {
        run(&folder, &[set]).exits(2).says(hint);
    }
    let own_steps = Folder::with_scenario(&DOCS.replace("script.steps", "variants.foreground.script.steps"));
    run(&own_steps, &["script.steps.0.repeat=2"]).exits(2).says("set variants.NAME.script.steps.0.repeat");
    let every_tool = Folder::with_scenario("prompt = 'Go.'\nscript.items = 1");
    run(&every_tool, &["expect.agents.lead.not_offered=['Skill']"]).exits(2).says("--backend mock");
}

#[test]
fn set_still_adds_what_it_defines() {
    let sets = [
        "variants.cheap.extends=foreground",
        "variants.cheap.agents.reader.model=haiku",
        "variants.solo={subagents='none'}",
        "agents.writer.description=Writes.",
        "agents.writer.prompt=Write.",
        "mcp.docs.tools.search.description=Searches.",
        "mcp.docs.tools.search.result_tokens=9",
        "mcp.wiki.tools.page.result=Empty.",
        "latency.models.haiku.first_token_ms=1",
    ];
    let ran = run(&Folder::with_scenario(DOCS), &sets).args(["--format", "json"]).exits(0);
    assert_eq!(ran.column("variant"), json!(["foreground", "cheap", "solo"]));
    agentfare().args(["run", "scenarios/orders", "--set", "mcp.shop.tools.get_order.result_tokens=9"]).exits(0);
}

#[test]
fn a_misspelt_model_is_refused_before_anything_runs_unless_it_has_a_price() {
    let folder = Folder::with_scenario(&DOCS.replace("claude-sonnet-5-5", "sonet"));
    let hint = "did you mean `sonnet`";
    run(&folder, &[]).exits(2).says(hint).says("--prices");
    mock(&folder, NEW).arg("--out").arg(folder.join("run")).exits(2).says(hint);
    assert!(!folder.join("run").exists());
    agentfare().arg("check").arg(&*folder).args(["--claude", NEW]).exits(2).says(hint);
    agentfare().arg("sweep").arg(&*folder).args(["--set", "model=opus,sonet"]).exits(2).says(hint);
    for set in ["model=claude-sonet-5-5", "model=claude-sonnet-55", "model=inherit", "agents.reader.model=hiaku"] {
        run(&folder, &["model=opus", set]).exits(2).says("unknown model");
    }
    run(&folder, &["model=opusplan"]).exits(2).says("--backend mock");
    let prices = folder.write("prices.toml", "[[model]]\nid = 'relay-large'\ninput = 1\noutput = 1\ncache_read = 0");
    run(&folder, &["model=relay-large"]).exits(2);
    run(&folder, &["model=relay-large", "latency.models.relay-large.first_token_ms=1"])
        .arg("--prices")
        .arg(prices)
        .exits(0);
}

#[test]
fn a_stored_profile_that_lacks_a_frame_or_is_of_another_method_is_refused() {
    let (cache, folder) = (Folder::new(), Folder::with_scenario(DOCS));
    let mut profile: serde_json::Value =
        serde_json::from_str(include_str!("../../src/sim/profile/2.1.358.json")).unwrap();
    let run = |profile: &serde_json::Value, code| {
        cache.write("agentfare/profile-2.1.999.json", profile.to_string());
        run(&folder, &[]).env("XDG_CACHE_HOME", &*cache).args(["--claude", "2.1.999"]).exits(code)
    };
    profile["method"] = agentfare::internals::METHOD.into();
    run(&profile, 0);
    profile["layouts"][0]["overheads"].as_object_mut().unwrap().remove("agent_tool").unwrap();
    run(&profile, 2).says("is incomplete").says("agentfare profile --claude 2.1.999");
    profile["method"] = 0.into();
    run(&profile, 2).says("from another agentfare");
}
