//! The CLI's tool patterns, such as `mcp__docs__*` and `Bash(git *)`, matched against the calls of a trial.

use std::str::FromStr;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;
use serde_json::Value;

use super::shell;
use crate::api::{AGENT_TOOL, GENERAL_PURPOSE, WORKSPACE, unquoted};

/// Earlier names of tools, which the CLI still reads, and their present ones.
const RENAMED: [(&str, &str); 3] = [("Task", AGENT_TOOL), ("KillShell", "TaskStop"), ("KillBash", "TaskStop")];
/// The tools that an `Edit(…)` rule covers.
const EDITORS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
/// The arguments that `TOOL(NAME:VALUE)` can name. Anything else before a colon is part of a command or a name.
const PARAMETERS: [(&str, &[&str]); 2] = [
    (AGENT_TOOL, &["description", "isolation", "model", "name", "prompt", "run_in_background", "subagent_type"]),
    ("Bash", &["command", "dangerouslyDisableSandbox", "description", "run_in_background", "timeout"]),
];

/// `TOOL` or `TOOL(SPECIFIER)`.
#[derive(Clone, Debug)]
pub struct ToolRule {
    tool: Wildcard,
    pub(super) specifier: Option<Specifier>,
}

#[derive(Clone, Debug)]
pub(super) enum Specifier {
    Command(Wildcard),
    AgentTypes(Vec<Wildcard>),
    Skill(Wildcard),
    Domain(Wildcard),
    Path(Gitignore),
    Parameter(String, Wildcard),
}

/// A text in which `*` stands for any characters.
#[derive(Clone, Debug)]
pub(super) struct Wildcard {
    pub text: String,
    /// It is `None` for a text without `*`, which is the usual case.
    pattern: Option<Regex>,
}

impl Wildcard {
    pub fn new(text: &str) -> Result<Self, String> {
        let pattern = text.contains('*').then(|| {
            // `git *` also matches `git` alone.
            let (start, end) = text.strip_suffix(" *").map_or((text, ""), |start| (start, "(?: .*)?"));
            Regex::new(&format!("(?s)^{}{end}$", regex::escape(start).replace(r"\*", ".*")))
        });
        Ok(Self { text: text.to_owned(), pattern: pattern.transpose().map_err(|error| error.to_string())? })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.pattern.as_ref().map_or(self.text == text, |pattern| pattern.is_match(text))
    }
}

fn present_name(tool: &str) -> &str {
    RENAMED.iter().find(|(earlier, _)| *earlier == tool).map_or(tool, |(_, present)| present)
}

impl FromStr for ToolRule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let (name, inside) = match rule.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')').ok_or_else(|| format!("`{rule}` must end with `)`"))?),
            None => (rule, "*"),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c)) {
            return Err(format!("`{rule}` can match no tool: give one name or pattern in each entry"));
        }
        let name = present_name(name);
        let is_server = name.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__") && !rest.ends_with('*'));
        let tool = Wildcard::new(&if is_server { format!("{name}__*") } else { name.to_owned() })?;
        let specifier = (inside != "*").then(|| Specifier::parse(name, inside.trim())).transpose();
        Ok(Self { tool, specifier: specifier.map_err(|why| format!("`{rule}` cannot be checked: {why}"))? })
    }
}

impl ToolRule {
    /// The pattern of the tools' names.
    pub(super) fn tool(&self) -> &Wildcard {
        &self.tool
    }

    /// The name or pattern of the MCP server whose tools the rule covers.
    pub fn server(&self) -> Option<&str> {
        self.tool.text.strip_prefix("mcp__")?.split("__").next()
    }

    /// Whether the rule covers the tool `name`, whatever the input.
    pub fn covers(&self, name: &str) -> bool {
        let edits = self.tool.text == "Edit" && matches!(self.specifier, Some(Specifier::Path(_)));
        self.tool.matches(name) || self.tool.matches(present_name(name)) || (edits && EDITORS.contains(&name))
    }

