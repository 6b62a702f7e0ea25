//! The scripted model behind the real client, on a virtual clock.
//!
//! Each request is answered at once by the [`ScriptedModel`], and the response's blocks are scheduled at their modelled
//! times. [`Mock::advance`] releases them one by one, whenever the [`tracker`] expects nothing more of the client.

mod tracker;

use rust_decimal::Decimal;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::api::{BlockKind, Charge, Charges, Fact, is_agent_tool, unanswered};
use crate::gateway::{MessageRequest, Playback, Recorder, Responder, TrialEvent, Written};
use crate::model::{Compiler, EventQueue, RESUME_TOOL, ScriptedModel, startup_ms, tool_ms};
use crate::pricing::{Prices, canonical_model};
use crate::scenario::{Script, Settings};
use crate::tokens::context_window;
use crate::trial::{Count, Disconnect, Ending, Moment, Response, ResponseBlock, Role, Trial};
use tracker::{ClientTracker, ToolKind};

#[derive(Clone, Copy, Debug)]
enum ScheduledEvent {
    /// The modelled time of an agent's tools is over, so its request counts as sent.
    Request,
    Block {
        call: usize,
        index: usize,
    },
    End {
        call: usize,
    },
    Fixture {
        tool: usize,
    },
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
fn blocks_lead(trial: &Trial, agent: usize) -> bool {
    std::iter::successors(Some(&trial.agents[agent]), |agent| Some(&trial.agents[agent.parent?]))
        .all(|agent| agent.role == Role::Lead || agent.background == Some(false))
}

pub struct Mock<'a> {
    settings: &'a Settings,
    model: ScriptedModel<'a>,
    tracker: ClientTracker,
    queue: EventQueue<ScheduledEvent>,
    /// Requests and fixture calls that arrived at the current virtual time. They are scheduled in a fixed order once
    /// all are in, so that the order of arrival has no effect.
    requests: Vec<(usize, MessageRequest)>,
    fixture_calls: Vec<usize>,
    /// Each agent's request that waits for the modelled time of the tools before it.
    delayed: FxHashMap<usize, MessageRequest>,
    playing: FxHashMap<usize, (Playback, Charges)>,
    held_fixtures: FxHashMap<usize, oneshot::Sender<()>>,
    /// The tool calls that started a subagent in the background.
    background_spawns: Vec<usize>,
    /// The cost by the client's own prices, which is what it compares with `max_budget_usd`.
    spent: Decimal,
    /// The client is past `max_budget_usd`, and has been sent an event at which it checks that.
    stopping: bool,
    pending_write: Option<Written>,
}

