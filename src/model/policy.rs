//! What a sensible model does next, given the work and what its requests show. It knows no scenario.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::agent_state::{AgentState, Assignment};
use super::output::{OutputBlock, RESUME_TOOL, SEARCH_TOOL, ToolUse};
use super::response_cache::ResponseCache;
use super::writer::ResponseWriter;
use crate::api::{AGENT_TOOL, Block};
use crate::scenario::{FollowUp, Round, Script, Settings, Step};
use crate::trial::{Agent, Check, Ending, Role, Trial};

pub(super) struct Policy<'a> {
    script: &'a Script,
    /// Those of the script's `before`, and then those that each item takes.
    rounds: Vec<Round<'a>>,
    before: usize,
    pub voice: ResponseWriter<'a>,
    minds: Vec<AgentState>,
    /// The item that each spawn was for.
    briefs: FxHashMap<CompactString, usize>,
    /// What was expected, with the first reason that it was not so.
    shortfalls: BTreeMap<String, String>,
}

/// One agent about to respond.
struct Decision<'t> {
    agent: &'t Agent,
    depth: usize,
    model: &'t str,
    mind: &'t mut AgentState,
    calls: Vec<ToolUse>,
}

impl<'a> Policy<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script, book: ResponseCache) -> Self {
        let before = || script.before.iter().flat_map(Step::rounds);
        Self {
            script,
            rounds: before().chain(script.rounds()).collect(),
            before: before().count(),
            voice: ResponseWriter::new(settings, script, book),
            minds: Vec::new(),
            briefs: FxHashMap::default(),
            shortfalls: BTreeMap::new(),
        }
    }

    pub fn read<'b>(&mut self, trial: &Trial, agent: usize, blocks: impl IntoIterator<Item = &'b Block>) {
        self.minds.resize_with(trial.agents.len(), AgentState::default);
        blocks.into_iter().for_each(|block| self.minds[agent].read(block));
    }

    /// Says the blocks of the response to `call`.
    pub fn decide(&mut self, trial: &Trial, call: usize, mut say: impl FnMut(OutputBlock)) {
        let (index, model) = (trial.calls[call].agent, &trial.calls[call].model);
        let mut minds = std::mem::take(&mut self.minds);
        let mind = &mut minds[index];
        let mut turn =
            Decision { agent: &trial.agents[index], depth: trial.depth(index), model, mind, calls: Vec::new() };
        for (id, outcome) in std::mem::take(&mut turn.mind.news.errors) {
            let Some(tool) = trial.tools.iter().rfind(|tool| tool.id == id) else { continue };
            let input = trial.input_of(tool).map(|input| format!(" for {input}")).unwrap_or_default();
            let why = if outcome.is_refusal() {
                "the client refused it".to_owned()
            } else {
                format!("it returned an error{input}")
            };
            self.fall_short(turn.agent, &tool.name, &why);
        }
        let first_needed = turn.mind.needed.first().and_then(|id| trial.tools.iter().rfind(|tool| tool.id == *id));
        if let Some(tool) = first_needed.filter(|_| turn.mind.news.shortened) {
            let why = "the result is so large that the CLI sent only a part of it: split the step into smaller ones, or \
               mark it `may_fail` if a part is enough";
            self.fall_short(turn.agent, &tool.name, why);
        }
        turn.mind.needed.clear();
        match self.next(&mut turn) {
            Some(words) => say(words),
            None => turn.calls.into_iter().map(OutputBlock::Call).for_each(say),
        }
        minds[index].news = Default::default();
        self.minds = minds;
    }

    /// The words that end the turn, or `None` if it calls tools.
    fn next(&mut self, turn: &mut Decision) -> Option<OutputBlock> {
        let brief = turn.agent.spawn.as_ref().and_then(|spawn| self.briefs.get(spawn)).copied();
        if !turn.mind.at_work
            && let Some(words) = self.take_up(turn, brief)
        {
            return Some(words);
        }
        while turn.calls.is_empty() && turn.depth == 0 && turn.mind.before_done < self.before {
            turn.mind.before_done += usize::from(self.round(turn, turn.mind.before_done, &[0]));
        }
        if turn.calls.is_empty() {
            self.delegate(turn);
        }
        while turn.calls.is_empty() && self.work(turn) {}
        if !turn.calls.is_empty() {
            return None;
        }
        if turn.depth == 0 && !turn.mind.out.is_empty() {
            return Some(self.voice.waiting(turn.mind.out.len() + turn.mind.to_spawn.len()));
        }
        turn.mind.at_work = false;
        Some(match brief {
            Some(item) => self.voice.report(item),
            None => self.voice.answer(),
        })
    }

    /// Begins on a new prompt or brief, or returns the reply if it needs no work.
    fn take_up(&mut self, turn: &mut Decision, brief: Option<usize>) -> Option<OutputBlock> {
        let mind = &mut *turn.mind;
        if mind.news.notified {
            return Some(self.voice.reply(true));
        }
        mind.prompts += 1;
        let task = self.script.turn.get() as usize;
        let items = match (turn.agent.role, brief) {
            (_, Some(item)) if mind.prompts == 1 => item..item + 1,
            // A subagent that is resumed after its report has all that it needs in its context.
            (_, Some(item)) => return Some(self.voice.report(item)),
            (Role::Lead, _) if mind.prompts < task => return Some(self.voice.reply(false)),
            (Role::Lead, _) if mind.prompts == task || self.script.follow_up == FollowUp::Repeat => {
                0..self.script.item_total()
            }
            (Role::Lead, _) if self.script.follow_up == FollowUp::Resume && !mind.finished.is_empty() => 0..0,
            (role, _) => return Some(self.voice.reply(role == Role::Lead)),
        };
        mind.at_work = true;
        mind.to_spawn.extend(items.map(|item| Assignment { item, second_try: false }));
        None
    }

    fn delegate(&mut self, turn: &mut Decision) {
        let resumes = turn.depth == 0
            && self.script.follow_up == FollowUp::Resume
            && turn.mind.prompts > turn.mind.resumed_for.max(self.script.turn.get() as usize);
        if resumes {
            return self.resume(turn);
        }
        let mind = &mut *turn.mind;
        let willing = turn.depth < self.script.delegation_depth as usize
            && turn.agent.role != Role::Fork
            && !self.script.obeys.as_ref().is_some_and(|text| mind.has_seen(text));
        // After a refusal, only the end of one of its own subagents tells it that a place is free.
        let blocked = mind.news.capped && !mind.news.place_freed;
        let can_wait = turn.depth == 0 && !mind.out.is_empty();
        if !willing || !mind.is_offered(AGENT_TOOL) || (blocked && !can_wait) {
            mind.kept.extend(mind.to_spawn.drain(..).map(|job| job.item));
        }
        let places = match mind.cap {
            Some(_) if !mind.news.place_freed && can_wait => 0,
            Some(cap) => cap.max(1).saturating_sub(mind.out.len()),
            None => usize::MAX,
        };
        let family = || turn.model.split('-').find(|part| *part != "claude" && part.parse::<u32>().is_err());
        for _ in 0..places {
            let Some(job) = mind.to_spawn.pop_front() else { break };
            let call = self.voice.spawn(job.item, turn.depth, job.second_try.then(family).flatten());
            self.briefs.insert(call.id.clone(), job.item);
            mind.out.insert(call.id.clone(), job);
            turn.calls.push(call);
        }
    }

    fn resume(&mut self, turn: &mut Decision) {
        if self.search(turn, RESUME_TOOL) {
            return;
        }
        let mind = &mut *turn.mind;
        mind.resumed_for = mind.prompts;
        if !mind.is_offered(RESUME_TOOL) && mind.searched.is_empty() {
            return self.fall_short(turn.agent, RESUME_TOOL, "it is not offered");
        }
        mind.finished.sort();
        mind.finished.dedup_by_key(|(item, _)| *item);
        for (item, spawn) in &mind.finished {
            let call = self.voice.resume(*item, spawn);
            mind.out.insert(call.id.clone(), Assignment { item: *item, second_try: true });
            turn.calls.push(call);
        }
    }

    /// Does the next round for the items in hand. Returns whether there was anything left to do.
    fn work(&mut self, turn: &mut Decision) -> bool {
        let mind = &mut *turn.mind;
        if mind.in_hand.is_empty() || self.before + mind.rounds_done == self.rounds.len() {
            (mind.in_hand, mind.rounds_done) = (std::mem::take(&mut mind.kept), 0);
        }
        let place = self.before + mind.rounds_done;
        if place == self.rounds.len() || mind.in_hand.is_empty() {
            return false;
        }
        let items = std::mem::take(&mut mind.in_hand);
        turn.mind.rounds_done += usize::from(self.round(turn, place, &items));
        turn.mind.in_hand = items;
        true
    }

    /// Calls one step's tool for every item. Returns false if it must first search for the tool.
    fn round(&mut self, turn: &mut Decision, place: usize, items: &[usize]) -> bool {
        let step = self.rounds[place].0;
        let seen = |text: &String| turn.mind.has_seen(text);
        if step.unless_sent.as_ref().is_some_and(seen) || !step.when_sent.as_ref().is_none_or(seen) {
            return true;
        }
        if self.search(turn, &step.tool) {
            return false;
        }
        let mind = &mut *turn.mind;
        if !mind.is_offered(&step.tool) && !mind.searched.iter().any(|tool| *tool == step.tool) && !step.may_fail {
            if step.when_sent.is_none() {
                self.fall_short(turn.agent, &step.tool, "it is not offered");
            }
            return true;
        }
        for &item in items {
            self.voice.step(place, &self.rounds[place], item, &mut turn.calls);
        }
        if !step.may_fail {
            mind.needed.extend(turn.calls.iter().map(|call| call.id.clone()));
        }
        true
    }

    /// Asks for `tool` if it is behind a tool search, and for the other steps' tools with it.
    fn search(&mut self, turn: &mut Decision, tool: &str) -> bool {
        let mind = &mut *turn.mind;
        let is_hidden = |tool: &&str| !mind.is_offered(tool) && !mind.searched.iter().any(|searched| searched == tool);
        if !is_hidden(&tool) || !mind.is_offered(SEARCH_TOOL) {
            return false;
        }
        let steps = self.script.steps.iter().map(|step| step.tool.as_str());
        let wanted: Vec<_> = steps.chain([tool]).filter(is_hidden).collect::<BTreeSet<_>>().into_iter().collect();
        turn.calls.push(self.voice.search(&wanted));
        mind.searched.extend(wanted.into_iter().map(CompactString::new));
        true
    }

    fn fall_short(&mut self, agent: &Agent, tool: &str, why: &str) {
        let expected = format!("{} can use {tool}", agent.agent_type);
        self.shortfalls.entry(expected).or_insert_with(|| why.to_owned());
    }

    /// A failed check for each part of the script that was not done in `trial`, which has ended.
    pub fn shortfalls(&mut self, trial: &Trial) -> Vec<Check> {
        for (mind, agent) in self.minds.iter().zip(&trial.agents).filter(|_| trial.ending == Ending::Completed) {
            let has_steps = !mind.in_hand.is_empty() && self.before + mind.rounds_done < self.rounds.len();
            let has_items = !(mind.to_spawn.is_empty() && mind.out.is_empty() && mind.kept.is_empty());
            // A subagent that stops at its own `max_turns` once its steps are done has only its report left.
            if has_steps || has_items || mind.at_work && agent.role == Role::Lead {
                let expected = format!("{} finishes its work", agent.agent_type);
                self.shortfalls.insert(expected, "the client ended it before that".to_owned());
            }
        }
        let check = |(needed, found): (String, String)| Check::of_script(&needed, found);
        std::mem::take(&mut self.shortfalls).into_iter().map(check).collect()
    }
}
