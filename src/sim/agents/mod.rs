//! The loop itself: agents that send requests and take in their responses, in virtual time.

mod delegation;
mod rounds;

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use smol_str::SmolStr;

use super::compose::{Composer, Kit, Word, block};
use super::scope::{Unmodelled, refuse_if};
use super::{Frame, Profile};
use crate::backend::Names;
use crate::backend::script::{Reply, Say, Scripted, ToolUse};
use crate::clock::{Agenda, startup_ms};
use crate::pricing::{Cost, Prices};
use crate::scenario::{Auth, Padded, Script, Settings, Turn, Variant};
use crate::trial::{Call, Count, Ending, Moment, Request, Role, Said, ToolCall, Trial};
use crate::wire::{Block, Charge, Fact, Kind, Marker, Outcome, Size, hash, label};

type Step = Result<(), Unmodelled>;

/// How much of a trial is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// Without the text of responses and the running costs, which a sweep has no use for.
    Figures,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Block,
    End,
    Fixture { tool: usize },
}

/// A tool that has started and not come back.
struct Running {
    tool: usize,
    /// Others may run beside it.
    overlaps: bool,
    /// A fixture's answer, which is known from the start.
    answer: Option<(Block, Outcome)>,
}

/// One agent, under the same index as in the trial.
struct Actor<'a> {
    kit: Rc<Kit<'a>>,
    depth: usize,
    /// The spawn that started it, and the size of its description.
    origin: Option<(usize, Size)>,
    /// Its last call, and how many blocks that request had.
    last: Option<(usize, usize)>,
    /// The blocks of its response that are still to come. `None` once the stream has ended.
    streaming: Option<std::vec::IntoIter<(u64, Say)>>,
    /// What its next request adds: its last response, then what has come back.
    said: Vec<Block>,
    back: Vec<Block>,
    words: Option<Padded>,
    queued: VecDeque<(usize, ToolUse)>,
    busy: Vec<Running>,
    mail: Vec<Word>,
    idle: bool,
    refused_calls: u32,
    turn_tools: u32,
    tools_used: Vec<SmolStr>,
    tools_told: Vec<SmolStr>,
    files_read: FxHashSet<u64>,
}

struct Sim<'a> {
    variant: &'a Variant,
    settings: &'a Settings,
    profile: &'a Profile,
    prices: &'a Prices,
    detail: Detail,
    composer: Composer<'a>,
    model: Scripted<'a>,
    agenda: Agenda<Due>,
    trial: Trial,
    names: Names,
    actors: Vec<Actor<'a>>,
    turns: std::vec::IntoIter<Turn>,
    running: usize,
    spent: Cost,
}

/// One trial of a variant that [`super::ensure_modelled`] has passed.
pub fn simulate(
    variant: &Variant,
    script: &Script,
    profile: &Profile,
    prices: &Prices,
    detail: Detail,
) -> Result<Trial, Unmodelled> {
    let settings = &variant.settings;
    let trial = Trial {
        variant: variant.name.clone(),
        number: 1,
        ending: Ending::Completed,
        results: Some(Vec::new()),
        ..Trial::default()
    };
    let (composer, model) = (Composer::new(variant, profile)?, Scripted::new(settings, script, prices));
    let (agenda, turns) = (Agenda::starting_at(startup_ms(&settings.latency)), settings.turns().into_iter());
    let (names, actors, running, spent) = Default::default();
    let mut sim = Sim {
        variant,
        settings,
        profile,
        prices,
        detail,
        composer,
        model,
        agenda,
        trial,
        names,
        actors,
        turns,
        running,
        spent,
    };
    let lead = sim.names.add_root(&mut sim.trial, Role::Lead, sim.agenda.now_ms());
    let kit = sim.composer.kit(0, sim.composer.model(settings.model.as_deref(), None));
    sim.actors.push(Actor::new(kit, 0, None));
    sim.prompt()?;
    while let Some((agent, due)) = sim.agenda.advance() {
        match due {
            Due::Block => sim.say(agent),
            Due::End => sim.end_response(agent)?,
            Due::Fixture { tool } => sim.release(agent, tool, None),
        }
        sim.proceed(agent)?;
    }
    sim.trial.duration_ms = Some(sim.agenda.now_ms());
    sim.trial.agents[lead].ended_ms = sim.trial.duration_ms;
    sim.trial.checks = sim.model.shortfalls();
    Ok(sim.trial)
}

