//! `--backend replay` and `replay`, on recordings whose upstream has gone.

use std::process::Command;

use agentfare::trial::{ResultMessage, Trial};
use serde_json::{Value, json};

use crate::desk::{Desk, alone, ask, assemble, race, repeats, shell, trials};
use crate::support::{Exits, NEW, OLD, agentfare};
use crate::upstream::{Asked, Part, Reply, Upstream, call, says, spawn, text};

fn recorded(desk: Desk, version: &str, model: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Desk {
    Upstream::start(model).live(&desk.scenario(), version, &desk.run()).exits(0);
    desk
}

fn replay(desk: &Desk) -> Command {
    let mut command = agentfare();
    command.arg("run").arg(desk.scenario()).args(["--backend=replay", "--format=json", "--from"]).arg(desk.run());
    command
}

/// What a replay must reproduce: the calls with their charges and times, and the results with their running costs.
/// In a `close_race` a subagent can end just as an empty result is printed, whose total docs/live.md does not promise.
fn outcome(trial: &Trial, close_race: bool) -> Value {
    let mut calls: Vec<_> = trial.calls.iter().collect();
    calls.sort_by_key(|call| (&trial.agents[call.agent].spawn, call.sent.order));
    let calls = calls.iter().map(|call| json!([call.sent.ms, call.charges, call.count]).to_string());
    let total = |result: &ResultMessage| result.total_cost_usd.filter(|_| result.turns > 0 || !close_race);
    let results = trial.results.iter().flatten().map(|result| json!([result.turns, total(result), result.text]));
    json!({"results": results.collect::<Value>(), "answer": trial.answer(), "calls": calls.collect::<Value>()})
}

/// Replays four at a time. Returns the turn count of each result.
fn replays_exactly(desk: &Desk, close_race: bool) -> Vec<u32> {
    let outcome = |trial: &Trial| outcome(trial, close_race);
    let (count, out) = (repeats(4), desk.path("replays"));
    replay(desk).args(["--jobs=4", &format!("--trials={count}"), "--out"]).arg(&out).exits(0);
    let (recording, replays) = (trials(&desk.run()).remove(0), trials(&out));
    assert_eq!(replays.len(), count);
    let differing: Vec<_> = replays.iter().map(outcome).filter(|replayed| *replayed != outcome(&recording)).collect();
    assert!(differing.is_empty(), "{} differ:\n{}\n{}", differing.len(), outcome(&recording), differing[0]);
    let totals: Vec<_> = recording.results.iter().flatten().filter_map(|result| result.total_cost_usd).collect();
    let turns = recording.results.iter().flatten().map(|result| result.turns).collect();
    println!("{count} of {count} replays match, with turns {turns:?} and totals {totals:?}");
    turns
}

#[test]
fn subagents_that_finish_within_300_ms_of_each_other_replay_exactly() {
    for version in [NEW, OLD] {
        replays_exactly(&recorded(Desk::new(), version, race(0, &[330, 200, 500, 240])), true);
    }
}

#[test]
fn subagents_that_finish_as_the_leads_turn_ends_replay_exactly() {
    for version in [NEW, OLD] {
        replays_exactly(&recorded(Desk::new(), version, race(20, &[0, 18, 22, 60])), true);
    }
}

#[test]
fn notifications_that_woke_the_lead_together_do_so_again() {
    // The lead's turn does not end before every subagent has, so their notifications are all waiting then.
    let hook = "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'until [ $(ls | wc -l) = 4 ]; do sleep .1; done; sleep .3' }]\n\
        [[hooks.SubagentStop]]\nhooks = [{ type = 'command', command = 'mktemp ended.XXXXXX' }]";
    let desk = recorded(Desk::with("", hook), NEW, race(0, &[100, 0, 50, 0]));
    std::fs::copy(Desk::new().scenario(), desk.scenario()).unwrap();
    assert!(replays_exactly(&desk, false).contains(&0));
}

#[test]
fn a_subagent_that_ended_while_the_lead_was_waking_is_counted_as_late_again() {
    // Three notifications wait when the lead's turn ends. It takes 2 s over each, and the last subagent ends meanwhile.
    let hooks = "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'mkdir rested && sleep 1; true' }]\n\
        [[hooks.UserPromptSubmit]]\nhooks = [{ type = 'command', command = 'test -e rested && sleep 2; true' }]";
    let desk = recorded(Desk::with("", hooks), NEW, race(0, &[0, 0, 0, 4200]));
    let recording = trials(&desk.run()).remove(0);
    let turn_end = &recording.results.as_ref().unwrap()[0];
    let wake_up = recording.calls.iter().find(|call| call.agent == turn_end.agent && call.sent > turn_end.at).unwrap();
    let ends: Vec<_> = recording.notices.iter().map(|notice| notice.at).collect();
    assert!(
        ends[2] < turn_end.at && turn_end.at < ends[3] && ends[3] < wake_up.sent,
        "the race did not happen: subagents ended at {ends:?}, the turn at {:?}, and the lead woke at {:?}",
        turn_end.at,
        wake_up.sent
    );
    std::fs::copy(Desk::new().scenario(), desk.scenario()).unwrap();
    replays_exactly(&desk, false);
}

#[test]
fn spawns_that_raced_for_a_place_under_a_cap_come_back_as_they_did() {
    let desk = recorded(Desk::with("max_concurrent = 1", ""), NEW, |asked| match asked.turn() {
        _ if asked.is_subagent() => Reply::Says(vec![Part::WaitMs(30), text("Twelve.")]),
        0 => Reply::Says(
            (0..8).flat_map(|shelf| [spawn("counter", &format!("Shelf {shelf}.")), Part::WaitMs(40)]).collect(),
        ),
        turn => says(format!("Turn {turn}.")),
    });
    replays_exactly(&desk, true);
}

#[test]
fn tools_really_run_in_the_replays_own_folder() {
    let desk = recorded(Desk::new(), NEW, |asked| {
        let sent = asked.body["messages"].to_string();
        let folder = sent.rsplit("<here>").next().unwrap().split("</here>").next().unwrap();
        match asked.turn() {
            0 => Reply::Says(vec![call("Bash", json!({"command": "echo \"<here>$PWD</here>\""}))]),
            1 => Reply::Says(vec![call("Bash", json!({"command": format!("ls {folder} && bash -c 'ls $SHUT'")}))]),
            _ => says("Done."),
        }
    });
    assert!(serde_json::to_string(&trials(&desk.run())[0]).unwrap().contains("${agentfare:workspace}"));
    assert_eq!(trials(&desk.run())[0].tools[1].outcome, Some(agentfare::internals::Outcome::Done));
    replay(&desk).exits(0);
    replay(&desk).arg("--set=env.SHUT=missing").exits(1).says("expected: its result").says("arrived:  an error");
}

#[test]
fn a_miss_shows_both_sides_and_never_reaches_an_upstream() {
    let (desk, upstream) = (Desk::new(), Upstream::start(alone));
    upstream.live(&desk.scenario(), NEW, &desk.run()).exits(0);
    let asked = upstream.asked().len();
    let mut changed = replay(&desk);
    changed.env("ANTHROPIC_BASE_URL", &upstream.url).env("ANTHROPIC_API_KEY", crate::upstream::KEY);
    let ran = changed.arg("--set=later_turns=1").exits(1);
    ran.says("expected: nothing more").says("arrived:  turn 3, with a prompt");
    assert_eq!(upstream.asked().len(), asked);
}

#[test]
fn a_command_is_replayed_and_one_that_asks_for_more_or_less_is_a_miss() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|asked| says(format!("Answer {}.", asked.number))));
    upstream.record(&desk.run()).args(shell(&format!("{}; {}", ask("One."), ask("Two.")))).exits(0);
    drop(upstream);
    let replay = |prompts: &[&str], code| {
        let line: String = prompts.iter().map(|prompt| ask(prompt) + "; ").collect();
        agentfare().arg("replay").arg(desk.run()).args(shell(&format!("{line}exit 5"))).exits(code)
    };
    let swapped = replay(&["Two.", "One."], 5).stdout;
    assert!(swapped.find("Answer 1.").unwrap() < swapped.find("Answer 0.").unwrap());
    replay(&["One."], 1).says("too soon");
    replay(&["One.", "Two.", "Three."], 1).says("is not in the recording");
    replay(&["One.", "Another question, and a much longer one."], 5).says("1 of 2 requests differ from the recorded");
}

