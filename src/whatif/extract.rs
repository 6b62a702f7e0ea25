//! From a trial to its segments. What came back between two calls is what the context grew by.

use std::num::NonZeroU32;

use compact_str::CompactString;
use rust_decimal::prelude::ToPrimitive;
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Logged, LoggedCall};
use super::overheads::ModelOverheads;
use super::segment::{Action, Response, Segment, Step, Subagent, ToolUse, Turn};
use super::sizes::{newer_per_own, newer_tokens};
use crate::analysis::Metrics;
use crate::api::{GENERAL_PURPOSE, Outcome, Tokens};
use crate::import::TokenRatios;
use crate::model::Speed;
use crate::pricing::Prices;
use crate::scenario::{CacheTtl, Calibration, Settings, Setup};
use crate::tokens::{LONG_LIFE_MS, SHORT_LIFE_MS};
use crate::trial::{Role, ToolCall};

/// A context that falls below this share of the one before it has been compacted or cleared.
const SHRUNK: f64 = 0.7;
/// A smaller context was compacted because the user asked, and tells nothing of the limit.
const LEAST_FULL_CONTEXT: u64 = 140_000;
/// A smaller miss is of the few tokens after the last cache marker.
const LEAST_MISS: u64 = 500;
/// The output of a spawn beside its brief.
pub const SPAWN_TOKENS: u32 = 100;
/// Subagents below this depth are left as they were, which keeps a damaged log from overflowing the stack.
const DEEPEST: usize = 16;

/// The segments of every lead, in order.
pub fn segments(log: &Logged, overheads: &ModelOverheads, prices: &Prices) -> Vec<Segment> {
    let Logged { trial, agents: calls, .. } = log;
    let mut extractor = Extractor {
        log,
        overheads,
        types_seen: FxHashSet::default(),
        is_capped: false,
        waiting: Vec::new(),
        subagents_usd: 0.0,
        prices,
    };
    let of_role = |is_wanted: fn(Role) -> bool| {
        calls.iter().zip(&trial.agents).filter(move |(_, agent)| is_wanted(agent.role)).map(|(calls, _)| calls)
    };
    let subagent_ttl = lifetime(of_role(Role::is_subagent).flatten());
    let slowness = slowness(calls.iter().flatten());
    let mut segments = Vec::new();
    for lead in of_role(|role| role == Role::Lead) {
        let full = lead.array_windows().filter(|[before, after]| is_compacted(before, after));
        let compacts_at = full.map(|[before, _]| context(before)).max().filter(|size| *size >= LEAST_FULL_CONTEXT);
        let mut last_ended_ms = None;
        for part in lead.chunk_by(|before, after| before.call.model == after.call.model && !is_compacted(before, after))
        {
            let mut turns = extractor.turns(part, 0);
            turns[0].idle_ms = last_ended_ms.map_or(0, |ended_ms| part[0].sent_ms().saturating_sub(ended_ms));
            last_ended_ms = part.last().map(LoggedCall::ended_ms);
            let (first, waiting) = (&part[0], std::mem::take(&mut extractor.waiting));
            let peak = || Metrics::of(trial, prices).peak_concurrency.and_then(|most| NonZeroU32::new(most as u32));
            segments.push(Segment {
                model: first.call.model.clone(),
                setup: setup(first, first.tokens.cache_read, first.tokens.cache_read > 0),
                turns,
                lead_ttl: lifetime(part.iter()),
                subagent_ttl,
                cap: std::mem::take(&mut extractor.is_capped).then(peak).flatten(),
                waiting_tokens: waiting
                    .iter()
                    .fold(0, |sum: u32, size| sum.saturating_add(*size))
                    .checked_div(waiting.len() as u32),
                peak_context: part.iter().map(context).max().unwrap_or(0),
                compacts_at,
                slowness,
                lead_usd: extractor.cost_usd(part),
                subagents_usd: std::mem::take(&mut extractor.subagents_usd),
            });
            extractor.types_seen.clear();
        }
    }
    segments
}

