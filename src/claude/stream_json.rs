//! The stream-json that a running CLI prints, and the lines that it is sent.

use compact_str::CompactString;
use rust_decimal::Decimal;
use rust_decimal::prelude::FromPrimitive;
use serde_json::{Value, json};

use crate::api::wording::{outcome, was_stopped};
use crate::api::{Outcome, result_text};

/// The id of the hook through which agentfare hears that a tool has ended.
const OWN_HOOK: &str = "agentfare";
const PROMPT_EVENT: &str = "UserPromptSubmit";
/// A replay can hold a prompt for as long as a subagent's real tool runs.
const HOOK_TIMEOUT_S: u32 = 86_400;
/// The prompt with which a replay pauses a lead.
pub(super) const PAUSE_PROMPT: &str = "(agentfare pauses the replay)";

/// What a line says, as far as agentfare follows it.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    /// The CLI has nothing left to do.
    Idle,
    Init {
        version: Option<String>,
    },
    Result(TurnResult),
    /// A subagent has been started, or resumed, by the tool call `tool`.
    TaskStarted {
        task: CompactString,
        tool: CompactString,
        agent_type: Option<CompactString>,
        background: Option<bool>,
    },
    /// A subagent or a background shell job has stopped.
    TaskEnded {
        task: CompactString,
        failed: bool,
    },
    /// The CLI has printed one more block of the response with this id. Only blocks that pass [`is_printed`] count.
    BlockPrinted {
        response: CompactString,
    },
    /// Tool calls have come back.
    Returned(Vec<ToolResult>),
    /// agentfare's own hook has fired, and the CLI waits for [`hook_reply`].
    Hook {
        request: String,
        tool: CompactString,
        /// The concurrency cap refused the spawn. A CLI that stops at its budget prints no more tool results, so this
        /// can be the only sign of it.
        capped: bool,
    },
    /// The same hook, for a prompt or a notification that the lead is about to take up.
    Prompted {
        request: String,
        session: CompactString,
        is_pause: bool,
    },
    /// The CLI asks its host something else.
    Asked {
        request: String,
    },
    /// The CLI has turned down a control request.
    Rejected(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub id: CompactString,
    pub outcome: Outcome,
    /// The CLI stopped the tool, which may have been running.
    pub stopped: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TurnResult {
    pub session: CompactString,
    pub subtype: CompactString,
    pub is_error: bool,
    pub turns: u32,
    pub total_cost_usd: Option<Decimal>,
    pub total_output_tokens: Option<u64>,
    pub text: String,
}

impl Line {
    /// `None` for a line that is not JSON, or says nothing of interest.
    pub fn parse(line: &[u8]) -> Option<Self> {
        Self::of(&serde_json::from_slice(line).ok()?)
    }

    pub fn of(line: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(CompactString::new);
        Some(match (line["type"].as_str()?, line["subtype"].as_str().unwrap_or_default()) {
            ("system", "session_state_changed") if line["state"] == "idle" => Self::Idle,
            ("system", "init") => Self::Init { version: line["claude_code_version"].as_str().map(str::to_owned) },
            ("system", "task_started") if line["task_type"].as_str().is_none_or(|kind| kind.ends_with("agent")) => {
                Self::TaskStarted {
                    task: text(&line["task_id"])?,
                    tool: text(&line["tool_use_id"])?,
                    agent_type: text(&line["subagent_type"]),
                    background: line["is_backgrounded"].as_bool(),
                }
            }
            ("system", "task_notification") => {
                Self::TaskEnded { task: text(&line["task_id"])?, failed: line["status"] != "completed" }
            }
            ("result", subtype) => Self::Result(TurnResult::of(line, subtype)),
            ("assistant", _) if is_printed(&line["message"]["content"][0]) => {
                Self::BlockPrinted { response: text(&line["message"]["id"])? }
            }
            ("user", _) => {
                // A fork's history begins with a made-up result of its own spawn, which some versions print.
                let returned = |block: &Value| {
                    let (is_error, words) = (block["is_error"] == true, result_text(&block["content"]));
                    Some(ToolResult {
                        id: text(&block["tool_use_id"]).filter(|id| line["parent_tool_use_id"] != id.as_str())?,
                        outcome: outcome(is_error, &words),
                        stopped: is_error && was_stopped(&words),
                    })
                };
                Self::Returned(line["message"]["content"].as_array()?.iter().filter_map(returned).collect())
            }
            ("control_request", _) => {
                let request = line["request_id"].as_str()?.to_owned();
                let input = &line["request"]["input"];
                match line["request"]["callback_id"] == OWN_HOOK {
                    true if input["hook_event_name"] == PROMPT_EVENT => Self::Prompted {
                        request,
                        session: text(&input["session_id"]).unwrap_or_default(),
                        is_pause: is_pause_hook(line),
                    },
                    true => Self::Hook {
                        request,
                        tool: text(&input["tool_use_id"]).unwrap_or_default(),
                        capped: input["error"].as_str().is_some_and(|error| outcome(true, error) == Outcome::Capped),
                    },
                    false => Self::Asked { request },
                }
            }
            ("control_response", _) => Self::Rejected(line["response"]["error"].as_str()?.to_owned()),
            _ => return None,
        })
    }
}

/// Whether `line` calls a hook for the prompt that pauses a lead.
pub(super) fn is_pause_hook(line: &Value) -> bool {
    line["request"]["input"]["prompt"] == PAUSE_PROMPT
}

impl TurnResult {
    fn of(line: &Value, subtype: &str) -> Self {
        let errors =
            || line["errors"].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("; ");
        let models = line["modelUsage"].as_object();
        Self {
            session: line["session_id"].as_str().unwrap_or_default().into(),
            subtype: subtype.into(),
            is_error: line["is_error"] == true,
            turns: line["num_turns"].as_u64().and_then(|turns| turns.try_into().ok()).unwrap_or(0),
            total_cost_usd: line["total_cost_usd"].as_f64().and_then(client_usd),
            total_output_tokens: models.and_then(|models| {
                models.values().try_fold(0_u64, |sum, model| sum.checked_add(model["outputTokens"].as_u64()?))
            }),
            text: line["result"].as_str().map_or_else(errors, str::to_owned),
        }
    }
}

/// Whether the CLI is sure to print a line for this block of a response, as soon as the block ends.
pub fn is_printed(block: &Value) -> bool {
    block["type"] == "tool_use" || block["text"].as_str().is_some_and(|text| !text.trim().is_empty())
}

/// The CLI adds floats, so the last digits of its total depend on the order in which its calls ended.
pub fn client_usd(total: f64) -> Option<Decimal> {
    Decimal::from_f64(total).map(|usd| usd.round_dp(10).normalize())
}

/// Adds hooks to the body of an `initialize` request, so that the CLI reports every prompt, and every tool's end at any
/// depth.
pub fn observe(initialize: &mut Value) {
    for event in ["PostToolUse", "PostToolUseFailure", PROMPT_EVENT] {
        let mut matchers = initialize["hooks"][event].as_array().cloned().unwrap_or_default();
        matchers.push(json!({"hookCallbackIds": [OWN_HOOK], "timeout": HOOK_TIMEOUT_S}));
        initialize["hooks"][event] = matchers.into();
    }
    initialize["forwardSubagentText"] = true.into();
}

pub fn control_request(body: Value) -> Value {
    json!({"type": "control_request", "request_id": OWN_HOOK, "request": body})
}

/// Whether `line` is the CLI's response to [`control_request`].
pub fn answers_own_request(line: &Value) -> bool {
    line["response"]["request_id"] == OWN_HOOK
}

pub fn hook_reply(request: &str) -> Value {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": request, "response": {}}})
}

pub fn refusal(request: &str) -> Value {
    let response = json!({"subtype": "error", "request_id": request, "error": "nobody is there to ask"});
    json!({"type": "control_response", "response": response})
}

pub fn user_message(text: &str) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": text}, "parent_tool_use_id": null})
}
