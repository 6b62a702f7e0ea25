//! The loop itself: agents that send requests, run tools, spawn each other and are woken.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use smol_str::SmolStr;

use super::compose::{Composer, Kit, Way, Word, block, launched};
use super::scope::{READ, Unmodelled, refuse_if};
use super::{Frame, Profile, tools};
use crate::backend::script::{Reply, Say, Scripted, ToolUse};
use crate::backend::{Names, Spawn, tool_kind};
use crate::clock::{Agenda, startup_ms, tool_ms};
use crate::pricing::{Cost, Prices};
use crate::scenario::{Auth, Padded, Script, Settings, Start, Subagents, Turn, Variant};
use crate::trial::{Call, Count, Ending, Moment, Notice, Request, ResultMessage, Role, Said, ToolCall, Trial};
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
    /// Its tools that are running, each with whether others may run beside it, and a fixture's answer.
    busy: Vec<(usize, bool, Option<(Block, Outcome)>)>,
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

    /// Starts the tools that may start, and sends the next request once all are back.
    fn proceed(&mut self, agent: usize) -> Step {
        while let Some((_, call)) = self.actors[agent].queued.front() {
            let overlaps = tool_kind(self.settings, &call.name).overlaps;
            let actor = &mut self.actors[agent];
            let may_start = actor.busy.last().is_none_or(|(_, others_may, _)| overlaps && *others_may);
            let Some((tool, call)) = actor.queued.pop_front_if(|_| may_start) else { break };
            self.start(agent, tool, &call, overlaps)?;
        }
        let actor = &mut self.actors[agent];
        if actor.streaming.is_some() || !actor.busy.is_empty() || actor.back.is_empty() {
            return Ok(());
        }
        if actor.last.is_some_and(|(call, _)| {
            self.trial.calls[call].request.as_ref().is_some_and(|request| request.base.is_none())
        }) {
            actor.back.extend(actor.kit.late.clone());
        }
        actor.remind(Frame::AfterRound);
        self.deliver(agent, Way::Folded);
        self.request(agent)
    }

    fn result(&self, tool: usize, size: Size, text: &str) -> Block {
        let ToolCall { id, name, .. } = &self.trial.tools[tool];
        Block { facts: self.composer.seen(text), ..block(Kind::ToolResult, name.clone(), hash(&**id), size) }
    }

    fn start(&mut self, agent: usize, tool: usize, call: &ToolUse, overlaps: bool) -> Step {
        let kit = self.actors[agent].kit.clone();
        refuse_if(!kit.offers(&call.name), || format!("a call to {}, which is not on offer", call.name))?;
        match (call.name.as_str(), self.settings.fixture(&call.name)) {
            (_, Some(fixture)) => {
                let answer = tools::fixture(fixture, call)?;
                let result = self.result(tool, answer.text.size(), &answer.text.head);
                self.actors[agent].busy.push((
                    tool,
                    overlaps,
                    Some((result, if answer.is_error { Outcome::Failed } else { Outcome::Done })),
                ));
                self.agenda.add(
                    self.agenda.now_ms() + tool_ms(fixture, &self.settings.latency),
                    agent,
                    Due::Fixture { tool },
                );
                self.trial.tools[tool].fixture = true;
            }
            (READ, _) => {
                let (size, text) = tools::read(self.variant, call)?;
                let is_new =
                    self.actors[agent].files_read.insert(hash(call.input["file_path"].as_str().unwrap_or_default()));
                let result = self.result(tool, if is_new { size } else { kit.shape.frame(Frame::Unchanged) }, &text);
                self.come_back(agent, tool, result, Outcome::Done);
            }
            _ => self.spawn(agent, tool, call, &kit)?,
        }
        Ok(())
    }

    /// A running tool comes back: a fixture with its answer, or a spawn with `report`.
    fn release(&mut self, agent: usize, tool: usize, report: Option<(Block, Outcome)>) {
        let busy = &mut self.actors[agent].busy;
        let answer = busy.iter().position(|(running, ..)| *running == tool).and_then(|place| busy.remove(place).2);
        if let Some((result, outcome)) = report.or(answer) {
            self.come_back(agent, tool, result, outcome);
        }
    }

    fn come_back(&mut self, agent: usize, tool: usize, mut result: Block, outcome: Outcome) {
        (self.trial.tools[tool].ended, self.trial.tools[tool].outcome) = (Some(self.now()), Some(outcome));
        result.facts.insert(0, Fact::Returned { id: self.trial.tools[tool].id.clone(), outcome });
        self.actors[agent].back.push(result);
    }

    fn spawn(&mut self, parent: usize, tool: usize, call: &ToolUse, kit: &Rc<Kit<'a>>) -> Step {
        let text = |key: &str| call.input.get(key).and_then(|value| value.as_str());
        let (forks, enforced) =
            (self.settings.start == Start::Fork, self.settings.subagents == Some(Subagents::Foreground));
        let cap = self.settings.max_concurrent.map(|cap| cap.get() as usize).or(self.profile.max_concurrent);
        if let Some(places) = cap.filter(|&places| self.running >= places) {
            let mut refusal = self.result(
                tool,
                kit.shape.frame(if enforced { Frame::CappedInForeground } else { Frame::Capped }),
                "",
            );
            refusal.facts.push(Fact::Cap { places });
            self.come_back(parent, tool, refusal, Outcome::Capped);
            return Ok(());
        }
        let definition = self.composer.delegate().filter(|_| !forks);
        let asked = call.input.get("run_in_background").is_none_or(|wanted| wanted == true);
        let background =
            !enforced && (asked || forks || definition.is_some_and(|agent| agent.background == Some(true)));
        let (depth, description) = (self.actors[parent].depth + 1, text("description").unwrap_or_default());
        let model = self
            .composer
            .model(text("model").or(definition.and_then(|agent| agent.model.as_deref())), Some(&kit.model));
        let own_kit = if forks { kit.clone() } else { self.composer.kit(depth, model) };
        let mut child = Actor::new(own_kit, depth, Some((tool, Size::of(description))));
        if forks {
            // A fork continues its parent's request, with the one call that started it.
            let called = Fact::Called { id: call.id.clone() };
            child.said.extend(self.actors[parent].said.iter().rfind(|block| block.facts.contains(&called)).cloned());
            (child.last, child.files_read) = (self.actors[parent].last, self.actors[parent].files_read.clone());
        }
        child.back.push(self.composer.brief(
            text("prompt").unwrap_or_default(),
            if forks { kit.shape.frame(Frame::ForkBrief) } else { Size::default() },
        ));
        let spawn = Spawn {
            id: call.id.clone(),
            parent,
            agent_type: text("subagent_type").unwrap_or_default().into(),
            description: description.into(),
        };
        let agent = self.names.add_subagent(&mut self.trial, spawn, self.agenda.now_ms());
        self.trial.agents[agent].background = Some(background);
        self.actors.push(child);
        self.running += 1;
        match background {
            true => self.come_back(parent, tool, self.result(tool, launched(kit), ""), Outcome::Launched),
            false => self.actors[parent].busy.push((tool, true, None)),
        }
        self.request(agent)
    }

    /// An agent has said `words` and called no tool, or has failed.
    fn end_turn(&mut self, agent: usize, words: Option<Padded>) -> Step {
        let (at, actor) = (self.now(), &mut self.actors[agent]);
        let (Some((tool, description)), Some(parent)) = (actor.origin, self.trial.agents[agent].parent) else {
            return self.rest(words);
        };
        let word = Word { tool, description, report: words, tools_used: std::mem::take(&mut actor.tools_used) };
        self.running -= 1;
        (self.trial.agents[agent].ended_ms, self.trial.agents[agent].failed) = (Some(at.ms), word.report.is_none());
        self.trial.notices.push(Notice { agent, tool: self.trial.tools[tool].id.clone(), at });
        if self.trial.agents[agent].background == Some(true) {
            self.actors[parent].mail.push(word);
            return if self.actors[parent].idle { self.wake() } else { Ok(()) };
        }
        let size = word.size(Way::HandBack, self.actors[parent].kit.shape);
        let result = self.result(tool, size, word.report.as_ref().map_or("", |report| &report.head));
        self.release(parent, tool, Some((result, if word.report.is_some() { Outcome::Done } else { Outcome::Failed })));
        self.proceed(parent)
    }

    /// The lead's turn ends with a result message.
    fn rest(&mut self, words: Option<Padded>) -> Step {
        let lead = &mut self.actors[0];
        let (turns, model) = (1 + std::mem::take(&mut lead.turn_tools), &lead.kit.model);
        let Some(words) = words else {
            self.trial.ending = Ending::Error(format!("the key lacks {model}"));
            self.print(turns, None);
            return Ok(());
        };
        lead.idle = true;
        self.print(turns, Some(&words));
        match () {
            () if !self.actors[0].mail.is_empty() => self.wake(),
            () if self.running == 0 => self.prompt(),
            () => Ok(()),
        }
    }

    fn print(&mut self, turns: u32, words: Option<&Padded>) {
        let is_whole = self.detail == Detail::Whole;
        let text = words.filter(|_| is_whole).map(Padded::text).unwrap_or_default();
        let (at, total_cost_usd) = (self.now(), self.spent.if_exact().filter(|_| is_whole));
        let result = ResultMessage {
            at,
            turns,
            total_cost_usd,
            is_error: turns > 0 && words.is_none(),
            text,
            ..ResultMessage::default()
        };
        self.trial.results.get_or_insert_default().push(result);
    }

    /// Notifications wake the lead. Each but the last gives an empty result.
    fn wake(&mut self) -> Step {
        (1..self.actors[0].mail.len()).for_each(|_| self.print(0, None));
        self.deliver(0, Way::WakeUp);
        self.request(0)
    }

    fn deliver(&mut self, agent: usize, way: Way) {
        let actor = &mut self.actors[agent];
        for mut word in actor.mail.drain(..) {
            // A notification lists its subagent's tools only if the parent has not been told of them before.
            word.tools_used.retain(|tool| !actor.tools_told.contains(tool));
            actor.tools_told.extend(word.tools_used.iter().cloned());
            let id = self.trial.tools[word.tool].id.clone();
            let mut notification = block(
                Kind::Notification,
                SmolStr::new_static(label::NOTIFICATION),
                hash(&*id),
                word.size(way, actor.kit.shape),
            );
            notification.facts.push(Fact::Notified { id, failed: word.report.is_none() });
            notification.facts.extend(word.report.iter().flat_map(|report| self.composer.seen(&report.head)));
            actor.back.push(notification);
        }
    }
}