impl<'a> Mock<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script, prices: &'a Prices) -> Self {
        Self {
            settings,
            model: ScriptedModel::new(settings, Compiler::default().compile(settings, script).into(), prices),
            tracker: ClientTracker::default(),
            queue: EventQueue::starting_at(startup_ms(&settings.latency)),
            requests: Vec::new(),
            fixture_calls: Vec::new(),
            delayed: FxHashMap::default(),
            playing: FxHashMap::default(),
            held_fixtures: FxHashMap::default(),
            background_spawns: Vec::new(),
            spent: Decimal::ZERO,
            stopping: false,
            pending_write: None,
        }
    }

    /// Computes the response to a request, and returns its events with their virtual times.
    fn answer(
        &mut self,
        recorder: &mut Recorder,
        agent: usize,
        incoming: MessageRequest,
    ) -> Result<Vec<(u64, ScheduledEvent)>, Ending> {
        let call = recorder.open(agent, &incoming, self.queue.now_ms())?;
        for fact in recorder.trial.new_blocks(call).iter().flat_map(|block| &block.facts) {
            if let Fact::Notified { id, .. } = fact {
                self.tracker.notification_delivered(id);
            }
        }
        let betas = incoming.exchange.parts.headers.get_all("anthropic-beta");
        let has_long_context = betas.iter().any(|betas| betas.to_str().is_ok_and(|betas| betas.contains("context-1m")));
        let reply =
            self.model.answer(&recorder.trial, call, context_window(&incoming.request.view.model, has_long_context));
        let mut response = reply.response(&recorder.trial, call);
        let record = &mut recorder.trial.calls[call];
        record.begun_ms = Some(reply.begun_ms);
        response.content = reply
            .blocks
            .iter()
            .map(|(ms, say)| ResponseBlock { at: Moment::at(*ms), block: say.block(), unfinished: false })
            .collect();
        let charges =
            reply.rejection.is_none().then(|| record.terms().charge(&record.model, reply.tokens)).into_iter().collect();
        self.playing.insert(
            call,
            (Playback::new(incoming.exchange.response_sender, response, incoming.request.stream), charges),
        );
        let blocks =
            reply.blocks.iter().enumerate().map(|(index, (ms, _))| (*ms, ScheduledEvent::Block { call, index }));
        Ok(blocks.chain([(reply.ended_ms, ScheduledEvent::End { call })]).collect())
    }

    /// Sends one scheduled event to the client, and tells the tracker.
    fn release(&mut self, recorder: &mut Recorder, agent: usize, event: ScheduledEvent, ms: u64) -> Result<(), Ending> {
        let mut yields_message = true;
        match event {
            ScheduledEvent::Request => {
                self.requests.extend(self.delayed.remove_entry(&agent));
                return Ok(());
            }
            ScheduledEvent::Block { call, index } => {
                let Some((playback, _)) = self.playing.get_mut(&call) else { return Ok(()) };
                if let Some(tool) = recorder.add_block(call, playback.response.content[index].block.clone(), false, ms)
                {
                    let tool = &recorder.trial.tools[tool];
                    self.tracker.tool_called(agent, tool.id.clone(), tool_kind(self.settings, &tool.name));
                }
                playback.block(index, &recorder.placeholders);
            }
            ScheduledEvent::End { call } => {
                let Some((mut playback, charges)) = self.playing.remove(&call) else { return Ok(()) };
                self.spent += charges.iter().map(client_cost).sum::<Decimal>();
                recorder.close(call, playback.response.clone(), (charges, Count::Modelled), ms)?;
                let ends_turn =
                    playback.response.message["stop_reason"] == "end_turn" && !recorder.trial.calls[call].compaction;
                self.tracker.response_ended(agent, ends_turn && recorder.trial.agents[agent].role == Role::Lead);
                yields_message = ends_turn && recorder.trial.agents[agent].role.is_subagent();
                self.pending_write = playback.usage();
                playback.end(&recorder.placeholders);
            }
            ScheduledEvent::Fixture { tool } => {
                recorder.fixture_answered(tool, ms);
                self.tracker.tool_released(agent, &recorder.trial.tools[tool].id);
                self.held_fixtures.remove(&tool);
            }
        }
        // The CLI checks `max_budget_usd` at each message of the lead, or of a subagent that the lead waits for.
        self.stopping |= yields_message && self.is_over_budget() && blocks_lead(&recorder.trial, agent);
        Ok(())
    }

    /// Ends the calls of the agents that have stopped reading. A response that had begun is billed as a lower bound:
    /// its input, and its output only if every block was sent.
    fn abandon(&mut self, recorder: &mut Recorder, has_stopped: impl Fn(usize) -> bool) -> Result<(), Ending> {
        let mut calls: Vec<_> =
            self.playing.extract_if(|&call, _| has_stopped(recorder.trial.calls[call].agent)).collect();
        calls.sort_by_key(|(call, _)| *call);
        let now_ms = self.queue.now_ms();
        for (call, (playback, mut charges)) in calls {
            let record = &mut recorder.trial.calls[call];
            record.begun_ms = record.begun_ms.filter(|&ms| ms <= now_ms);
            if record.begun_ms.is_none() {
                charges.clear();
            } else if record.response.as_ref().map_or(0, |sent| sent.content.len()) < playback.response.content.len() {
                for charge in &mut charges {
                    charge.tokens.output = 0;
                }
            }
            let response = Response { broken: Some(Disconnect::Abandoned), ..playback.response };
            recorder.close(call, response, (charges, Count::AtLeast), now_ms)?;
        }
        Ok(())
    }

    fn is_over_budget(&self) -> bool {
        self.settings.max_budget_usd.and_then(|cap| Decimal::try_from(cap).ok()).is_some_and(|cap| self.spent >= cap)
    }

    /// What the client has yet to do before the clock may move. Always `None` if its lines cannot be read.
    fn awaited(&self, recorder: &Recorder) -> Option<String> {
        recorder.trial.results.as_ref()?;
        if let Some((agent, expected)) = self.tracker.expected() {
            return Some(format!("{expected} of {}", recorder.trial.agents[agent].name));
        }
        if recorder.has_budget()
            && self.playing.iter().any(|(&call, (playback, _))| recorder.has_unprinted_block(call, playback))
        {
            return Some("the line for a block of a response".to_owned());
        }
        // An idle CLI checks `max_budget_usd` on a timer, and then stops its background subagents.
        let stops_work = self.is_over_budget()
            && self.tracker.is_idle(0)
            && self.playing.len() + self.requests.len() + self.delayed.len() > 0;
        (self.stopping || stops_work).then(|| "the client to stop at max_budget_usd".to_owned())
    }
}

