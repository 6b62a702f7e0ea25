//! The scripted model behind the real client, on a virtual clock.

mod tracker;

use rust_decimal::Decimal;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::api::{BlockKind, Charge, Charges, Fact, is_agent_tool, unanswered};
use crate::gateway::{MessageRequest, Playback, Recorder, Responder, TrialEvent, Written};
use crate::model::{EventQueue, RESUME_TOOL, ResponseCache, ScriptedModel, startup_ms, tool_ms};
use crate::pricing::{Prices, canonical_model};
use crate::scenario::{Script, Settings};
use crate::tokens::context_window;
use crate::trial::{Count, Disconnect, Ending, Moment, Response, ResponseBlock, Role, Trial};
use tracker::{ClientTracker, ToolKind};

#[derive(Clone, Copy, Debug)]
enum ScheduledEvent {
    Block { call: usize, index: usize },
    End { call: usize },
    Fixture { tool: usize },
}

/// How the CLI runs the tool `name`.
pub fn tool_kind(settings: &Settings, name: &str) -> ToolKind {
    match settings.fixture(name) {
        Some(fixture) => ToolKind { timed: true, overlaps: fixture.read_only },
        None if is_agent_tool(name) => ToolKind { timed: true, overlaps: true },
        None => ToolKind { timed: name == RESUME_TOOL, overlaps: matches!(name, "Read" | "Glob" | "Grep") },
    }
}

/// What the CLI takes a charge to cost. It has list prices of its own, and knows neither `--prices` nor regions.
fn client_cost(charge: &Charge) -> Decimal {
    let listed = Charge { model: canonical_model(&charge.model), ..charge.clone() };
    Prices::built_in().cost(&listed, None).known
}

/// Whether `agent` is a lead, or runs in the foreground all the way up to one.
fn holds_up_lead(trial: &Trial, agent: usize) -> bool {
    std::iter::successors(Some(&trial.agents[agent]), |agent| Some(&trial.agents[agent.parent?]))
        .all(|agent| agent.role == Role::Lead || agent.background == Some(false))
}

pub struct Mock<'a> {
    settings: &'a Settings,
    model: ScriptedModel<'a>,
    ledger: ClientTracker,
    agenda: EventQueue<ScheduledEvent>,
    /// Requests and fixture calls of this instant. They are taken up in a fixed order once all are in.
    arrived: Vec<(usize, MessageRequest)>,
    called: Vec<usize>,
    playing: FxHashMap<usize, (Playback, Charges)>,
    held: FxHashMap<usize, oneshot::Sender<()>>,
    /// The tool calls that started a subagent in the background.
    launched: Vec<usize>,
    /// What the client itself has counted, which is what it holds against `max_budget_usd`.
    spent: Decimal,
    /// The client has been given something that makes it notice that it is past `max_budget_usd`.
    stopping: bool,
    writing: Option<Written>,
}

