//! Builds a trial from a merged conversation.

use compact_str::CompactString;
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::conversation::{AgentRef, Conversation, LoggedCall};
use super::period::Period;
use super::reconcile::{Reconciliation, add_handbacks, infer_compactions, reconcile};
use super::subagents::{SubagentIndex, index_subagents, role};
use super::teams::link_teammates;
use super::text_size::TokenRatios;
use super::time::{Time, earliest};
use super::totals::LoggedResult;
use super::waits::Waits;
use crate::api::{chain, hash};
use crate::trial::{Agent, AgentNames, Call, Count, Ending, Gap, Moment, ResultMessage, Role, ToolCall, Trial};

/// `None` if nothing of it lies in the period.
pub fn trial(mut conversation: Conversation, period: &Period) -> Option<Trial> {
    link_teammates(&mut conversation);
    // A file and its copy, or a log and its transcript, each record the same compaction.
    conversation.compactions.sort_by_key(|(_, at)| *at);
    conversation.compactions.dedup();
    let mut calls: Vec<LoggedCall> = std::mem::take(&mut conversation.calls).into_values().collect();
    // Older stream-json has no date before its first tool result.
    for call in calls.iter_mut().filter(|call| call.first.is_none()) {
        (call.sent, call.first, call.last) = (conversation.first, conversation.first, call.last.or(conversation.first));
    }
    let mut subagents = index_subagents(&mut conversation, &mut calls);
    add_handbacks(&mut calls, &conversation.handbacks);
    calls.sort_by_key(|call| call.sent);
    if conversation.log.is_some()
        && !conversation.has_transcript
        && conversation.compactions.iter().all(|(agent_ref, _)| *agent_ref == AgentRef::Lead)
    {
        infer_compactions(&mut calls, &mut conversation);
    }
    let mut reconciled = reconcile(&mut calls, &subagents, &conversation);
    let has_agents = |tool| subagents.values().any(|agent| agent.tool.as_ref() == Some(tool));
    let is_covered_by_totals = reconciled.is_complete || conversation.state.is_some();
    if !is_covered_by_totals && !conversation.workflows.iter().all(|(tool, _)| has_agents(tool)) {
        reconciled.gaps.push("the files of a workflow's agents are missing");
    }

    let ends = [conversation.first, conversation.last];
    let is_cut = !ends.into_iter().all(|end| period.holds(end));
    if is_cut {
        calls.retain(|call| period.holds(call.first));
        let working: FxHashSet<&AgentRef> = calls.iter().map(|call| &call.agent_ref).collect();
        subagents.retain(|id, agent| period.holds(agent.started) || working.contains(&AgentRef::Id(id.clone())));
        if calls.is_empty() && subagents.is_empty() {
            return None;
        }
        conversation.results.retain(|_, turn_result| period.holds(turn_result.at.or(conversation.first)));
        conversation.compactions.retain(|(_, at)| period.holds(*at));
        conversation.interruptions.retain(|at| period.holds(*at));
        if !reconciled.remainder.is_empty() {
            reconciled.gaps.push("tokens that only the CLI's totals have cannot be divided by day, and are left out");
        }
        (reconciled.is_complete, reconciled.client_usd) =
            (reconciled.is_complete && reconciled.remainder.is_empty(), None);
        reconciled.remainder.clear();
    }
    let starts = calls.iter().map(|call| call.sent).chain(subagents.values().map(|agent| agent.started));
    let start = starts
        .chain(conversation.results.values().next().map(LoggedResult::began))
        .fold(None, earliest)
        .or(conversation.first);
    let waits = Waits::of(&calls, &subagents, &conversation);
    Some(Builder { conversation: &conversation, start, reconciled, waits }.trial(calls, &subagents))
}

/// A call's thinking tokens, and whether they are an estimate. The CLI writes 0 where the API gave no count.
fn thinking(call: &LoggedCall, estimated_output: Option<u64>) -> (Option<u64>, bool) {
    if call.bytes.thinking_blocks == 0 || call.is_final && call.thinking_tokens > Some(0) {
        return (call.thinking_tokens.filter(|&tokens| tokens > 0), false);
    }
    let output = estimated_output.unwrap_or(call.tokens().output);
    (TokenRatios::of(&call.model).thinking(call.bytes).map(|tokens| tokens.min(output)), true)
}

struct Builder<'a> {
    conversation: &'a Conversation,
    start: Time,
    reconciled: Reconciliation,
    waits: Waits,
}

