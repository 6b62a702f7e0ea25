//! Chooses an agent's next response from the workload and from the content of its requests.
//!
//! An agent goes through the parts of its task in order. It gives a group's items to subagents if it is offered the
//! `Agent` tool. Otherwise, and for any item that could not be delegated, it does the steps itself, a few items at a
//! time.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::agent_state::{AgentState, Assignment};
use super::output::{READ_TOOL, RESUME_TOOL, SEARCH_TOOL};
use super::workload::{Item, Output, Part, Step, Task, Text, Workload};
use super::writer::{Draft, ResponseWriter};
use crate::api::{AGENT_TOOL, Block};
use crate::scenario::{Settings, Setup};
use crate::trial::{Agent, Check, Ending, Role, Trial};

/// A response that only spawns, resumes or searches has no text apart from its calls.
const CALLS_ONLY: Output = Output { tokens: Some(0), thinking_tokens: None };

pub(super) struct Policy<'a> {
    workload: Arc<Workload>,
    pub writer: ResponseWriter<'a>,
    agents: Vec<AgentState>,
    /// The item that each spawn was for.
    items: FxHashMap<CompactString, Arc<Item>>,
    /// The required work that was not done, each with the first reason why.
    shortfalls: BTreeMap<String, String>,
}

/// The agent that is about to respond.
struct Responding<'t> {
    agent: &'t Agent,
    depth: usize,
    model: &'t str,
    state: &'t mut AgentState,
}

impl<'a> Policy<'a> {
    pub fn new(settings: &'a Settings, workload: Arc<Workload>) -> Self {
        Self {
            writer: ResponseWriter::new(settings, workload.habits.clone()),
            workload,
            agents: Vec::new(),
            items: FxHashMap::default(),
            shortfalls: BTreeMap::new(),
        }
    }

