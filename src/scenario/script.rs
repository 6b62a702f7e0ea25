//! The keys of the `[script]` table, which describes the work that the scripted model does.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use serde_untagged::UntaggedEnumVisitor;

use crate::api::is_default;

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
    /// What the lead does once, after the items.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Step>,
    /// Whether each item needs the one before it.
    #[serde(skip_serializing_if = "is_default")]
    pub order: Order,
    /// Further groups of items, each with the lead's own steps around it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<Group>,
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
    pub brief_tokens: Option<u32>,
    /// The size of a subagent's report.
    pub report_tokens: Option<u32>,
    /// The size of what the lead says while it waits for subagents.
    pub waiting_tokens: u32,
    /// The size of the answer, for each item. Left out, the whole answer is as long as a reply.
    pub answer_tokens: Option<u32>,
    /// The size of the lead's last words to a prompt.
    pub reply_tokens: Option<u32>,
    /// Multiplies the sizes of all that the model writes.
    pub size_scale: f64,
    /// The size of a response that calls a tool, without its thinking. With 0 it is only the call.
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: Option<u32>,
    /// The share of the output that is thinking, from 0 to 0.95. Left out, by the model and `effort`.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking_share: Option<f64>,
    /// How many items an agent that works alone takes side by side, on average.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_per_response: Option<f64>,
    /// The share of the files that its subagents have read which the lead then reads too. 0 if left out.
    #[serde(skip_serializing_if = "is_default")]
    pub reread_share: Option<f64>,
    /// The size of the summary that replaces a full context.
    #[serde(skip_serializing_if = "is_default")]
    pub summary_tokens: Option<u32>,
    /// The size of the lead's first request, where that is more than the scenario's own prompts and tools make it.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Option<Setup>,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            items: Items::Count(1),
            item_count: None,
            steps: Vec::new(),
            step_count: None,
            before: Vec::new(),
            after: Vec::new(),
            order: Order::Any,
            then: Vec::new(),
            turn: NonZeroU32::MIN,
            delegate_to: String::new(),
            delegation_depth: 1,
            spawn: Map::new(),
            obeys: None,
            follow_up: FollowUp::Reply,
            missing_models: Vec::new(),
            brief_tokens: None,
            report_tokens: None,
            waiting_tokens: 100,
            answer_tokens: None,
            reply_tokens: None,
            size_scale: 1.0,
            output_tokens: None,
            thinking_share: None,
            calls_per_response: None,
            reread_share: None,
            summary_tokens: None,
            setup: None,
        }
    }
}

/// A later part of the work. Its keys mean what they do in `[script]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// The prompt that it is done for. Left out, that of the group before it.
    #[serde(skip_serializing_if = "is_default")]
    pub turn: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Step>,
    /// Left out, one if there are `steps`, and otherwise none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Items>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub order: Order,
    #[serde(skip_serializing_if = "is_default")]
    pub delegate_to: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Step>,
    /// The size of the lead's answer, if this is the last group of its prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub reply_tokens: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The items have nothing to do with each other.
    #[default]
    Any,
    /// Each item needs the one before it, whoever does it.
    Sequential,
}

/// The size of an agent's first request, its prompt or brief included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    pub tokens: u32,
    /// The part of it that is tools and system prompt, which agents of one type share in the cache.
    #[serde(default)]
    pub shared_tokens: u32,
    /// That part is in the cache already, as `warm_start` has it for every agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warm: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Items {
    Count(u32),
    Listed(Vec<Listed>),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Listed {
    Name(String),
    Number(i64),
    Fields(ItemTable),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ItemTable {
    pub name: String,
    /// What is different about this item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<Box<ItemWork>>,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

/// One item's own values for keys of `[script]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ItemWork {
    #[serde(skip_serializing_if = "is_default")]
    pub delegate_to: Option<String>,
    /// The subagent's model, as an alias such as `haiku`.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub brief_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub report_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Option<Setup>,
    #[serde(skip_serializing_if = "is_default")]
    pub step_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub tool: String,
    /// Texts in it can hold `{item}`, `{index}`, `{n}`, `{workspace}` and the item's own fields. Without it, a step with
    /// Bash, Edit, Glob, Grep, Read or Write does nothing real, and stands for a typical call.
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
    /// The size of the response that makes the call, without its thinking.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_tokens: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub thinking_tokens: Option<u32>,
    /// Each call's result counts as this many tokens, whatever the tool returns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result_tokens: Option<u32>,
    /// The seconds that each call takes on the modelled clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration_s: Option<f64>,
    /// The request that leads to it misses this share of what it would read from the cache, from 0 to 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_miss_share: Option<f64>,
}

// A derived untagged enum would lose the message of a mistake inside an item's table.
impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a number, or a list of names or of tables with a `name`")
            .u32(|count| Ok(Self::Count(count)))
            .seq(|list| list.deserialize().map(Self::Listed))
            .deserialize(input)
    }
}

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a name, or a table with a `name`")
            .string(|name| Ok(Self::Name(name.to_owned())))
            .i64(|number| Ok(Self::Number(number)))
            .map(|table| table.deserialize().map(Self::Fields))
            .deserialize(input)
    }
}
