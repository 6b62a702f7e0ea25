//! `--backend live` and `record`, against a stand-in upstream.

use std::sync::atomic::{AtomicUsize, Ordering};

use agentfare::trial::{Count, Run};
use serde_json::json;

use crate::desk::{Desk, alone, ask, post, question, shell, trials};
use crate::support::{Exits, NEW, agentfare};
use crate::upstream::{KEY, Part, Reply, Upstream, call, record, says, spawn, text};

#[test]
fn a_row_costs_what_the_upstream_bills_through_limits_overloads_and_a_cut_stream() {
    let (desk, calls) = (Desk::new(), AtomicUsize::new(0));
    let upstream = Upstream::start(move |asked| match calls.fetch_add(1, Ordering::Relaxed) {
        0 => Reply::Error(429),
        1 => Reply::Says(vec![spawn("counter", "Count one.")]),
        2 => Reply::Error(529),
        3 => Reply::Says(vec![Part::Cut]),
        _ if asked.is_subagent() => alone(asked),
        _ => says("Twelve."),
    });
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).arg("--set=subagents=foreground").exits(0);
    ran.says("under a budget of $1");
    assert_eq!(ran.column("cost_usd"), json!([upstream.bill()]));
    assert_eq!(ran.column("api_calls"), json!([upstream.calls().len()]));
    assert_eq!(ran.column("cost_bound"), json!(["at_least"]), "nobody knows what a cut stream went on to write");
    let recorded = &trials(&desk.run())[0];
    assert_eq!(recorded.calls.iter().filter(|call| call.failed()).count(), 3);

    drop(upstream);
    let mut replay = agentfare();
    replay.arg("run").arg(desk.scenario()).args(["--backend=replay", "--set=subagents=foreground", "--format=json"]);
    let replayed = replay.arg("--from").arg(desk.run()).exits(0);
    for field in ["cost_usd", "results", "api_calls", "time_s"] {
        assert_eq!(replayed.column(field), ran.column(field), "{field}");
    }
}

#[test]
fn the_real_key_is_in_no_file_no_output_and_no_environment() {
    let desk = Desk::with(r#"pass_env = ["COPY_OF_KEY"]"#, "");
    let upstream = Upstream::start(|asked| match asked.turn() {
        0 => Reply::Says(vec![text(format!("Your key is {KEY}.")), call("Bash", json!({"command": "env"}))]),
        _ => says(format!("I repeat: {KEY}")),
    });
    let mut live = upstream.live(&desk.scenario(), NEW, &desk.run());
    let live = live.env("COPY_OF_KEY", KEY).arg("--keep-requests").arg("--keep-logs").arg(desk.path("logs")).exits(0);
    let sent = upstream.calls().pop().unwrap().body.to_string();
    assert!(sent.contains("AGENTFARE_VARIANT="), "the tool has printed the client's environment");
    assert!(!sent.contains("COPY_OF_KEY"));

    let line = format!("env; {}", ask("Hello."));
    let recorded = upstream.record(&desk.path("own")).env("ALIAS", format!("Bearer {KEY}")).args(shell(&line)).exits(0);
    recorded.says("ANTHROPIC_API_KEY=agentfare-").says("Your key is [credential]");

    let files = walkdir::WalkDir::new(desk.path("")).into_iter().map(Result::unwrap);
    let files = files.filter(|entry| entry.file_type().is_file());
    let stored: Vec<_> = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(stored.iter().any(|text| text.contains("I repeat")));
    for text in stored.iter().chain([&sent, &live.stdout, &live.stderr, &recorded.stdout, &recorded.stderr]) {
        assert!(!text.contains(KEY) && !text.contains("org-of-the-key"), "{text}");
    }
}

#[test]
fn only_what_is_metered_or_free_reaches_the_upstream() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Verbatim("{}".to_owned())));
    let paths = [
        "/model/x/invoke",
        "/v1/projects/p/models/m:rawPredict",
        "/v1/sessions",
        "/v1/sessions/s/messages",
        "/v1/files/../sessions",
    ];
    let mut lines: Vec<_> =
        paths.iter().map(|path| post(path, &question("Go.", false).to_string()) + " --path-as-is").collect();
    lines.push(post("/v1/models", "") + " -G");
    let ran = upstream.record(&desk.run()).args(shell(&format!("exec > /dev/null\n{}", lines.join("\n")))).exits(0);
    ran.says("POST /v1/sessions was refused");
    assert_eq!(Vec::from_iter(upstream.asked().iter().map(|asked| asked.target.as_str())), ["/v1/models"]);
}

