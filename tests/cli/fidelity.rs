//! A run measures what the CLI does without agentfare, and all of the script.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use agentfare::trial::{Role, Trial};
use serde_json::{Value, json};

use crate::desk::{Desk, trials};
use crate::support::{Exits, Folder, NEW, OLD, agentfare, claude, mock};
use crate::upstream::{Asked, KEY, MODEL, Reply, Upstream, call, says};

const FIRST_PARTY: (&str, &str) = ("_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL", "1");
const HOOKS: &str = r#"{"Stop": [{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}]}"#;

fn delegating(asked: &Asked) -> Reply {
    let spawn =
        json!({"subagent_type": "general-purpose", "description": "d", "prompt": "Look.", "run_in_background": false});
    match asked.turn() {
        _ if !asked.offers("Bash") => says(r#"{"ok": true, "reason": ""}"#),
        0 if !asked.is_subagent() => Reply::Says(vec![call("Agent", spawn)]),
        _ => says("Done."),
    }
}

/// What decides the cost and the time of each request, apart from the size of its text, and that size.
fn terms(upstream: &Upstream) -> (Vec<Value>, Vec<usize>) {
    let of = |asked: &Asked| {
        let mut body = asked.body.as_object().unwrap().clone();
        let parts = ["tools", "system", "messages"].map(|key| body.remove(key).unwrap_or_default());
        body.retain(|key, _| key != "metadata" && key != "diagnostics");
        // How much of its thinking a response shows changes nothing that is billed.
        if let Some(Value::Object(thinking)) = body.get_mut("thinking") {
            thinking.remove("display");
        }
        let list = |part: &Value| part.as_array().cloned().unwrap_or_default();
        let tools: Vec<_> = list(&parts[0])
            .iter()
            .map(|tool| json!([tool["name"], tool["defer_loading"], tool["eager_input_streaming"]]))
            .collect();
        let system: Vec<_> = list(&parts[1]).iter().map(|block| block["cache_control"].clone()).collect();
        let markers: Vec<_> =
            list(&parts[2]).iter().map(|message| message.to_string().matches("cache_control").count()).collect();
        json!({"rest": body, "tools": tools, "system": system, "markers": markers})
    };
    upstream.calls().iter().map(|asked| (of(asked), asked.bytes.len())).unzip()
}

/// The requests of the CLI by itself, and those of a live trial, to an upstream that is or is not taken for the API.
fn compare(version: &str, variable: &str, prefix: &str, is_direct: bool) {
    let environment =
        [Some((variable, format!("{prefix}{KEY}"))), is_direct.then(|| (FIRST_PARTY.0, FIRST_PARTY.1.to_owned()))];
    let (home, alone) = (Folder::new(), Upstream::start(delegating));
    // The CLI would ask the real API for a policy. Nothing listens at this proxy, so it gives up after its retries.
    let proxy = tokio::net::TcpSocket::new_v4().unwrap();
    proxy.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut cli = Command::new(claude(version));
    cli.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &*home).envs(environment.iter().flatten().cloned());
    cli.env("ANTHROPIC_BASE_URL", &alone.url).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    cli.env("CLAUDE_CODE_ENTRYPOINT", "sdk-py").env("NO_PROXY", "127.0.0.1");
    cli.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())).current_dir(&home);

    cli.args([
        "-p",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--verbose",
        "--permission-mode=dontAsk",
        "--model=claude-sonnet-5-5",
    ]);
    let prompt = home.join("prompt.jsonl");
    std::fs::write(&prompt, json!({"type": "user", "message": {"role": "user", "content": "Go."}}).to_string() + "\n")
        .unwrap();
    cli.stdin(std::fs::File::open(prompt).unwrap());
    cli.arg(format!(r#"--settings={{"hooks": {HOOKS}}}"#)).exits(0);

    let hooks = "hooks.Stop = [{ hooks = [{ type = 'prompt', prompt = 'Is it done?' }] }]";
    let (folder, through) = (
        Folder::with_scenario(&format!("prompt = 'Go.'\nmodel = 'claude-sonnet-5-5'\n{hooks}")),
        Upstream::start(delegating),
    );
    let mut live = through.live(&folder, version, &folder.join("run"));
    live.env_remove("ANTHROPIC_API_KEY").envs(environment.into_iter().flatten()).exits(0);
    let ((expected, expected_bytes), (found, bytes)) = (terms(&alone), terms(&through));
    let case = format!("{version} with {variable}={prefix}…, direct: {is_direct}");
    assert_eq!((expected.len(), &found), (4, &expected), "{case}");
    println!("{case}: {expected_bytes:?} bytes alone, and {bytes:?} through agentfare");
    assert!(expected_bytes.iter().zip(bytes).all(|(alone, through)| alone.abs_diff(through) < 900), "{case}");

    if is_direct {
        let auth = format!("--set=auth={}", if variable.contains("OAUTH") { "subscription" } else { "api-key" });
        mock(&folder, version).args([&auth, "--set=script.items=1", "--out"]).arg(folder.join("mock")).exits(0);
        let first = |run: &str| trials(&folder.join(run)).remove(0).calls.remove(0).request.unwrap();
        let hashes = |run: &str| Vec::from_iter(first(run).added.iter().map(|block| block.hash));
        assert_eq!((hashes("mock"), first("mock").markers), (hashes("run"), first("run").markers), "{case}");
    }
}

#[test]
fn requests_are_those_that_the_cli_sends_to_the_api_itself_or_to_the_same_relay() {
    std::thread::scope(|cases| {
        for version in [NEW, OLD] {
            cases.spawn(move || compare(version, "ANTHROPIC_API_KEY", "sk-ant-api03-", true));
            cases.spawn(move || compare(version, "CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-", true));
        }
        compare(OLD, "ANTHROPIC_API_KEY", "sk-ant-api03-", false);
        compare(NEW, "ANTHROPIC_API_KEY", "", false);
    });
}

#[test]
fn a_scripted_trial_calls_nothing_but_its_gateway() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let keys = format!("prompt = 'Go.'\nenv.HTTPS_PROXY = 'http://{}'\n[script]", proxy.local_addr().unwrap());
    let folder = Folder::with_scenario(&format!("{keys}\n[variants.key]\n[variants.plan]\nauth = 'subscription'"));
    for version in [NEW, OLD] {
        mock(&folder, version).exits(0);
    }
    assert_eq!(proxy.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

fn models(trial: &Trial) -> Vec<&str> {
    trial.calls.iter().map(|call| call.model.as_str()).collect()
}

#[test]
fn the_model_variables_of_settings_files_take_effect() {
    let (haiku, opus) = ("claude-haiku-4-5", "claude-opus-4-6");
    let program = "'$AGENTFARE_CLAUDE -p Go. --permission-mode=dontAsk";
    let folder = Folder::with_scenario(&format!(
        "prompt = 'Go.'\nsubagents = 'foreground'\n[script]\n[variants.all]\n\
         [variants.project]\nsetting_sources = ['project']\n\
         [variants.own]\nenv.CLAUDE_CODE_SUBAGENT_MODEL = '{opus}'\n\
         [variants.program]\ncommand = {program} --setting-sources=local --model={opus}'"
    ));
    let env = json!({"ANTHROPIC_MODEL": opus, "CLAUDE_CODE_SUBAGENT_MODEL": haiku});
    folder.write("workspace/.claude/settings.json", json!({"env": env}).to_string());
    folder.write("workspace/.claude/settings.local.json", json!({"env": {"ANTHROPIC_MODEL": MODEL}}).to_string());
    mock(&folder, NEW).arg("--out").arg(folder.join("run")).exits(0);
    let trials = trials(&folder.join("run"));
    let found: Vec<_> = trials.iter().map(models).collect();
    assert_eq!(found, [[MODEL, haiku, MODEL], [opus, haiku, opus], [MODEL, opus, MODEL], [opus, opus, opus]]);

    let upstream = Upstream::start(|_| says("Done."));
    folder.write("home/.claude/settings.json", json!({"env": {"ANTHROPIC_MODEL": haiku}}).to_string());
    let mut record = upstream.record(&folder.join("own"));
    record
        .env("HOME", folder.join("home"))
        .current_dir(&folder)
        .arg("--")
        .arg(claude(NEW))
        .args(["-p", "Go."])
        .exits(0);
    assert_eq!(upstream.calls()[0].body["model"], haiku);
}

fn replay(scenario: &Path, recording: &Path) -> crate::support::Ran {
    agentfare().arg("run").arg(scenario).args(["--backend=replay", "--format=json", "--from"]).arg(recording).exits(0)
}

#[test]
fn the_agents_of_a_workflow_are_subagents_and_a_solo_variant_has_no_workflow() {
    let script = "export const meta = {name: 'parts', description: 'parts'}\nreturn await parallel([1,2,3].map(n => () => agent('Part ' + n)))";
    let upstream = Upstream::start(move |asked| match asked.turn() {
        0 if asked.offers("Workflow") && !asked.is_subagent() => {
            Reply::Says(vec![call("Workflow", json!({"script": script}))])
        }
        _ => says("Done."),
    });
    let variants = "[variants.team]\n[variants.solo]\nsubagents = 'none'";
    let folder =
        Folder::with_scenario(&format!("prompt = 'Go.'\nmodel = '{MODEL}'\nallowed_tools = ['Workflow']\n{variants}"));
    assert_eq!(upstream.live(&folder, NEW, &folder.join("run")).exits(0).column("subagents"), json!([3, 0]));
    let team = trials(&folder.join("run")).remove(0);
    assert!(team.agents[1..].iter().all(|agent| agent.agent_type == "workflow-subagent" && agent.parent == Some(0)));
    assert_eq!(replay(&folder, &folder.join("run")).column("subagents"), json!([3, 0]));
}

#[test]
fn a_full_context_is_compacted_once_and_charged_to_its_agent() {
    let desk = Desk::with(
        "",
        "[script]\nsteps = [{ tool = 'mcp__shelf__look', repeat = 25 }]\n[variants.solo]\nsubagents = 'none'\n[variants.team]\nsubagents = 'foreground'",
    );
    let sets = ["--set=model=claude-haiku-4-5", "--set=mcp.shelf.result_tokens=14000"];
    for version in [NEW, OLD] {
        mock(desk.scenario(), version).args(sets).arg("--out").arg(desk.path(version)).exits(0).says("compacted 1×");
        for (trial, role) in trials(&desk.path(version)).iter().zip([Role::Lead, Role::Fresh]) {
            assert!(trial.calls.iter().all(|call| call.tokens().prompt() <= 200_000));
            let summaries = trial.calls.iter().filter(|call| call.compaction && !call.failed());
            assert_eq!(Vec::from_iter(summaries.map(|call| trial.agents[call.agent].role)), [role]);
            assert!(trial.tools.iter().filter(|tool| tool.fixture).count() == 25 && trial.passed());
        }
    }
    agentfare()
        .arg("run")
        .arg(desk.scenario())
        .args(sets)
        .args(["--backend=replay", "--from"])
        .arg(desk.path(NEW))
        .exits(0);
}

#[test]
fn a_script_that_the_client_left_unfinished_fails_its_trial() {
    let desk = Desk::with(
        "subagents = 'foreground'",
        "max_turns = 2\n[script]\nsteps = [{ tool = 'mcp__shelf__look', repeat = 5 }]",
    );
    mock(desk.scenario(), NEW).exits(1).says("counter finishes its work");
}

#[test]
fn a_cli_that_is_too_old_is_refused_by_name() {
    let folder = Folder::new();
    let old = folder.program("claude", "echo '2.1.263 (Claude Code)'");
    for wanted in ["2.1.263", old.to_str().unwrap()] {
        let ran = agentfare().args(["run", "scenarios/orders", "--backend=mock", "--claude", wanted]).exits(2);
        ran.says("Claude Code 2.1.263").says("the oldest version that works is 2.1.270");
    }
}

#[test]
fn the_clis_own_cap_does_not_depend_on_the_users_prices() {
    let folder = Folder::new();
    let prices =
        folder.write("prices.toml", "[[model]]\nid = 'claude-sonnet-5-5'\ninput = 200\noutput = 1000\ncache_read = 10");
    let ran = mock("scenarios/orders", NEW)
        .args(["--variant=solo", "--set=max_budget_usd=0.05", "--prices"])
        .arg(prices)
        .exits(0);
    assert_eq!(ran.column("api_calls"), json!([3]));
}