fn context(logged: &LoggedCall) -> u64 {
    logged.tokens.prompt().saturating_add(logged.output)
}

fn is_compacted(before: &LoggedCall, after: &LoggedCall) -> bool {
    after.call.after_compaction.is_some() || (after.tokens.prompt() as f64) < before.tokens.prompt() as f64 * SHRUNK
}

/// The lifetime that most of the written tokens had.
fn lifetime<'a>(calls: impl Iterator<Item = &'a LoggedCall<'a>>) -> Option<CacheTtl> {
    let tokens: Tokens = calls.map(|logged| logged.tokens).sum();
    (tokens.cache_write_1h > tokens.cache_write_5m).then_some(CacheTtl::OneHour)
}

fn slowness<'a>(calls: impl Iterator<Item = &'a LoggedCall<'a>>) -> f64 {
    let (settings, mut speeds) = (Settings::default(), FxHashMap::default());
    let (mut real, mut modelled) = (0.0, 1.0);
    for logged in calls {
        let speed = speeds.entry(&logged.call.model).or_insert_with(|| Speed::of(&logged.call.model, &settings));
        real += (logged.ended_ms() - logged.sent_ms()) as f64;
        modelled += speed.first_token_ms(&logged.tokens) as f64 + speed.output_ms(logged.output) as f64;
    }
    real / modelled
}

fn setup(first: &LoggedCall, shared: u64, warm: bool) -> Setup {
    let tokens = |count| newer_tokens(&first.call.model, count);
    Setup { tokens: tokens(first.tokens.prompt()), shared_tokens: tokens(shared.min(first.tokens.prompt())), warm }
}

fn response(logged: &LoggedCall, scale: f64) -> Response {
    let tokens = |count: u64| (count as f64 * scale).round() as u32;
    Response { tokens: tokens(logged.output - logged.thinking), thinking_tokens: Some(tokens(logged.thinking)) }
}

/// What `after` should have read of what `before` left in the cache, and did not.
fn missed(before: &LoggedCall, after: &LoggedCall, life_ms: u64) -> u64 {
    let lost = before.cached().min(after.tokens.prompt()).saturating_sub(after.tokens.cache_read);
    let is_alive = after.sent_ms().saturating_sub(before.sent_ms()) < life_ms;
    if is_alive && lost >= LEAST_MISS { lost } else { 0 }
}

fn tool_use(tool: &ToolCall) -> ToolUse {
    let result_tokens = tool.result_bytes.map(|bytes| TokenRatios::FROM_4_7.tool_result(bytes) as u32);
    let has_failed = tool.outcome.is_some_and(Outcome::is_error);
    ToolUse { name: tool.name.clone(), file: tool.target.filter(|_| !has_failed), result_tokens }
}

struct Extractor<'a> {
    log: &'a Logged<'a>,
    overheads: &'a ModelOverheads<'a>,
    prices: &'a Prices,
    /// Of the present segment: the agent types that have started, whether a spawn was refused for the cap, the sizes of
    /// the lead's words while it waited, and the cost of its subagents.
    types_seen: FxHashSet<(&'a str, &'a str)>,
    is_capped: bool,
    waiting: Vec<u32>,
    subagents_usd: f64,
}

/// What is kept while going through one agent's calls.
#[derive(Default)]
struct Progress {
    turns: Vec<Turn>,
    turn: Turn,
    /// What the real context holds beyond the modelled one. The next result or prompt makes up for it.
    owed: f64,
    /// The tokens that its requests missed in the cache. Only a step can state a miss, so it goes to the next one.
    missed: u64,
    /// For each subagent in the background: when it ended, and the size of its report.
    running: Vec<(u64, f64)>,
    /// The action whose spawns the cap refused, and how many of them are still to be asked for again.
    refused: Option<(usize, usize)>,
}

impl Progress {
    /// The size to state for what has made the context grow by `growth`.
    fn settle(&mut self, growth: f64) -> u32 {
        let stated = (self.owed + growth).round().max(1.0);
        self.owed += growth - stated;
        stated as u32
    }

