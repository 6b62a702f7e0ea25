//! Model names.

use std::sync::LazyLock;

use regex::Regex;

/// A model's id without what providers and the CLI put around it: a vendor prefix, a release date, `[1m]`.
pub fn canonical_model(name: &str) -> &str {
    // Two searches, since captures are many times slower and this runs for every call.
    static AROUND: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"^[a-z.]*anthropic[./]", r"(?:-0|-latest|[-@][0-9]{8})?(?:-v[0-9](?::[0-9])?)?(?:\[1m\])?$"]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [prefix, suffix] = &*AROUND;
    let name = &name[prefix.find(name).map_or(0, |found| found.end())..];
    &name[..suffix.find(name).map_or(name.len(), |found| found.start())]
}

/// The major and minor version in a model's name, such as (4, 6) for `claude-sonnet-4-6`.
pub fn model_version(name: &str) -> Option<(u32, u32)> {
    let mut numbers = canonical_model(name).split(['-', '.']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}
