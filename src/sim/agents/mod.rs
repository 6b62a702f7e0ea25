//! The loop itself: agents that send requests and take in their responses, in virtual time.

mod agent;
mod delegation;
mod rounds;

use super::compose::{Composer, block};
use super::memo::Memos;
use super::profile::{Overhead, Profile};
use super::scope::{Unmodelled, refuse_if};
use super::simulator::Simulator;
use super::toolset::AgentKind;
use crate::api::{Block, BlockKind, Charge, Fact, Marker, Markers, label};
use crate::model::{EventQueue, OutputBlock, Reply, ResponseCache, ScriptedModel, startup_ms};
use crate::pricing::{Cost, Prices};
use crate::scenario::{Auth, Script, Settings, Start, Subagents, Turn, Variant};
use crate::trial::{AgentNames, Call, Count, Ending, Moment, Request, ResponseBlock, Role, ToolCall, Trial};
use agent::SimAgent;
pub(super) use delegation::SpawnRequest;

/// How much of a trial is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Without the blocks of requests, the responses and the running costs, which a sweep has no use for.
    Figures,
}

#[derive(Clone, Copy, Debug)]
enum SimEvent {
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
}

impl<'a> Sim<'a> {
    pub fn new(
        simulator: &'a Simulator,
        variant: &'a Variant,
        script: &'a Script,
        book: ResponseCache,
    ) -> Result<Self, Unmodelled> {
        let (&Simulator { profile, prices, detail, ref memos, .. }, settings) = (simulator, &variant.settings);
        let mut trial = Trial {
            variant: variant.name.clone(),
            number: 1,
            ending: Ending::Completed,
            results: Some(Vec::new()),
            ..Trial::default()
        };
        // These are large, so a list of them is slow to grow.
        let agents = if settings.subagents == Some(Subagents::None) { 1 } else { 1 + script.item_total() };
        let rounds = script.rounds().count();
        trial.calls.reserve(settings.later_turns as usize + agents * (3 + rounds));
        trial.tools.reserve(script.item_total() * (2 + rounds));
        trial.agents.reserve(agents);
        Ok(Self {
            variant,
            settings,
            profile,
            prices,
            detail,
            memos,
            composer: Composer::new(variant, profile, memos)?,
            model: ScriptedModel::new(settings, script, prices, book),
            agenda: EventQueue::starting_at(startup_ms(&settings.latency)),
            trial,
            names: AgentNames::default(),
            actors: Vec::with_capacity(agents),
            turns: settings.turns().into_iter(),
            running: 0,
            spent: Cost::default(),
            spare: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<(Trial, ResponseCache), Unmodelled> {
        let lead = self.names.add_root(&mut self.trial, Role::Lead, self.agenda.now_ms());
        let kit = self.composer.kit(0, AgentKind::Lead, self.composer.model(self.settings.model.as_deref(), None));
        self.actors.push(SimAgent::new(kit, 0, None));
        self.prompt()?;
        while let Some((agent, due)) = self.agenda.advance() {
            match due {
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
        Ok((self.trial, self.model.into_phrasebook()))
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
        let (index, sent) = (self.trial.calls.len(), self.now());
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
        let lifetimes = self.profile.subscription;
        let long = self.settings.auth == Some(Auth::Subscription)
            && match self.trial.agents[agent].role {
                Role::Lead => lifetimes.lead,
                Role::Fork => lifetimes.fork,
                _ => lifetimes.subagent,
            };
        let (system, blocks) = (actor.kit.system_end, kept + added.len());
        let markers = Markers::from([system - 1, system, blocks - 1].map(|block| Marker { block, long }));
        let request = Some(Request { base, kept, added, markers, ..Request::default() });
        self.trial.calls.push(Call {
            agent,
            model: actor.kit.model.clone(),
            sent,
            count: Count::Modelled,
            request,
            ..Call::default()
        });
        (actor.last, actor.idle, actor.told_before) = (Some((index, blocks)), false, actor.tools_told.len());

        let reply = self.model.answer(&self.trial, index, u64::MAX);
        refuse_if(reply.tokens.prompt() + reply.tokens.output > actor.kit.context_limit, || {
            "a context so large that the CLI would compact it".to_owned()
        })?;
        self.record(index, &reply);
        reply.says[..reply.says.len().saturating_sub(1)]
            .iter()
            .for_each(|(ms, _)| self.agenda.add(*ms, agent, SimEvent::Block));
        self.agenda.add(reply.ended_ms, agent, SimEvent::End);
        self.actors[agent].streaming = Some(reply.says.into_iter());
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
            self.trial.calls[index].response.insert(response.into()).content = reply.says.iter().map(said).collect();
        } else if let Some(request) = call.request.as_mut().filter(|_| self.settings.start != Start::Fork) {
            // Only a fork reads an earlier request again.
            request.added.clear();
            self.spare = std::mem::take(&mut request.added);
        }
    }

    /// The next block of a response ends.
    fn say(&mut self, agent: usize) {
        let actor = &mut self.actors[agent];
        match actor.streaming.as_mut().and_then(Iterator::next) {
            Some((_, OutputBlock::Text(text))) => {
                actor.said.push(self.composer.words(BlockKind::Text, label::RESPONSE, &text));
                actor.words = Some(text);
            }
            Some((asked_ms, OutputBlock::Call(call))) => {
                let (id, name) = (call.id.clone(), call.name.clone());
                let mut said = block(BlockKind::ToolUse, name.clone(), self.trial.tools.len() as u64, call.size);
                said.facts.push(Fact::Called { id: id.clone() });
                actor.said.push(said);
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
        if call.charges.is_empty() {
            // The CLI asks once more, without streaming, before it gives up on a model.
            actor.refused_calls += 1;
            return if actor.refused_calls % 2 == 1 { self.request(agent) } else { self.end_turn(agent, None) };
        }
        actor.words.take().map_or(Ok(()), |words| self.end_turn(agent, Some(words)))
    }
}