    /// Whether the rule matches a call. Returns `None` if the call's input is missing or is not enough to decide.
    pub fn matches(&self, name: &str, input: Option<&Value>) -> Option<bool> {
        match &self.specifier {
            _ if !self.covers(name) => Some(false),
            Some(specifier) => specifier.matches(input?),
            None => Some(true),
        }
    }
}

impl Specifier {
    fn parse(tool: &str, text: &str) -> Result<Self, String> {
        let is_parameter = |name| PARAMETERS.iter().any(|(of, names)| *of == tool && names.contains(&name));
        // `Bash(timeout:*)` refers to the program `timeout`, and not to the parameter.
        if let Some((name, value)) = text.split_once(':')
            && is_parameter(name)
            && !(tool == "Bash" && value == "*" && matches!(name, "command" | "timeout"))
        {
            return Ok(Self::Parameter(name.to_owned(), Wildcard::new(value.trim())?));
        }
        match tool {
            _ if text.is_empty() => Err("its brackets are empty".to_owned()),
            "Bash" => {
                let text = text.strip_suffix(":*").map_or(text.to_owned(), |prefix| format!("{} *", prefix.trim()));
                match shell::commands(&text).as_deref() {
                    Some([command]) => Ok(Self::Command(Wildcard::new(command)?)),
                    _ => Err("a line is matched command by command, so name a single one".to_owned()),
                }
            }
            AGENT_TOOL => {
                text.split(',').map(|name| Wildcard::new(name.trim())).collect::<Result<_, _>>().map(Self::AgentTypes)
            }
            "Skill" => Ok(Self::Skill(Wildcard::new(text.trim_start_matches('/'))?)),
            "WebFetch" => match text.strip_prefix("domain:").filter(|host| !host.is_empty() && !host.contains('/')) {
                Some(host) => Ok(Self::Domain(Wildcard::new(&host.trim().to_lowercase())?)),
                None => Err("write it as `WebFetch(domain:example.com)`".to_owned()),
            },
            "Read" | "Edit" | "Write"
                if text.starts_with(['~', '!', '#']) || text.starts_with("//") || text.contains("../") =>
            {
                Err("only paths inside the working folder can be matched".to_owned())
            }
            "Read" | "Edit" | "Write" => {
                let line = text.strip_prefix("./").map_or(text.to_owned(), |inside| format!("/{inside}"));
                let paths = GitignoreBuilder::new("").add_line(None, &line).and_then(|builder| builder.build());
                paths.map(Self::Path).map_err(|error| error.to_string())
            }
            _ => Err("only Agent, Bash, Edit, Read, Skill, WebFetch and Write take brackets".to_owned()),
        }
    }

