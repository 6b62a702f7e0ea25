//! Running a segment on `sim`.

use std::path::PathBuf;
use std::sync::Arc;

use super::segment::{Action, Response, Segment, Step, Subagent, Turn};
use super::settings::{Definitions, settings, tool_of};
use super::sizes::newer_tokens;
use crate::api::Size;
use crate::model::ToolInput;
use crate::model::workload::{self, Group, Habits, Item, Output, Part, Spawn, Task, Text, Workload};
use crate::pricing::Prices;
use crate::scenario::{self, Calibration, PaddedText, Settings, Setup, Subagents, Variant};
use crate::sim::{Detail, Profile, Simulator, Unmodelled};
use crate::trial::Trial;

/// The size of a waiting lead's words, where the conversation shows none.
const WAITING_TOKENS: u32 = 100;
/// A rerun is never exact, and must not compact where the conversation only just did not.
const CONTEXT_MARGIN: f64 = 1.03;

pub struct Rerunner<'a> {
    pub profile: &'a Profile,
    pub prices: &'a Prices,
    simulator: Simulator<'a>,
}

impl<'a> Rerunner<'a> {
    pub fn new(profile: &'a Profile, prices: &'a Prices) -> Self {
        Self { profile, prices, simulator: Simulator::new(profile, prices, Detail::Figures) }
    }

    /// Runs `segment` under its own settings, or with a lead that does all the work if it `is_solo`.
    pub fn run(&self, segment: &Segment, is_solo: bool) -> Result<Trial, Unmodelled> {
        let definitions = Definitions::of(segment);
        let (mut variant, mut workload) = (variant(segment, &definitions), self.workload(segment, &definitions));
        if is_solo && variant.settings.subagents.is_some() {
            workload.setup = Some(self.solo_setup(segment)?);
            variant.settings.subagents = Some(Subagents::None);
        }
        let turn = |turn: &Turn| scenario::Turn { text: words(turn.prompt_tokens), idle_ms: turn.idle_ms };
        let mut trial = self.simulator.simulate(&variant, workload.into(), segment.turns.iter().map(turn).collect())?;
        if let Some(check) = trial.checks.first() {
            return Err(Unmodelled(format!("a conversation in which it fails that {}", check.expected)));
        }
        for agent in &mut trial.agents {
            if let Some(agent_type) = definitions.agent_type(&agent.agent_type) {
                agent.agent_type = agent_type.clone();
            }
        }
        Ok(trial)
    }

    /// The lead's set-up without the tools for delegating. It is taken to have had all of the CLI's tools if it is
    /// large enough for that.
    pub fn solo_setup(&self, segment: &Segment) -> Result<Setup, Unmodelled> {
        let own = variant(segment, &Definitions::of(segment));
        let empty = Arc::new(Workload { setup: None, ..self.workload(&Segment::default(), &Definitions::default()) });
        let size = |subagents, has_all_tools: bool| {
            let mut variant = own.clone();
            variant.settings.subagents = subagents;
            variant.settings.tools.take_if(|_| has_all_tools);
            let prompt = scenario::Turn { text: words(0), idle_ms: 0 };
            let trial = self.simulator.simulate(&variant, empty.clone(), vec![prompt])?;
            Ok(newer_tokens(&segment.model, trial.calls.first().map_or(0, |call| call.tokens().prompt())))
        };
        let (stated, Setup { tokens, shared_tokens, warm }) = (own.settings.subagents, segment.setup);
        let has_all_tools = size(stated, true)? <= tokens;
        let saved = size(stated, has_all_tools)?.saturating_sub(size(Some(Subagents::None), has_all_tools)?);
        Ok(Setup { tokens: tokens.saturating_sub(saved), shared_tokens: shared_tokens.saturating_sub(saved), warm })
    }