#[test]
fn a_changed_prompt_gets_no_recorded_tool_call_in_the_users_folder() {
    let upstream = Upstream::start(|asked| match asked.turn() {
        0 => Reply::Says(vec![call("Bash", json!({"command": "echo recorded > notes.txt"}))]),
        _ => says("Done."),
    });
    let (desk, cli) = (Desk::new(), crate::support::claude(NEW));
    let run = |command: &mut Command, prompt: &str, code| {
        std::fs::write(desk.path("notes.txt"), "newer\n").unwrap();
        command.env("HOME", desk.path("home")).current_dir(desk.path("")).arg("--").arg(&cli);
        command
            .args(["-p", prompt, "--model=claude-sonnet-4-6", "--permission-mode=dontAsk", "--allowedTools=Bash"])
            .exits(code);
        std::fs::read_to_string(desk.path("notes.txt")).unwrap()
    };
    assert_eq!(run(&mut upstream.record(&desk.run()), "Write the notes.", 0), "recorded\n");
    assert_eq!(run(agentfare().arg("replay").arg(desk.run()), "What time is it?", 1), "newer\n");
    assert_eq!(run(agentfare().arg("replay").arg(desk.run()), "Write the notes.", 0), "recorded\n");
    let asked_for = run(agentfare().args(["replay", "--allow-changed-prompts"]).arg(desk.run()), "Write notes.", 0);
    assert_eq!(asked_for, "recorded\n");
}

