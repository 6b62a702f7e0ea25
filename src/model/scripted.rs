//! The scripted model: a policy that decides what to say, a meter that bills it, and a latency that times it.
//! It reads only the trial's record, so the real CLI and `sim` get the same answers.

use compact_str::CompactString;
use serde_json::{Value, json};
use smallvec::SmallVec;

use super::latency::Speed;
use super::output::OutputBlock;
use super::policy::Policy;
use super::response_cache::ResponseCache;
use crate::api::wording::{SUMMARY_TAG, TOO_LONG};
use crate::api::{Tokens, chain, emit, hash};
use crate::pricing::Prices;
use crate::scenario::{Latency, PaddedText, Script, Settings, names_model};
use crate::tokens::{Cache, Meter, Prefix};
use crate::trial::{Check, Response, Trial};

/// Most responses have one block.
pub type TimedBlocks = SmallVec<(u64, OutputBlock), 1>;

/// A response, with the virtual time of each part.
#[derive(Debug, Default)]
pub struct Reply {
    /// Why the response is an error, which is not billed.
    pub rejection: Option<Rejection>,
    pub tokens: Tokens,
    pub begun_ms: u64,
    /// Each block, and when it ends.
    pub says: TimedBlocks,
    pub ended_ms: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Rejection {
    /// The key lacks the model.
    MissingModel,
    TooLong {
        tokens: u64,
        window: u64,
    },
}

/// The size of the summary that replaces a full context.
const SUMMARY_TOKENS: u32 = 5000;

pub struct ScriptedModel<'a> {
    script: &'a Script,
    latency: &'a Latency,
    prices: &'a Prices,
    policy: Policy<'a>,
    cache: Cache,
    models: Vec<(CompactString, Meter, Speed)>,
    /// Each agent's last call, and the prefix of its request.
    prefixes: Vec<Option<(usize, Prefix)>>,
}

impl<'a> ScriptedModel<'a> {
    pub fn new(settings: &'a Settings, script: &'a Script, prices: &'a Prices, book: ResponseCache) -> Self {
        let policy = Policy::new(settings, script, book);
        Self {
            script,
            latency: &settings.latency,
            prices,
            policy,
            cache: Cache::default(),
            models: Vec::new(),
            prefixes: Vec::new(),
        }
    }

    fn model(&mut self, name: &CompactString) -> (Meter, Speed) {
        let known = self.models.iter().position(|(known, ..)| known == name).unwrap_or_else(|| {
            self.models.push((name.clone(), Meter::new(name, self.prices), Speed::of(name, self.latency)));
            self.models.len() - 1
        });
        (self.models[known].1, self.models[known].2)
    }

    /// Answers the request of a call that has just been added to `trial`, for a model with this context `window`.
    pub fn answer(&mut self, trial: &Trial, index: usize, window: u64) -> Reply {
        let call = &trial.calls[index];
        let Some(request) = &call.request else { return Reply::default() };
        let (meter, speed) = self.model(&call.model);
        self.prefixes.resize_with(trial.agents.len(), || None);
        let extends = |(last, prefix): &(usize, Prefix)| {
            let earlier = &trial.calls[*last];
            let same_settings = earlier.request.as_ref().is_some_and(|earlier| earlier.settings == request.settings);
            request.base == Some(*last)
                && request.kept == prefix.blocks()
                && earlier.model == call.model
                && same_settings
        };
        let prefix = match &mut self.prefixes[call.agent] {
            Some(last) if extends(last) => {
                last.0 = index;
                request.added.iter().for_each(|block| last.1.push(block));
                self.policy.read(trial, call.agent, &request.added);
                &last.1
            }
            other => {
                let blocks = trial.blocks(index);
                self.policy.read(trial, call.agent, blocks.iter().copied());
                &other.insert((index, Prefix::of(meter, request.settings, blocks))).1
            }
        };

        let sent_ms = call.sent.ms;
        let is_missing = self.script.missing_models.iter().any(|missing| names_model(missing, &call.model));
        if is_missing || prefix.tokens() > window {
            let rejection = if is_missing {
                Rejection::MissingModel
            } else {
                Rejection::TooLong { tokens: prefix.tokens(), window }
            };
            let ended_ms = sent_ms + speed.refusal_ms();
            return Reply { rejection: Some(rejection), begun_ms: ended_ms, ended_ms, ..Reply::default() };
        }
        let mut tokens =
            self.cache.bill(prefix, &request.markers, sent_ms, |tokens| sent_ms + speed.first_token_ms(tokens));
        let begun_ms = sent_ms + speed.first_token_ms(&tokens);
        let mut says = TimedBlocks::new();
        let mut write = |say: OutputBlock| {
            tokens.output += meter.content(say.kind(), say.size());
            says.push((begun_ms + speed.output_ms(tokens.output), say));
        };
        if call.compaction {
            let summary = PaddedText::new("The work so far.".to_owned(), SUMMARY_TOKENS).text();
            write(OutputBlock::Text(PaddedText::new(format!("<{SUMMARY_TAG}>{summary}</{SUMMARY_TAG}>"), 0)));
        } else {
            self.policy.decide(trial, index, write);
        }
        Reply { rejection: None, tokens, begun_ms, says, ended_ms: begun_ms + speed.output_ms(tokens.output) }
    }

    /// Its phrases, for the next trial.
    pub fn into_phrasebook(self) -> ResponseCache {
        self.policy.voice.book
    }

    /// A failed check for each step that could not be done, so that work left undone never passes for cheap.
    pub fn shortfalls(&mut self, trial: &Trial) -> Vec<Check> {
        self.policy.shortfalls(trial)
    }
}

impl Reply {
    /// The response to the trial's call number `index`, without its content.
    pub fn response(&self, trial: &Trial, index: usize) -> Response {
        let model = &trial.calls[index].model;
        if let Some(rejection) = self.rejection {
            let (status, kind, message) = match rejection {
                Rejection::MissingModel => (404, "not_found_error", format!("model: {model}")),
                Rejection::TooLong { tokens, window } => {
                    (400, "invalid_request_error", format!("{TOO_LONG}: {tokens} tokens > {window} maximum"))
                }
            };
            return Response { status, message: emit::error_body(kind, &message), ..Response::default() };
        }
        let calls_tools = self.says.iter().any(|(_, say)| matches!(say, OutputBlock::Call(_)));
        let message: Value = json!({
            "id": format!("msg_{:016x}{:08}", chain(hash(&trial.variant), trial.number.into()), index + 1),
            "type": "message",
            "role": "assistant",
            "model": model,
            "stop_reason": if calls_tools { "tool_use" } else { "end_turn" },
            "stop_sequence": null,
            "usage": trial.calls[index].terms().usage_json(self.tokens),
        });
        Response { status: 200, message, ..Response::default() }
    }
}
