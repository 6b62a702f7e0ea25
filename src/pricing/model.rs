//! Model names.

use std::sync::LazyLock;

use regex::Regex;

/// A model's id without what providers and the CLI put around it: a vendor prefix, a release date, `[1m]`.
pub fn canonical_model(name: &str) -> &str {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[a-z.]*anthropic[./])?(.*?)(?:-0|-latest|[-@][0-9]{8})?(?:-v[0-9](?::[0-9])?)?(?:\[1m\])?$")
            .expect("a valid pattern")
    });
    ID.captures(name).and_then(|parts| parts.get(1)).map_or(name, |id| id.as_str())
}

/// The major and minor version in a model's name, such as (4, 6) for `claude-sonnet-4-6`.
pub fn model_version(name: &str) -> Option<(u32, u32)> {
    let mut numbers = canonical_model(name).split(['-', '.']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}