#[test]
fn a_client_assembles_the_same_message_from_any_kind_of_block() {
    let early =
        json!({"type": "tool_use", "id": "toolu_0", "name": "early", "input": {"a": 1}, "caller": {"type": "code"}});
    let blocks = [
        (
            json!({"type": "thinking", "thinking": ""}),
            json!([
                {"type": "thinking_delta", "thinking": "想"}, {"type": "thinking_delta", "thinking": "一想"},
                {"type": "signature_delta", "signature": "c2ln"},
            ]),
        ),
        (json!({"type": "redacted_thinking", "data": "b3BhcXVl"}), json!([])),
        (
            json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}),
            json!([
                {"type": "input_json_delta", "partial_json": "{\"query\":"}, {"type": "input_json_delta", "partial_json": "\"x\"}"},
            ]),
        ),
        (
            json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [{"title": "X"}]}),
            json!([]),
        ),
        (
            json!({"type": "text", "text": ""}),
            json!([
                {"type": "citations_delta", "citation": {"cited_text": "x"}}, {"type": "text_delta", "text": "Line\n\ndata: x"},
            ]),
        ),
        (json!({"type": "hologram", "frames": ""}), json!([{"type": "hologram_delta", "frames": "123"}])),
    ];
    let message =
        json!({"id": "msg_1", "model": crate::upstream::MODEL, "content": [early], "usage": {"input_tokens": 9}});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, deltas)) in (1..).zip(blocks) {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        let deltas = deltas.as_array().unwrap().iter();
        events.extend(deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();

    let (desk, upstream) = (Desk::new(), Upstream::start(move |_| Reply::Verbatim(stream.clone())));
    let original = assemble(&upstream.record(&desk.run()).args(shell(&ask("Go."))).exits(0).stdout);
    assert_eq!(original["content"].as_array().unwrap().len(), 7);
    assert_eq!(assemble(&agentfare().arg("replay").arg(desk.run()).args(shell(&ask("Go."))).exits(0).stdout), original);
}
