//! TOML trees that keep the location of each key when several sources are merged.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

pub(super) type Table<'a> = DeTable<'a>;
pub(super) type Span = Range<usize>;

/// Each source has a range of this size for its spans, so that a span also names its source.
const SOURCE_RANGE: usize = 1 << 32;

/// Options of the Agent SDK that a scenario has under another name.
const SDK_OPTIONS: [(&[&str], &str); 3] = [
    (&["cwd"], "`workspace`, the folder that each trial copies"),
    (&["max_thinking_tokens", "maxThinkingTokens", "thinking"], "`effort`, or `env.MAX_THINKING_TOKENS`"),
    (&["extra_args", "extraArgs"], "`args`"),
];

/// An error in a scenario, with its location.
#[derive(Debug)]
pub(super) struct ScenarioError {
    pub span: Option<Span>,
    pub message: String,
}

impl ScenarioError {
    pub fn source(&self) -> usize {
        self.span.as_ref().map_or(0, |span| span.start / SOURCE_RANGE)
    }

    /// Shows the mistake at its line of `text`.
    pub fn render(&self, name: &str, text: &str) -> anyhow::Error {
        let Some(span) = &self.span else { return anyhow::anyhow!("{name}: {}", self.message) };
        let start = text.floor_char_boundary(span.start % SOURCE_RANGE);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let end = text.floor_char_boundary(span.end % SOURCE_RANGE).clamp(start, line_end);
        let snippet = Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(start..end));
        let report = Level::ERROR.no_name().primary_title(&self.message).element(snippet);
        anyhow::anyhow!(Renderer::plain().render(&[report]))
    }
}

impl From<toml::de::Error> for ScenarioError {
    fn from(error: toml::de::Error) -> Self {
        // serde lists what it expected in backticks, after the name that it was given.
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let message = match (message.split(' ').take(2).collect::<Vec<_>>().as_slice(), quoted.next()) {
            (["unknown", "field"], Some(given)) => match SDK_OPTIONS.iter().find(|(names, _)| names.contains(&given)) {
                Some((_, ours)) => format!("unknown key `{given}`: use {ours}"),
                None => unknown("key", given, quoted),
            },
            (["unknown", "variant"], Some(given)) => unknown("value", given, quoted),
            (["missing", "field"], Some(key @ "description")) => {
                format!("the key `{key}` is missing: add it, or if this is to change an agent, check the agent's name")
            }
            _ if message.starts_with("wanted string or table") => {
                "expected one of this key's words, in quotes".to_owned()
            }
            (["missing", "field"], Some(key)) => format!("the key `{key}` is missing"),
            _ if message.contains("did not match any variant") => "this value has the wrong form".to_owned(),
            _ => message
                .replace("a nonzero u32", "a whole number from 1")
                .replace("u32", "a whole number")
                .replace("f64", "a number"),
        };
        Self { span: error.span(), message }
    }
}

/// Says that `given` is not one of `known`, and which of those it is nearest to.
pub fn unknown<'a>(what: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let short: String = given.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |name: &&&str| {
        let name = name.to_lowercase();
        ((strsim::jaro_winkler(&short, &name) + strsim::normalized_damerau_levenshtein(&short, &name)) * 1000.0) as u32
    };
    match known.iter().max_by_key(likeness) {
        None => format!("unknown {what} `{given}`: there are none"),
        Some(nearest) if known.len() > 8 || known.len() == 1 => {
            format!("unknown {what} `{given}`: did you mean `{nearest}`?")
        }
        Some(nearest) => format!("unknown {what} `{given}`: did you mean `{nearest}`? There are: {}", known.join(", ")),
    }
}

/// Whether `given` is not in `known`, but is close enough to one of them to be a typo.
pub(super) fn is_misspelt<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> bool {
    let known: Vec<_> = known.into_iter().collect();
    let is_near = |name: &&str| {
        name.len().abs_diff(given.len()) <= 4 && strsim::osa_distance(&given.to_lowercase(), &name.to_lowercase()) <= 1
    };
    !known.contains(&given) && known.iter().any(is_near)
}

/// Parses the source with this number.
pub(super) fn parse(text: &str, source: usize) -> Result<Table<'_>, ScenarioError> {
    let offset = source * SOURCE_RANGE;
    match DeTable::parse(text) {
        Ok(table) => Ok(shift_table(table.into_inner(), offset)),
        Err(error) => Err(ScenarioError {
            span: Some(shift(error.span().unwrap_or(0..0), offset)),
            message: error.message().to_owned(),
        }),
    }
}

pub(super) fn deserialize<'a, T: Deserialize<'a>>(table: Table<'a>) -> Result<T, ScenarioError> {
    Ok(T::deserialize(Deserializer::from(Spanned::new(0..0, table)))?)
}

fn shift(span: Span, offset: usize) -> Span {
    span.start + offset..span.end + offset
}

/// Moves a table's spans into its source's range.
fn shift_table(table: DeTable<'_>, offset: usize) -> Table<'_> {
    table
        .into_iter()
        .map(|(key, value)| (Spanned::new(shift(key.span(), offset), key.into_inner()), shift_value(value, offset)))
        .collect()
}

fn shift_value(value: Spanned<DeValue<'_>>, offset: usize) -> Spanned<DeValue<'_>> {
    let span = shift(value.span(), offset);
    Spanned::new(
        span,
        match value.into_inner() {
            DeValue::Table(table) => DeValue::Table(shift_table(table, offset)),
            DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shift_value(item, offset)).collect()),
            other => other,
        },
    )
}

/// Merges `over` into `base`. Tables are merged recursively, and any other value is replaced.
pub(super) fn merge<'a>(base: &mut Table<'a>, over: &Table<'a>) -> Result<(), ScenarioError> {
    for (key, value) in over {
        match (base.get_mut(key).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(base)), DeValue::Table(over)) => merge(base, over)?,
            // `--set script.steps.0.repeat=3` changes one entry of a list.
            (Some(DeValue::Array(items)), DeValue::Table(over))
                if over.keys().all(|key| key.get_ref().parse::<i64>().is_ok()) =>
            {
                let length = items.len();
                for (index, value) in over {
                    let item = index.get_ref().parse().ok().and_then(|index: usize| items.as_mut().get_mut(index));
                    let item = item.ok_or_else(|| ScenarioError {
                        span: Some(index.span()),
                        message: format!(
                            "`{}` has no entry {}: its length is {length}, and the first entry is 0",
                            key.get_ref(),
                            index.get_ref()
                        ),
                    })?;
                    match (item.get_mut(), value.get_ref()) {
                        (DeValue::Table(base), DeValue::Table(over)) => merge(base, over)?,
                        _ => *item = value.clone(),
                    }
                }
            }
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
    Ok(())
}

/// Where the value at `path` was written, or failing that the nearest one above it.
pub(super) fn locate(table: &Table, path: &[&str]) -> Option<Span> {
    let (first, rest) = path.split_first()?;
    let mut found = table.get(*first)?;
    for part in rest {
        let inner = found.get_ref().get(*part).or_else(|| found.get_ref().get(part.parse::<usize>().ok()?));
        let Some(inner) = inner else { break };
        found = inner;
    }
    Some(found.span())
}
