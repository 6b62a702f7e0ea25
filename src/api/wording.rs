//! Everything that agentfare assumes about the CLI's own words. The tests in `tests/cli/wording.rs` hold each entry
//! to the real CLI, so this is the one file to change when a new version words something differently.

use std::sync::LazyLock;

use regex::Regex;

use super::view::Outcome;

/// How the block begins in which Claude Code names itself. The API strips it before caching and billing.
pub(super) const ATTRIBUTION: &str = "x-anthropic-billing-header:";
/// How a text begins that the CLI has added to a user's message.
pub(super) const REMINDER: &str = "<system-reminder>";
/// The tag in which the CLI expects the summary of a compaction. Without it, it asks again.
pub const SUMMARY_TAG: &str = "summary";
/// How the API's error begins on which the CLI compacts.
pub const TOO_LONG: &str = "prompt is too long";

/// Texts that tell what a reminder is about: CLAUDE.md, the environment, the agent types and the skills.
pub(super) const MEMORY: [&str; 2] = ["Contents of ", ".md"];
pub(super) const ENVIRONMENT: &str = "# Environment";
pub(super) const AGENT_LIST: &str = "agent types";
pub(super) const SKILL_LIST: &str = "Skill tool";

/// The notification of a background task's end. It captures the tool call's id and the status.
pub(super) const NOTIFICATION: &str = r"(?s)<task-notification>.*?<tool-use-id>([^<]+)<.*?<status>([a-z]+)<";
/// How the result of a spawn in the background begins, and a field in that of a resume.
const LAUNCHED: &str = "Async agent launched";
const RESUMED: &str = "\"resumedAgentId\"";
const CAPPED: &str = "Concurrent subagent limit";

/// How an error begins when the CLI has not run the tool. A tool's own error can hold any words further on.
const REFUSALS: [&str; 10] = [
    "Error: No such tool",
    r"Permission to use \S+ .*has been denied",
    "Claude requested permissions to ",
    r"(?:Hook )?PreToolUse:",
    "Agent type '",
    "Unknown skill",
    r"Skill \S+ .*allowlist",
    "Subagent nesting limit",
    "Budget limit",
    r"Cannot \S+ .*plan mode",
];
/// How an error begins for a tool that may have been stopped while it ran, which no hook then reports.
const STOPPED: [&str; 3] = ["Cancelled", r"\[?(?:Request|Tool \w+) interrupted", "Interrupted"];
/// What the CLI sends in place of a result that is too large, or beside its first part.
const SHORTENED: [&str; 3] = [
    r"\A<persisted-output>",
    r"\AError: result \([^)]*\) exceeds maximum allowed tokens",
    r"(?:\A|\n|<system-reminder>)\[Truncated: PARTIAL view",
];

/// Values that differ between identical trials: each pattern, and a value of typical size to meter in its place.
pub(super) const VOLATILE: [(&str, &str); 11] = [
    (r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "3f2b8c1e-7d4a-4e96-b05c-91a6d7e2f834"),
    (r"(?-u:\b)a[0-9a-f]{16}(?-u:\b)", "a7c41e9b03f5d2861"),
    (r"Resuming agent a[0-9a-f]+", "Resuming agent a7c41e9"),
    (r#""ref":"[0-9a-f]{6}""#, r#""ref":"5be2c0""#),
    // The CLI prints floats, whose last digits depend on the order in which it added them.
    (r"USD budget: \$[^ ]+; \$[^ ]+", "USD budget: $0.012345/$0.05; $0.037655"),
    (r"/claude-[0-9]+/", "/claude-1000/"),
    (r"duration_ms(?:>|: )[0-9]+", "duration_ms: 10000"),
    (r"(?:subagent|total)_tokens(?:>|: )[0-9]+", "tokens: 10000"),
    (r"date is [0-9]{4}-[0-9]{2}-[0-9]{2}", "date is 2027-01-01"),
    (r"current month is [A-Z][a-z]+ [0-9]{4}", "current month is January 2027"),
    (
        r"Platform: [a-z0-9]+\s+(?:- )?Shell: [^\n]*\s+(?:- )?OS Version: [^\n]*",
        "Platform: linux\n - Shell: bash\n - OS Version: Linux 6.8.0",
    ),
];

fn beginning_with(patterns: &[&str]) -> Regex {
    Regex::new(&format!("^(?:<tool_use_error>)?(?:{})", patterns.join("|"))).expect("valid patterns")
}

/// How a tool call came back, as far as the words of its result tell. Hooks tell better whether it ran.
pub fn outcome(is_error: bool, text: &str) -> Outcome {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| beginning_with(&REFUSALS));
    match is_error {
        false if text.starts_with(LAUNCHED) || text.contains(RESUMED) => Outcome::Launched,
        false => Outcome::Done,
        true if text.starts_with(CAPPED) => Outcome::Capped,
        true if REFUSAL.is_match(text) => Outcome::Refused,
        true => Outcome::Failed,
    }
}

pub fn was_stopped(error: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| beginning_with(&STOPPED));
    ANY.is_match(error)
}

pub(super) fn is_shortened(text: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| Regex::new(&SHORTENED.join("|")).expect("valid patterns"));
    ANY.is_match(text)
}

/// How the CLI words things in its logs and transcripts. `import` searches whole lines for these, so quotes are JSON's.
pub mod logged {
    /// In the error of a tool that the user declined.
    pub const DECLINED: &str = "The user doesn't want to";
    /// In the error of a tool that never began: it was declined, or its input was rejected.
    pub const NOT_BEGUN: [&str; 2] = [DECLINED, "<tool_use_error>"];
    /// In the error of a tool that had begun to work.
    pub const BEGUN: [&str; 4] = ["API Error", "nterrupted by", "terminated early", "agentId: "];
    /// In the result of a command that ran and failed.
    pub const EXIT_CODE: &str = "\"content\":\"Exit code ";
    /// The user's line after a response was interrupted.
    pub const INTERRUPTED: &str = "\"[Request interrupted by user]\"";
    /// In the user's line that tells of a background task's end.
    pub const NOTIFICATION: &str = "<task-notification>";
    /// The tags around the task's id in that line.
    pub const TASK_ID: [&str; 2] = ["<task-id>", "</task-id>"];
    /// The model of a message that the CLI wrote itself.
    pub const SYNTHETIC_MODEL: &str = "<synthetic>";
}
