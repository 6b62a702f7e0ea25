//! The ordering rules, on recordings in which the gateway saw another order than the one that the client acted in.

use serde_json::json;

use super::ReplayEvent::{self, Dequeue, End, Pause, Refusal, Request, Resume, Usage};
use super::recorded_order;
use crate::api::{AGENT_TOOL, Block, BlockKind, Charge, Fact, Outcome, Size, Tokens};
use crate::trial::{
    self, Agent, Call, Moment, Response, ResponseBlock, ResultMessage, Role, SubagentEnd, ToolCall, Trial,
};

const LEAD: usize = 0;

/// Builds a trial in the order in which the gateway sees it.
struct Recording {
    trial: Trial,
    order: u32,
}

impl Recording {
    fn new() -> Self {
        let lead = Agent { role: Role::Lead, ..Agent::default() };
        Self { trial: Trial { agents: vec![lead], ..Trial::default() }, order: 0 }
    }

    fn next_moment(&mut self) -> Moment {
        self.order += 1;
        Moment { ms: 0, order: self.order }
    }

    fn request(&mut self, agent: usize, facts: &[Fact]) -> usize {
        let block = Block {
            kind: BlockKind::Context,
            label: "".into(),
            exact: 0,
            hash: 0,
            size: Size::of(""),
            opens: true,
            facts: facts.iter().cloned().collect(),
        };
        let request = Some(trial::Request { added: vec![block], ..trial::Request::default() });
        let response = Some(Box::new(Response { status: 200, ..Response::default() }));
        let sent = self.next_moment();
        self.trial.calls.push(Call { agent, sent, request, response, ..Call::default() });
        self.trial.calls.len() - 1
    }

    fn end(&mut self, call: usize, output: u64) {
        self.trial.calls[call].ended = Some(self.next_moment());
        self.trial.calls[call].charges.push(Charge::new("model", Tokens { output, ..Tokens::default() }));
    }

    fn spawn(&mut self, call: usize, id: &str, outcome: Outcome) {
        let block = ResponseBlock { at: self.next_moment(), block: json!({"id": id}), unfinished: false };
        self.trial.calls[call].response.as_mut().unwrap().content.push(block);
        let (ended, outcome) = (Some(self.next_moment()), Some(outcome));
        self.trial.tools.push(ToolCall {
            id: id.into(),
            name: AGENT_TOOL.into(),
            call,
            ended,
            outcome,
            ..ToolCall::default()
        });
    }

    /// The lead's `call` starts a background subagent. Returns the subagent's only call.
    fn launch(&mut self, call: usize, id: &str) -> usize {
        self.spawn(call, id, Outcome::Launched);
        self.trial.agents.push(Agent {
            role: Role::Fresh,
            parent: Some(LEAD),
            spawn: Some(id.into()),
            ..Agent::default()
        });
        self.request(self.trial.agents.len() - 1, &[])
    }

    /// The client prints the end of the subagent that made `call`.
    fn subagent_end(&mut self, call: usize) -> ReplayEvent {
        let (agent, at) = (self.trial.calls[call].agent, self.next_moment());
        self.trial.notices.push(SubagentEnd { agent, tool: self.trial.agents[agent].spawn.clone().unwrap(), at });
        ReplayEvent::SubagentEnd(self.trial.notices.len() - 1)
    }

    fn result(&mut self, turns: u32, total_output_tokens: Option<u64>) -> ReplayEvent {
        let at = self.next_moment();
        let results = self.trial.results.get_or_insert_default();
        results.push(ResultMessage { agent: LEAD, at, turns, total_output_tokens, ..ResultMessage::default() });
        ReplayEvent::Result(results.len() - 1)
    }

    #[track_caller]
    fn assert_order(&self, expected: &[ReplayEvent]) {
        let mut order = recorded_order(&self.trial).remove(0);
        order.retain(|event| expected.contains(event));
        assert_eq!(order, expected);
    }
}

fn notified(id: &str) -> Fact {
    Fact::Notified { id: id.into(), failed: false }
}

fn returned(id: &str) -> Fact {
    Fact::Returned { id: id.into(), outcome: Outcome::Done }
}

#[test]
fn a_notification_arrives_between_the_request_without_it_and_the_request_with_it() {
    let mut recording = Recording::new();
    let first = recording.request(LEAD, &[]);
    let child = recording.launch(first, "a");
    recording.end(first, 1);
    recording.end(child, 1);
    let second = recording.request(LEAD, &[]);
    recording.end(second, 1);
    let third = recording.request(LEAD, &[returned("read"), notified("a")]);
    let child_end = recording.subagent_end(child);
    recording.assert_order(&[Request(second), End(child), child_end, End(second), Request(third)]);
}

#[test]
fn a_refused_spawn_finds_the_running_subagent_unfinished() {
    let mut recording = Recording::new();
    let first = recording.request(LEAD, &[]);
    let child = recording.launch(first, "a");
    recording.end(child, 1);
    recording.spawn(first, "b", Outcome::Capped);
    recording.end(first, 1);
    recording.assert_order(&[End(child), Refusal(1)]);
    recording.request(LEAD, &[Fact::Cap { places: 1 }]);
    recording.assert_order(&[Refusal(1), End(child)]);
}

#[test]
fn an_accepted_spawn_finds_a_free_slot() {
    let mut recording = Recording::new();
    let first = recording.request(LEAD, &[Fact::Cap { places: 1 }]);
    let child = recording.launch(first, "a");
    recording.launch(first, "b");
    recording.end(child, 1);
    let child_end = recording.subagent_end(child);
    recording.assert_order(&[child_end, ReplayEvent::Block(first, 1)]);
}

#[test]
fn a_lead_is_paused_while_the_notifications_that_woke_it_together_queue_up() {
    let mut recording = Recording::new();
    let first = recording.request(LEAD, &[]);
    let [a, b] = ["a", "b"].map(|id| recording.launch(first, id));
    recording.end(first, 1);
    recording.end(a, 1);
    recording.end(b, 1);
    let [a_end, b_end] = [a, b].map(|call| recording.subagent_end(call));
    let [turn_end, empty] = [1, 0].map(|turns| recording.result(turns, None));
    let wake_up = recording.request(LEAD, &[notified("b"), notified("a")]);
    recording.assert_order(&[
        turn_end,
        Pause(LEAD, wake_up),
        End(b),
        b_end,
        End(a),
        a_end,
        Resume(LEAD, wake_up),
        Dequeue(1),
        empty,
        Request(wake_up),
    ]);
}

#[test]
fn a_usage_goes_before_a_result_only_if_the_results_total_counts_it() {
    let mut recording = Recording::new();
    let first = recording.request(LEAD, &[]);
    let [missed, counted] = ["a", "b"].map(|id| recording.launch(first, id));
    recording.end(first, 100);
    recording.end(missed, 20);
    recording.end(counted, 3);
    let result = recording.result(1, Some(103));
    recording.assert_order(&[Usage(counted), End(first), result, Usage(missed)]);
}

#[test]
fn side_calls_wait_neither_for_the_lead_nor_for_each_other() {
    let mut recording = Recording::new();
    recording.trial.agents.push(Agent { role: Role::Side, ..Agent::default() });
    let calls = [LEAD, 1, 1].map(|agent| recording.request(agent, &[]));
    assert_eq!(recorded_order(&recording.trial), calls.map(|call| [Request(call)]));
}