impl<'a> Mock<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script, prices: &'a Prices) -> Self {
        let (ledger, arrived, called, playing, held, launched, spent, stopping, writing) = Default::default();
        let (model, agenda) = (
            ScriptedModel::new(settings, script, prices, ResponseCache::default()),
            EventQueue::starting_at(startup_ms(&settings.latency)),
        );
        Self { settings, model, ledger, agenda, arrived, called, playing, held, launched, spent, stopping, writing }
    }

    /// Works out the response to a request, and returns its parts with their times.
    fn answer(
        &mut self,
        recorder: &mut Recorder,
        agent: usize,
        arrival: MessageRequest,
    ) -> Result<Vec<(u64, ScheduledEvent)>, Ending> {
        let call = recorder.open(agent, &arrival, self.agenda.now_ms())?;
        for fact in recorder.trial.new_blocks(call).iter().flat_map(|block| &block.facts) {
            if let Fact::Notified { id, .. } = fact {
                self.ledger.delivered(id);
            }
        }
        let betas = arrival.exchange.parts.headers.get_all("anthropic-beta");
        let asks_for_more = betas.iter().any(|betas| betas.to_str().is_ok_and(|betas| betas.contains("context-1m")));
        let reply =
            self.model.answer(&recorder.trial, call, context_window(&arrival.request.view.model, asks_for_more));
        let mut response = reply.response(&recorder.trial, call);
        let record = &mut recorder.trial.calls[call];
        record.begun_ms = Some(reply.begun_ms);
        response.content = reply
            .says
            .iter()
            .map(|(ms, say)| ResponseBlock { at: Moment::at(*ms), block: say.block(), unfinished: false })
            .collect();
        let charges =
            reply.rejection.is_none().then(|| record.terms().charge(&record.model, reply.tokens)).into_iter().collect();
        self.playing.insert(call, (Playback::new(arrival.exchange.outlet, response, arrival.request.stream), charges));
        let blocks = reply.says.iter().enumerate().map(|(index, (ms, _))| (*ms, ScheduledEvent::Block { call, index }));
        Ok(blocks.chain([(reply.ended_ms, ScheduledEvent::End { call })]).collect())
    }

    fn release(&mut self, recorder: &mut Recorder, agent: usize, due: ScheduledEvent, ms: u64) -> Result<(), Ending> {
        let mut gives_message = true;
        match due {
            ScheduledEvent::Block { call, index } => {
                let Some((playback, _)) = self.playing.get_mut(&call) else { return Ok(()) };
                if let Some(tool) = recorder.said(call, playback.response.content[index].block.clone(), false, ms) {
                    let tool = &recorder.trial.tools[tool];
                    self.ledger.asked_for(agent, tool.id.clone(), tool_kind(self.settings, &tool.name));
                }
                playback.block(index, &recorder.locals);
            }
            ScheduledEvent::End { call } => {
                let Some((mut playback, charges)) = self.playing.remove(&call) else { return Ok(()) };
                self.spent += charges.iter().map(client_cost).sum::<Decimal>();
                recorder.close(call, playback.response.clone(), (charges, Count::Modelled), ms)?;
                let ends_turn =
                    playback.response.message["stop_reason"] == "end_turn" && !recorder.trial.calls[call].compaction;
                self.ledger.answered(agent, ends_turn && recorder.trial.agents[agent].role == Role::Lead);
                gives_message = ends_turn && recorder.trial.agents[agent].role.is_subagent();
                self.writing = playback.usage();
                playback.end(&recorder.locals);
            }
            ScheduledEvent::Fixture { tool } => {
                recorder.fixture_answered(tool, ms);
                self.ledger.tool_due(agent, &recorder.trial.tools[tool].id);
                self.held.remove(&tool);
            }
        }
        // The CLI looks at its cap at each message of the lead, or of a subagent that the lead is waiting for.
        self.stopping |= gives_message && self.is_over_budget() && holds_up_lead(&recorder.trial, agent);
        Ok(())
    }

    /// Ends the calls of the agents that have stopped reading. A response that had begun is billed as far as is sure.
    fn abandon(&mut self, recorder: &mut Recorder, has_stopped: impl Fn(usize) -> bool) -> Result<(), Ending> {
        let mut calls: Vec<_> =
            self.playing.extract_if(|&call, _| has_stopped(recorder.trial.calls[call].agent)).collect();
        calls.sort_by_key(|(call, _)| *call);
        let now_ms = self.agenda.now_ms();
        calls.into_iter().try_for_each(|(call, (playback, mut charges))| {
            let record = &mut recorder.trial.calls[call];
            record.begun_ms = record.begun_ms.filter(|&ms| ms <= now_ms);
            if record.begun_ms.is_none() {
                charges.clear();
            } else if record.response.as_ref().map_or(0, |said| said.content.len()) < playback.response.content.len() {
                charges.iter_mut().for_each(|charge| charge.tokens.output = 0);
            }
            let response = Response { broken: Some(Disconnect::Abandoned), ..playback.response };
            recorder.close(call, response, (charges, Count::AtLeast), now_ms)
        })
    }

    fn is_over_budget(&self) -> bool {
        self.settings.max_budget_usd.and_then(|cap| Decimal::try_from(cap).ok()).is_some_and(|cap| self.spent >= cap)
    }

    /// What the client has yet to do before the clock may move. A client that cannot be seen owes nothing.
    fn awaited(&self, recorder: &Recorder) -> Option<String> {
        recorder.trial.results.as_ref()?;
        if let Some((agent, debt)) = self.ledger.debt() {
            return Some(format!("{debt} of {}", recorder.trial.agents[agent].name));
        }
        if recorder.has_budget() && self.playing.iter().any(|(&call, (playback, _))| recorder.owes_line(call, playback))
        {
            return Some("the line for a block of a response".to_owned());
        }
        // An idle CLI looks at its own cap only now and then, and stops its background subagents when it does.
        let stops_work =
            self.is_over_budget() && self.ledger.is_resting(0) && self.playing.len() + self.arrived.len() > 0;
        (self.stopping || stops_work).then(|| "the client to stop at max_budget_usd".to_owned())
    }
}