    fn wait(&mut self) {
        if !matches!(self.turn.actions.last(), Some(Action::Wait)) {
            self.turn.actions.push(Action::Wait);
        }
    }
}

impl<'a> Extractor<'a> {
    fn cost_usd(&self, calls: &[LoggedCall<'a>]) -> f64 {
        let calls = calls.iter().map(|logged| (logged.call, Tokens { output: logged.output, ..logged.tokens }));
        self.log.cost(calls, self.prices).to_f64().unwrap_or(0.0)
    }

    /// The turns of an agent at `depth`. A subagent has one.
    fn turns(&mut self, calls: &'a [LoggedCall<'a>], depth: usize) -> Vec<Turn> {
        let (model, mut progress) = (calls[0].call.model.as_str(), Progress::default());
        let (scale, overheads) = (newer_per_own(model), self.overheads[model]);
        let life_ms = if lifetime(calls.iter()).is_some() { LONG_LIFE_MS } else { SHORT_LIFE_MS };
        for (place, logged) in calls.iter().enumerate() {
            let (response, before) = (response(logged, scale), place.checked_sub(1).map(|place| &calls[place]));
            // How long a wait for subagents takes is the rerun's to work out, and with it whether the cache expires.
            let has_waited = matches!(progress.turn.actions.last(), Some(Action::Wait));
            progress.missed += before.filter(|_| !has_waited).map_or(0, |before| missed(before, logged, life_ms));
            let spawns = depth < DEEPEST && !logged.started.is_empty();
            let Some(next) = calls.get(place + 1) else {
                if spawns {
                    self.spawn(logged, response, depth, &mut progress);
                } else {
                    progress.turn.answer = response;
                }
                break;
            };
            let is_waiting = !progress.running.is_empty();
            let reported: f64 = (progress.running.extract_if(.., |(ended_ms, _)| *ended_ms <= next.sent_ms()))
                .map(|(_, report)| report + overheads.report)
                .sum();
            let growth = (next.tokens.prompt() as f64 - context(logged) as f64) * scale - reported;
            let gap_ms = next.sent_ms().saturating_sub(logged.ended_ms());
            let is_refused = |tool: &&ToolCall| tool.outcome == Some(Outcome::Capped);
            if spawns || !logged.tools.is_empty() && logged.tools.iter().all(is_refused) {
                if let Some(reports) = self.spawn(logged, response, depth, &mut progress) {
                    progress.owed += growth - reports - overheads.report * logged.started.len() as f64;
                }
                progress.running.retain(|(ended_ms, _)| *ended_ms > next.sent_ms());
            } else if !logged.tools.is_empty() || depth > 0 {
                let round = if depth == 0 { overheads.round } else { overheads.subagent_round };
                let readable = before.map_or(0, LoggedCall::cached);
                let missed = progress.missed.min(readable);
                progress.missed -= missed;
                let may_delegate = self.log.trial.agents[logged.call.agent].agent_type == GENERAL_PURPOSE;
                let seen: f64 =
                    logged.tools.iter().filter_map(|tool| tool_use(tool).result_tokens).map(f64::from).sum();
                let has_list = place == 0 && may_delegate && growth - seen >= overheads.agent_list;
                let step = Step {
                    cache_miss_share: missed as f64 / readable.max(1) as f64,
                    subagent_only_tokens: if has_list { overheads.agent_list as u32 } else { 0 },
                    response,
                    tools: logged.tools.iter().map(|tool| tool_use(tool)).collect(),
                    result_tokens: progress.settle(growth - round),
                    // A subagent that has reported and is resumed kept nobody waiting in between.
                    duration_ms: if logged.tools.is_empty() { 0 } else { gap_ms },
                };
                progress.turn.actions.push(Action::Step(step));
            } else if is_waiting && !next.call.after_prompt {
                self.waiting.push(response.tokens);
                progress.wait();
            } else {
                let prompt_tokens = progress.settle(growth - overheads.prompt);
                let next_turn = Turn { idle_ms: gap_ms, prompt_tokens, ..Turn::default() };
                progress.turns.push(Turn { answer: response, ..std::mem::replace(&mut progress.turn, next_turn) });
                progress.refused = None;
            }
        }
        progress.turns.push(progress.turn);
        progress.turns
    }

