//! The loop itself: agents that send requests and take in their responses, in virtual time.

mod agent;
mod delegation;
mod rounds;

use std::sync::Arc;

use compact_str::CompactString;

use super::compose::{Composer, block};
use super::memo::Memos;
use super::profile::{Overhead, Profile};
use super::scope::Unmodelled;
use super::toolset::AgentKind;
use crate::api::{Block, BlockKind, Charge, Fact, Marker, Markers, Size, label};
use crate::model::{EventQueue, OutputBlock, Rejection, Reply, ScriptedModel, Workload, startup_ms};
use crate::pricing::{Cost, Prices};
use crate::scenario::{Auth, CacheTtl, Settings, Start, Turn, Variant};
use crate::trial::{AgentNames, Call, Count, Ending, Moment, Request, ResponseBlock, Role, ToolCall, Trial};
use agent::SimAgent;

/// The size of the CLI's request for a summary, and of what it puts around one.
const COMPACTION_INSTRUCTIONS: u32 = 2000;
const SUMMARY_FRAME: u32 = 200;

/// How much of a trial is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Without the blocks of requests, the responses and the running costs, which a sweep has no use for.
    Figures,
}

#[derive(Clone, Copy, Debug)]
enum SimEvent {
    /// The modelled time of an agent's tools is over.
    Request,
    Block,
    /// The last block, if there is any, and with it the response.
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
    agenda: EventQueue<SimEvent>,
    trial: Trial,
    names: AgentNames,
    actors: Vec<SimAgent<'a>>,
    turns: std::vec::IntoIter<Turn>,
    running: usize,
    spent: Cost,
    /// An empty list with room for a request's blocks.
    spare: Vec<Block>,
    /// Only a report and a fork read an earlier request again.
    keeps_requests: bool,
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
            model: ScriptedModel::new(settings, workload, prices),
            agenda: EventQueue::starting_at(startup_ms(&settings.latency)),
            trial,
            names: AgentNames::default(),
            actors: Vec::new(),
            turns: turns.into_iter(),
            running: 0,
            spent: Cost::default(),
            spare: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Trial, Unmodelled> {
        let lead = self.names.add_root(&mut self.trial, Role::Lead, self.agenda.now_ms());
        let kit = self.composer.kit(0, AgentKind::Lead, self.composer.model(self.settings.model.as_deref(), None), "");
        self.actors.push(SimAgent::new(kit, 0, None));
        self.prompt()?;
        while let Some((agent, due)) = self.agenda.advance() {
            match due {
                SimEvent::Request => {
                    self.actors[agent].is_delayed = false;
                    self.request(agent)?;
                }
                SimEvent::Block => self.say(agent),
                SimEvent::End => {
                    self.say(agent);
                    self.proceed(agent)?;
                    self.end_response(agent)?;
                }
                SimEvent::Fixture { tool } => self.release(agent, tool, None),
            }
            self.proceed(agent)?;
        }
        self.trial.duration_ms = Some(self.agenda.now_ms());
        self.trial.agents[lead].ended_ms = self.trial.duration_ms;
        self.trial.checks = self.model.shortfalls(&self.trial);
        self.trial.flag_compactions();
        Ok(self.trial)
    }

    fn now(&self) -> Moment {
        Moment::at(self.agenda.now_ms())
    }

    /// Gives the lead the user's next message, if there is one.
    fn prompt(&mut self) -> Result<(), Unmodelled> {
        let Some(turn) = self.turns.next() else { return Ok(()) };
        self.agenda.skip(turn.idle_ms);
        self.trial.idle_ms += turn.idle_ms;
        let lead = &mut self.actors[0];
        lead.back.push(self.composer.words(BlockKind::Prompt, label::PROMPT, &turn.text));
        if lead.last.is_some() {
            lead.remind(Overhead::AfterPrompt);
        }
        self.request(0)
    }

    fn request(&mut self, agent: usize) -> Result<(), Unmodelled> {
        let actor = &mut self.actors[agent];
        let (base, kept) = actor.last.map_or((None, 0), |(call, blocks)| (Some(call), blocks));
        let opening = if base.is_none() { actor.kit.opening.as_slice() } else { &[] };
        for message in [&mut actor.said, &mut actor.back] {
            message.iter_mut().take(1).for_each(|first| first.opens = base.is_some());
        }
        let mut added = std::mem::take(&mut self.spare);
        added.reserve_exact(opening.len() + actor.said.len() + actor.back.len());
        added.extend_from_slice(opening);
        added.append(&mut actor.said);
        added.append(&mut actor.back);
        self.send(agent, Request { base, kept, added, ..Request::default() })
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
        let actor = &mut self.actors[agent];
        let (system, blocks) = (actor.kit.system_end, request.kept + request.added.len());
        let compaction = actor.compacting.is_some();
        // Nothing continues a request for a summary, so the CLI caches none of what it adds.
        let last_cached = if compaction { request.kept } else { blocks } - 1;
        request.markers = Markers::from([system - 1, system, last_cached].map(|block| Marker { block, long }));
        let request = Some(request);
        self.trial.calls.push(Call {
            agent,
            model: actor.kit.model.clone(),
            sent,
            count: Count::Modelled,
            compaction,
            request,
            ..Call::default()
        });
        (actor.last, actor.idle, actor.told_before) = (Some((index, blocks)), false, actor.tools_told.len());

        let reply = self.model.answer(&self.trial, index, actor.kit.context_limit);
        actor.rejection = reply.rejection;
        self.record(index, &reply);
        for (ms, _) in &reply.blocks[..reply.blocks.len().saturating_sub(1)] {
            self.agenda.add(*ms, agent, SimEvent::Block);
        }
        self.agenda.add(reply.ended_ms, agent, SimEvent::End);
        self.actors[agent].streaming = Some(reply.blocks.into_iter());
        Ok(())
    }

