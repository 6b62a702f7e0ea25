//! Compiles a variant's `[script]` to a workload, using the calibration's figures wherever the script states none.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::output::ToolInput;
use super::workload::{Group, Habits, Item, Output, Part, Spawn, Step, Task, Text, Workload};
use crate::api::hash_of;
use crate::scenario::{self, FollowUp, Order, PaddedText, Phase, Round, Script, Settings, stand_in_input};

/// A step's place in the script: its group, its item or the lead, and its round.
type Place = (usize, Option<usize>, usize);

/// Compiles scripts. It caches the steps of the last one, since a sweep compiles nearly the same script many times.
#[derive(Debug, Default)]
pub struct Compiler {
    /// A hash of everything that the cached steps depend on. That excludes the numbers of items and of steps.
    source: u64,
    steps: FxHashMap<Place, Arc<Step>>,
    /// The cached spawn and report of each item, by its group and its position.
    spawns: FxHashMap<(usize, usize), (Arc<Spawn>, Text)>,
}

/// Computes the output sizes of one script.
struct Sizes<'a> {
    settings: &'a Settings,
    script: &'a Script,
}

impl Sizes<'_> {
    /// The `stated` size, or else the calibration's `usual` one, multiplied by `size_scale`.
    fn tokens(&self, stated: Option<u32>, usual: scenario::Fitted) -> u32 {
        (stated.map_or(usual.value, f64::from) * self.script.size_scale) as u32
    }

    fn scaled(&self, tokens: u32) -> u32 {
        self.tokens(Some(tokens), scenario::Fitted::default())
    }

    fn reply(&self, head: String, stated: Option<u32>) -> Text {
        let tokens = self.tokens(stated.or(self.script.reply_tokens), self.settings.calibrated().work.reply_tokens);
        Text { words: PaddedText::new(head, tokens), thinking_tokens: None }
    }

    fn habits(&self) -> Habits {
        let (script, usual) = (self.script, &self.settings.calibrated().work);
        let tools: BTreeSet<_> = script.all_steps().map(|step| step.tool.as_str()).collect();
        Habits {
            calls_per_response: script.calls_per_response.unwrap_or(usual.calls_per_response.value),
            output_tokens: self.tokens(script.output_tokens, usual.output_tokens),
            thinking_share: script.thinking_share,
            reread_share: script.reread_share.unwrap_or(0.0),
            waiting_tokens: self.scaled(script.waiting_tokens),
            summary_tokens: self.tokens(script.summary_tokens, usual.summary_tokens),
            obeys: script.obeys.as_deref().map(Into::into),
            spawn: script.spawn.clone(),
            tools: tools.into_iter().map(Into::into).collect(),
        }
    }

    fn step(&self, (group, owner, round): Place, item: &scenario::Item, (step, repeats): Round) -> Step {
        let usual = self.settings.calibrated().tools.get(&step.tool).filter(|_| step.is_stand_in());
        let usual_result = usual.map(|tool| tool.result_tokens.value as u32);
        let duration_ms = step.duration_s.map(|seconds| seconds * 1000.0).or(usual.map(|tool| tool.duration_ms.value));
        let call = |(number, input)| {
            let unique = || format!("{group}-{}-{round}-{number}", owner.map_or(0, |item| item + 1));
            let input = if step.is_stand_in() { stand_in_input(&step.tool, &unique()) } else { input };
            Arc::new(ToolInput {
                file_tokens: step.file_tokens,
                result_tokens: step.result_tokens.or(usual_result),
                duration_ms: duration_ms.unwrap_or(0.0) as u64,
                cache_miss_share: step.cache_miss_share.unwrap_or(0.0),
                is_stand_in: step.is_stand_in(),
                ..ToolInput::new(&step.tool, input)
            })
        };
        Step {
            calls: step.inputs(item, repeats).enumerate().map(call).collect(),
            output: Output {
                tokens: step.output_tokens.map(|tokens| self.scaled(tokens)),
                thinking_tokens: step.thinking_tokens.map(|tokens| self.scaled(tokens)),
            },
            when_sent: step.when_sent.as_deref().map(Into::into),
            unless_sent: step.unless_sent.as_deref().map(Into::into),
            may_fail: step.may_fail,
        }
    }

    fn spawn(&self, item: &scenario::Item) -> (Arc<Spawn>, Text) {
        let (script, usual, name) = (self.script, &self.settings.calibrated().work, &item.name);
        let brief = self.tokens(item.work.and_then(|own| own.brief_tokens).or(script.brief_tokens), usual.brief_tokens);
        let report =
            self.tokens(item.work.and_then(|own| own.report_tokens).or(script.report_tokens), usual.report_tokens);
        let spawn = Spawn {
            agent_type: item.delegate_to.into(),
            model: item.work.and_then(|own| own.model.as_deref()).map(Into::into),
            background: None,
            forks: None,
            brief: PaddedText::new(format!("Take care of {name} and report back."), brief),
            setup: item.work.and_then(|own| own.setup),
        };
        (spawn.into(), Text { words: PaddedText::new(format!("Report on {name}."), report), thinking_tokens: None })
    }
}

