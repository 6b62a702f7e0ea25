//! Which agent and call of a recording each one of its replay stands for.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::mismatch::{self, mismatch, summary};
use crate::api::ParsedRequest;
use crate::trial::{Role, Trial};

pub(super) struct AgentMatcher<'a> {
    recording: &'a Trial,
    /// The recorded agent that each agent of the replay stands for.
    parts: FxHashMap<usize, usize>,
    taken: Vec<bool>,
    /// Each recorded agent's calls that have not arrived.
    to_come: Vec<VecDeque<usize>>,
}

impl<'a> AgentMatcher<'a> {
    pub fn new(recording: &'a Trial) -> Self {
        let mut to_come = vec![VecDeque::new(); recording.agents.len()];
        recording.calls.iter().enumerate().for_each(|(index, call)| to_come[call.agent].push_back(index));
        Self { recording, parts: FxHashMap::default(), taken: vec![false; to_come.len()], to_come }
    }

    pub fn part_of(&self, agent: usize) -> Option<usize> {
        self.parts.get(&agent).copied()
    }

    pub fn to_come(&self) -> impl Iterator<Item = &usize> {
        self.to_come.iter().flatten()
    }

    /// The recorded call that a request of the replay's `agent` stands for.
    pub fn place(&mut self, trial: &Trial, agent: usize, request: &ParsedRequest) -> Result<usize, String> {
        let view = &request.view;
        let miss = |whose: String| mismatch(&whose, "nothing more", &summary(trial, &view.blocks));
        let first_call = |recorded: usize| self.to_come[recorded].front().filter(|_| !self.taken[recorded]).copied();
        let recorded = self
            .parts
            .get(&agent)
            .copied()
            .or_else(|| mismatch::counterpart(self.recording, trial, agent, view, first_call));
        let recorded = recorded.ok_or_else(|| miss(format!("{} is not in the recording", trial.agents[agent].name)))?;
        self.parts.insert(agent, recorded);
        self.taken[recorded] = true;
        let calls = &mut self.to_come[recorded];
        // Side calls have nothing to do with each other, so they can come in any order.
        let is_same = |&call: &usize| crate::api::opening(self.recording.blocks(call)) == view.opening();
        let next = if trial.agents[agent].role == Role::Side { calls.iter().position(is_same).unwrap_or(0) } else { 0 };
        let call = calls
            .remove(next)
            .ok_or_else(|| miss(format!("{} makes more calls than it did", trial.agents[agent].name)))?;
        mismatch::check(self.recording, call, view).map(|()| call)
    }

    /// Gives the replay the recording's times, for what the client did in between the responses too.
    pub fn take_times(&self, trial: &mut Trial) {
        let recording = self.recording;
        (trial.started, trial.warm, trial.idle_ms) = (recording.started, recording.warm, recording.idle_ms);
        trial.token_counts.clone_from(&recording.token_counts);
        trial.duration_ms = recording.duration_ms.filter(|_| trial.is_complete());
        for (&agent, &recorded) in &self.parts {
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
        ends.chain(notices).chain(results).for_each(|(moment, ms)| moment.ms = *ms);
    }
}