    fn matches(&self, input: &Value) -> Option<bool> {
        Some(match self {
            Self::Command(pattern) => shell::commands(input["command"].as_str()?)?.iter().any(|command| {
                let mut forms = std::iter::successors(Some(command.as_str()), |command| shell::unwrapped(command));
                forms.any(|form| pattern.matches(form))
            }),
            Self::AgentTypes(types) => {
                let agent_type = input["subagent_type"].as_str().unwrap_or(GENERAL_PURPOSE);
                types.iter().any(|pattern| pattern.matches(agent_type))
            }
            Self::Skill(pattern) => {
                let name = input["skill"].as_str()?.trim_start_matches('/');
                let arguments = input["args"].as_str().unwrap_or_default();
                // A plugin's skill has the plugin's name before its own. `name:*` is an older form of `name *`.
                let prefix = pattern.text.strip_suffix(":*");
                [name, name.rsplit(':').next()?].into_iter().any(|name| {
                    pattern.matches(name) || pattern.matches(&format!("{name} {arguments}")) || prefix == Some(name)
                })
            }
            Self::Domain(pattern) => pattern.matches(reqwest::Url::parse(input["url"].as_str()?).ok()?.host_str()?),
            Self::Path(paths) => {
                let path = input["file_path"].as_str().or(input["notebook_path"].as_str())?;
                let path = path.strip_prefix(WORKSPACE).map_or(path, |inside| inside.trim_start_matches('/'));
                // Where `..` leads depends on links, which the trial does not record.
                if path.split('/').any(|part| part == "..") {
                    return None;
                }
                let is_inside = !path.starts_with(['/', '~', '$']);
                is_inside && paths.matched_path_or_any_parents(path, false).is_ignore()
            }
            Self::Parameter(name, pattern) => {
                input.get(name).is_some_and(|value| pattern.matches(&unquoted(value.clone())))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn matches(rule: &str, tool: &str, input: Value) -> Option<bool> {
        rule.parse::<ToolRule>().unwrap().matches(tool, Some(&input))
    }

    #[test]
    fn a_name_covers_its_server_its_wildcards_and_its_earlier_spelling() {
        let covers = |rule: &str, tool| rule.parse::<ToolRule>().unwrap().covers(tool);
        for rule in ["mcp__docs", "mcp__docs__*", "mcp__docs__get_*", "mcp__*", "mcp__*__get_page", "*"] {
            assert!(covers(rule, "mcp__docs__get_page"), "{rule}");
        }
        assert!(covers("Task", "Agent") && covers("Agent", "Task"));
        assert!(!covers("mcp__doc", "mcp__docs__get_page") && !covers("Task", "TaskStop") && !covers("Edit", "Write"));
    }

    #[test]
    fn a_command_matches_wherever_the_line_runs_it() {
        let runs = |rule, command| matches(rule, "Bash", json!({"command": command}));
        for line in
            ["rm", "rm -r a", "ls && rm a", "A='b c' timeout 5 rm a", "ls | xargs -0 rm", "for a in b; do rm $a; done"]
        {
            assert_eq!([runs("Bash(rm:*)", line), runs("Bash(rm *)", line)], [Some(true); 2], "{line}");
        }
        for line in ["rmdir a", "echo rm a", "echo 'a; rm b'", "git rm a"] {
            assert_eq!(runs("Bash(rm:*)", line), Some(false), "{line}");
        }
        assert_eq!(runs("Bash(git * main)", "git push origin main"), Some(true));
        assert_eq!(runs("Bash(git status)", "git status -s"), Some(false));
        assert_eq!(runs("Bash(timeout:*)", "timeout 5 ls"), Some(true));
        assert_eq!(runs("Bash(rm:*)", "echo 'a"), None);
    }

    #[test]
    fn other_specifiers_match_their_own_argument() {
        let file = |path: &str| json!({"file_path": format!("{WORKSPACE}/{path}")});
        let cases = [
            ("Task(reader, Plan)", "Agent", json!({"subagent_type": "Plan"}), json!({"subagent_type": "reader-2"})),
            ("Agent(general-purpose)", "Agent", json!({}), json!({"subagent_type": "Plan"})),
            ("Agent(model:opus)", "Agent", json!({"model": "opus"}), json!({})),
            ("Bash(run_in_background:true)", "Bash", json!({"run_in_background": true}), json!({"command": "ls"})),
            ("Skill(ship)", "Skill", json!({"skill": "desk:ship", "args": "now"}), json!({"skill": "shipping"})),
            ("Skill(ship:*)", "Skill", json!({"skill": "ship"}), json!({"skill": "shipping"})),
            (
                "WebFetch(domain:*.a.org)",
                "WebFetch",
                json!({"url": "https://b.A.org/c"}),
                json!({"url": "https://c.org/b.a.org"}),
            ),
            ("Read(.env)", "Read", file("a/.env"), file("a.env")),
            ("Read(./.env)", "Read", json!({"file_path": "./.env"}), file("a/.env")),
            ("Edit(src/**)", "Write", file("src/a/b.rs"), json!({"file_path": "/src/b.rs"})),
        ];
        for (rule, tool, hit, miss) in cases {
            assert_eq!([hit, miss].map(|input| matches(rule, tool, input)), [Some(true), Some(false)], "{rule}");
        }
        assert_eq!("Agent(reader)".parse::<ToolRule>().unwrap().matches("Agent", None), None);
    }
}
