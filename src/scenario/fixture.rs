//! Fixture tools: canned MCP tools that agentfare serves.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::PaddedText;
use super::template::fill;
use crate::api::unquoted;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fixture {
    pub description: String,
    /// Required text arguments, each with its description.
    pub input: IndexMap<String, String>,
    /// A JSON Schema, in place of `input`.
    pub input_schema: Option<Map<String, Value>>,
    /// The CLI runs calls to read-only tools side by side, and others one by one.
    pub read_only: bool,
    /// Answers for particular arguments. The first that matches is used.
    pub cases: Arc<[Case]>,
    /// The answer where no case matches: a text, or a table to send as JSON. `{name}` stands for an argument.
    pub result: Option<Value>,
    /// Pads every answer to this size.
    pub result_tokens: Option<u32>,
    /// The time that the tool is taken to need.
    pub latency_ms: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// The arguments that must match.
    pub when: Map<String, Value>,
    pub result: Value,
    /// The result is an error.
    #[serde(default)]
    pub error: bool,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub text: PaddedText,
    pub is_error: bool,
}

impl Fixture {
    pub fn schema(&self) -> Map<String, Value> {
        self.input_schema.clone().unwrap_or_else(|| {
            let property =
                |(name, about): (&String, &String)| (name.clone(), json!({"type": "string", "description": about}));
            let properties: Map<_, _> = self.input.iter().map(property).collect();
            let required = self.input.keys().cloned().collect();
            [("type", json!("object")), ("properties", properties.into()), ("required", required)]
                .map(|(key, value)| (key.to_owned(), value))
                .into_iter()
                .collect()
        })
    }

    pub fn answer(&self, arguments: &Map<String, Value>) -> Answer {
        // A model may send 7 where the fixture says "7".
        let same = |given: &Value, wanted: &Value| {
            given == wanted
                || (given.is_string() != wanted.is_string() && unquoted(given.clone()) == unquoted(wanted.clone()))
        };
        let matches = |case: &&Case| {
            case.when.iter().all(|(name, wanted)| arguments.get(name).is_some_and(|given| same(given, wanted)))
        };
        let case = self.cases.iter().find(matches);
        let (text, is_error) = match case.map(|case| &case.result).or(self.result.as_ref()) {
            Some(result) => {
                (unquoted(fill(result, &|name| arguments.get(name).cloned())), case.is_some_and(|case| case.error))
            }
            None if self.result_tokens.is_some() => ("Found.".to_owned(), false),
            None => (format!("Nothing matches {}.", Value::Object(arguments.clone())), true),
        };
        Answer { text: PaddedText::new(text, self.result_tokens.filter(|_| !is_error).unwrap_or(0)), is_error }
    }
}
