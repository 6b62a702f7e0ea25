//! The order of the modules, and the absence of import circles between files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;

use crate::support::root;

/// A path from the crate's root, such as `["runner", "plan"]`.
type ItemPath = Vec<String>;

/// The files of a crate by module, each with the paths that it names.
struct Sources(BTreeMap<ItemPath, Imports>);

#[derive(Default)]
struct Imports {
    /// What each name that `use` declares stands for.
    names: BTreeMap<String, ItemPath>,
    /// Those paths, and the `crate::` and `super::` paths in expressions and types.
    paths: Vec<ItemPath>,
}

fn split(path: &str) -> ItemPath {
    path.split("::").map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// The paths of a `use` tree: `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn flatten(tree: &str) -> Vec<String> {
    let (mut prefixes, mut current, mut paths) = (Vec::new(), String::new(), Vec::new());
    for character in tree.chars().chain([',']) {
        match character {
            '{' => prefixes.push(std::mem::take(&mut current)),
            ',' | '}' => {
                let last = std::mem::take(&mut current);
                if !last.trim().is_empty() {
                    paths.push(prefixes.concat() + &last);
                }
                if character == '}' {
                    prefixes.pop();
                }
            }
            _ => current.push(character),
        }
    }
    paths
}

/// `path` as it is written in `module`, from the root.
fn absolute(module: &[String], path: &str) -> ItemPath {
    let mut full = module.to_vec();
    for part in split(path) {
        match part.as_str() {
            "crate" => full.clear(),
            "super" => drop(full.pop()),
            "self" => {}
            _ => full.push(part),
        }
    }
    full
}

impl Sources {
    /// Reads files given as their path under `src/` and their text. Comments and unit tests are left out.
    fn of(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let ignored = Regex::new(r"(?m)^\s*//.*|pub\(in [^)]*\)|(?s)^#\[cfg\(test\)\]\s*mod \w+ \{.*").unwrap();
        let declaration = Regex::new(r"(?m)^\s*(?:pub(?:\([^)]*\))? )?use ([^;]+);").unwrap();
        let inline = Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap();
        let mut modules = BTreeMap::new();
        for (file, text) in files {
            let module = split(&file.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::"));
            let (text, mut imports) = (ignored.replace_all(&text, ""), Imports::default());
            for path in declaration.captures_iter(&text).flat_map(|found| flatten(&found[1])) {
                let (path, alias) =
                    path.split_once(" as ").map_or((path.as_str(), None), |(path, alias)| (path, Some(alias)));
                let path = absolute(&module, path);
                if let Some(name) = alias.or(path.last().map(String::as_str)) {
                    imports.names.insert(name.trim().to_owned(), path.clone());
                }
                imports.paths.push(path);
            }
            let code = declaration.replace_all(&text, "");
            imports.paths.extend(inline.find_iter(&code).map(|path| absolute(&module, path.as_str())));
            modules.insert(module, imports);
        }
        Self(modules)
    }

    fn of_this_crate() -> Self {
        let (source, mut files) = (root().join("src"), Vec::new());
        for entry in walkdir::WalkDir::new(&source) {
            let path = entry.unwrap().into_path();
            let name = path.strip_prefix(&source).unwrap().to_str().unwrap().to_owned();
            if name.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&name.as_str()) && !name.ends_with("tests.rs") {
                files.push((name, fs::read_to_string(&path).unwrap()));
            }
        }
        Self::of(files)
    }

    /// The module that defines `path`, following re-exports. It is `None` for the items of `lib.rs`.
    fn definer(&self, path: &[String]) -> Option<&ItemPath> {
        let (module, imports) = (1..=path.len()).rev().find_map(|length| self.0.get_key_value(&path[..length]))?;
        match path[module.len()..].split_first() {
            Some((name, rest))
                if let Some(source) = imports.names.get(name)
                    && !source.starts_with(&path[..=module.len()]) =>
            {
                self.definer(&[source, rest].concat())
            }
            _ => Some(module),
        }
    }

    /// The modules that `module` imports from, in the order of their paths.
    fn imports_of(&self, module: &ItemPath) -> BTreeSet<&ItemPath> {
        self.0[module].paths.iter().filter_map(|path| self.definer(path)).filter(|other| *other != module).collect()
    }

    /// The circles that a depth-first search closes, each written as `a → b → a`.
    fn circles(&self) -> Vec<String> {
        let (mut visited, mut circles) = (BTreeSet::new(), Vec::new());
        for module in self.0.keys() {
            self.visit(module, &mut Vec::new(), &mut visited, &mut circles);
        }
        circles
    }

    fn visit<'a>(
        &'a self,
        module: &'a ItemPath,
        stack: &mut Vec<&'a ItemPath>,
        visited: &mut BTreeSet<&'a ItemPath>,
        circles: &mut Vec<String>,
    ) {
        if let Some(start) = stack.iter().position(|above| *above == module) {
            let names: Vec<_> = stack[start..].iter().chain([&module]).map(|path| path.join("::")).collect();
            circles.push(names.join(" → "));
        } else if visited.insert(module) {
            stack.push(module);
            for other in self.imports_of(module) {
                self.visit(other, stack, visited, circles);
            }
            stack.pop();
        }
    }
}

/// The first group of each match of `pattern` in a file of the repository.
fn listed(file: &str, pattern: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join(file)).unwrap();
    Regex::new(pattern).unwrap().captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn a_module_uses_only_those_above_it_and_the_manual_has_the_same_order() {
    let order = listed("src/lib.rs", r"(?m)^(?:pub )?mod (\w+);");
    assert_eq!(listed("docs/architecture.md", r"(?m)^\| `(\w+)` \|"), order);
    let rank = |module: &ItemPath| order.iter().position(|name| *name == module[0]).expect("lib.rs declares it");
    let sources = Sources::of_this_crate();
    for module in sources.0.keys() {
        for other in sources.imports_of(module) {
            assert!(rank(other) <= rank(module), "{} uses {}, which is below it", module.join("::"), other.join("::"));
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = Sources::of_this_crate().circles();
    assert!(circles.is_empty(), "these files import each other:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports() {
    let circles = |second: &str| {
        let files = [
            ("a/mod.rs", "pub use one::One;\npub(crate) use two::{Other as Two};"),
            ("a/one.rs", "use super::{\n    Two,\n};"),
            ("a/two.rs", second),
        ];
        Sources::of(files.map(|(name, text)| (name.to_owned(), text.to_owned()))).circles()
    };
    assert_eq!(circles("fn new() { crate::a::One::new() }"), ["a::one → a::two → a::one"]);
    assert!(circles("/// See [`super::One`].\nuse std::fmt;").is_empty());
}
