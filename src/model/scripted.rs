//! The scripted model: a policy that decides what to say, a meter that bills it, and a latency that times it.
//! It reads only the trial's record, so the real CLI and `sim` get the same answers.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Value, json};
use smallvec::SmallVec;

use super::latency::Speed;
use super::output::OutputBlock;
use super::policy::Policy;
use super::thinking::usual_share;
use super::workload::Workload;
use crate::api::wording::{SUMMARY_TAG, TOO_LONG};
use crate::api::{Block, BlockKind, Size, Tokens, chain, emit, hash};
use crate::pricing::Prices;
use crate::scenario::{PaddedText, Settings, Setup, names_model};
use crate::tokens::{Cache, Meter, Prefix};
use crate::trial::{Check, Request, Response, Role, Trial};

/// A response's blocks, each with the time at which it ends.
pub type TimedBlocks = SmallVec<(u64, OutputBlock), 3>;

/// A response, with the virtual time of each part.
#[derive(Debug, Default)]
pub struct Reply {
    /// Why the response is an error, which is not billed.
    pub rejection: Option<Rejection>,
    pub tokens: Tokens,
    pub begun_ms: u64,
    pub blocks: TimedBlocks,
    pub ended_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The API key has no access to the model.
    MissingModel,
    TooLong {
        window: u64,
    },
}

pub struct ScriptedModel<'a> {
    settings: &'a Settings,
    workload: Arc<Workload>,
    prices: &'a Prices,
    policy: Policy<'a>,
    cache: Cache,
    models: Vec<(CompactString, Meter, Speed)>,
    agents: Vec<Conversation>,
}

/// The state of one agent between its requests.
#[derive(Default)]
struct Conversation {
    /// Its last call, and the prefix of that call's request.
    last: Option<(usize, Prefix)>,
    /// The tokens added to reach its stated `Setup` size: before the messages, and in the first message.
    padding: (u64, u64),
    /// The index of the first block of the messages.
    first_message: Option<usize>,
    thinking_share: f64,
    /// How long the tools of its last response take on the modelled clock.
    tools_ms: u64,
}

impl<'a> ScriptedModel<'a> {
    pub fn new(settings: &'a Settings, workload: Arc<Workload>, prices: &'a Prices) -> Self {
        let policy = Policy::new(settings, workload.clone());
        Self { settings, workload, prices, policy, cache: Cache::default(), models: Vec::new(), agents: Vec::new() }
    }

    fn model(&mut self, name: &CompactString) -> (Meter, Speed) {
        let known = self.models.iter().position(|(known, ..)| known == name).unwrap_or_else(|| {
            self.models.push((name.clone(), Meter::new(name, self.prices), Speed::of(name, self.settings)));
            self.models.len() - 1
        });
        (self.models[known].1, self.models[known].2)
    }

    /// Takes the virtual time that must pass between the return of the agent's tools and its next request.
    pub fn take_tools_ms(&mut self, agent: usize) -> u64 {
        self.agents.get_mut(agent).map_or(0, |conversation| std::mem::take(&mut conversation.tools_ms))
    }

    /// Reads the request of the call `index`: only its new blocks, if it begins like the agent's last one.
    fn read(&mut self, trial: &Trial, index: usize, request: &Request, meter: Meter) {
        let (call, agent) = (&trial.calls[index], &trial.agents[trial.calls[index].agent]);
        self.agents.resize_with(trial.agents.len(), Conversation::default);
        let is_first = self.agents[call.agent].last.is_none();
        let continued = self.agents[call.agent].last.take().filter(|(last, _)| {
            let earlier = &trial.calls[*last];
            let same_settings = earlier.request.as_ref().is_some_and(|earlier| earlier.settings == request.settings);
            request.base == Some(*last) && earlier.model == call.model && same_settings
        });
        let (mut prefix, blocks): (_, SmallVec<&Block, 8>) = match continued {
            Some((_, mut prefix)) => {
                prefix.truncate(request.kept);
                (prefix, request.added.iter().collect())
            }
            None => (Prefix::new(meter, request.settings), trial.blocks(index).into()),
        };
        self.policy.read(trial, call.agent, blocks.iter().copied());
        if is_first {
            self.agents[call.agent].padding = match (agent.role, agent.parent, self.policy.setup_of(agent)) {
                (Role::Fork, Some(parent), _) => self.agents[parent].padding,
                (_, _, Some(setup)) => padding(setup, meter, &blocks),
                _ => (0, 0),
            };
            self.agents[call.agent].thinking_share =
                self.workload.habits.thinking_share.unwrap_or_else(|| usual_share(self.settings, agent, &call.model));
        }
        let conversation = &mut self.agents[call.agent];
        conversation.first_message.take_if(|first| *first >= prefix.blocks());
        for block in blocks {
            let place = prefix.blocks();
            let mut tokens = meter.block(place, block) + if place == 0 { conversation.padding.0 } else { 0 };
            if conversation.first_message.is_none() && !block.kind.is_preamble() {
                conversation.first_message = Some(place);
                tokens += conversation.padding.1;
            }
            prefix.push_counted(block, tokens);
        }
        if is_first && (self.settings.warm_start || self.policy.setup_of(agent).is_some_and(|setup| setup.warm)) {
            let of_setup = request.markers.iter().filter(|marker| Some(marker.block) < conversation.first_message);
            self.cache.warm(&prefix, of_setup, call.sent.ms);
        }
        conversation.last = Some((index, prefix));
    }

