//! The agent loop, in which agents send requests and process their responses in virtual time.

mod agent;
mod compaction;
mod delegation;
mod rounds;

use std::sync::Arc;

use compact_str::CompactString;

use super::blocks::block;
use super::compose::Composer;
use super::memo::Memos;
use super::profile::{Overhead, Profile};
use super::scope::Unmodelled;
use super::toolset::AgentKind;
use crate::api::{Block, BlockKind, Charge, Fact, Marker, Markers, label};
use crate::model::{EventQueue, OutputBlock, Rejection, Reply, ScriptedModel, Workload, startup_ms};
use crate::pricing::{Cost, Prices};
use crate::scenario::{Auth, CacheTtl, Settings, Start, Turn, Variant};
use crate::trial::{AgentNames, Call, Count, Ending, Moment, Request, ResponseBlock, Role, ToolCall, Trial};
use agent::SimAgent;

/// How much detail a simulated trial records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Omits the blocks of requests, the responses and the running costs, which a sweep does not need.
    Figures,
}

#[derive(Clone, Copy, Debug)]
enum SimEvent {
    /// The modelled time of an agent's tools has passed, so it sends its next request.
    Request,
    Block,
    /// The response ends, together with its last block if it has one.
    End,
    Fixture {
        tool: usize,
    },
}

pub(super) struct Sim<'a> {
    variant: &'a Variant,
    settings: &'a Settings,
    profile: &'a Profile,
    prices: &'a Prices,
    detail: Detail,
    memos: &'a Memos,
    composer: Composer<'a>,
    model: ScriptedModel<'a>,
    events: EventQueue<SimEvent>,
    trial: Trial,
    names: AgentNames,
    agents: Vec<SimAgent<'a>>,
    turns: std::vec::IntoIter<Turn>,
    running: usize,
    spent: Cost,
    /// An empty list whose allocation is reused for the next request's blocks.
    spare: Vec<Block>,
    /// Whether requests keep their blocks once answered. Only [`Detail::Whole`] and forks need them.
    keeps_requests: bool,
    lead_compacts_at: Option<u64>,
}

