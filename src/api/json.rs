//! Small helpers for JSON values.

use serde_json::Value;

/// A text as it is, and anything else as JSON.
pub fn unquoted(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Rewrites every string in `value`.
pub fn rewrite_strings(value: &mut Value, rewrite: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => {
            for item in items {
                rewrite_strings(item, rewrite);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                rewrite_strings(field, rewrite);
            }
        }
        _ => {}
    }
}

/// Lets stored records leave out fields that say nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
