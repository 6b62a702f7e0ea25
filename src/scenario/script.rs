//! The `[script]` table: the work, said once, for the scripted model to do.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::api::{WORKSPACE, unquoted};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    /// The parts of the task: names, tables with a `name` and fields of your own, or just a number.
    pub items: Items,
    /// Takes this many items, going round the list again if it is shorter.
    pub item_count: Option<u32>,
    /// The tool calls that each item needs.
    pub steps: Vec<Step>,
    /// Takes this many steps, going round the list again if it is shorter.
    pub step_count: Option<u32>,
    /// What the lead does once, before the items.
    pub before: Vec<Step>,
    /// Which of the prompts sets the task. The others get a short reply.
    pub turn: NonZeroU32,
    /// The agent type that gets the items. Left out, the scenario's only agent, or else `general-purpose`.
    pub delegate_to: String,
    /// How many levels hand an item on, where they are offered the `Agent` tool. 0 never delegates.
    pub delegation_depth: u32,
    /// Further input for each `Agent` call, such as `model` or `run_in_background`.
    pub spawn: Map<String, Value>,
    /// A text that, once sent to an agent, talks it out of delegating.
    pub obeys: Option<String>,
    /// What the lead does about the prompts after the task.
    pub follow_up: FollowUp,
    /// Models that the key lacks: ids, or families such as `haiku`.
    pub missing_models: Vec<String>,
    /// The size of a subagent's brief.
    pub brief_tokens: u32,
    /// The size of a subagent's report.
    pub report_tokens: u32,
    /// The size of what the lead says while it waits for subagents.
    pub waiting_tokens: u32,
    /// The size of the answer, for each item.
    pub answer_tokens: u32,
    /// The size of the reply to a prompt that needs no work.
    pub reply_tokens: u32,
    /// Multiplies the five sizes above.
    pub size_scale: f64,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            items: Items::Count(1),
            item_count: None,
            steps: Vec::new(),
            step_count: None,
            before: Vec::new(),
            turn: NonZeroU32::MIN,
            delegate_to: String::new(),
            delegation_depth: 1,
            spawn: Map::new(),
            obeys: None,
            follow_up: FollowUp::Reply,
            missing_models: Vec::new(),
            brief_tokens: 70,
            report_tokens: 280,
            waiting_tokens: 100,
            answer_tokens: 140,
            reply_tokens: 120,
            size_scale: 1.0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a list of names or of tables with a `name`")]
pub enum Items {
    Count(u32),
    Listed(Vec<Listed>),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Listed {
    Name(String),
    Number(i64),
    Fields {
        name: String,
        #[serde(flatten)]
        fields: Map<String, Value>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FollowUp {
    /// Answers from what it knows.
    Reply,
    /// Does the work again, with new subagents if it delegates.
    Repeat,
    /// Sends each subagent a message, to carry on from where it stopped.
    Resume,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub tool: String,
    /// Texts in it can hold `{item}`, `{index}`, `{n}`, `{workspace}` and the item's own fields.
    #[serde(default)]
    pub input: Map<String, Value>,
    /// Does the step this many times, with `{n}` counting from 1.
    pub repeat: Option<NonZeroU32>,
    /// Asks for all the repeats in one response.
    #[serde(default)]
    pub together: bool,
    /// A field of the item that holds a list. The tool is called for each entry, `{each}`, in one response.
    pub each: Option<String>,
    /// Writes filler of this size to the input's `file_path` before the trial.
    pub file_tokens: Option<u32>,
    /// Does the step only if the tool is on offer and the agent has been sent this text.
    pub when_sent: Option<String>,
    /// Skips the step if the agent has been sent this text.
    pub unless_sent: Option<String>,
    /// Calls the tool even if it is not on offer, and does not mind an error.
    #[serde(default)]
    pub may_fail: bool,
}

/// One part of the task.
#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub name: Cow<'a, str>,
    /// From 1.
    index: usize,
    /// The name as it is listed, which fixtures know it by.
    listed: Option<&'a Listed>,
}

/// The calls of one step that go in one response: the step, and the values that `{n}` takes.
pub type Round<'a> = (&'a Step, RangeInclusive<u32>);

impl Script {
    pub fn item_total(&self) -> usize {
        match (&self.items, self.item_count) {
            (_, Some(count)) | (&Items::Count(count), None) => count as usize,
            (Items::Listed(listed), None) => listed.len(),
        }
    }

