//! Writes the calls that the gateway sees into a trial.

use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::event::TrialEvent;
use crate::api::{
    Charges, Fact, GENERAL_PURPOSE, Outcome, ParsedRequest, Placeholders, is_agent_tool, rewrite_strings,
};
use crate::gateway::agents::AgentRegistry;
use crate::gateway::request::{MessageRequest, RequestClass, Sender};
use crate::trial::{
    Call, Count, Ending, Journal, Moment, Request, Response, ResponseBlock, Role, Spawn, Store, SubagentEnd, ToolCall,
    Trial,
};

pub struct Recorder {
    pub trial: Trial,
    pub placeholders: Placeholders,
    pub(super) registry: AgentRegistry,
    journal: Option<Journal>,
    /// Where the text of requests is kept, if it is.
    texts: Option<Arc<Store>>,
    /// The last sequence number given to an event.
    order: u32,
    /// Each agent's last call, with the exact hashes of its request.
    last_calls: FxHashMap<usize, (usize, Vec<u64>)>,
    tools: FxHashMap<CompactString, usize>,
    /// The tool call that last started or resumed each subagent.
    pub(super) started_by: FxHashMap<usize, usize>,
    /// How many blocks of each response the client has printed, by the response's id.
    pub(super) printed: FxHashMap<CompactString, usize>,
    /// The trial's ending, should no further result follow.
    pub(in crate::gateway) ending: Option<Ending>,
    pub client_version: Option<String>,
    /// agentfare's own hooks have been seen to fire.
    pub(in crate::gateway) has_hooks: bool,
}

impl Recorder {
    pub fn new(trial: Trial, placeholders: Placeholders, journal: Option<Journal>, texts: Option<Arc<Store>>) -> Self {
        Self {
            trial,
            placeholders,
            registry: AgentRegistry::default(),
            journal,
            texts,
            order: 0,
            last_calls: FxHashMap::default(),
            tools: FxHashMap::default(),
            started_by: FxHashMap::default(),
            printed: FxHashMap::default(),
            ending: None,
            client_version: None,
            has_hooks: false,
        }
    }

    pub(super) fn moment(&mut self, ms: u64) -> Moment {
        self.order += 1;
        Moment { ms, order: self.order }
    }

    pub fn tool(&self, id: &str) -> Option<usize> {
        self.tools.get(id).copied()
    }

    /// The lead of a session, once it has made a call.
    pub fn lead_of(&self, session: &str) -> Option<usize> {
        self.registry.known(session)
    }

    pub fn agent_of(&self, tool: usize) -> usize {
        self.trial.calls[self.trial.tools[tool].call].agent
    }

    /// Whether the client runs a tool of its own, which can take any time.
    pub fn runs_own_tool(&self, is_own: impl Fn(&str) -> bool) -> bool {
        self.trial.tools.iter().any(|tool| tool.ended.is_none() && !is_agent_tool(&tool.name) && is_own(&tool.name))
    }

    /// Whether the client has a `max_budget_usd`. It checks that as it prints a block, so a usage sent before the line
    /// appears may or may not be counted.
    pub fn has_budget(&self) -> bool {
        self.trial.settings.max_budget_usd.is_some()
    }

    pub(in crate::gateway) fn identify(&mut self, sender: &Sender, request: &ParsedRequest, ms: u64) -> Option<usize> {
        let known = self.trial.agents.len();
        let index = self.registry.identify(&mut self.trial, sender, request, ms)?;
        let agent = &self.trial.agents[index];
        match (&sender.agent, &agent.spawn, &sender.session) {
            _ if index < known => {}
            (Some(id), Some(spawn), _) => self.placeholders.add_agent(id, spawn),
            (None, None, Some(session)) if agent.role == Role::Lead => {
                self.placeholders
                    .add_session(session, self.trial.agents.iter().filter(|agent| agent.role == Role::Lead).count());
            }
            _ => {}
        }
        Some(index)
    }

    /// Adds a call that is being sent, and journals it before it can cost anything.
    pub fn open(&mut self, agent: usize, incoming: &MessageRequest, ms: u64) -> Result<usize, Ending> {
        let (request, view) = (&incoming.request, &incoming.request.view);
        let hashes: Vec<_> = view.blocks.iter().map(|block| block.exact).collect();
        // A fork begins like its parent. Any other first request stands alone, so that its blocks are its own.
        let parent = self.trial.agents[agent].parent.filter(|_| self.trial.agents[agent].role == Role::Fork);
        let base = self.last_calls.get(&agent).or_else(|| self.last_calls.get(&parent?));
        let kept = base.map_or(0, |(_, earlier)| earlier.iter().zip(&hashes).take_while(|(a, b)| a == b).count());
        let added = view.blocks[kept..].to_vec();
        let stored = Request {
            base: base.map(|(call, _)| *call),
            kept,
            added,
            markers: view.markers.clone(),
            settings: view.settings,
            terms: view.terms,
        };
        for (block, text) in view.blocks.iter().zip(&request.texts).skip(kept) {
            if let Some(store) = &self.texts {
                store
                    .keep_text(block.hash, &self.placeholders.conceal(text))
                    .map_err(|error| Ending::Failed(format!("{error:#}")))?;
            }
            for fact in &block.facts {
                // A fork's history holds a made-up result for the call that started it.
                if let Fact::Returned { id, outcome } = fact
                    && self.trial.agents[agent].spawn.as_ref() != Some(id)
                {
                    self.tool_returned(id, Some(*outcome), ms);
                }
            }
        }
        let (index, sent) = (self.trial.calls.len(), self.moment(ms));
        let compaction = incoming.sender.class == Some(RequestClass::Compaction);
        self.trial.calls.push(Call {
            agent,
            compaction,
            model: view.model.clone(),
            sent,
            request: Some(stored),
            ..Call::default()
        });
        self.last_calls.insert(agent, (index, hashes));
        self.journal(index).map(|()| index)
    }

