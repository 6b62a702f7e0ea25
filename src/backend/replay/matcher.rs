//! Matches the agents and calls of a replay with those of its recording.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::mismatch::{self, RequestSummary, mismatch};
use crate::api::{ParsedRequest, RequestView, opening};
use crate::trial::{Agent, Role, Trial};

pub(super) struct AgentMatcher<'a> {
    recording: &'a Trial,
    /// The recorded agent that each agent of the replay stands for.
    matches: FxHashMap<usize, usize>,
    taken: Vec<bool>,
    /// Each recorded agent's calls that have not arrived.
    pending_calls: Vec<VecDeque<usize>>,
}

impl<'a> AgentMatcher<'a> {
    pub fn new(recording: &'a Trial) -> Self {
        let mut pending_calls = vec![VecDeque::new(); recording.agents.len()];
        for (index, call) in recording.calls.iter().enumerate() {
            pending_calls[call.agent].push_back(index);
        }
        Self { recording, matches: FxHashMap::default(), taken: vec![false; pending_calls.len()], pending_calls }
    }

    pub fn recorded_agent(&self, agent: usize) -> Option<usize> {
        self.matches.get(&agent).copied()
    }

    pub fn pending_calls(&self) -> impl Iterator<Item = &usize> {
        self.pending_calls.iter().flatten()
    }

    /// The recorded call that a request of the replay's `agent` stands for.
    pub fn match_request(&mut self, trial: &Trial, agent: usize, request: &ParsedRequest) -> Result<usize, String> {
        let view = &request.view;
        let miss = |headline: String| {
            mismatch(&headline, "nothing more", &RequestSummary::of(trial, &view.blocks).describe(trial))
        };
        let recorded = self.recorded_agent(agent).or_else(|| self.find_unmatched(&trial.agents[agent], view));
        let recorded = recorded.ok_or_else(|| miss(format!("{} is not in the recording", trial.agents[agent].name)))?;
        self.matches.insert(agent, recorded);
        self.taken[recorded] = true;
        let calls = &mut self.pending_calls[recorded];
        // Side calls have nothing to do with each other, so they can come in any order.
        let is_same = |&call: &usize| opening(self.recording.blocks(call)) == view.opening();
        let next = if trial.agents[agent].role == Role::Side { calls.iter().position(is_same).unwrap_or(0) } else { 0 };
        let call = calls
            .remove(next)
            .ok_or_else(|| miss(format!("{} makes more calls than it did", trial.agents[agent].name)))?;
        mismatch::check(self.recording, call, view).map(|()| call)
    }

    /// The unmatched recorded agent with the spawn, or else the role, of `agent`. The same prompt breaks a tie.
    fn find_unmatched(&self, agent: &Agent, view: &RequestView) -> Option<usize> {
        let mut candidates = self.recording.agents.iter().enumerate().filter_map(|(index, recorded)| {
            let is_alike = recorded.spawn == agent.spawn && (agent.spawn.is_some() || recorded.role == agent.role);
            let first_call = *self.pending_calls[index].front()?;
            (is_alike && !self.taken[index]).then_some((index, first_call))
        });
        let prompt = view.opening();
        let same_prompt = candidates.clone().find(|&(_, call)| opening(self.recording.blocks(call)) == prompt);
        same_prompt.or_else(|| candidates.next()).map(|(index, _)| index)
    }

    /// Copies the recording's times into the replay, those of tools, notifications and results included.
    pub fn copy_times(&self, trial: &mut Trial) {
        let recording = self.recording;
        (trial.started, trial.warm, trial.idle_ms) = (recording.started, recording.warm, recording.idle_ms);
        trial.token_counts.clone_from(&recording.token_counts);
        trial.duration_ms = recording.duration_ms.filter(|_| trial.is_complete());
        for (&agent, &recorded) in &self.matches {
            let (agent, recorded) = (&mut trial.agents[agent], &recording.agents[recorded]);
            (agent.started_ms, agent.ended_ms) = (recorded.started_ms, recorded.ended_ms);
        }
        let tools: FxHashMap<_, _> =
            recording.tools.iter().filter_map(|tool| Some((&tool.id, tool.ended?.ms))).collect();
        let notices: FxHashMap<_, _> = recording.notices.iter().map(|notice| (&notice.tool, notice.at.ms)).collect();
        let ends = trial.tools.iter_mut().filter_map(|tool| tool.ended.as_mut().zip(tools.get(&tool.id)));
        let notices = trial.notices.iter_mut().filter_map(|notice| Some((&mut notice.at, notices.get(&notice.tool)?)));
        let results = trial
            .results
            .iter_mut()
            .flatten()
            .zip(recording.results.iter().flatten())
            .map(|(now, then)| (&mut now.at, &then.at.ms));
        for (moment, ms) in ends.chain(notices).chain(results) {
            moment.ms = *ms;
        }
    }
}