impl Responder for Mock<'_> {
    fn now_ms(&self) -> u64 {
        self.agenda.now_ms()
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, arrival: MessageRequest) -> Result<(), Ending> {
        let sender = &recorder.trial.agents[agent];
        // The client makes these in the middle of something that the ledger waits for, so they cannot be held.
        if sender.role != Role::Lead && sender.spawn.is_none() {
            let parts = self.answer(recorder, agent, arrival)?;
            return parts.into_iter().try_for_each(|(ms, due)| self.release(recorder, agent, due, ms));
        }
        let news = unanswered(&arrival.request.view.blocks);
        self.ledger.requested(agent, news.iter().any(|block| block.kind == BlockKind::Notification));
        self.arrived.push((agent, arrival));
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>) {
        self.ledger.tool_busy(recorder.agent_of(tool), &recorder.trial.tools[tool].id);
        // A replay must hold it too, even if the client stops before it is answered.
        recorder.trial.tools[tool].fixture = true;
        self.held.insert(tool, release);
        self.called.push(tool);
    }

    fn event(&mut self, recorder: &mut Recorder, event: TrialEvent) -> Result<(), Ending> {
        let trial = &recorder.trial;
        match event {
            TrialEvent::Started { agent, tool, background } => {
                self.ledger.started(agent);
                if background == Some(true) {
                    self.launched.push(tool);
                } else {
                    self.ledger.tool_busy(recorder.agent_of(tool), &trial.tools[tool].id);
                }
            }
            TrialEvent::Ended { agent, tool } => {
                // A subagent that the client has stopped reads no more of its response.
                self.arrived.retain(|(sender, _)| *sender != agent);
                self.ledger.ended(agent, trial.root(agent));
                if let Some(tool) = tool {
                    self.ledger.tool_due(recorder.agent_of(tool), &trial.tools[tool].id);
                    if self.launched.contains(&tool) {
                        self.ledger.post(trial.tools[tool].id.clone(), recorder.agent_of(tool), trial.root(agent));
                    }
                }
                self.abandon(recorder, |sender| sender == agent)?;
            }
            TrialEvent::ToolBack(tool) => self.ledger.tool_done(recorder.agent_of(tool), &trial.tools[tool].id),
            TrialEvent::Result(index) => {
                let result =
                    trial.results.iter().flatten().nth(index).filter(|result| result.turns > 0 || result.is_error);
                result.into_iter().for_each(|result| self.ledger.rested(result.agent));
            }
        }
        Ok(())
    }

    fn pause(&mut self, ms: u64) {
        self.agenda.skip(ms);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        while self.writing.is_none() && self.awaited(recorder).is_none() {
            self.arrived.sort_by_key(|(agent, _)| *agent);
            for (agent, arrival) in std::mem::take(&mut self.arrived) {
                self.answer(recorder, agent, arrival)?
                    .into_iter()
                    .for_each(|(ms, due)| self.agenda.add(ms, agent, due));
            }
            self.called.sort_unstable();
            for tool in std::mem::take(&mut self.called) {
                let fixture = self.settings.fixture(&recorder.trial.tools[tool].name);
                let takes = fixture.map_or(0, |fixture| tool_ms(fixture, &self.settings.latency));
                self.agenda.add(
                    self.agenda.now_ms() + takes,
                    recorder.agent_of(tool),
                    ScheduledEvent::Fixture { tool },
                );
            }
            if self.playing.is_empty() && self.held.is_empty() {
                break;
            }
            let Some((agent, due)) = self.agenda.advance() else { break };
            self.release(recorder, agent, due, self.agenda.now_ms())?;
        }
        Ok(self.writing.take())
    }

    fn stalled(&self, recorder: &Recorder) -> Option<Ending> {
        let at_work = recorder.runs_own_tool(|name| !tool_kind(self.settings, name).timed);
        self.awaited(recorder)
            .filter(|_| !at_work)
            .map(|awaited| Ending::Failed(format!("the client stalled, owing {awaited}")))
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        if let Err(ending) = self.abandon(recorder, |_| true) {
            recorder.trial.ending = ending;
        }
        let trial = &mut recorder.trial;
        let shortfalls = self.model.shortfalls(trial);
        trial.checks.extend(shortfalls);
        // Tools that the client runs itself take no virtual time, however late their lines came.
        for tool in trial.tools.iter_mut().filter(|tool| !tool_kind(self.settings, &tool.name).timed) {
            tool.ended.iter_mut().for_each(|end| end.ms = tool.asked_ms);
        }
        // An empty result comes just before a wake-up, whose request can overtake its line.
        let mut rested_ms = 0;
        for result in trial.results.iter_mut().flatten() {
            let wake_up = trial.calls.iter().find(|call| call.agent == result.agent && call.sent.ms >= rested_ms);
            match wake_up.filter(|_| result.turns == 0) {
                Some(call) => result.at.ms = call.sent.ms,
                None => rested_ms = result.at.ms,
            }
        }
        // Without the client's lines nothing was held, so the clock is right only if calls came one by one.
        if trial.results.is_none() && trial.agents.iter().any(|agent| agent.role.is_subagent()) {
            trial.duration_ms = None;
        }
    }
}
