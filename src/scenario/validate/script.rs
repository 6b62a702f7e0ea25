//! Mistakes in the `[script]` table.

use std::collections::BTreeSet;

use super::names::{agent, wrong_tool};
use super::{MAX_TOKENS, MAX_TURNS, Validated, at_most, require, scale};
use crate::scenario::tree::{is_misspelt, unknown};
use crate::scenario::{Items, Listed, Script, Settings, Step, Variant};

/// The arguments of the `Agent` tool that a script is likely to add.
const SPAWN_KEYS: [&str; 3] = ["isolation", "model", "run_in_background"];
/// The `Agent` tool rejects any other model, an id included, and the scripted model then does the item itself.
const SPAWN_MODELS: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

const MAX_ITEMS: usize = 10_000;
const MAX_TOOL_CALLS: usize = 1_000_000;
const MAX_FILE_TOKENS: u64 = 200_000_000;
const MAX_DEPTH: u32 = 100;

pub(super) fn check(variant: &Variant, script: &Script) -> Validated {
    let settings = &variant.settings;
    let items = script.item_total();
    let key = if script.item_count.is_some() { "item_count" } else { "items" };
    require(items > 0, &["script", key], || "the script needs at least one item".to_owned())?;
    at_most(items, MAX_ITEMS, &["script", key], "items")?;
    at_most(script.step_count.unwrap_or(0), MAX_TURNS, &["script", "step_count"], "steps")?;
    at_most(script.delegation_depth, MAX_DEPTH, &["script", "delegation_depth"], "levels")?;
    scale(script.size_scale, &["script", "size_scale"])?;
    let answer = script.answer_tokens.saturating_mul(items as u32);
    let sizes = [script.brief_tokens, script.report_tokens, script.waiting_tokens, script.reply_tokens, answer];
    at_most(sizes.into_iter().max().unwrap_or(0), MAX_TOKENS, &["script"], "tokens in one response")?;
    let prompts = settings.written_prompts().count().max(1);
    require(script.turn.get() as usize <= prompts, &["script", "turn"], || {
        format!("there are only {prompts} prompts")
    })?;
    agent(variant, &script.delegate_to, &["script", "delegate_to"])?;
    if let Some(model) = script.spawn.get("model").cloned().map(crate::api::unquoted) {
        require(SPAWN_MODELS.contains(&model.as_str()), &["script", "spawn", "model"], || {
            format!("{}. An id belongs in `agents.NAME.model`", unknown("alias", &model, SPAWN_MODELS))
        })?;
    }
    for key in script.spawn.keys() {
        require(!is_misspelt(key, SPAWN_KEYS), &["script", "spawn", key], || unknown("key", key, SPAWN_KEYS))?;
    }

    let lists = list_fields(&script.items);
    for (key, steps) in [("before", &script.before), ("steps", &script.steps)] {
        for (index, found) in steps.iter().enumerate() {
            let path = ["script", key, &index.to_string()];
            step(settings, found, &path)?;
            if let Some(field) = &found.each {
                // Items without any list are plain names, for which the step is done once.
                let is_known = lists.is_empty() || lists.contains(field.as_str());
                require(is_known, &[&path[..], &["each"]].concat(), || unknown("list", field, lists.iter().copied()))?;
            }
        }
    }
    let calls = script.rounds().take(MAX_TOOL_CALLS + 1).map(|(_, repeats)| repeats.size_hint().0).sum::<usize>();
    at_most(calls * items, MAX_TOOL_CALLS, &["script", "steps"], "tool calls")?;
    let written = |step: &Step| u64::from(step.file_tokens.unwrap_or(0)) * u64::from(step.repeat.map_or(1, Into::into));
    at_most(
        script.all_steps().map(written).sum::<u64>() * items as u64,
        MAX_FILE_TOKENS,
        &["script", "steps"],
        "tokens of files",
    )
}

/// The fields that hold a list in any item.
fn list_fields(items: &Items) -> BTreeSet<&str> {
    let Items::Listed(listed) = items else { return BTreeSet::new() };
    let tables =
        listed.iter().filter_map(|item| if let Listed::Fields { fields, .. } = item { Some(fields) } else { None });
    tables.flatten().filter(|(_, value)| value.is_array()).map(|(name, _)| name.as_str()).collect()
}

fn step(settings: &Settings, step: &Step, path: &[&str]) -> Validated {
    if let Some(message) = wrong_tool(settings, &step.tool) {
        require(false, &[path, &["tool"]].concat(), || message)?;
    }
    at_most(step.repeat.map_or(1, Into::into), MAX_TURNS, path, "repeats")?;
    at_most(step.file_tokens.unwrap_or(0), MAX_TOKENS, path, "tokens")?;
    require(
        step.file_tokens.is_none() || step.input.get("file_path").is_some_and(|path| path.is_string()),
        path,
        || "`file_tokens` needs a `file_path` in the step's input".to_owned(),
    )
}