    fn workload(&self, segment: &Segment, definitions: &Definitions) -> Workload {
        let usual = &Calibration::built_in().work;
        let mut builder = PartBuilder { definitions, items: 0 };
        let task = |turn: &Turn| Task { parts: builder.parts(&turn.actions), answer: text(turn.answer) };
        let waiting_tokens = segment.waiting_tokens.unwrap_or(WAITING_TOKENS);
        let limit = segment.compacts_at.or(self.profile.model(&segment.model).compacts_at);
        Workload {
            tasks: segment.turns.iter().map(task).collect(),
            later: Task { parts: [].into(), answer: Text::default() },
            remark: words(waiting_tokens),
            setup: Some(segment.setup),
            compacts_at: limit.map(|limit| limit.max((segment.peak_context as f64 * CONTEXT_MARGIN) as u64)),
            habits: Habits {
                calls_per_response: usual.calls_per_response.value,
                output_tokens: usual.output_tokens.value as u32,
                thinking_share: Some(thinking_share(segment)),
                reread_share: 0.0,
                waiting_tokens,
                summary_tokens: usual.summary_tokens.value as u32,
                obeys: None,
                spawn: serde_json::Map::new(),
                tools: Vec::new(),
            },
        }
    }
}

fn variant(segment: &Segment, definitions: &Definitions) -> Variant {
    // Without setting sources, nothing is read from the variant's folder.
    let settings = Settings { setting_sources: Some(Vec::new()), ..settings(segment, definitions) };
    Variant { name: String::new(), folder: PathBuf::new(), settings }
}

/// The share of the lead's output that was thinking.
fn thinking_share(segment: &Segment) -> f64 {
    let (mut thinking, mut all) = (0.0, 1.0);
    for turn in &segment.turns {
        let responses = turn.actions.iter().filter_map(|action| match action {
            Action::Step(Step { response, .. }) | Action::Spawn(response, _) => Some(response),
            Action::Wait => None,
        });
        for response in responses.chain([&turn.answer]) {
            thinking += f64::from(response.thinking_tokens.unwrap_or(0));
            all += f64::from(response.total());
        }
    }
    (thinking / all).min(0.95)
}

fn words(tokens: u32) -> PaddedText {
    PaddedText::new("Next.".to_owned(), tokens)
}

fn text(response: Response) -> Text {
    Text { words: words(response.tokens), thinking_tokens: response.thinking_tokens }
}

fn output(response: Response) -> Output {
    Output { tokens: Some(response.tokens), thinking_tokens: response.thinking_tokens }
}

struct PartBuilder<'a> {
    definitions: &'a Definitions,
    items: usize,
}

impl PartBuilder<'_> {
    fn parts(&mut self, actions: &[Action]) -> Arc<[Part]> {
        let part = |action: &Action| match action {
            Action::Step(step) => {
                let call = ToolInput {
                    name: tool_of(step),
                    size: Size::of_tokens(1),
                    result_tokens: Some(step.result_tokens),
                    duration_ms: step.duration_ms,
                    cache_miss_share: step.cache_miss_share,
                    is_stand_in: true,
                    ..ToolInput::default()
                };
                let step =
                    workload::Step { calls: vec![call.into()], output: output(step.response), ..Default::default() };
                Part::Step(step.into())
            }
            Action::Spawn(response, subagents) => Part::Group(Group {
                items: subagents.iter().map(|subagent| self.item(subagent)).collect(),
                output: Some(output(*response)),
            }),
            Action::Wait => Part::Wait,
        };
        actions.iter().map(part).collect()
    }

    fn item(&mut self, subagent: &Subagent) -> Arc<Item> {
        self.items += 1;
        let (number, name) = (self.items, self.items.to_string());
        let spawn = Spawn {
            agent_type: self.definitions.name(subagent).into(),
            model: None,
            background: Some(subagent.background),
            forks: Some(subagent.forks),
            // Briefs that begin alike would share their entry in the cache.
            brief: PaddedText::new(name.clone(), subagent.brief_tokens),
            setup: subagent.setup,
        };
        let (parts, report) = (self.parts(&subagent.actions), text(subagent.report));
        Item { number, name: name.into(), parts, spawn: Some(spawn.into()), report }.into()
    }
}