    pub fn read<'b>(&mut self, trial: &Trial, agent: usize, blocks: impl IntoIterator<Item = &'b Block>) {
        self.agents.resize_with(trial.agents.len(), AgentState::default);
        for block in blocks {
            self.agents[agent].read(block);
        }
    }

    fn item_of(&self, agent: &Agent) -> Option<&Arc<Item>> {
        self.items.get(agent.spawn.as_ref()?)
    }

    /// The size of the agent's first request, where the workload states it.
    pub fn setup_of(&self, agent: &Agent) -> Option<Setup> {
        match agent.role {
            Role::Lead => self.workload.setup,
            Role::Fresh => self.item_of(agent)?.spawn.as_ref()?.setup,
            Role::Fork | Role::Side => None,
        }
    }

    /// The response to `call`.
    pub fn decide(&mut self, trial: &Trial, call: usize) -> Draft {
        let (index, model) = (trial.calls[call].agent, &trial.calls[call].model);
        let mut agents = std::mem::take(&mut self.agents);
        let mut who =
            Responding { agent: &trial.agents[index], depth: trial.depth(index), model, state: &mut agents[index] };
        self.check_results(&mut who);
        let draft = self.next(&mut who);
        agents[index].latest = Default::default();
        self.agents = agents;
        draft
    }

    /// Notes the calls of the agent's last response that did not do what the script needs.
    fn check_results(&mut self, who: &mut Responding) {
        for (call, outcome) in std::mem::take(&mut who.state.latest.errors) {
            if outcome.is_refusal() {
                self.fall_short(who.agent, &call.name, "the client refused it");
            } else if !call.is_stand_in {
                let why = format!("it returned an error for {}", serde_json::Value::from(call.arguments.clone()));
                self.fall_short(who.agent, &call.name, &why);
            }
        }
        if who.state.latest.shortened
            && let Some(call) = who.state.needed.iter().find(|call| call.result_tokens.is_none())
        {
            let why = "the result is so large that the CLI sent only a part of it: split the step into smaller ones, or \
                       state the step's `result_tokens`";
            self.fall_short(who.agent, &call.name, why);
        }
        who.state.needed.clear();
    }

    fn next(&mut self, who: &mut Responding) -> Draft {
        if who.state.task.is_none() {
            if who.state.latest.notified {
                return Draft::Words(Text { words: self.workload.remark.clone(), thinking_tokens: None });
            }
            (who.state.task, who.state.next_part) = (Some(self.new_task(who)), 0);
            who.state.prompts += 1;
        }
        loop {
            if let Some(draft) = self.delegate(who).or_else(|| self.work(who)) {
                return draft;
            }
            let state = &mut *who.state;
            let part = state.task.as_ref().and_then(|task| task.parts.get(state.next_part)).cloned();
            let is_waiting = who.depth == 0 && !state.running.is_empty();
            match part {
                Some(Part::Wait) | None if is_waiting => {
                    return Draft::Words(self.writer.waiting(state.running.len() + state.to_spawn.len()));
                }
                None => return Draft::Words(state.task.take().map(|task| task.answer).unwrap_or_default()),
                Some(Part::Wait) => self.reread(who),
                Some(Part::Step(step)) => state.own_work.push_back(vec![step]),
                Some(Part::Group(group)) => {
                    state.spawn_output = group.output;
                    state.to_spawn.extend(group.items.into_iter().map(|item| Assignment { item, is_retry: false }));
                }
                Some(Part::Resume) => {
                    if let Some(search) = self.search(who, RESUME_TOOL).filter(|_| !who.state.finished.is_empty()) {
                        return search;
                    }
                    who.state.next_part += 1;
                    match self.resume(who) {
                        Some(draft) => return draft,
                        None => continue,
                    }
                }
            }
            who.state.next_part += 1;
        }
    }

    /// The work for a new prompt or brief.
    fn new_task(&self, who: &Responding) -> Task {
        let only_words = |answer: Text| Task { parts: [].into(), answer };
        let remark = || only_words(Text { words: self.workload.remark.clone(), thinking_tokens: None });
        match self.item_of(who.agent) {
            Some(item) if who.state.prompts == 0 => Task { parts: item.parts.clone(), answer: item.report.clone() },
            // A subagent that is resumed after its report has all that it needs in its context.
            Some(item) => only_words(item.report.clone()),
            None if who.agent.role != Role::Lead => remark(),
            None => match self.workload.tasks.get(who.state.prompts).unwrap_or(&self.workload.later) {
                // A lead that did not delegate has no subagent to resume.
                task if matches!(task.parts.first(), Some(Part::Resume)) && who.state.finished.is_empty() => remark(),
                task => task.clone(),
            },
        }
    }

    /// Spawns subagents for the waiting items, up to the concurrency cap, or else queues the items as its own work.
    fn delegate(&mut self, who: &mut Responding) -> Option<Draft> {
        let state = &mut *who.state;
        let is_willing = state.to_spawn.front()?.item.spawn.is_some()
            && who.agent.role != Role::Fork
            && !self.workload.habits.obeys.as_ref().is_some_and(|text| state.has_seen(text));
        // After a refusal, only the end of one of its own subagents tells it that the cap has room.
        let is_blocked = state.latest.capped && !state.latest.slot_freed;
        let can_wait = who.depth == 0 && !state.running.is_empty();
        if !is_willing || !state.is_offered(AGENT_TOOL) || (is_blocked && !can_wait) {
            state.own_work.extend(state.to_spawn.drain(..).map(|assignment| assignment.item.steps()));
            return None;
        }
        let room = match state.cap {
            Some(_) if !state.latest.slot_freed && can_wait => 0,
            Some(cap) => cap.max(1).saturating_sub(state.running.len()),
            None => usize::MAX,
        };
        let family = who.model.split('-').find(|part| *part != "claude" && part.parse::<u32>().is_err());
        let mut calls = Vec::new();
        for assignment in state.to_spawn.drain(..room.min(state.to_spawn.len())) {
            let Some(spawn) = &assignment.item.spawn else { continue };
            let call =
                self.writer.spawn(&assignment.item.name, spawn, who.depth, family.filter(|_| assignment.is_retry));
            self.items.insert(call.id.clone(), assignment.item.clone());
            state.running.insert(call.id.clone(), assignment);
            calls.push(call);
        }
        (!calls.is_empty()).then(|| Draft::Calls(calls, state.spawn_output.take().unwrap_or(CALLS_ONLY)))
    }

    fn resume(&mut self, who: &mut Responding) -> Option<Draft> {
        let state = &mut *who.state;
        if !state.is_offered(RESUME_TOOL) && state.searched.is_empty() {
            self.fall_short(who.agent, RESUME_TOOL, "it is not offered");
            return None;
        }
        state.finished.sort_by(|(one, first), (other, second)| (one.number, first).cmp(&(other.number, second)));
        state.finished.dedup_by_key(|(item, _)| item.number);
        let mut calls = Vec::new();
        for (item, spawn) in &state.finished {
            let call = self.writer.resume(item, spawn);
            state.running.insert(call.id.clone(), Assignment { item: item.clone(), is_retry: true });
            calls.push(call);
        }
        // A resumed subagent reads nothing new.
        state.followed_up = usize::MAX;
        Some(Draft::Calls(calls, CALLS_ONLY))
    }

    /// Makes a lead reread its share of the files that the newly finished subagents read.
    fn reread(&self, who: &mut Responding) {
        let (state, share) = (&mut *who.state, self.workload.habits.reread_share);
        if who.depth > 0 || share == 0.0 || state.followed_up >= state.finished.len() {
            return;
        }
        let mut items: Vec<_> = state.finished[state.followed_up..].iter().map(|(item, _)| item).collect();
        items.sort_by_key(|item| item.number);
        for step in items.into_iter().flat_map(|item| item.steps()) {
            for call in step.calls.iter().filter(|call| call.name == READ_TOOL) {
                state.spare_reread += share;
                if state.spare_reread >= 1.0 - f64::EPSILON.sqrt() {
                    state.spare_reread -= 1.0;
                    state.own_work.push_back(vec![Step { calls: vec![call.clone()], ..Step::default() }.into()]);
                }
            }
        }
        state.followed_up = state.finished.len();
    }

    /// Does the next step of each item in the batch, and begins a new batch when that one is done.
    fn work(&mut self, who: &mut Responding) -> Option<Draft> {
        loop {
            let state = &mut *who.state;
            if state.batch.iter().all(|steps| state.batch_step >= steps.len()) {
                if state.own_work.is_empty() {
                    return None;
                }
                let wanted = self.workload.habits.calls_per_response + state.spare_batch;
                let size = (wanted as usize).clamp(1, state.own_work.len());
                state.spare_batch = wanted.fract();
                state.batch.clear();
                state.batch.extend(state.own_work.drain(..size));
                state.batch_step = 0;
            }
            let batch = std::mem::take(&mut state.batch);
            let draft = self.next_steps(who, &batch);
            who.state.batch = batch;
            if draft.is_some() {
                return draft;
            }
        }
    }

    /// The response for the next step of each item in `batch`, unless all of those are skipped.
    fn next_steps(&mut self, who: &mut Responding, batch: &[Vec<Arc<Step>>]) -> Option<Draft> {
        let position = who.state.batch_step;
        let is_wanted = |step: &&Arc<Step>, state: &AgentState| {
            let is_seen = |text: &CompactString| state.has_seen(text);
            !step.unless_sent.as_ref().is_some_and(is_seen) && step.when_sent.as_ref().is_none_or(is_seen)
        };
        let steps = batch.iter().filter_map(|steps| steps.get(position));
        let steps: smallvec::SmallVec<_, 2> = steps.filter(|step| is_wanted(step, who.state)).collect();
        for call in steps.iter().filter_map(|step| step.calls.first()) {
            if let Some(search) = self.search(who, &call.name) {
                return Some(search);
            }
        }
        let (state, mut calls, mut output) = (&mut *who.state, Vec::new(), Output::default());
        state.batch_step += 1;
        for step in steps {
            let Some(tool) = step.calls.first().map(|call| &call.name) else { continue };
            if !state.is_offered(tool) && !state.searched.contains(tool) && !step.may_fail {
                if step.when_sent.is_none() {
                    self.fall_short(who.agent, tool, "it is not offered");
                }
                continue;
            }
            for input in &step.calls {
                let call = self.writer.call(input.clone());
                if !step.may_fail {
                    state.needed.push(call.clone());
                }
                calls.push(call);
            }
            let add = |sum: Option<u32>, own: Option<u32>| own.map(|own| own.saturating_add(sum.unwrap_or(0))).or(sum);
            output.tokens = add(output.tokens, step.output.tokens);
            output.thinking_tokens = add(output.thinking_tokens, step.output.thinking_tokens);
        }
        (!calls.is_empty()).then_some(Draft::Calls(calls, output))
    }

    /// Searches for `tool` if it is deferred, together with the workload's other deferred tools.
    fn search(&mut self, who: &mut Responding, tool: &str) -> Option<Draft> {
        let state = &mut *who.state;
        let is_hidden = |tool: &str| !state.is_offered(tool) && !state.searched.iter().any(|searched| searched == tool);
        if !is_hidden(tool) || !state.is_offered(SEARCH_TOOL) {
            return None;
        }
        let mut wanted: Vec<_> = self.workload.habits.tools.iter().filter(|tool| is_hidden(tool)).cloned().collect();
        if let Err(place) = wanted.binary_search(&tool.into()) {
            wanted.insert(place, tool.into());
        }
        let call = self.writer.search(&wanted);
        state.searched.extend(wanted);
        Some(Draft::Calls(vec![call], CALLS_ONLY))
    }

    fn fall_short(&mut self, agent: &Agent, tool: &str, why: &str) {
        self.shortfalls.entry(format!("{} can use {tool}", agent.agent_type)).or_insert_with(|| why.to_owned());
    }

    /// A failed check for each part of the script that was not done in `trial`, which has ended.
    pub fn shortfalls(&mut self, trial: &Trial) -> Vec<Check> {
        for (state, agent) in self.agents.iter().zip(&trial.agents) {
            // A subagent that stops at its own `max_turns` once its steps are done has only its report left.
            let is_unfinished = state.has_work_left() || state.task.is_some() && agent.role == Role::Lead;
            if is_unfinished && trial.ending == Ending::Completed {
                let needed = format!("{} finishes its work", agent.agent_type);
                self.shortfalls.insert(needed, "the client ended it before that".to_owned());
            }
        }
        let shortfalls = std::mem::take(&mut self.shortfalls).into_iter();
        shortfalls.map(|(needed, found)| Check::of_script(&needed, found)).collect()
    }
}

#[cfg(test)]
mod tests;