#[test]
fn no_provider_switch_reaches_a_client_and_no_proxy_keeps_the_users_hosts() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    let switches =
        ["CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_A_LATER_CLOUD", "ANTHROPIC_LATER_API_KEY"];
    let mut record = upstream.record(&desk.run());
    record
        .envs(switches.map(|name| (name, "1")))
        .env("CLAUDE_CODE_USE_POWERSHELL_TOOL", "1")
        .env("NO_PROXY", "wiki.test");
    let ran = record.args(shell("env")).exits(0);
    ran.says("CLAUDE_CODE_USE_POWERSHELL_TOOL=1")
        .says("\nNO_PROXY=wiki.test,127.0.0.1\n")
        .says("no_proxy=wiki.test,127.0.0.1\n");
    for name in switches {
        assert!(!ran.stdout.contains(name), "{name}");
        upstream.live(&desk.scenario(), NEW, &desk.path("live")).arg(format!("--set=env.{name}=1")).exits(2).says(name);
    }
    let mut replay = agentfare();
    replay.env("no_proxy", "*").arg("replay").arg(desk.run()).args(shell("echo \"[$NO_PROXY]\"")).exits(0).says("[*]");
}

#[test]
fn a_run_stores_no_value_of_a_variable() {
    let line = format!("{}; echo $SET $PASSED $PIN >&2; exit 1", ask("Go."));
    let keys = "env = { SET = 'set-in-the-file', PIN = 'q7z' }\npass_env = ['PASSED']";
    let folder = crate::support::Folder::with_scenario(&format!("command = '''{line}'''\n{keys}"));
    let upstream = Upstream::start(|_| says("I saw xpassed-from-outside."));
    let ran = upstream.live(&folder, NEW, &folder.join("run")).env("PASSED", "passed-from-outside").exits(3);
    ran.says("the command failed").says("${agentfare:env:SET} ${agentfare:env:PASSED}");
    let stored = std::fs::read_to_string(folder.join("run/trials/0001.json")).unwrap();
    assert!(stored.contains("I saw x"));
    for value in ["set-in-the-file", "passed-from-outside", "q7z"] {
        assert!(!stored.contains(value), "{value} is in {stored}");
    }
}

#[test]
fn a_refusal_before_any_output_costs_nothing() {
    let message = json!({"model": "claude-sonnet-4-6", "content": [], "stop_reason": "refusal", "usage": {"input_tokens": 9000, "output_tokens": 0}});
    let (desk, upstream) = (Desk::new(), Upstream::start(move |_| Reply::Verbatim(message.to_string())));
    upstream.record(&desk.run()).args(shell(&ask("Go."))).exits(0).says("Spent $0.0000");
}

#[test]
fn a_recorded_time_leaves_out_the_waits_for_the_user() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Yes.")));
    let round = json!({"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [
        {"role": "user", "content": "One."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Done."}]},
    ]});
    let typed = " -A 'claude-cli/2.1.358 (external, cli)'";
    let allowed =
        post("/v1/messages", &round.to_string()) + typed + " -H 'x-claude-code-prev-tool-durations: Bash=500'";
    let line = format!("sleep 1.1; {}{typed}; sleep 1.6; {allowed}; sleep 1.1; {}{typed}", ask("One."), ask("Two."));
    upstream.record(&desk.run()).args(shell(&line)).exits(0);
    let trial = trials(&desk.run()).remove(0);
    let in_calls: u64 = trial.calls.iter().map(|call| call.ended.unwrap().ms - call.sent.ms).sum();
    assert_eq!(trial.duration_ms.unwrap() - trial.idle_ms, in_calls + 500);
}

#[test]
fn blocking_work_of_one_trial_does_not_lengthen_another() {
    // Opening a pipe for writing blocks until it is read, so `blocked` cannot open its log until the test lets it.
    let scenario = format!("[variants.timed]\ncommand = '''{}'''\n[variants.blocked]\ncommand = 'true'", ask("Go."));
    let (folder, upstream) = (crate::support::Folder::with_scenario(&scenario), Upstream::start(|_| says("Yes.")));
    let pipe = folder.join("logs/blocked-1/stream.jsonl");
    std::fs::create_dir_all(pipe.parent().unwrap()).unwrap();
    std::process::Command::new("mkfifo").arg(&pipe).exits(0);
    let mut live = upstream.live(&folder, NEW, &folder.join("run"));
    let child = crate::faults::start(live.arg("--jobs=2").arg("--keep-logs").arg(folder.join("logs")));
    upstream.wait_for_calls(1);
    std::fs::read(pipe).unwrap();
    assert_eq!(crate::faults::ended(child).exited(0).column("api_calls"), json!([1, 0]));
}

#[test]
fn a_missing_model_stops_the_run_before_any_trial() {
    let (desk, upstream) = (Desk::with("", r#"model = "haiku""#), Upstream::start(alone));
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).exits(2);
    ran.says("cannot use claude-haiku-5-5, which the alias `haiku` stands for");
    ran.says("ANTHROPIC_DEFAULT_HAIKU_MODEL").says("inherit");
    assert!(upstream.calls().is_empty());

    let way_out = "--set=env.ANTHROPIC_DEFAULT_HAIKU_MODEL=claude-sonnet-4-6";
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).arg(way_out).exits(0);
    assert_eq!(ran.column("cost_usd"), json!([upstream.bill()]), "the check is part of no row");
    assert_eq!(Run::open(&desk.run()).unwrap().provenance.preflight.len(), 1);
}