impl<'a> Sim<'a> {
    pub fn new(
        composer: Composer<'a>,
        prices: &'a Prices,
        detail: Detail,
        workload: Arc<Workload>,
        turns: Vec<Turn>,
    ) -> Self {
        let (variant, profile, memos) = (composer.variant, composer.profile, composer.memos);
        let settings = &variant.settings;
        let trial = Trial {
            variant: variant.name.clone(),
            number: 1,
            ending: Ending::Completed,
            results: Some(Vec::new()),
            ..Trial::default()
        };
        Self {
            variant,
            settings,
            profile,
            prices,
            detail,
            memos,
            composer,
            keeps_requests: detail == Detail::Whole || settings.start == Start::Fork || workload.has_forks(),
            lead_compacts_at: workload.compacts_at,
            model: ScriptedModel::new(settings, workload, prices),
            events: EventQueue::starting_at(startup_ms(&settings.latency)),
            trial,
            names: AgentNames::default(),
            agents: Vec::new(),
            turns: turns.into_iter(),
            running: 0,
            spent: Cost::default(),
            spare: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Trial, Unmodelled> {
        let lead = self.names.add_root(&mut self.trial, Role::Lead, self.events.now_ms());
        let setup = self.composer.agent_setup(
            0,
            AgentKind::Lead,
            self.composer.model(self.settings.model.as_deref(), None),
            "",
        );
        self.agents.push(SimAgent::new(setup, 0, None));
        self.prompt()?;
        while let Some((agent, due)) = self.events.advance() {
            match due {
                SimEvent::Request => {
                    self.agents[agent].is_delayed = false;
                    self.request(agent)?;
                }
                SimEvent::Block => self.emit_block(agent),
                SimEvent::End => {
                    self.emit_block(agent);
                    self.proceed(agent)?;
                    self.end_response(agent)?;
                }
                SimEvent::Fixture { tool } => self.finish_tool(agent, tool, None),
            }
            self.proceed(agent)?;
        }
        self.trial.duration_ms = Some(self.events.now_ms());
        self.trial.agents[lead].ended_ms = self.trial.duration_ms;
        self.trial.checks = self.model.shortfalls(&self.trial);
        self.trial.flag_compactions();
        Ok(self.trial)
    }

    fn now(&self) -> Moment {
        Moment::at(self.events.now_ms())
    }

    /// Gives the lead the user's next message, if there is one.
    fn prompt(&mut self) -> Result<(), Unmodelled> {
        let Some(turn) = self.turns.next() else { return Ok(()) };
        self.events.skip(turn.idle_ms);
        self.trial.idle_ms += turn.idle_ms;
        let lead = &mut self.agents[0];
        lead.results.push(self.composer.words(BlockKind::Prompt, label::PROMPT, &turn.text));
        if lead.last.is_some() {
            lead.add_reminder(Overhead::AfterPrompt);
        }
        self.request(0)
    }

    fn request(&mut self, agent: usize) -> Result<(), Unmodelled> {
        let state = &mut self.agents[agent];
        let (base, kept) = state.last.map_or((None, 0), |(call, blocks)| (Some(call), blocks));
        let opening = if base.is_none() { state.setup.opening.as_slice() } else { &[] };
        for message in [&mut state.response, &mut state.results] {
            if let Some(first) = message.first_mut() {
                first.opens = base.is_some();
            }
        }
        let mut added = std::mem::take(&mut self.spare);
        added.reserve_exact(opening.len() + state.response.len() + state.results.len());
        added.extend_from_slice(opening);
        added.append(&mut state.response);
        let response_end = kept + added.len();
        added.append(&mut state.results);
        state.response_ends = [state.response_ends[1], response_end];
        let request = Request { base, kept, added, ..Request::default() };
        if self.is_near_window(agent, &request) { self.compact(agent, request) } else { self.send(agent, request) }
    }

    /// Whether the cache entries of `agent` live for an hour.
    fn caches_long(&self, agent: usize) -> bool {
        let (settings, usual) = (self.settings, self.profile.subscription);
        let (stated, usual) = match self.trial.agents[agent].role {
            Role::Lead => (settings.prompt_cache_ttl, usual.lead),
            Role::Fork => (settings.subagent_prompt_cache_ttl, usual.fork),
            _ => (settings.subagent_prompt_cache_ttl, usual.subagent),
        };
        stated.map_or(usual && settings.auth == Some(Auth::Subscription), |ttl| ttl == CacheTtl::OneHour)
    }

    fn send(&mut self, agent: usize, mut request: Request) -> Result<(), Unmodelled> {
        let (index, sent, long) = (self.trial.calls.len(), self.now(), self.caches_long(agent));
        let state = &mut self.agents[agent];
        let (system, blocks) = (state.setup.system_end, request.kept + request.added.len());
        let compaction = state.compacting.is_some();
        // Nothing continues a request for a summary, so the CLI caches it only as far as its last response.
        let last_cached = if compaction { state.response_ends[0] } else { blocks } - 1;
        request.markers = Markers::from([system - 1, system, last_cached].map(|block| Marker { block, long }));
        let request = Some(request);
        self.trial.calls.push(Call {
            agent,
            model: state.setup.model.clone(),
            sent,
            count: Count::Modelled,
            compaction,
            request,
            ..Call::default()
        });
        (state.last, state.idle, state.told_before) = (Some((index, blocks)), false, state.tools_told.len());

        let reply = self.model.answer(&self.trial, index, state.setup.window);
        state.rejection = reply.rejection;
        self.record(index, &reply);
        for (ms, _) in &reply.blocks[..reply.blocks.len().saturating_sub(1)] {
            self.events.add(*ms, agent, SimEvent::Block);
        }
        self.events.add(reply.ended_ms, agent, SimEvent::End);
        self.agents[agent].streaming = Some(reply.blocks.into_iter());
        Ok(())
    }

    fn record(&mut self, index: usize, reply: &Reply) {
        let call = &mut self.trial.calls[index];
        (call.begun_ms, call.ended) = (Some(reply.begun_ms), Some(Moment::at(reply.ended_ms)));
        call.charges.extend(reply.rejection.is_none().then(|| Charge::new(call.model.clone(), reply.tokens)));
        if self.detail == Detail::Whole {
            let said = |(ms, say): &(u64, OutputBlock)| ResponseBlock {
                at: Moment::at(*ms),
                block: say.block(),
                unfinished: false,
            };
            let response = reply.response(&self.trial, index);
            self.trial.calls[index].response.insert(response.into()).content = reply.blocks.iter().map(said).collect();
        } else if let Some(request) =
            call.request.as_mut().filter(|_| !self.keeps_requests && reply.rejection.is_none())
        {
            request.added.clear();
            self.spare = std::mem::take(&mut request.added);
        }
    }

    /// Adds the next block of the agent's response to its conversation, and queues it if it is a tool call.
    fn emit_block(&mut self, agent: usize) {
        let state = &mut self.agents[agent];
        match state.streaming.as_mut().and_then(Iterator::next) {
            Some((_, OutputBlock::Thinking(thought))) => {
                let unique = self.trial.calls.len() as u64;
                state.response.push(block(
                    BlockKind::Thinking,
                    CompactString::const_new("thinking"),
                    unique,
                    thought.size(),
                ));
            }
            Some((_, OutputBlock::Text(text))) => {
                state.response.push(self.composer.words(BlockKind::Text, label::RESPONSE, &text));
                state.words = Some(text);
            }
            Some((asked_ms, OutputBlock::Call(call))) => {
                let (id, name) = (call.id.clone(), call.name.clone());
                let mut response = block(BlockKind::ToolUse, name.clone(), self.trial.tools.len() as u64, call.size);
                response.facts.push(Fact::Called { id: id.clone() });
                state.response.push(response);
                state.words = None;
                state.note_use(&name);
                state.turn_tools += 1;
                state.queued.push_back((self.trial.tools.len(), call));
                self.trial.tools.push(ToolCall {
                    id,
                    name,
                    call: state.last.map_or(0, |(call, _)| call),
                    asked_ms,
                    ..ToolCall::default()
                });
            }
            None => {}
        }
    }

    fn end_response(&mut self, agent: usize) -> Result<(), Unmodelled> {
        let state = &mut self.agents[agent];
        state.streaming = None;
        let call = &self.trial.calls[state.last.map_or(0, |(call, _)| call)];
        if self.detail == Detail::Whole {
            self.spent += self.trial.cost_of(call, self.prices);
        }
        if let Some(Rejection::TooLong { .. }) = state.rejection {
            let rejected = call.request.clone().unwrap_or_default();
            return self.compact(agent, rejected);
        }
        if let Some(last_round) = state.compacting.take() {
            return self.continue_after_compaction(agent, last_round);
        }
        if call.charges.is_empty() {
            // The CLI asks once more, without streaming, before it gives up on a model.
            state.refused_calls += 1;
            return if state.refused_calls % 2 == 1 { self.request(agent) } else { self.end_turn(agent, None) };
        }
        state.words.take().map_or(Ok(()), |words| self.end_turn(agent, Some(words)))
    }
}