    /// The API has found the agent's last request too long. The CLI asks for a summary of all but its last round.
    fn compact(&mut self, agent: usize) -> Result<(), Unmodelled> {
        let actor = &mut self.actors[agent];
        let rejected = actor.last.and_then(|(call, _)| Some((call, self.trial.calls[call].request.as_ref()?)));
        let Some((call, rejected)) =
            rejected.filter(|(_, request)| request.kept > actor.kit.system_end + 1 && actor.compacting.is_none())
        else {
            return Err(Unmodelled("a round of tool results, or a prompt, that alone fills the context".to_owned()));
        };
        actor.compacting = Some(rejected.added.clone());
        let instructions = block(BlockKind::Prompt, label::PROMPT, 0, Size::of_tokens(COMPACTION_INSTRUCTIONS));
        self.send(
            agent,
            Request { base: Some(call), kept: rejected.kept, added: vec![instructions], ..Request::default() },
        )
    }

    /// The agent goes on with its set-up, the summary, and the round that did not fit.
    fn continue_after_compaction(&mut self, agent: usize, last_round: Vec<Block>) -> Result<(), Unmodelled> {
        let actor = &mut self.actors[agent];
        let (base, kept) = (actor.last.map(|(call, _)| call), actor.kit.system_end + 1);
        let size = actor.said.drain(..).fold(Size::of_tokens(SUMMARY_FRAME), |sum, said| sum + said.size);
        let summary = block(BlockKind::Prompt, label::PROMPT, self.trial.calls.len() as u64, size);
        let added = actor.kit.opening[kept..].iter().cloned().chain([summary]).chain(last_round).collect();
        actor.words = None;
        actor.files_read.clear();
        self.send(agent, Request { base, kept, added, ..Request::default() })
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

    /// The next block of a response ends.
    fn say(&mut self, agent: usize) {
        let actor = &mut self.actors[agent];
        match actor.streaming.as_mut().and_then(Iterator::next) {
            Some((_, OutputBlock::Thinking(thought))) => {
                let unique = self.trial.calls.len() as u64;
                actor.said.push(block(
                    BlockKind::Thinking,
                    CompactString::const_new("thinking"),
                    unique,
                    thought.size(),
                ));
            }
            Some((_, OutputBlock::Text(text))) => {
                actor.said.push(self.composer.words(BlockKind::Text, label::RESPONSE, &text));
                actor.words = Some(text);
            }
            Some((asked_ms, OutputBlock::Call(call))) => {
                let (id, name) = (call.id.clone(), call.name.clone());
                let mut said = block(BlockKind::ToolUse, name.clone(), self.trial.tools.len() as u64, call.size);
                said.facts.push(Fact::Called { id: id.clone() });
                actor.said.push(said);
                actor.words = None;
                actor.note_use(&name);
                actor.turn_tools += 1;
                actor.queued.push_back((self.trial.tools.len(), call));
                self.trial.tools.push(ToolCall {
                    id,
                    name,
                    call: actor.last.map_or(0, |(call, _)| call),
                    asked_ms,
                    ..ToolCall::default()
                });
            }
            None => {}
        }
    }

    fn end_response(&mut self, agent: usize) -> Result<(), Unmodelled> {
        let actor = &mut self.actors[agent];
        actor.streaming = None;
        let call = &self.trial.calls[actor.last.map_or(0, |(call, _)| call)];
        if self.detail == Detail::Whole {
            self.spent += self.trial.cost_of(call, self.prices);
        }
        if let Some(Rejection::TooLong { .. }) = actor.rejection {
            return self.compact(agent);
        }
        if let Some(last_round) = actor.compacting.take() {
            return self.continue_after_compaction(agent, last_round);
        }
        if call.charges.is_empty() {
            // The CLI asks once more, without streaming, before it gives up on a model.
            actor.refused_calls += 1;
            return if actor.refused_calls % 2 == 1 { self.request(agent) } else { self.end_turn(agent, None) };
        }
        actor.words.take().map_or(Ok(()), |words| self.end_turn(agent, Some(words)))
    }
}
