//! Tests of the lead's responses, with hand-built requests in place of a client.

use std::path::Path;

use super::*;
use crate::api::{BlockKind, Fact, Outcome, Size};
use crate::model::{Compiler, ToolUse};
use crate::scenario::Document;
use crate::trial::{AgentNames, Call};

fn block(kind: BlockKind, label: &str, facts: impl IntoIterator<Item = Fact>) -> Block {
    let facts = facts.into_iter().collect();
    Block { kind, label: label.into(), exact: 0, hash: 0, size: Size::default(), opens: false, facts }
}

/// Returns the tools of each response up to the answer, and the number of shortfalls. `outcome` receives the number of
/// earlier calls.
fn responses(script: &str, tools: &[&str], outcome: impl Fn(usize) -> Outcome) -> (Vec<String>, usize) {
    let text = format!("prompt = 'Go.'\n[script]\n{script}");
    let scenario = Document::of_text("test", Path::new("/none"), &text).parse().unwrap().resolve(&[]).unwrap();
    let variant = &scenario.variants[0];
    let workload = Compiler::default().compile(&variant.settings, variant.script().unwrap());
    let mut policy = Policy::new(&variant.settings, workload.into());
    let mut trial = Trial { ending: Ending::Completed, ..Trial::default() };
    AgentNames::default().add_root(&mut trial, Role::Lead, 0);
    trial.calls.push(Call { model: "claude-sonnet-5-5".into(), ..Call::default() });
    let mut sent: Vec<_> = tools.iter().map(|tool| block(BlockKind::Tool, tool, [])).collect();
    let (mut responses, mut count) = (Vec::new(), 0..);
    loop {
        policy.read(&trial, 0, &sent);
        let Draft::Calls(calls, _) = policy.decide(&trial, 0) else {
            return (responses, policy.shortfalls(&trial).len());
        };
        responses.push(Vec::from_iter(calls.iter().map(|call| call.name.as_str())).join(" "));
        let result = |(call, place): (&ToolUse, usize)| {
            let outcome = outcome(place);
            let cap = (outcome == Outcome::Capped).then_some(Fact::Cap { places: 1 });
            block(BlockKind::ToolResult, "", cap.into_iter().chain([Fact::Returned { id: call.id.clone(), outcome }]))
        };
        sent = calls.iter().zip(&mut count).map(result).collect();
    }
}

const THREE: &str = "items = 3\nsteps = [{ tool = 'Read' }, { tool = 'Edit' }]\nafter = [{ tool = 'Bash' }]";
const ALONE: [&str; 3] = ["Read", "Edit", "Bash"];
const DELEGATING: [&str; 4] = ["Read", "Edit", "Bash", AGENT_TOOL];

#[test]
fn alone_it_takes_a_few_items_side_by_side_unless_they_are_sequential() {
    let script = format!("{THREE}\ncalls_per_response = 2");
    assert_eq!(responses(&script, &ALONE, |_| Outcome::Done).0, ["Read Read", "Edit Edit", "Read", "Edit", "Bash"]);
    let (sequential, _) = responses(&format!("{script}\norder = 'sequential'"), &ALONE, |_| Outcome::Done);
    assert_eq!(sequential, ["Read", "Edit", "Read", "Edit", "Read", "Edit", "Bash"]);
}

#[test]
fn it_delegates_a_group_at_once_and_then_reads_its_share_again() {
    let (calls, _) =
        responses(&format!("{THREE}\nreread_share = 0.7\ncalls_per_response = 1"), &DELEGATING, |_| Outcome::Done);
    assert_eq!(calls, ["Agent Agent Agent", "Read", "Read", "Bash"]);
}

#[test]
fn spawns_past_the_cap_are_sent_again_as_places_come_free() {
    let capped = |place| if matches!(place, 1 | 2) { Outcome::Capped } else { Outcome::Done };
    assert_eq!(responses(THREE, &DELEGATING, capped).0, ["Agent Agent Agent", "Agent", "Agent", "Bash"]);
}

#[test]
fn an_item_that_fails_twice_is_done_by_the_lead() {
    let failing = |place| if matches!(place, 0 | 3) { Outcome::Failed } else { Outcome::Done };
    assert_eq!(responses(THREE, &DELEGATING, failing).0, ["Agent Agent Agent", "Agent", "Read", "Edit", "Bash"]);
}

#[test]
fn a_step_whose_tool_is_missing_or_refused_is_a_shortfall() {
    assert_eq!(responses(THREE, &ALONE, |_| Outcome::Done).1, 0);
    assert_eq!(responses(THREE, &ALONE[..2], |_| Outcome::Done).1, 1);
    assert_eq!(responses(THREE, &ALONE, |place| if place == 0 { Outcome::Refused } else { Outcome::Done }).1, 1);
}
