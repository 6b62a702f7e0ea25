//! Mistakes in the `[script]` table.

use std::collections::BTreeSet;

use super::names::{agent, wrong_tool};
use super::{MAX_TOKENS, MAX_TURNS, Validated, at_most, require, scale};
use crate::scenario::tree::{is_misspelt, unknown};
use crate::scenario::{Items, Listed, Phase, Script, Settings, Step, Variant};

/// The arguments of the `Agent` tool that a script is likely to add.
const SPAWN_KEYS: [&str; 3] = ["isolation", "model", "run_in_background"];
/// The `Agent` tool rejects any other model, an id included, and the scripted model then does the item itself.
const SPAWN_MODELS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

const MAX_ITEMS: usize = 10_000;
const MAX_TOOL_CALLS: usize = 1_000_000;
const MAX_FILE_TOKENS: u64 = 200_000_000;
const MAX_DEPTH: u32 = 100;
const MAX_THINKING_SHARE: f64 = 0.95;
const MAX_DURATION_S: f64 = 86_400.0;

pub(super) fn check(variant: &Variant, script: &Script) -> Validated {
    let has_items = script.phases().any(|phase| phase.item_count > 0);
    let key = if script.item_count.is_some() { "item_count" } else { "items" };
    let has_own_steps = !(script.before.is_empty() && script.after.is_empty() && script.then.is_empty());
    require(has_items || has_own_steps, &["script", key], || "the script needs at least one item".to_owned())?;
    let items = script.phases().map(|phase| phase.item_count).sum();
    at_most(items, MAX_ITEMS, &["script", key], "items")?;
    at_most(script.step_count.unwrap_or(0), MAX_TURNS, &["script", "step_count"], "steps")?;
    at_most(script.delegation_depth, MAX_DEPTH, &["script", "delegation_depth"], "levels")?;
    sizes(script, items)?;
    spawns(variant, script)?;
    group(variant, &["script"], &script.items, [&script.before, &script.steps, &script.after])?;

    let (prompts, mut turn) = (variant.settings.written_prompts().count().max(1), script.turn.get());
    require(turn as usize <= prompts, &["script", "turn"], || format!("there are only {prompts} prompts"))?;
    for (index, later) in script.then.iter().enumerate() {
        let path = ["script", "then", &index.to_string()];
        let own = later.turn.map_or(turn, Into::into);
        require((turn..=prompts as u32).contains(&own), &[&path[..], &["turn"]].concat(), || {
            format!("groups come in the order of their prompts, so this must be from {turn} to {prompts}")
        })?;
        turn = own;
        if let Some(agent_type) = &later.delegate_to {
            agent(variant, agent_type, &[&path[..], &["delegate_to"]].concat())?;
        }
        at_most(later.reply_tokens.unwrap_or(0), MAX_TOKENS, &path, "tokens in one response")?;
        group(
            variant,
            &path,
            later.items.as_ref().unwrap_or(&Items::Count(1)),
            [&later.before, &later.steps, &later.after],
        )?;
    }
    totals(script)
}

fn sizes(script: &Script, items: usize) -> Validated {
    scale(script.size_scale, &["script", "size_scale"])?;
    let answer = script.answer_tokens.map(|tokens| tokens.saturating_mul(items as u32));
    let sizes =
        [script.brief_tokens, script.report_tokens, script.reply_tokens, script.output_tokens, script.summary_tokens];
    let largest = sizes
        .into_iter()
        .chain([answer, script.setup.map(|setup| setup.tokens.max(setup.shared_tokens))])
        .flatten()
        .fold(script.waiting_tokens, u32::max);
    at_most(
        (f64::from(largest) * script.size_scale.max(1.0)) as u32,
        MAX_TOKENS,
        &["script"],
        "tokens in one response",
    )?;
    let shares = [
        ("thinking_share", script.thinking_share, 0.0..=MAX_THINKING_SHARE),
        ("reread_share", script.reread_share, 0.0..=1.0),
        ("calls_per_response", script.calls_per_response, 1.0..=MAX_ITEMS as f64),
    ];
    for (key, value, range) in shares {
        require(value.is_none_or(|value| range.contains(&value)), &["script", key], || {
            format!("`{key}` must be from {} to {}", range.start(), range.end())
        })?;
    }
    Ok(())
}

fn spawn_model(model: &str, path: &[&str]) -> Validated {
    require(SPAWN_MODELS.contains(&model), path, || {
        format!("{}. An id belongs in `agents.NAME.model`", unknown("alias", model, SPAWN_MODELS))
    })
}