    /// Adds a content block to a call's response. Returns the tool call that it makes, if it makes one.
    pub fn add_block(&mut self, call: usize, mut block: Value, unfinished: bool, ms: u64) -> Option<usize> {
        self.conceal(&mut block);
        let text = |value: &Value| CompactString::new(value.as_str().unwrap_or_default());
        let tool = (block["type"] == "tool_use" && !unfinished).then(|| {
            let (id, name, input) = (text(&block["id"]), text(&block["name"]), &block["input"]);
            if let Some(brief) = input["prompt"].as_str().filter(|_| is_agent_tool(&name)) {
                let agent_type = input["subagent_type"].as_str().unwrap_or(GENERAL_PURPOSE).into();
                let spawn = Spawn {
                    id: id.clone(),
                    parent: self.trial.calls[call].agent,
                    agent_type,
                    description: text(&input["description"]),
                };
                self.registry.expect(spawn, self.placeholders.mask(&self.placeholders.reveal(brief)));
            }
            self.tools.insert(id.clone(), self.trial.tools.len());
            self.trial.tools.push(ToolCall { id, name, call, asked_ms: ms, ..ToolCall::default() });
            self.trial.tools.len() - 1
        });
        let at = self.moment(ms);
        self.trial.calls[call].response.get_or_insert_default().content.push(ResponseBlock { at, block, unfinished });
        tool
    }

    /// Ends a call. The content is what [`Recorder::add_block`] has been given.
    pub fn close(
        &mut self,
        index: usize,
        mut response: Response,
        bill: (Charges, Count),
        ms: u64,
    ) -> Result<(), Ending> {
        for value in std::iter::once(&mut response.message).chain(&mut response.error) {
            self.conceal(value);
        }
        let ended = Some(self.moment(ms));
        let call = &mut self.trial.calls[index];
        response.content = call.response.take().unwrap_or_default().content;
        (call.response, call.ended, (call.charges, call.count)) = (Some(response.into()), ended, bill);
        if call.failed() {
            self.registry.call_failed(call.agent);
        }
        self.journal(index)
    }

    /// Puts placeholders in a block or a message. Protocol fields are skipped, since a variable could have the same
    /// value as one.
    fn conceal(&self, value: &mut Value) {
        let conceal = |text: &str| self.placeholders.conceal(text);
        let Value::Object(fields) = value else { return rewrite_strings(value, &conceal) };
        for (name, field) in fields {
            if !["type", "id", "name", "role", "model", "stop_reason", "usage"].contains(&name.as_str()) {
                rewrite_strings(field, &conceal);
            }
        }
    }

    fn journal(&mut self, call: usize) -> Result<(), Ending> {
        let written = self.journal.as_mut().map_or(Ok(()), |journal| journal.note(&self.trial, call));
        written.map_err(|error| Ending::Failed(format!("cannot write to the run's folder: {error}")))
    }

    /// Records that a fixture tool has been answered.
    pub fn fixture_answered(&mut self, tool: usize, ms: u64) {
        self.trial.tools[tool].ended = Some(self.moment(ms));
        self.trial.tools[tool].fixture = true;
    }

    pub(super) fn tool_returned(&mut self, id: &str, outcome: Option<Outcome>, ms: u64) -> Option<TrialEvent> {
        let (index, at) = (self.tool(id)?, self.moment(ms));
        let tool = &mut self.trial.tools[index];
        tool.ended.get_or_insert(at);
        tool.outcome = outcome.or(tool.outcome);
        if outcome.is_some_and(Outcome::is_error) {
            self.registry.cancel(id);
        }
        Some(TrialEvent::ToolReturned(index))
    }

    /// Fills in what is known only when the trial has ended.
    pub(in crate::gateway) fn conclude(&mut self) {
        let (has_budget, trial) = (self.has_budget(), &mut self.trial);
        for (&index, &(call, _)) in &self.last_calls {
            let agent = &mut trial.agents[index];
            agent.ended_ms = agent.ended_ms.or(trial.calls[call].ended.map(|end| end.ms));
            // Without the client's lines, only the spawn's result tells whether a subagent ran in the background.
            let outcome = agent.spawn.as_ref().and_then(|spawn| trial.tools[*self.tools.get(spawn)?].outcome);
            agent.background = agent.background.or(outcome.map(|outcome| outcome == Outcome::Launched));
        }
        // An idle CLI that finds its budget spent stops its subagents, and prints no result to say so.
        let last_result = trial.results.iter().flatten().map(|result| result.at).max();
        let was_stopped = |notice: &SubagentEnd| trial.agents[notice.agent].failed && Some(notice.at) > last_result;
        if trial.ending == Ending::Completed && has_budget && trial.notices.iter().any(was_stopped) {
            trial.ending = Ending::MaxBudget;
        }
        // Each session keeps a running total of its own.
        let totals: FxHashMap<_, _> =
            trial.results.iter().flatten().map(|result| (result.agent, result.total_cost_usd)).collect();
        trial.client_cost_usd = if totals.is_empty() { None } else { totals.into_values().sum() };
        trial.flag_compactions();
        if trial.calls.is_empty() && trial.client_cost_usd.is_some_and(|usd| !usd.is_zero()) {
            trial.ending = Ending::Failed("the client spent money on calls that went around the gateway".to_owned());
        }
    }
}