    /// Answers the request of a call that has just been added to `trial`, for a model with this context `window`.
    pub fn answer(&mut self, trial: &Trial, index: usize, window: u64) -> Reply {
        let call = &trial.calls[index];
        let Some(request) = &call.request else { return Reply::default() };
        let (meter, speed) = self.model(&call.model);
        self.read(trial, index, request, meter);
        let conversation = &mut self.agents[call.agent];
        let Some((_, prefix)) = &conversation.last else { return Reply::default() };

        let sent_ms = call.sent.ms;
        let missing = self.settings.script.iter().flat_map(|script| &script.missing_models);
        let rejection = if missing.into_iter().any(|missing| names_model(missing, &call.model)) {
            Some(Rejection::MissingModel)
        } else {
            // A request for a summary exceeds the window by its instructions at most. It is accepted, since a rejection
            // would cost nothing and the CLI would only retry.
            (prefix.tokens() > window && !call.compaction).then_some(Rejection::TooLong { window })
        };
        if rejection.is_some() {
            let ended_ms = sent_ms + speed.refusal_ms();
            return Reply { rejection, begun_ms: ended_ms, ended_ms, ..Reply::default() };
        }
        let mut tokens =
            self.cache.bill(prefix, &request.markers, sent_ms, |tokens| sent_ms + speed.first_token_ms(tokens));
        let begun_ms = sent_ms + speed.first_token_ms(&tokens);
        let mut blocks = TimedBlocks::new();
        let mut emit = |block: OutputBlock| {
            tokens.output += meter.content(block.kind(), block.size());
            blocks.push((begun_ms + speed.output_ms(tokens.output), block));
        };
        if call.compaction {
            let summary = PaddedText::new("The work so far.".to_owned(), self.workload.habits.summary_tokens).text();
            emit(OutputBlock::Text(PaddedText::new(format!("<{SUMMARY_TAG}>{summary}</{SUMMARY_TAG}>"), 0)));
        } else {
            let draft = self.policy.decide(trial, index);
            self.policy.writer.write(draft, conversation.thinking_share, emit);
            conversation.tools_ms = tools_ms(&blocks);
            if let Some((_, OutputBlock::Call(call))) = blocks.last() {
                let missed = (tokens.cache_read as f64 * call.cache_miss_share) as u64;
                let is_long = request.markers.last().is_some_and(|marker| marker.long);
                *if is_long { &mut tokens.cache_write_1h } else { &mut tokens.cache_write_5m } += missed;
                tokens.cache_read -= missed;
            }
        }
        Reply { rejection: None, tokens, begun_ms, blocks, ended_ms: begun_ms + speed.output_ms(tokens.output) }
    }

    /// Returns a failed check for each step that could not be done, so that an incomplete trial is not ranked as cheap.
    pub fn shortfalls(&mut self, trial: &Trial) -> Vec<Check> {
        self.policy.shortfalls(trial)
    }
}

/// The tokens to add to a first request of these `blocks` to reach the size `setup`: before its messages, and in them.
fn padding(setup: Setup, meter: Meter, blocks: &[&Block]) -> (u64, u64) {
    let tokens = |stated| meter.content(BlockKind::Text, Size::of_tokens(stated));
    let sizes = blocks.iter().enumerate().map(|(place, block)| (block.kind.is_preamble(), meter.block(place, block)));
    let (mut shared, mut whole) = (0, 0);
    for (is_preamble, size) in sizes {
        shared += if is_preamble { size } else { 0 };
        whole += size;
    }
    let missing = tokens(setup.tokens).saturating_sub(whole);
    let missing_shared = tokens(setup.shared_tokens).saturating_sub(shared).min(missing);
    (missing_shared, missing - missing_shared)
}

/// The duration of a response's tool calls. Read-only calls run concurrently, and the others run in sequence.
fn tools_ms(blocks: &TimedBlocks) -> u64 {
    let (mut longest_read, mut others) = (0, 0);
    for (_, block) in blocks {
        match block {
            OutputBlock::Call(call) if call.overlaps() => longest_read = longest_read.max(call.duration_ms),
            OutputBlock::Call(call) => others += call.duration_ms,
            _ => {}
        }
    }
    longest_read + others
}

impl Reply {
    pub fn calls_tools(&self) -> bool {
        matches!(self.blocks.last(), Some((_, OutputBlock::Call(_))))
    }

    /// The response to the trial's call number `index`, without its content.
    pub fn response(&self, trial: &Trial, index: usize) -> Response {
        let model = &trial.calls[index].model;
        if let Some(rejection) = self.rejection {
            let (status, kind, message) = match rejection {
                Rejection::MissingModel => (404, "not_found_error", format!("model: {model}")),
                // Given the excess, the CLI keeps as many rounds out of the summary as cover it, by an estimate that
                // ignores stated sizes. Given none, it keeps one round, as it does with real results.
                Rejection::TooLong { window } => {
                    (400, "invalid_request_error", format!("{TOO_LONG}: the maximum is {window} tokens"))
                }
            };
            return Response { status, message: emit::error_body(kind, &message), ..Response::default() };
        }
        let message: Value = json!({
            "id": format!("msg_{:016x}{:08}", chain(hash(&trial.variant), trial.number.into()), index + 1),
            "type": "message",
            "role": "assistant",
            "model": model,
            "stop_reason": if self.calls_tools() { "tool_use" } else { "end_turn" },
            "stop_sequence": null,
            "usage": trial.calls[index].terms().usage_json(self.tokens),
        });
        Response { status: 200, message, ..Response::default() }
    }
}
