//! Detects `--set` keys that would add an agent, server or tool by mistake, or would change nothing.

use toml::de::DeValue;

use super::Override;
use super::tree::{Table, is_misspelt, unknown};

/// The tables with named entries: the table's key, the noun for an entry, and the keys that define a new entry.
const NAMED: [(&str, &str, &[&str]); 2] =
    [("agents", "agent", &["prompt"]), ("mcp", "server", &["fixtures", "tools", "command", "url"])];
/// The keys that define a new fixture tool, as opposed to changing an existing one.
const NEW_TOOL_KEYS: [&str; 3] = ["description", "result", "cases"];

/// Describes what is wrong with the key of `set`, which is one of `all`. `file` is the scenario as written, and
/// `tools_in_file` returns the tools of the named fixture file.
pub(super) fn wrong_key<'t>(
    set: &Override,
    all: &[Override],
    file: &'t Table,
    tools_in_file: impl Fn(&str) -> Vec<&'t str>,
) -> Option<String> {
    let parts = set.path();
    let path: Vec<_> = parts.iter().map(String::as_str).collect();
    // Whether an option gives the table at `table` as a whole, or one of its `keys`.
    let is_defined = |table: &[&str], keys: &[&str]| {
        all.iter().map(Override::path).any(|other| {
            let key = other.get(table.len());
            other.iter().zip(table).all(|(a, b)| a == b) && key.is_none_or(|key| keys.contains(&key.as_str()))
        })
    };
    let variants = names(find(file, &["variants"]));
    let own = match path.as_slice() {
        ["variants", name, ..]
            if !variants.is_empty() && !variants.contains(name) && !is_defined(&path[..2], &["extends"]) =>
        {
            let hint = unknown("variant", name, variants);
            return Some(format!("{hint}\nTo add a variant, also give --set variants.{name}.extends=VARIANT"));
        }
        ["variants", _, own @ ..] => own,
        own => own,
    };
    // What the file has at a path, at the top or in any variant.
    let written = |path: &[&str]| -> Vec<&'t DeValue> {
        let in_variants = variants.iter().filter_map(|name| find(file, &[&["variants", name], path].concat()));
        find(file, path).into_iter().chain(in_variants).collect()
    };
    let prefix = &path[..path.len() - own.len()];
    let is_new = |length: usize, keys: &[&str]| {
        is_defined(&own[..length], keys) || is_defined(&[prefix, &own[..length]].concat(), keys)
    };
    for (table, what, keys) in NAMED {
        if let [first, name, _, ..] = own
            && *first == table
            && written(&own[..2]).is_empty()
            && !is_new(2, keys)
        {
            return Some(unknown(what, name, names(written(&[table]))));
        }
    }
    if let ["mcp", server, "tools", tool, _, ..] = own {
        let files = written(&["mcp", server, "fixtures"]).into_iter().filter_map(DeValue::as_str);
        let known: Vec<_> = names(written(&own[..3])).into_iter().chain(files.flat_map(tools_in_file)).collect();
        let has_other_file = is_new(2, &["fixtures"]);
        // One of these keys alone is more likely a change to a tool whose name is close.
        let is_added = is_new(4, &[]) || (is_new(4, &NEW_TOOL_KEYS) && !is_misspelt(tool, known.clone()));
        if !known.contains(tool) && !has_other_file && !is_added {
            let hint = unknown("tool", tool, known);
            return Some(format!("{hint}\nTo add a tool, give its whole table: mcp.{server}.tools.{tool}={{…}}"));
        }
    }
    // A variant's list replaces the top-level list, which discards a change to one of that list's entries.
    let index = own.iter().position(|part| part.parse::<usize>().is_ok()).filter(|_| prefix.is_empty())?;
    let list = &own[..index];
    let is_only_in_variants = find(file, list).is_none() && written(list).into_iter().any(DeValue::is_array);
    (is_only_in_variants && !is_defined(list, &[]))
        .then(|| format!("only variants have `{}`: set variants.NAME.{}", list.join("."), set.key))
}

fn find<'t, 'a>(table: &'t Table<'a>, path: &[&str]) -> Option<&'t DeValue<'a>> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(table.get(*first)?.get_ref(), |value, key| Some(value.get(*key)?.get_ref()))
}

/// The keys of those among `values` that are tables.
fn names<'t, 'a: 't>(values: impl IntoIterator<Item = &'t DeValue<'a>>) -> Vec<&'t str> {
    let keys = values.into_iter().filter_map(DeValue::as_table).flat_map(Table::keys);
    keys.map(|key| key.get_ref().as_ref()).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
