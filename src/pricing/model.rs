//! Model names, as the API, the CLI, cloud providers and relays spell them.

use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};
use regex::Regex;
use smallvec::SmallVec;

pub(super) const FAMILIES: [&str; 5] = ["haiku", "sonnet", "opus", "fable", "mythos"];
/// Words in an id that select no other model and no other price.
const DECORATIONS: [&str; 6] = ["latest", "default", "thinking", "beta", "1m", "200k"];
/// The prefixes of Bedrock's inference profiles, each with its price in tenths of the list price.
const REGIONS: [Region; 8] =
    [("global", 10), ("us", 11), ("eu", 11), ("apac", 11), ("au", 11), ("jp", 11), ("ca", 11), ("us-gov", 12)];

pub(super) type Region = (&'static str, i64);

/// A model's id as the price table spells it: without a provider, a region, a release date or `[1m]`.
pub fn canonical_model(name: &str) -> CompactString {
    let mut name = CompactString::new(name.trim());
    name.make_ascii_lowercase();
    let name = name.strip_suffix("[1m]").unwrap_or(&name);
    let last_segment = name.rsplit('/').next().unwrap_or(name);
    match last_segment.rsplit_once("claude") {
        Some((_, rest)) if !rest.is_empty() => claude_id(rest),
        _ if FAMILIES.iter().any(|family| last_segment.starts_with(family)) => claude_id(last_segment),
        _ => {
            static RELEASE: LazyLock<Regex> =
                LazyLock::new(|| Regex::new(r"(?:-latest|[-@][0-9]{8})?(?:-v[0-9]:[0-9])?$").expect("a valid pattern"));
            name[..RELEASE.find(name).map_or(name.len(), |found| found.start())].into()
        }
    }
}

/// The id for a family and a version in either order. An unknown word stays, since it can mean another price.
fn claude_id(text: &str) -> CompactString {
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts: SmallVec<&str, 6> = SmallVec::new();
    let mut in_release = false;
    for part in text.split(['-', '.', '_', ' ', '@', ':']).filter(|part| !part.is_empty()) {
        // A date or a provider's revision, with the numbers that follow it.
        let is_revision = !parts.is_empty() && part.strip_prefix('v').is_some_and(is_number);
        in_release = is_revision || is_number(part) && (in_release || part.len() >= 4);
        let is_minor_zero = part == "0" && parts.last().is_some_and(|last| is_number(last));
        if !in_release && !is_minor_zero && !DECORATIONS.contains(&part) {
            parts.push(part);
        }
    }
    let major = parts.iter().find_map(|part| part.parse::<u32>().ok());
    if let (Some(major), Some(family)) = (major, parts.iter().position(|part| FAMILIES.contains(part))) {
        let family = parts.remove(family);
        // Up to Claude 3 the version comes first.
        let place = if major < 4 { parts.iter().take_while(|part| is_number(part)).count() } else { 0 };
        parts.insert(place, family);
    }
    let mut id = CompactString::const_new("claude");
    for part in parts {
        id.push('-');
        id.push_str(part);
    }
    id
}

/// The Bedrock region in an id such as `eu.anthropic.claude-sonnet-4-6`.
pub(super) fn region(name: &str) -> Option<Region> {
    let mut parts = name.rsplit('/').next()?.split('.');
    let (prefix, vendor) = (parts.next()?, parts.next()?);
    let found = REGIONS.into_iter().find(|(region, _)| region.eq_ignore_ascii_case(prefix));
    found.filter(|_| vendor.eq_ignore_ascii_case("anthropic"))
}

/// Whether the id names a region, which can have a price of its own.
pub fn is_regional(name: &str) -> bool {
    region(name).is_some()
}

/// The key of a model's prices in one region.
pub(super) fn regional_id((region, _): Region, model: &str) -> CompactString {
    format_compact!("{region}.anthropic.{model}")
}

/// The major and minor version in a model's name, such as (4, 6) for `claude-sonnet-4-6`.
pub fn model_version(name: &str) -> Option<(u32, u32)> {
    let id = canonical_model(name);
    let mut numbers = id.split(['-', '.']).filter_map(|part| part.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_model_gives_one_id() {
        for (id, spellings) in [
            ("claude-opus-4-6", "claude-opus-4.6 Claude-Opus-4-6[1M] anthropic/claude-4.6-opus-20260205 opus-4.6"),
            ("claude-opus-4-6", "au.anthropic.claude-opus-4-6-v1 claude-opus-4-6@default-thinking"),
            ("claude-opus-4-6", "publishers/anthropic/models/claude-opus-4-6 databricks-claude-opus-4-6"),
            ("claude-opus-4", "claude-opus-4-0 claude-4-opus claude-opus-4@20250514 claude-opus-4-2025-05-14"),
            ("claude-3-5-sonnet", "claude-3-5-sonnet-v2@20241022 claude-3.5-sonnet:beta claude-sonnet-3-5-latest"),
            ("claude-3-haiku", "anthropic.claude-3-haiku-20240307-v1:0:200k"),
        ] {
            for spelling in spellings.split(' ') {
                assert_eq!(canonical_model(spelling), id, "{spelling}");
            }
        }
    }

    #[test]
    fn what_may_be_another_model_keeps_its_name() {
        for id in ["claude-opus-4-6-fast", "claude-mythos-preview", "claude-next", "glm-4.6", "deepseek-v3"] {
            assert_eq!(canonical_model(id), id);
        }
    }

    #[test]
    fn a_region_is_read_from_the_id_and_not_from_the_rest_of_an_arn() {
        let arn = "arn:aws:bedrock:us-east-1:1:inference-profile/";
        assert_eq!(region(&format!("{arn}jp.anthropic.claude-haiku-4-5")), Some(("jp", 11)));
        assert_eq!(region(&format!("{arn}anthropic.claude-haiku-4-5")), None);
    }
}