impl<'a> Actor<'a> {
    fn new(kit: Rc<Kit<'a>>, depth: usize, origin: Option<(usize, Size)>) -> Self {
        let (last, streaming, said, back, words, queued, busy, mail, tools_used, tools_told, files_read) =
            Default::default();
        Self {
            kit,
            depth,
            origin,
            last,
            streaming,
            said,
            back,
            words,
            queued,
            busy,
            mail,
            idle: false,
            refused_calls: 0,
            turn_tools: 0,
            tools_used,
            tools_told,
            files_read,
        }
    }

    fn remind(&mut self, frame: Frame) {
        let size = self.kit.shape.frame(frame);
        self.back.extend(
            (size != Size::default()).then(|| block(Kind::Context, SmolStr::new_static(label::REMINDER), 0, size)),
        );
    }
}

impl<'a> Sim<'a> {
    fn now(&self) -> Moment {
        Moment::at(self.agenda.now_ms())
    }

    /// Gives the lead the user's next message, if there is one.
    fn prompt(&mut self) -> Step {
        let Some(turn) = self.turns.next() else { return Ok(()) };
        self.agenda.skip(turn.idle_ms);
        self.trial.idle_ms += turn.idle_ms;
        let lead = &mut self.actors[0];
        lead.back.push(self.composer.words(Kind::Prompt, label::PROMPT, &turn.text));
        if lead.last.is_some() {
            lead.remind(Frame::AfterPrompt);
        }
        self.request(0)
    }

    fn request(&mut self, agent: usize) -> Step {
        let (index, sent) = (self.trial.calls.len(), self.now());
        let actor = &mut self.actors[agent];
        let (base, kept) = actor.last.map_or((None, 0), |(call, blocks)| (Some(call), blocks));
        let opening = if base.is_none() { actor.kit.opening.as_slice() } else { &[] };
        for message in [&mut actor.said, &mut actor.back] {
            message.iter_mut().take(1).for_each(|first| first.opens = base.is_some());
        }
        let added: Vec<_> = opening.iter().cloned().chain(actor.said.drain(..)).chain(actor.back.drain(..)).collect();
        let lifetimes = self.profile.subscription;
        let long = self.settings.auth == Some(Auth::Subscription)
            && match self.trial.agents[agent].role {
                Role::Lead => lifetimes.lead,
                Role::Fork => lifetimes.fork,
                _ => lifetimes.subagent,
            };
        let (system, blocks) = (actor.kit.system_end(), kept + added.len());
        let markers = [system - 1, system, blocks - 1].into_iter().map(|block| Marker { block, long }).collect();
        let request = Some(Request { base, kept, added, markers, settings: 0 });
        self.trial.calls.push(Call {
            agent,
            model: actor.kit.model.clone(),
            sent,
            count: Count::Modelled,
            request,
            ..Call::default()
        });
        (actor.last, actor.idle) = (Some((index, blocks)), false);

        let reply = self.model.answer(&self.trial, index);
        refuse_if(reply.tokens.prompt() + reply.tokens.output > actor.kit.context_limit, || {
            "a context so large that the CLI would compact it".to_owned()
        })?;
        self.record(index, &reply);
        reply.says.iter().for_each(|(ms, _)| self.agenda.add(*ms, agent, Due::Block));
        self.agenda.add(reply.ended_ms, agent, Due::End);
        self.actors[agent].streaming = Some(reply.says.into_iter());
        Ok(())
    }

    fn record(&mut self, index: usize, reply: &Reply) {
        let call = &mut self.trial.calls[index];
        (call.begun_ms, call.ended) = (Some(reply.begun_ms), Some(Moment::at(reply.ended_ms)));
        call.charges.extend((!reply.missing_model).then(|| Charge::new(call.model.clone(), reply.tokens)));
        if self.detail == Detail::Whole {
            let said = |(ms, say): &(u64, Say)| Said { at: Moment::at(*ms), block: say.block(), unfinished: false };
            let response = reply.response(&self.trial, index);
            self.trial.calls[index].response.insert(response).content = reply.says.iter().map(said).collect();
        }
    }

    /// The next block of a response ends.
    fn say(&mut self, agent: usize) {
        let actor = &mut self.actors[agent];
        match actor.streaming.as_mut().and_then(Iterator::next) {
            Some((_, Say::Text(text))) => {
                actor.said.push(self.composer.words(Kind::Text, label::RESPONSE, &text));
                actor.words = Some(text);
            }
            Some((asked_ms, Say::Call(call))) => {
                let (id, name) = (call.id.clone(), call.name.clone());
                actor.said.push(Block {
                    facts: vec![Fact::Called { id: id.clone() }],
                    ..block(Kind::ToolUse, name.clone(), hash(&*id), call.size)
                });
                if actor.depth > 0 && !actor.tools_used.contains(&name) {
                    actor.tools_used.push(name.clone());
                }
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

    fn end_response(&mut self, agent: usize) -> Step {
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