impl Builder<'_> {
    fn ms(&self, time: Time) -> Option<u64> {
        Some(time?.saturating_sub(self.start?).try_into().unwrap_or(0))
    }

    fn moment(&self, time: Time) -> Moment {
        Moment::at(self.ms(time).unwrap_or(0))
    }

    fn trial(mut self, calls: Vec<LoggedCall>, subagents: &SubagentIndex) -> Trial {
        let conversation = self.conversation;
        let turns =
            conversation.results.values().map(|turn_result| turn_result.duration_ms).reduce(u64::saturating_add);
        let end = calls.iter().map(|call| call.last).chain(subagents.values().map(|agent| agent.ended)).max().flatten();
        let error = conversation.results.values().next_back().filter(|last| last.result.is_error);
        let mut trial = Trial {
            variant: conversation.name.clone(),
            number: 1,
            settings: crate::trial::TrialSettings {
                title: conversation.title.as_ref().map(ToString::to_string),
                ..Default::default()
            },
            started: self.start.and_then(|start| Timestamp::from_millisecond(start).ok()),
            ending: error.map_or(Ending::Completed, |last| Ending::Error(last.why())),
            // A conversation that ended in an error still counts, since it was billed.
            ending_expected: error.is_some(),
            duration_ms: self.ms(end).max(turns),
            idle_ms: end.map_or(0, |end| self.waits.idle_ms(end)),
            project: conversation.project.clone(),
            results: conversation
                .log
                .is_some()
                .then(|| conversation.results.values().map(|turn_result| self.result(turn_result)).collect()),
            client_cost_usd: self.reconciled.client_usd,
            ..Trial::default()
        };
        self.add_agents(&mut trial, subagents, &calls);
        self.add_calls(&mut trial, calls, subagents);
        self.mark_compacted(&mut trial, subagents);
        self.add_remainder(&mut trial);
        self.add_notes(&mut trial);
        trial
    }

    fn add_agents(&self, trial: &mut Trial, subagents: &SubagentIndex, calls: &[LoggedCall]) {
        let working: FxHashSet<&AgentRef> = calls.iter().map(|call| &call.agent_ref).collect();
        let mut names = AgentNames::default();
        names.add(trial, Agent { agent_type: "lead".into(), ..Agent::default() });
        for (id, agent) in subagents {
            let role = role(id, agent);
            let nameless = if role == Role::Side { "side" } else { "unknown" };
            let agent_type = agent.agent_type.clone().unwrap_or(nameless.into());
            let parent = agent.parent.as_ref().and_then(|parent| subagents.get_index_of(parent)).map(|index| index + 1);
            let agent = Agent {
                role,
                agent_type,
                description: agent.description.clone().unwrap_or_default(),
                parent: role.is_subagent().then(|| parent.filter(|parent| *parent < trial.agents.len()).unwrap_or(0)),
                spawn: agent.tool.clone(),
                background: agent.background,
                started_ms: self.ms(agent.started),
                ended_ms: self.ms(agent.ended),
                failed: agent.failed,
                unseen: !(self.reconciled.is_complete
                    || agent.has_own_lines
                    || working.contains(&AgentRef::Id(id.clone()))),
                name: CompactString::default(),
            };
            names.add(trial, agent);
        }
    }

    fn add_calls(&self, trial: &mut Trial, calls: Vec<LoggedCall>, subagents: &SubagentIndex) {
        let mut asked = FxHashSet::default();
        trial.calls.reserve_exact(calls.len());
        // The salt keeps a path from being looked up by its hash.
        let salt = hash(self.conversation.session.as_str());
        let mut previous_sent = None;
        for call in calls {
            let from_size = || (!call.is_final).then(|| call.output_from_size().max(call.tokens().output));
            let estimated_output = call.apportioned_output.or_else(from_size).filter(|_| !call.charges.is_empty());
            let (thinking_tokens, thinking_estimated) = thinking(&call, estimated_output);
            let idle_before_ms = previous_sent.zip(call.sent).map_or(0, |(from, to)| self.waits.idle_within(from..to));
            previous_sent = call.sent.or(previous_sent);
            let subagent = if let AgentRef::Id(id) = &call.agent_ref { subagents.get_full(id) } else { None };
            let sent = self.moment(call.sent);
            for tool in call.tools.into_iter().filter(|tool| asked.insert(tool.id.clone())) {
                let returned = self.conversation.tool_results.get(&tool.id);
                trial.tools.push(ToolCall {
                    call: trial.calls.len(),
                    // The wait for the user is not the tool's time.
                    asked_ms: self.moment(self.waits.released.get(&tool.id).copied().or(tool.at)).ms,
                    ended: returned.map(|returned| self.moment(returned.at)),
                    outcome: returned.map(|returned| returned.outcome),
                    id: tool.id,
                    name: tool.name,
                    target: tool.target.map(|target| chain(salt, target)),
                    input_bytes: Some(tool.input_bytes),
                    result_bytes: returned.and_then(|returned| returned.bytes),
                    ..ToolCall::default()
                });
            }
            // A subagent that appears only in its parent's file has calls that are not logged.
            let is_counted = call.is_final && subagent.is_none_or(|(_, _, agent)| agent.has_own_lines);
            trial.calls.push(Call {
                agent: subagent.map_or(0, |(index, ..)| index + 1),
                model: call.model,
                sent,
                ended: self.ms(call.last).map(Moment::at),
                count: match call.charges.is_empty() {
                    _ if self.reconciled.is_complete && !call.own_process || is_counted => Count::Measured,
                    true => Count::Unknown,
                    false => Count::AtLeast,
                },
                charges: call.charges,
                thinking_tokens,
                thinking_estimated,
                estimated_output,
                after_prompt: call.trigger.after_prompt,
                idle_before_ms,
                after_compaction: call.trigger.compaction,
                cache_miss_reason: call.cache_miss_reason,
                ..Call::default()
            });
        }
    }

    /// A compaction whose usage is missing makes its subagent's cost a lower bound, through that agent's last call.
    fn mark_compacted(&self, trial: &mut Trial, subagents: &SubagentIndex) {
        for (agent_ref, _) in self.conversation.compactions.iter().filter(|_| !self.reconciled.is_complete) {
            let agent = if let AgentRef::Id(id) = agent_ref { subagents.get_index_of(id) } else { None };
            if let Some(call) = agent.and_then(|agent| trial.calls.iter_mut().rfind(|call| call.agent == agent + 1)) {
                call.count = Count::AtLeast;
            }
        }
    }

    fn add_remainder(&mut self, trial: &mut Trial) {
        if self.reconciled.remainder.is_empty() {
            return;
        }
        let (agent, at) = (trial.agents.len(), self.moment(self.conversation.last));
        let name = CompactString::const_new("unattributed");
        trial.agents.push(Agent { name: name.clone(), agent_type: name, role: Role::Side, ..Agent::default() });
        trial.calls.extend(self.reconciled.remainder.drain(..).map(|charge| Call {
            agent,
            model: charge.model.clone(),
            sent: at,
            ended: Some(at),
            charges: [charge].into(),
            count: Count::Measured,
            ..Call::default()
        }));
        trial
            .flags
            .push("some tokens are only in the CLI's totals, so calls and each agent's cost are lower bounds".into());
    }

    fn result(&self, LoggedResult { result, at, .. }: &LoggedResult) -> ResultMessage {
        ResultMessage {
            at: self.moment(*at),
            turns: result.turns,
            total_cost_usd: result.total_cost_usd,
            total_output_tokens: result.total_output_tokens,
            is_error: result.is_error,
            ..ResultMessage::default()
        }
    }

    fn add_notes(mut self, trial: &mut Trial) {
        let conversation = self.conversation;
        if !conversation.interruptions.is_empty() {
            self.reconciled.gaps.push("an interrupted call can leave no usage");
        }
        if !self.reconciled.is_complete && !conversation.compactions.is_empty() {
            self.reconciled.gaps.push("compaction leaves no usage");
        }
        let mut told = FxHashSet::default();
        self.reconciled.gaps.retain(|gap| told.insert(*gap));
        let gaps = conversation.damage.iter().map(String::as_str).chain(self.reconciled.gaps);
        trial.gaps = gaps.map(|gap| Gap(gap.to_owned())).collect();
        let flags = [
            (trial.agents.iter().any(|agent| agent.unseen), "a subagent's lines are missing, so its cost is unknown"),
            (
                self.waits.may_hide_a_wait,
                "the time of a slow tool may include a wait for permission, which the log does not show",
            ),
            (!conversation.inherited.is_empty(), "the calls that it repeats from an earlier conversation count there"),
            (self.reconciled.carried_over && trial.client_cost_usd.is_some(), "the CLI's total includes earlier work"),
            (self.start.is_none() && !trial.calls.is_empty(), "it has no date, so it has the latest prices"),
        ];
        trial.flags.extend(flags.into_iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag.to_owned()));
    }
}