fn spawns(variant: &Variant, script: &Script) -> Validated {
    agent(variant, &script.delegate_to, &["script", "delegate_to"])?;
    if let Some(model) = script.spawn.get("model").cloned().map(crate::api::unquoted) {
        spawn_model(&model, &["script", "spawn", "model"])?;
    }
    for key in script.spawn.keys() {
        require(!is_misspelt(key, SPAWN_KEYS), &["script", "spawn", key], || unknown("key", key, SPAWN_KEYS))?;
    }
    Ok(())
}

/// Checks the items of the table at `path`, and its `before`, `steps` and `after`.
fn group(variant: &Variant, path: &[&str], items: &Items, steps: [&Vec<Step>; 3]) -> Validated {
    let tables =
        items.listed().iter().filter_map(|item| if let Listed::Fields(table) = item { Some(table) } else { None });
    for (name, _) in tables.clone().flat_map(|table| &table.fields).filter(|(_, value)| value.is_object()) {
        require(!is_misspelt(name, ["work"]), &[path, &["items"]].concat(), || unknown("key", name, ["work"]))?;
    }
    let lists: BTreeSet<_> = tables
        .flat_map(|table| &table.fields)
        .filter(|(_, value)| value.is_array())
        .map(|(name, _)| name.as_str())
        .collect();
    let check_steps = |path: &[&str], steps: &[Step]| {
        for (index, found) in steps.iter().enumerate() {
            let index = index.to_string();
            let path = [path, &[&index]].concat();
            step(&variant.settings, found, &path)?;
            if let Some(field) = &found.each {
                // Items without any list are plain names, for which the step is done once.
                let is_known = lists.is_empty() || lists.contains(field.as_str());
                require(is_known, &[&path[..], &["each"]].concat(), || unknown("list", field, lists.iter().copied()))?;
            }
        }
        Ok(())
    };
    for (key, steps) in ["before", "steps", "after"].into_iter().zip(steps) {
        check_steps(&[path, &[key]].concat(), steps)?;
    }
    for (index, work) in items.listed().iter().enumerate().filter_map(|(index, item)| Some((index, item.work()?))) {
        let index = index.to_string();
        let key = |key| [path, &["items", &index, "work", key]].concat();
        check_steps(&key("steps"), work.steps.as_deref().unwrap_or_default())?;
        at_most(work.step_count.unwrap_or(0), MAX_TURNS, &key("step_count"), "steps")?;
        let sizes = [work.brief_tokens, work.report_tokens, work.setup.map(|setup| setup.tokens)];
        at_most(sizes.into_iter().flatten().max().unwrap_or(0), MAX_TOKENS, &key("report_tokens"), "tokens")?;
        if let Some(agent_type) = &work.delegate_to {
            agent(variant, agent_type, &key("delegate_to"))?;
        }
        if let Some(model) = &work.model {
            spawn_model(model, &key("model"))?;
        }
    }
    Ok(())
}

/// Refuses a script whose calls or files add up to more than a trial can hold.
fn totals(script: &Script) -> Validated {
    let (mut calls, mut file_tokens) = (0_usize, 0_u64);
    for (step, times) in script.phases().flat_map(Phase::step_counts) {
        let made = times.saturating_mul(step.repeat.map_or(1, |repeat| repeat.get() as usize));
        calls = calls.saturating_add(made);
        file_tokens = file_tokens.saturating_add(u64::from(step.file_tokens.unwrap_or(0)).saturating_mul(made as u64));
    }
    at_most(calls, MAX_TOOL_CALLS, &["script", "steps"], "tool calls")?;
    at_most(file_tokens, MAX_FILE_TOKENS, &["script", "steps"], "tokens of files")
}

fn step(settings: &Settings, step: &Step, path: &[&str]) -> Validated {
    if let Some(message) = wrong_tool(settings, &step.tool) {
        require(false, &[path, &["tool"]].concat(), || message)?;
    }
    at_most(step.repeat.map_or(1, Into::into), MAX_TURNS, path, "repeats")?;
    let sizes = [step.file_tokens, step.output_tokens, step.thinking_tokens, step.result_tokens];
    at_most(sizes.into_iter().flatten().max().unwrap_or(0), MAX_TOKENS, path, "tokens")?;
    require(step.duration_s.is_none_or(|seconds| (0.0..=MAX_DURATION_S).contains(&seconds)), path, || {
        format!("`duration_s` must be from 0 to {MAX_DURATION_S}")
    })?;
    require(step.cache_miss_share.is_none_or(|share| (0.0..=1.0).contains(&share)), path, || {
        "`cache_miss_share` must be from 0 to 1".to_owned()
    })?;
    require(
        step.file_tokens.is_none() || step.input.get("file_path").is_some_and(|path| path.is_string()),
        path,
        || "`file_tokens` needs a `file_path` in the step's input".to_owned(),
    )
}