impl Responder for Mock<'_> {
    fn now_ms(&self) -> u64 {
        self.queue.now_ms()
    }

    fn request(&mut self, recorder: &mut Recorder, agent: usize, incoming: MessageRequest) -> Result<(), Ending> {
        let sender = &recorder.trial.agents[agent];
        // The client makes side calls in the middle of an action that the tracker expects, so holding one would
        // deadlock.
        if sender.role != Role::Lead && sender.spawn.is_none() {
            for (ms, event) in self.answer(recorder, agent, incoming)? {
                self.release(recorder, agent, event, ms)?;
            }
            return Ok(());
        }
        let new_blocks = unanswered(&incoming.request.view.blocks);
        self.tracker.requested(agent, new_blocks.iter().any(|block| block.kind == BlockKind::Notification));
        self.requests.push((agent, incoming));
        Ok(())
    }

    fn fixture(&mut self, recorder: &mut Recorder, tool: usize, release: oneshot::Sender<()>) {
        self.tracker.tool_busy(recorder.agent_of(tool), &recorder.trial.tools[tool].id);
        // A replay must hold it too, even if the client stops before it is answered.
        recorder.trial.tools[tool].fixture = true;
        self.held_fixtures.insert(tool, release);
        self.fixture_calls.push(tool);
    }

    fn event(&mut self, recorder: &mut Recorder, event: TrialEvent) -> Result<(), Ending> {
        let trial = &recorder.trial;
        match event {
            TrialEvent::Started { agent, tool, background } => {
                self.tracker.started(agent);
                if background == Some(true) {
                    self.background_spawns.push(tool);
                } else {
                    self.tracker.tool_busy(recorder.agent_of(tool), &trial.tools[tool].id);
                }
            }
            TrialEvent::Ended { agent, tool } => {
                // A subagent that the client has stopped reads no more of its response.
                self.requests.retain(|(sender, _)| *sender != agent);
                self.delayed.remove(&agent);
                self.tracker.ended(agent, trial.root(agent));
                if let Some(tool) = tool {
                    self.tracker.tool_released(recorder.agent_of(tool), &trial.tools[tool].id);
                    if self.background_spawns.contains(&tool) {
                        self.tracker.notification_queued(
                            trial.tools[tool].id.clone(),
                            recorder.agent_of(tool),
                            trial.root(agent),
                        );
                    }
                }
                self.abandon(recorder, |sender| sender == agent)?;
            }
            TrialEvent::ToolReturned(tool) => self.tracker.tool_done(recorder.agent_of(tool), &trial.tools[tool].id),
            TrialEvent::Result(index) => {
                if let Some(result) = trial.results.iter().flatten().nth(index)
                    && (result.turns > 0 || result.is_error)
                {
                    self.tracker.result_printed(result.agent);
                }
            }
        }
        Ok(())
    }

    fn pause(&mut self, ms: u64) {
        self.queue.skip(ms);
    }

    fn advance(&mut self, recorder: &mut Recorder) -> Result<Option<Written>, Ending> {
        while self.pending_write.is_none() && self.awaited(recorder).is_none() {
            self.requests.sort_by_key(|(agent, _)| *agent);
            for (agent, incoming) in std::mem::take(&mut self.requests) {
                if let tools_ms @ 1.. = self.model.take_tools_ms(agent) {
                    self.queue.add(self.queue.now_ms() + tools_ms, agent, ScheduledEvent::Request);
                    self.delayed.insert(agent, incoming);
                    continue;
                }
                for (ms, event) in self.answer(recorder, agent, incoming)? {
                    self.queue.add(ms, agent, event);
                }
            }
            self.fixture_calls.sort_unstable();
            for tool in std::mem::take(&mut self.fixture_calls) {
                let fixture = self.settings.fixture(&recorder.trial.tools[tool].name);
                let duration_ms = fixture.map_or(0, |fixture| tool_ms(fixture, &self.settings.latency));
                self.queue.add(
                    self.queue.now_ms() + duration_ms,
                    recorder.agent_of(tool),
                    ScheduledEvent::Fixture { tool },
                );
            }
            if self.playing.is_empty() && self.held_fixtures.is_empty() && self.delayed.is_empty() {
                break;
            }
            let Some((agent, event)) = self.queue.advance() else { break };
            self.release(recorder, agent, event, self.queue.now_ms())?;
        }
        Ok(self.pending_write.take())
    }

    fn stalled(&self, recorder: &Recorder) -> Option<Ending> {
        let runs_own_tool = recorder.runs_own_tool(|name| !tool_kind(self.settings, name).timed);
        self.awaited(recorder)
            .filter(|_| !runs_own_tool)
            .map(|awaited| Ending::Failed(format!("the client stalled, while agentfare waited for {awaited}")))
    }

    fn finish(&mut self, recorder: &mut Recorder) {
        if let Err(ending) = self.abandon(recorder, |_| true) {
            recorder.trial.ending = ending;
        }
        let trial = &mut recorder.trial;
        let shortfalls = self.model.shortfalls(trial);
        trial.checks.extend(shortfalls);
        // The modelled time of a tool that the client runs itself comes after it, however late its line came.
        for tool in trial.tools.iter_mut().filter(|tool| !tool_kind(self.settings, &tool.name).timed) {
            if let Some(end) = &mut tool.ended {
                end.ms = tool.asked_ms;
            }
        }
        // An empty result is printed just before a wake-up. The wake-up's request can overtake that line, so the result
        // takes the request's time.
        let mut idle_since_ms = 0;
        for result in trial.results.iter_mut().flatten() {
            let wake_up = trial.calls.iter().find(|call| call.agent == result.agent && call.sent.ms >= idle_since_ms);
            match wake_up.filter(|_| result.turns == 0) {
                Some(call) => result.at.ms = call.sent.ms,
                None => idle_since_ms = result.at.ms,
            }
        }
        // Without the client's lines nothing was held, so the clock is right only if calls came one by one.
        if trial.results.is_none() && trial.agents.iter().any(|agent| agent.role.is_subagent()) {
            trial.duration_ms = None;
        }
    }
}
