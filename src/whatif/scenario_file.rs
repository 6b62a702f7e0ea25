//! A conversation as the text of a scenario. Only sizes, times and the names of tools, types and models go into it.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::calls::Logged;
use super::extract::{SPAWN_TOKENS, segments};
use super::overheads;
use super::rerun::Rerunner;
use super::segment::{Action, Response, Segment, Step, Subagent, Turn, visit_actions};
use super::settings::{Definitions, settings, tool_of};
use crate::pricing::Prices;
use crate::scenario::{CacheTtl, Settings, Setup, Start, Subagents, compact_json};
use crate::sim::Profile;
use crate::tokens::LONG_LIFE_MS;
use crate::trial::Trial;

const HEADER: &str = "#:schema scenario.schema.json
# A real conversation, as `agentfare init --from` wrote it: its sizes and times, and none of its text.
# A step stands for all the tool calls of one response. Sizes are in tokens of the models from 4.7.
";

/// One group of the script.
#[derive(Default)]
struct Group {
    turn: usize,
    before: Vec<Value>,
    /// The name and the work of each item, and its steps.
    items: Vec<(String, Value, Vec<Value>)>,
    reply_tokens: Option<u32>,
}

pub fn scenario_file(trial: &Trial, profile: &Profile, prices: &Prices) -> Result<String> {
    let rerunner = Rerunner::new(profile, prices);
    let overheads = overheads::measure(std::slice::from_ref(trial), &rerunner);
    let joined = segments(&Logged::of(trial), &overheads, prices).into_iter().reduce(|mut whole, next| {
        whole.turns.extend(next.turns);
        whole
    });
    let segment = joined.context("the conversation has no call of its lead with a count of its tokens")?;
    let definitions = Definitions::of(&segment);
    let settings = settings(&segment, &definitions);

    let mut text = HEADER.to_owned();
    let prompt = |turn: &Turn| json!({"text": "Go on.", "idle_s": (turn.idle_ms + 500) / 1000});
    write_list(&mut text, "prompts", &Vec::from_iter(segment.turns.iter().map(prompt)))?;
    let (mut own, usual) = (compact_json(&settings), compact_json(&Settings::default()));
    if let Some(fields) = own.as_object_mut() {
        fields.retain(|key, value| usual.get(key) != Some(value));
    }
    text += &toml::to_string(&own)?;
    for (name, keys) in variants(&settings, rerunner.solo_setup(&segment)?) {
        writeln!(text, "\n[variants.{name}]")?;
        write_keys(&mut text, &keys)?;
    }
    let script = json!({"thinking_share": 0.0, "waiting_tokens": segment.waiting_tokens, "setup": segment.setup});
    text += "\n[script]\n";
    write_keys(&mut text, &script)?;
    for (place, group) in groups(&segment, &definitions).iter().enumerate() {
        let table = if place == 0 { "script" } else { "script.then" };
        if place > 0 {
            write!(text, "\n[[{table}]]\nturn = {}\n", group.turn)?;
        }
        let no_items = (place == 0 && group.items.is_empty()).then_some(0);
        write_keys(&mut text, &json!({"reply_tokens": group.reply_tokens, "items": no_items}))?;
        write_list(&mut text, "before", &group.before)?;
        for (name, work, steps) in &group.items {
            write!(text, "\n[[{table}.items]]\nname = \"{name}\"\n\n[{table}.items.work]\n")?;
            write_keys(&mut text, work)?;
            write_list(&mut text, "steps", steps)?;
        }
    }
    Ok(text)
}

/// The strategy that was used, then the others that make a difference.
fn variants(settings: &Settings, solo_setup: Setup) -> Vec<(&'static str, Value)> {
    let mut variants = vec![("as-run", json!({}))];
    if let Some(used) = settings.subagents {
        let other = if used == Subagents::Background { "foreground" } else { "background" };
        let start = if settings.start == Start::Fork { "fresh" } else { "fork" };
        variants.push(("solo", json!({"subagents": "none", "start": "fresh", "script.setup": solo_setup})));
        variants.extend([(other, json!({"subagents": other})), (start, json!({"start": start}))]);
    }
    let (name, ttl) =
        if settings.prompt_cache_ttl == Some(CacheTtl::OneHour) { ("cache-5m", "5m") } else { ("cache-1h", "1h") };
    variants.push((name, json!({"prompt_cache_ttl": ttl})));
    variants
}

