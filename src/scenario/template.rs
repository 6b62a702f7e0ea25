//! Placeholders in the texts of steps and fixtures.

use serde_json::Value;

use crate::api::unquoted;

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