#[test]
fn a_model_without_a_price_is_never_called() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    let mut live = upstream.live(&desk.scenario(), NEW, &desk.run());
    live.arg("--set=model=claude-novel-9").exits(2).says("claude-novel-9 has no price");
    let line = ask("Hello.").replace("sonnet-4-6", "novel-9");
    upstream.record(&desk.path("own")).args(shell(&line)).exits(3).says("claude-novel-9 has no price");
    assert!(upstream.asked().is_empty());
}

#[test]
fn variants_take_turns_and_one_that_never_delegated_is_flagged() {
    let variants = "[variants.solo]\nsubagents = 'none'\n[variants.team]\nsubagents = 'background'";
    let (desk, upstream) = (Desk::with("", variants), Upstream::start(|_| says("Twelve.")));
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).arg("--trials=2").exits(0);
    let could_delegate: Vec<_> = upstream.calls().iter().map(|asked| asked.offers("Agent")).collect();
    assert_eq!(could_delegate, [false, true, true, false]);
    let flagged = |row: usize| ran.column("notes")[row].to_string().contains("never delegated");
    assert!(!flagged(0) && flagged(1));
    assert!(trials(&desk.run()).iter().all(|trial| trial.warm == Some(false)));
}

#[test]
fn each_kind_of_credential_is_swapped_for_a_stand_in_of_its_kind() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Twelve.")));
    for variable in ["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"] {
        let mut live = upstream.live(&desk.scenario(), NEW, &desk.path(variable));
        live.env_remove("ANTHROPIC_API_KEY").env(variable, KEY).exits(0).says(variable);
        let headers = upstream.calls().pop().unwrap().headers;
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        assert!(!headers.contains_key("x-api-key"));
        assert_eq!(headers["anthropic-beta"].to_str().unwrap().contains("oauth"), variable.contains("OAUTH"));
    }
    let live = || upstream.live(&desk.scenario(), NEW, &desk.run());
    live().env_remove("ANTHROPIC_API_KEY").exits(2).says("needs a credential");
    live().env("ANTHROPIC_API_KEY", "sk-another-key").exits(3).says("does not accept ANTHROPIC_API_KEY");
}

#[test]
fn bytes_pass_unchanged_under_a_path_prefix_and_only_for_the_trials_client() {
    const STREAM: &str = ": hello\r\nevent: ping\r\ndata:  {\"type\" : \"ping\"}  \r\n\r\n";
    let upstream = Upstream::start(|asked| match asked.number {
        0 => Reply::Verbatim(STREAM.to_owned()),
        1 => Reply::Verbatim(r#"{"input_tokens" : 7}"#.to_owned()),
        _ => Reply::Error(429),
    });
    let (desk, body) = (Desk::new(), format!(" {:#}", question("你好", true)));
    let lines = [
        post("/v1/messages?beta=true", &body),
        post("/v1/messages/count_tokens", &body),
        ask("Again.") + " -i",
        post("/v1/messages/batches", "{}"),
        format!("ANTHROPIC_API_KEY=other; {}; exit 7", ask("Let me in.")),
    ];
    let ran = record(&format!("{}/relay/", upstream.url), &desk.run()).args(shell(&lines.join("\n"))).exits(7);
    assert!(ran.stdout.starts_with(&format!(r#"{STREAM}{{"input_tokens" : 7}}HTTP/1.1 429"#)), "{}", ran.stdout);
    ran.says("retry-after: 0").says("the budget cannot count").says("use the stand-in credential");
    let asked = upstream.asked();
    let targets: Vec<_> = asked.iter().map(|asked| asked.target.as_str()).collect();
    assert_eq!(targets, ["/relay/v1/messages?beta=true", "/relay/v1/messages/count_tokens", "/relay/v1/messages"]);
    assert_eq!(asked[0].bytes, body);
}

#[test]
fn a_stream_is_passed_on_before_it_ends() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![text("Early."), Part::Hang])));
    let line = format!("mkfifo pipe; {} > pipe & grep -m1 Early pipe", ask("Hello."));
    upstream.record(&desk.run()).current_dir(desk.path("")).args(shell(&line)).exits(0).says("Early.");
    assert_eq!(trials(&desk.run())[0].calls[0].count, Count::AtLeast);
}

#[test]
fn report_reads_a_recorded_command_and_leaves_unknown_what_was_not_seen() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Hello.")));
    let line = format!("{}; {}", ask("One."), post("/v1/messages", &question("Two.", false).to_string()));
    upstream.record(&desk.run()).args(shell(&line)).exits(0);
    let report = agentfare().arg("report").arg(desk.run()).arg("--format=json").exits(0);
    assert_eq!(report.column("cost_usd"), json!([upstream.bill()]));
    assert_eq!((report.column("api_calls"), report.column("results")), (json!([2]), json!([null])));
    upstream.record(&desk.run()).args(shell(&line)).exits(2).says("never overwritten");
}