fn groups(segment: &Segment, definitions: &Definitions) -> Vec<Group> {
    let (mut groups, mut items, mut unsaid) = (Vec::new(), 0, 0u32);
    for (turn, own) in (1..).zip(&segment.turns) {
        // The prompts are short, so the next result makes up for their size.
        unsaid = unsaid.saturating_add(own.prompt_tokens);
        let mut group = Group { turn, ..Group::default() };
        for action in &own.actions {
            if !group.items.is_empty() && !matches!(action, Action::Wait) {
                groups.push(std::mem::replace(&mut group, Group { turn, ..Group::default() }));
            }
            match action {
                Action::Step(own) => group.before.push(step(own, std::mem::take(&mut unsaid))),
                Action::Spawn(response, subagents) => {
                    for subagent in subagents {
                        items += 1;
                        let work = work(subagent, brief_tokens(subagent, *response, subagents), definitions);
                        group.items.push((format!("item-{items}"), work, steps(subagent)));
                    }
                }
                Action::Wait => {}
            }
        }
        groups.push(Group { reply_tokens: Some(own.answer.total()), ..group });
    }
    groups
}

/// A scripted spawn has no words beside its briefs, so each brief takes a share of the real ones.
fn brief_tokens(subagent: &Subagent, response: Response, all: &[Subagent]) -> u32 {
    let in_calls =
        all.iter().fold(0, |sum: u32, one| sum.saturating_add(one.brief_tokens).saturating_add(SPAWN_TOKENS));
    subagent.brief_tokens.saturating_add(response.total().saturating_sub(in_calls) / all.len() as u32)
}

fn work(subagent: &Subagent, brief_tokens: u32, definitions: &Definitions) -> Value {
    json!({
        "delegate_to": definitions.name(subagent),
        "brief_tokens": brief_tokens,
        "report_tokens": subagent.report.tokens,
        "setup": subagent.setup,
    })
}

/// A script nests every item or none, so a subagent does the steps of its own subagents.
fn steps(subagent: &Subagent) -> Vec<Value> {
    let mut steps = Vec::new();
    visit_actions(&subagent.actions, &mut |action| {
        if let Action::Step(own) = action {
            steps.push(own.clone());
        }
    });
    // A scripted report has no thinking of its own.
    if let Some(Step { response, .. }) = steps.last_mut() {
        let of_report = subagent.report.thinking_tokens.unwrap_or(0);
        response.thinking_tokens = Some(response.thinking_tokens.unwrap_or(0).saturating_add(of_report));
    }
    steps.iter().map(|own| step(own, 0)).collect()
}

fn step(step: &Step, more_result: u32) -> Value {
    json!({
        "tool": tool_of(step),
        "output_tokens": step.response.tokens,
        "thinking_tokens": step.response.thinking_tokens.filter(|tokens| *tokens > 0),
        "result_tokens": step.result_tokens.saturating_add(more_result),
        // Every cache has expired after that, and a script takes no more than a day.
        "duration_s": step.duration_ms.min(2 * LONG_LIFE_MS) as f64 / 1000.0,
        "cache_miss_share": Some((step.cache_miss_share * 1000.0).round() / 1000.0).filter(|share| *share > 0.0),
    })
}

/// `value` as TOML on one line, without the keys that have no value.
fn inline(value: &Value) -> Result<toml::Value> {
    Ok(toml::Value::try_from(crate::scenario::without_nulls(value))?)
}

fn write_keys(text: &mut String, table: &Value) -> Result<()> {
    for (key, value) in table.as_object().into_iter().flat_map(Map::iter).filter(|(_, value)| !value.is_null()) {
        writeln!(text, "{key} = {}", inline(value)?)?;
    }
    Ok(())
}

fn write_list(text: &mut String, key: &str, entries: &[Value]) -> Result<()> {
    if !entries.is_empty() {
        writeln!(text, "{key} = [")?;
        for entry in entries {
            writeln!(text, "  {},", inline(entry)?)?;
        }
        text.push_str("]\n");
    }
    Ok(())
}