    pub fn item(&self, position: usize) -> Item<'_> {
        let index = position + 1;
        let listed = match &self.items {
            Items::Listed(listed) if !listed.is_empty() => listed,
            _ => return Item { name: format!("item-{index}").into(), index, listed: None },
        };
        let entry = &listed[position % listed.len()];
        let name = match position / listed.len() {
            0 => entry.name(),
            lap => format!("{} ({})", entry.name(), lap + 1).into(),
        };
        Item { name, index, listed: Some(entry) }
    }

    /// The responses that one item takes.
    pub fn rounds(&self) -> impl Iterator<Item = Round<'_>> {
        let count = self.step_count.map_or(self.steps.len(), |count| count as usize);
        self.steps.iter().cycle().take(count).flat_map(Step::rounds)
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.before.iter().chain(&self.steps)
    }
}

impl Item<'_> {
    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        if let Some(Listed::Fields { fields, .. }) = self.listed { fields.get(name) } else { None }
    }
}

impl Listed {
    fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Name(name) | Self::Fields { name, .. } => name.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }
}

impl Step {
    pub fn rounds(&self) -> impl Iterator<Item = Round<'_>> {
        let repeats = self.repeat.map_or(1, NonZeroU32::get);
        let rounds = if self.together { 1 } else { repeats };
        (1..=rounds).map(move |n| (self, if self.together { 1..=repeats } else { n..=n }))
    }

    /// The input of each call for `item`, in a round of these repeats.
    pub fn inputs<'a>(
        &'a self,
        item: &'a Item,
        repeats: RangeInclusive<u32>,
    ) -> impl Iterator<Item = Map<String, Value>> {
        let entries = self
            .each
            .as_ref()
            .and_then(|field| item.field(field)?.as_array())
            .map_or(&[Value::Null][..], Vec::as_slice);
        repeats.flat_map(move |n| entries.iter().map(move |each| self.input_for(item, n, each)))
    }

    fn input_for(&self, item: &Item, n: u32, each: &Value) -> Map<String, Value> {
        let lookup = |name: &str| match (name, item.listed) {
            ("each", _) if !each.is_null() => Some(each.clone()),
            ("item" | "name", Some(Listed::Number(number))) => Some((*number).into()),
            ("item" | "name", listed) => Some(listed.map_or(item.name.clone(), Listed::name).into()),
            ("index", _) => Some(item.index.into()),
            ("n", _) => Some(n.into()),
            ("workspace", _) => Some(WORKSPACE.into()),
            _ => item.field(name).cloned(),
        };
        self.input.iter().map(|(key, value)| (key.clone(), fill(value, &lookup))).collect()
    }
}

/// Replaces each `{name}` that `lookup` knows. A text that is one placeholder takes the value's own type.
pub(super) fn fill(template: &Value, lookup: &impl Fn(&str) -> Option<Value>) -> Value {
    match template {
        Value::Array(items) => items.iter().map(|item| fill(item, lookup)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), fill(value, lookup))).collect(),
        Value::String(text) => {
            let whole = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).and_then(lookup);
            whole.unwrap_or_else(|| {
                let mut pieces = text.split('{');
                let mut filled = pieces.next().unwrap_or_default().to_owned();
                for piece in pieces {
                    match piece.split_once('}').and_then(|(name, rest)| Some((lookup(name)?, rest))) {
                        Some((value, rest)) => filled.extend([unquoted(value).as_str(), rest]),
                        None => filled.extend(["{", piece]),
                    }
                }
                filled.into()
            })
        }
        other => other.clone(),
    }
}
