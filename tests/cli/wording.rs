//! What `src/wire/wording.rs` assumes about the CLI's words, and the hooks that tell whether a tool ran.

use agentfare::internals::{BlockKind, Fact, Outcome, label};
use serde_json::json;

use crate::desk::trials;
use crate::support::{Exits, Folder, NEW, OLD, mock};

const BASE: &str = r#"
prompt = "Go."
model = "claude-sonnet-5-5"
system_prompt = "Work."
files.".claude/skills/kept/SKILL.md" = "---\ndescription: Kept back.\n---\nHello."
agents.worker = { description = "Works.", prompt = "Work." }
"#;

#[test]
fn each_refusal_is_told_from_a_failure_by_its_words() {
    let step = |tool: &str, input: &str| {
        format!("script.delegation_depth = 0\nscript.steps = [{{ tool = '{tool}', input = {input}, may_fail = true }}]")
    };
    let write = step("Write", "{ file_path = 'a', content = 'b' }");
    let spawn = |kind| step("Agent", &format!("{{ subagent_type = '{kind}', description = 'd', prompt = 'p' }}"));
    let hook = "hooks.PreToolUse = [{ hooks = [{ type = 'command', command = 'echo No. >&2; exit 2' }] }]";
    let cases = [
        step("Nothing", "{}"),
        write.clone(),
        format!("{write}\npermission_mode = 'default'"),
        format!("{write}\npermission_mode = 'plan'"),
        format!("{write}\nallowed_tools = ['Write']\n{hook}"),
        spawn("nobody"),
        step("Skill", "{ skill = 'none-such' }"),
        format!("{}\nskills = []", step("Skill", "{ skill = 'kept' }")),
    ];
    let variants: String =
        cases.iter().enumerate().map(|(number, keys)| format!("[variants.v{number}]\n{keys}\n")).collect();
    let folder = Folder::with_scenario(&format!("{BASE}{variants}"));
    for version in [NEW, OLD] {
        mock(&folder, version).arg("--out").arg(folder.join(version)).exits(0);
        let found: Vec<_> =
            trials(&folder.join(version)).iter().map(|trial| trial.tools.last().unwrap().outcome).collect();
        assert_eq!(found, [Some(Outcome::Refused); 8], "on {version}");
    }
}

#[test]
fn the_parts_of_a_request_are_told_by_their_words() {
    let keys = "files.'CLAUDE.md' = 'Be brief.'\nmax_concurrent = 1\nscript.items = 2\nvariants.older.model = 'claude-sonnet-4-6'";
    let folder = Folder::with_scenario(&format!("{BASE}{keys}"));
    for version in [NEW, OLD] {
        mock(&folder, version).arg("--out").arg(folder.join(version)).exits(0);
        let trial = trials(&folder.join(version)).remove(0);
        let blocks = trial.blocks(trial.calls.len() - 1);
        for wanted in [label::MEMORY, label::ENVIRONMENT, label::AGENTS, label::SKILLS, label::NOTIFICATION] {
            assert!(blocks.iter().any(|block| block.label == wanted), "{wanted} on {version}");
        }
        assert_eq!(
            blocks.iter().filter(|block| block.kind == BlockKind::System).count(),
            2,
            "the attribution is left out"
        );
        assert!(blocks.iter().any(|block| block.facts.contains(&Fact::Cap { places: 1 })));
        let outcomes: Vec<_> = trial.tools.iter().filter_map(|tool| tool.outcome).collect();
        assert_eq!(outcomes, [Outcome::Launched, Outcome::Capped, Outcome::Launched]);
    }
}

#[test]
fn a_tool_that_ran_has_been_called_whatever_its_error_says() {
    let folder = Folder::with_scenario(&format!(
        r#"{BASE}
subagents = "none"
allowed_tools = ["Bash", "mcp__s"]
mcp.s.tools.t.cases = [{{ when = {{}}, result = "Permission to use mcp__s__t has been denied", error = true }}]
hooks.PreToolUse = [{{ matcher = "Read", hooks = [{{ type = "command", command = """echo '{}'""" }}] }}]
script.steps = [
  {{ tool = "Bash", input = {{ command = "echo It has been denied by the allowlist in plan mode; false" }}, may_fail = true }},
  {{ tool = "mcp__s__t", may_fail = true }},
  {{ tool = "Read", input = {{ file_path = "a" }}, may_fail = true }},
]
expect.agents.lead = {{ called = ["Bash", "mcp__s__t"], refused = ["Read"], not_called = ["Read"] }}"#,
        json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "Not today."}})
    ));
    for version in [NEW, OLD] {
        mock(&folder, version).exits(0);
    }
    let ran = mock(&folder, NEW).arg("--set=expect.agents.lead.not_called=['Bash', 'mcp__s__t']").exits(1);
    ran.says("lead never runs Bash").says("lead never runs mcp__s__t");
}

#[test]
fn a_variant_that_saw_only_a_part_of_a_result_does_not_rank() {
    let folder = Folder::with_scenario(&format!(
        r#"{BASE}
subagents = "none"
tools = ["Bash", "Read"]
allowed_tools = ["Bash", "mcp__s"]
script.steps = [{{ tool = "mcp__s__t" }}]
[variants.whole]
mcp.s.tools.t.result_tokens = 14000
[variants.preview]
mcp.s.tools.t.result_tokens = 20000
[variants.error]
mcp.s.tools.t.result_tokens = 90000
[variants.shell]
script.steps = [{{ tool = "Bash", input = {{ command = "seq 20000" }} }}]
[variants.file]
script.steps = [{{ tool = "Read", input = {{ file_path = "a" }}, file_tokens = 60000 }}]"#
    ));
    for version in [NEW, OLD] {
        mock(&folder, version).arg("--out").arg(folder.join(version)).exits(1).says("sent only a part of it");
        for trial in trials(&folder.join(version)) {
            let sent = trial.calls.last().unwrap().tokens().prompt();
            let is_whole = trial.variant == "whole" || trial.variant == "file" && sent > 60_000;
            assert_eq!(trial.passed(), is_whole, "{} on {version}, with {sent} tokens", trial.variant);
        }
    }
}
