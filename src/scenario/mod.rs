//! Scenario files: from TOML to validated variants and fixture data.

mod calibration;
mod expect;
mod filler;
mod fixture;
mod items;
mod latency;
mod load;
mod models;
mod overrides;
mod resolve;
mod resolved;
mod rule;
mod script;
mod settings;
mod shell;
mod template;
mod tree;
mod validate;
mod variables;
mod variant;

pub(crate) use calibration::{Calibration, Field, Fitted, ModelFigures};
pub(crate) use expect::{Expect, ExpectOfAgent, ExpectedEnding, Figure, Range};
pub(crate) use filler::PaddedText;
pub(crate) use fixture::{Answer, Fixture};
pub(crate) use items::{Item, Phase, Round, STAND_IN_TOOLS, stand_in_input};
pub(crate) use latency::{Latency, names_model};
pub use load::Override;
pub(crate) use load::{Document, FILE_NAME};
pub(crate) use models::model_alias;
pub(crate) use resolve::ParsedScenario;
pub use resolved::Scenario;
pub(crate) use rule::ToolRule;
pub(crate) use script::{FollowUp, Items, Listed, Order, Script, Setup, Step};
pub(crate) use settings::{
    AgentDefinition, Auth, CacheTtl, Effort, PermissionMode, Prompt, Server, SettingSource, Settings, Skills, Start,
    Subagents, Workspace,
};
pub(crate) use tree::unknown;
pub(crate) use variables::{CUSTOM_HEADERS, Variables, is_model_variable, is_reserved_variable};
pub(crate) use variant::{Turn, Variant, compact_json, in_workspace, is_inside, without_nulls};

/// The JSON Schema of a scenario file.
pub(crate) fn json_schema() -> String {
    let mut schema = schemars::schema_for!(Settings).to_value();
    schema["title"] = "agentfare scenario".into();
    // A variant can override a single key of an agent, so none can be required there.
    schema["$defs"]["AgentDefinition"]["required"] = serde_json::json!([]);
    format!("{schema:#}\n")
}