/// A prompt's index, the parts of its work, the names of its items, and the stated size of its answer.
type PromptWork = (usize, Vec<Part>, Vec<String>, Option<u32>);

impl Compiler {
    pub fn compile(&mut self, settings: &Settings, script: &Script) -> Workload {
        let items = script.items.listed();
        let sizes = (script.brief_tokens, script.report_tokens, script.size_scale, &script.delegate_to);
        let steps = (items, &script.before, &script.steps, &script.after, &script.then);
        let source = hash_of(&(steps, sizes, settings.calibrated.as_deref()));
        if std::mem::replace(&mut self.source, source) != source {
            (self.steps, self.spawns) = (FxHashMap::default(), FxHashMap::default());
        }
        let sizes = Sizes { settings, script };

        let mut work: Vec<PromptWork> = Vec::new();
        let mut numbers = 0..;
        for (group, phase) in script.phases().enumerate() {
            if work.last().is_none_or(|(turn, ..)| *turn != phase.turn) {
                work.push((phase.turn, Vec::new(), Vec::new(), None));
            }
            let Some((_, parts, names, reply_tokens)) = work.last_mut() else { continue };
            parts.extend(self.parts(&sizes, group, phase, &mut numbers));
            names.extend(phase.items().map(|item| item.name.into_owned()));
            *reply_tokens = phase.reply_tokens;
        }
        let all_names =
            work.iter().flat_map(|(_, _, names, _)| names).map(String::as_str).collect::<Vec<_>>().join(", ");
        let remark = sizes.reply(format!("Nothing to add on {all_names}."), None);
        let mut tasks = Vec::new();
        let mut later = Task { parts: [].into(), answer: sizes.reply("Understood.".to_owned(), None) };
        for (turn, parts, names, reply_tokens) in work {
            tasks.resize(turn, later.clone());
            let for_items = script.answer_tokens.map(|tokens| tokens.saturating_mul(names.len() as u32));
            let answer = sizes.reply(format!("Done: {}.", names.join(", ")), reply_tokens.or(for_items));
            // A repeated task skips the steps that the lead did before the first items.
            let once = if tasks.iter().all(|task| task.parts.is_empty()) {
                script.before.iter().flat_map(scenario::Step::rounds).count()
            } else {
                0
            };
            later = match script.follow_up {
                FollowUp::Reply => Task { parts: [].into(), answer: remark.clone() },
                FollowUp::Repeat => Task { parts: parts[once..].into(), answer: answer.clone() },
                FollowUp::Resume => Task { parts: [Part::Resume, Part::Wait].into(), answer: answer.clone() },
            };
            tasks.push(Task { parts: parts.into(), answer });
        }
        Workload { tasks, later, remark: remark.words, setup: script.setup, habits: sizes.habits(), compacts_at: None }
    }

    /// The lead's parts for one group of the script. `numbers` supplies a unique number for each item.
    fn parts(
        &mut self,
        sizes: &Sizes,
        group: usize,
        phase: Phase,
        numbers: &mut std::ops::RangeFrom<usize>,
    ) -> Vec<Part> {
        let first_item = phase.item(0);
        let of_lead = phase.before.iter().chain(phase.after).flat_map(scenario::Step::rounds).enumerate();
        let mut parts: Vec<_> =
            of_lead.map(|(at, round)| self.step(sizes, (group, None, at), &first_item, round)).collect();
        let after = parts.split_off(phase.before.iter().flat_map(scenario::Step::rounds).count());
        let items: Vec<_> = (0..phase.item_count)
            .zip(numbers)
            .map(|(position, number)| self.item(sizes, (group, position), phase, number))
            .collect();
        let at_once = if phase.order == Order::Sequential { 1 } else { items.len().max(1) };
        for items in items.chunks(at_once) {
            parts.extend([Part::Group(Group { items: items.to_vec(), output: None }), Part::Wait]);
        }
        parts.extend(after);
        parts
    }

    fn step(&mut self, sizes: &Sizes, place: Place, item: &scenario::Item, round: Round) -> Part {
        Part::Step(self.steps.entry(place).or_insert_with(|| sizes.step(place, item, round).into()).clone())
    }

    fn item(&mut self, sizes: &Sizes, (group, position): (usize, usize), phase: Phase, number: usize) -> Arc<Item> {
        let written = phase.item(position);
        let rounds = written.rounds().enumerate();
        let parts = rounds.map(|(at, round)| self.step(sizes, (group, Some(position), at), &written, round)).collect();
        let (spawn, report) = self.spawns.entry((group, position)).or_insert_with(|| sizes.spawn(&written)).clone();
        let depth = sizes.script.delegation_depth;
        let mut item =
            Item { number, name: written.name.as_ref().into(), parts, spawn: (depth > 0).then_some(spawn), report };
        // At each intermediate level, the subagent only delegates the item and waits for it.
        for _ in 1..depth {
            let inner = Group { items: vec![item.clone().into()], output: None };
            item.parts = [Part::Group(inner), Part::Wait].into();
        }
        item.into()
    }
}