    /// Adds the subagents that `logged` started. Gives the size of their reports, if those are all that came back.
    fn spawn(
        &mut self,
        logged: &'a LoggedCall<'a>,
        response: Response,
        depth: usize,
        progress: &mut Progress,
    ) -> Option<f64> {
        let refused = logged.tools.iter().filter(|tool| tool.outcome == Some(Outcome::Capped)).count();
        let longest_brief =
            (response.tokens / (logged.started.len() + refused).max(1) as u32).saturating_sub(SPAWN_TOKENS);
        let mut subagents: Vec<_> =
            logged.started.iter().map(|(agent, tool)| self.subagent(*agent, tool, depth + 1)).collect();
        // An estimate from bytes can be more than the response had room for.
        let briefs: f64 = subagents.iter().map(|subagent| f64::from(subagent.brief_tokens)).sum();
        let fits = (f64::from(longest_brief) * subagents.len() as f64 / briefs.max(1.0)).min(1.0);
        for (subagent, (agent, _)) in subagents.iter_mut().zip(&logged.started) {
            subagent.brief_tokens = (f64::from(subagent.brief_tokens) * fits) as u32;
            if subagent.background {
                let ended_ms = self.log.agents[*agent].last().map_or(0, LoggedCall::ended_ms);
                progress.running.push((ended_ms, subagent.report.tokens.into()));
            }
        }
        let in_foreground = subagents.iter().all(|subagent| !subagent.background);
        let reports = subagents.iter().map(|subagent| f64::from(subagent.report.tokens)).sum();
        self.is_capped |= refused > 0;
        // Spawns that the cap put off belong with those that they were first asked for with.
        if let Some((place, left)) = progress.refused.take()
            && let Some(Action::Spawn(_, group)) = progress.turn.actions.get_mut(place)
        {
            progress.refused = left.checked_sub(subagents.len()).filter(|left| *left > 0).map(|left| (place, left));
            group.extend(subagents);
            return None;
        }
        progress.refused = (refused > 0).then_some((progress.turn.actions.len(), refused));
        progress.turn.actions.push(Action::Spawn(response, subagents));
        if in_foreground {
            progress.wait();
        }
        (in_foreground && refused == 0).then_some(reports)
    }

    fn subagent(&mut self, index: usize, tool: &ToolCall, depth: usize) -> Subagent {
        let (agent, calls) = (&self.log.trial.agents[index], &self.log.agents[index]);
        let (first, forks) = (&calls[0], agent.role == Role::Fork);
        let key = (agent.agent_type.as_str(), first.call.model.as_str());
        let warm = self.types_seen.insert(key) && first.tokens.cache_read > 0;
        // Where none was seen to read another's set-up, all that is not the brief is taken to be shared.
        let shared = self.log.shared.get(&key).copied().unwrap_or(first.tokens.prompt());
        let brief_tokens = tool.input_bytes.map(|bytes| TokenRatios::FROM_4_7.prose(bytes) as u32);
        self.subagents_usd += self.cost_usd(calls);
        let Turn { actions, answer, .. } = self.turns(calls, depth).swap_remove(0);
        Subagent {
            agent_type: if forks { CompactString::const_new(GENERAL_PURPOSE) } else { agent.agent_type.clone() },
            model: first.call.model.clone(),
            background: depth == 1 && agent.background.unwrap_or(tool.outcome == Some(Outcome::Launched)),
            forks,
            brief_tokens: brief_tokens.unwrap_or(Calibration::built_in().work.brief_tokens.value as u32),
            setup: (!forks).then(|| setup(first, shared, warm)),
            actions,
            report: answer,
        }
    }
}
