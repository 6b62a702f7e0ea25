//! Real API traffic, sent through `record` and asked for again from `replay`.

use agentfare::trial::{Count, Role, Trial};
use serde_json::{Value, json};

use crate::desk::{Desk, assemble, post, question, shell, trials};
use crate::sample;
use crate::support::{Exits, agentfare};
use crate::upstream::{Reply, Upstream};

/// The calls of a sample. A lone stream is given a request.
fn calls(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(sample(name)).unwrap();
    match name.ends_with(".sse") {
        true => vec![json!({"path": "/v1/messages", "request": question("Go.", true), "response": text})],
        false => text.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
    }
}

/// Records a sample, checks that it passes unchanged and comes back the same, and returns the recording.
fn through(name: &str) -> Trial {
    let (desk, calls) = (Desk::new(), calls(name));
    let responses: Vec<_> = calls.iter().map(|call| call["response"].as_str().unwrap().to_owned()).collect();
    let mut line = String::from("set -e\n");
    for (number, call) in calls.iter().enumerate() {
        std::fs::write(desk.path(&format!("{number}.json")), call["request"].to_string()).unwrap();
        let agent = call["agent_id"].as_str().map(|id| format!("-H 'x-claude-code-agent-id: {id}'"));
        let post = post(call["path"].as_str().unwrap(), &format!("@{number}.json"));
        line += &format!("{post} {} -f -o {number}.out\n", agent.unwrap_or_default());
    }
    let take = |number: usize| {
        let path = desk.path(&format!("{number}.out"));
        std::fs::read_to_string(&path).and_then(|text| std::fs::remove_file(path).map(|()| text)).unwrap()
    };
    let sent = responses.clone();
    let upstream = Upstream::start(move |asked| Reply::Verbatim(sent[asked.number].clone()));
    upstream.record(&desk.run()).current_dir(desk.path("")).args(shell(&line)).exits(0);
    assert!((0..calls.len()).map(take).eq(responses.iter().cloned()), "{name} was changed on its way");
    drop(upstream);

    let replayed = desk.path("replayed");
    let mut replay = agentfare();
    replay.current_dir(desk.path("")).arg("replay").arg(desk.run()).arg("--out").arg(&replayed).args(shell(&line));
    replay.exits(0);
    for (number, response) in responses.iter().enumerate() {
        assert_eq!(assemble(&take(number)), assemble(response), "call {number} of {name}");
    }
    let (recording, replayed) = (trials(&desk.run()).remove(0), trials(&replayed).remove(0));
    assert!(recording.calls.iter().all(|call| call.count == Count::Measured), "{name}");
    assert!(recording.calls.iter().map(|call| &call.charges).eq(replayed.calls.iter().map(|call| &call.charges)));
    recording
}

#[test]
fn every_sample_passes_through_record_and_comes_back_from_replay() {
    for folder in ["api", "sse"] {
        let names: Vec<_> = std::fs::read_dir(sample(folder)).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert!(!names.is_empty());
        names.iter().for_each(|name| drop(through(&format!("{folder}/{}", name.display()))));
    }
}

#[test]
fn cache_writes_and_reads_are_those_of_the_api() {
    let cached = |name: &str| -> Vec<_> {
        let tokens = through(name).calls.into_iter().map(|call| call.tokens());
        tokens.map(|tokens| (tokens.cache_write(), tokens.cache_write_1h, tokens.cache_read)).collect()
    };
    assert_eq!(cached("api/cache-automatic-1h.jsonl"), [(9699, 9362, 0), (0, 0, 9699)]);
    assert_eq!(cached("api/cache-mid-conversation-system.jsonl"), [(1590, 0, 0), (0, 0, 1590)]);
    assert_eq!(cached("api/cache-tool-loop.jsonl"), [(5169, 0, 0), (101, 0, 5169), (99, 0, 5270)]);
}

#[test]
fn counting_tokens_is_no_call() {
    let trial = through("api/count-tokens.jsonl");
    let tokens = trial.calls[0].tokens();
    assert_eq!((trial.calls.len(), trial.token_counts[0].1, tokens.input, tokens.prompt()), (1, 1114, 3, 1114));
}

#[test]
fn iterations_outside_the_top_level_usage_are_billed() {
    let advised = through("api/usage-iterations-advisor.jsonl").calls.remove(0);
    let of = |model: &str| {
        let charges = advised.charges.iter().filter(|charge| charge.model == model);
        charges.fold((0, 0), |(input, output), charge| (input + charge.tokens.input, output + charge.tokens.output))
    };
    assert_eq!((of("claude-sonnet-5"), of("claude-opus-4-8")), ((2411, 145), (2543, 18)));
    let compacted = through("api/usage-iterations-compaction.jsonl").calls[0].tokens();
    assert_eq!((compacted.input, compacted.output, compacted.cache_read), (281, 91, 55096));
}

#[test]
fn odd_streams_give_their_usage() {
    for (name, usage) in [("cut-by-max-tokens", (450, 124)), ("refusal", (28, 106)), ("tool-use", (377, 65))] {
        let tokens = through(&format!("sse/{name}.sse")).calls[0].tokens();
        assert_eq!((tokens.input, tokens.output), usage, "{name}");
    }
}

#[test]
fn calls_go_to_their_agents_with_or_without_the_agent_header() {
    use Role::{Fresh, Lead, Side};
    for name in ["api/claude-code-2.1.113.jsonl", "api/claude-code-2.1.233.jsonl"] {
        let trial = through(name);
        let roles: Vec<_> = trial.calls.iter().map(|call| trial.agents[call.agent].role).collect();
        assert_eq!(roles, [Side, Lead, Fresh, Fresh, Lead, Lead], "{name}");
        assert_eq!((trial.agents.len(), trial.agents[2].parent, trial.agents[2].background), (3, Some(1), Some(false)));
    }
}
