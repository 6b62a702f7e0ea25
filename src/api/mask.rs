//! Values that differ between identical trials: masked in requests, and named in stored responses.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::wording::VOLATILE;

/// Stands for the trial's working folder in a stored response.
pub const WORKSPACE: &str = "${agentfare:workspace}";
/// Stands for a credential in whatever is stored or passed on.
pub const CREDENTIAL: &str = "[credential]";
/// A dummy credential of fewer letters would also be found in ordinary words.
pub const SHORTEST_SECRET: usize = 8;
/// The working folder that every request is metered with, wherever it really ran.
const TYPICAL_WORKSPACE: &str = "/home/user/project";

/// The placeholder for the id of the agent that the tool call `spawn` started.
pub fn agent_placeholder(spawn: &str) -> String {
    format!("${{agentfare:agent:{spawn}}}")
}

/// The volatile values of one trial.
#[derive(Clone, Debug, Default)]
pub struct Placeholders {
    /// Longest first, so that a folder is replaced before the one that holds it.
    values: Vec<Placeholder>,
}

#[derive(Clone, Debug)]
struct Placeholder {
    actual: String,
    placeholder: String,
    typical: Option<String>,
    /// It is concealed even inside a longer word.
    is_secret: bool,
}

impl Placeholders {
    pub fn new(workspace: &Path, home: Option<&Path>, temporary: Option<&Path>) -> Self {
        let mut placeholders = Self::default();
        // The CLI names its own folders after the working folder, with dashes for all punctuation.
        let dashed = |path: &str| path.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut folder = |actual: &str, placeholder: &str, typical: &str| {
            placeholders.insert(actual, placeholder.to_owned(), Some(typical.to_owned()));
        };
        let workspace = workspace.to_string_lossy();
        folder(&workspace, WORKSPACE, TYPICAL_WORKSPACE);
        folder(&dashed(&workspace), "${agentfare:project}", &dashed(TYPICAL_WORKSPACE));
        for (path, placeholder, typical) in
            [(home, "${agentfare:home}", "/home/user"), (temporary, "${agentfare:tmp}", "/tmp")]
        {
            folder(&path.map(Path::to_string_lossy).unwrap_or_default(), placeholder, typical);
        }
        placeholders
    }

    /// A plugin is loaded from where its scenario lies, and its skills tell the model that folder.
    pub fn add_plugin(&mut self, folder: &Path, number: usize) {
        let (placeholder, typical) = (format!("${{agentfare:plugin:{number}}}"), "/home/user/plugin".to_owned());
        self.insert(&folder.to_string_lossy(), placeholder, Some(typical));
    }

    pub fn add_session(&mut self, id: &str, number: usize) {
        self.insert(id, format!("${{agentfare:session:{number}}}"), None);
    }

    pub fn add_agent(&mut self, id: &str, spawn: &str) {
        self.insert(id, agent_placeholder(spawn), None);
    }

    /// Keeps a credential out of whatever is stored, should a response quote it.
    pub fn add_secret(&mut self, secret: &str) {
        self.insert_secret(secret, CREDENTIAL.to_owned());
    }

    /// Keeps a variable's value out of whatever is stored. A replay puts in the value that it has then.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        self.insert_secret(value, format!("${{agentfare:env:{name}}}"));
    }

    fn insert_secret(&mut self, secret: &str, placeholder: String) {
        if secret.len() >= SHORTEST_SECRET {
            self.push(Placeholder { actual: secret.to_owned(), placeholder, typical: None, is_secret: true });
        }
    }

    fn push(&mut self, new: Placeholder) {
        let position = self.values.partition_point(|local| local.actual.len() >= new.actual.len());
        self.values.insert(position, new);
    }

    fn insert(&mut self, actual: &str, placeholder: String, typical: Option<String>) {
        // The root folder is in every path.
        if actual.len() > 1 {
            self.push(Placeholder { actual: actual.to_owned(), placeholder, typical, is_secret: false });
        }
    }

    /// `text` with a typical value for each volatile one, so that identical trials meter alike.
    pub fn mask(&self, text: &str) -> String {
        static ANY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&VOLATILE.map(|(pattern, _)| format!("({pattern})")).join("|")).expect("valid patterns")
        });
        let mut text = Cow::Borrowed(text);
        for local in &self.values {
            if let Some(typical) = &local.typical {
                replace_whole(&mut text, &local.actual, typical);
            }
        }
        let typical = |found: &Captures| {
            VOLATILE
                .iter()
                .zip(found.iter().skip(1))
                .find_map(|((_, typical), group)| group.and(Some(*typical)))
                .unwrap_or("")
        };
        ANY.replace_all(&text, typical).into_owned()
    }

    /// Puts placeholders in a text that is to be stored.
    pub fn conceal(&self, text: &str) -> String {
        let mut text = Cow::Borrowed(text);
        for local in &self.values {
            if !local.is_secret {
                replace_whole(&mut text, &local.actual, &local.placeholder);
            } else if text.contains(&local.actual) {
                text = text.replace(&local.actual, &local.placeholder).into();
            }
        }
        text.into_owned()
    }

    /// Puts this trial's values in a stored text.
    pub fn reveal(&self, text: &str) -> String {
        let named =
            self.values.iter().filter(|local| local.placeholder != CREDENTIAL && text.contains(&local.placeholder));
        named.fold(text.to_owned(), |text, local| text.replace(&local.placeholder, &local.actual))
    }
}

/// What a scripted response is metered as: its text as [`Placeholders::mask`] will leave it.
pub fn typical(text: &str) -> Cow<'_, str> {
    if text.contains(WORKSPACE) { text.replace(WORKSPACE, TYPICAL_WORKSPACE).into() } else { text.into() }
}

/// Replaces `name` where it is not part of a longer name: `/app` is not in `/apple` or `src/app`.
fn replace_whole(text: &mut Cow<str>, name: &str, with: &str) {
    let continues = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(name) {
        let end = start + name.len();
        if !text[..start].ends_with(continues) && !text[end..].starts_with(continues) {
            replaced.extend([&text[done..start], with]);
            done = end;
        }
    }
    if done > 0 {
        *text = (replaced + &text[done..]).into();
    }
}
