//! Where a trial's time went.

use rustc_hash::FxHashMap;

use crate::trial::{Call, Role, Trial};

/// The chain of calls that each waited for the one before, back from the last. Its parts add up to the trial's time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CriticalPath {
    /// Indices into the trial's calls, latest first.
    pub calls: Vec<usize>,
    pub lead_ms: u64,
    pub subagents_ms: u64,
    /// Tools, and the client's own work between calls.
    pub between_ms: u64,
}

impl CriticalPath {
    /// `None` unless the trial and its calls have times.
    pub fn of(trial: &Trial) -> Option<Self> {
        let mut awaited = trial.calls.iter().filter(|call| trial.agents[call.agent].role != Role::Side);
        let duration = trial.duration_ms.filter(|_| awaited.all(is_timed))?;
        // For each agent, the calls whose end can set off its next one: its own and its children's.
        let mut triggers = vec![Vec::new(); trial.agents.len()];
        let mut last = None;
        for (index, call) in trial.calls.iter().enumerate() {
            let Some(ended) = call.ended else { continue };
            let agent = &trial.agents[call.agent];
            let parent = agent.parent.filter(|_| agent.role.is_subagent());
            for waiting in parent.into_iter().chain([call.agent]) {
                triggers[waiting].push((ended.ms, index));
            }
            last = last.max(Some((ended.ms, index)));
        }
        for ends in &mut triggers {
            ends.sort_unstable();
        }
        let spawns: FxHashMap<_, _> = trial.tools.iter().map(|tool| (&tool.id, (tool.asked_ms, tool.call))).collect();

        let mut path = Self::default();
        let (mut next, mut now) = (Some(last?), duration);
        while let Some((ready, index)) = next {
            let call = &trial.calls[index];
            let agent = &trial.agents[call.agent];
            let spent = ready.min(now).saturating_sub(call.sent.ms);
            if agent.role.is_subagent() {
                path.subagents_ms += spent;
            } else {
                path.lead_ms += spent;
            }
            path.calls.push(index);
            now = now.min(call.sent.ms);
            let ends = &triggers[call.agent];
            let ended = ends[..ends.partition_point(|(ms, _)| *ms <= now)].iter().rfind(|(_, before)| *before < index);
            let spawn = agent.spawn.as_ref().and_then(|id| spawns.get(id)).filter(|(_, before)| *before < index);
            next = ended.or(spawn).copied();
        }
        path.between_ms = (duration - path.lead_ms - path.subagents_ms).saturating_sub(trial.idle_ms);
        Some(path)
    }
}

/// Whether a call's times are known. The gateway times every call, but a log may give none, or only one instant.
pub fn is_timed(call: &Call) -> bool {
    call.request.is_some() || call.ended.is_some_and(|ended| ended.ms > call.sent.ms)
}

/// When the first result message came.
pub fn first_result_ms(trial: &Trial) -> Option<u64> {
    trial.duration_ms.and(Some(trial.results.as_ref()?.first()?.at.ms))
}

/// Which result message holds the answer: the last with any text.
pub fn answering_result(trial: &Trial) -> Option<usize> {
    trial.results.as_ref()?.iter().rposition(|result| !result.text.is_empty())
}

/// When the answer came.
pub fn answer_ms(trial: &Trial) -> Option<u64> {
    trial.duration_ms.and(Some(trial.results.as_ref()?[answering_result(trial)?].at.ms))
}
