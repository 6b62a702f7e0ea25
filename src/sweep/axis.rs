//! The values that a sweep gives one key.

use anyhow::{Result, ensure};

use crate::scenario::Override;

pub const MAX_POINTS: usize = 250_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    pub key: String,
    /// Each as it would be given to `--set`.
    pub values: Vec<String>,
}

impl Axis {
    /// Reads `a,b,c`, in which an entry can be a range: `1..30`, `100..5000:100`, or `100..100000:x2`.
    pub fn parse(set: &Override) -> Result<Self> {
        let list = format!("[{}]", set.value).parse::<toml::Value>().ok().and_then(|list| list.as_array().cloned());
        let mut values = Vec::new();
        match list.filter(|_| set.value.contains(['"', '\'', '[', '{'])) {
            // Commas inside quotes, lists and tables separate nothing.
            Some(list) => values.extend(list.iter().map(toml::Value::to_string)),
            None => {
                for entry in set.value.split(',') {
                    expand(entry.trim(), &mut values)?;
                }
            }
        }
        Ok(Self { key: set.key.clone(), values })
    }

    pub fn at(&self, index: usize) -> Override {
        Override { key: self.key.clone(), value: self.values[index].clone() }
    }

    /// A value as a reader would write it.
    pub fn label(&self, index: usize) -> &str {
        self.values[index].trim_matches('"')
    }
}

fn expand(entry: &str, values: &mut Vec<String>) -> Result<()> {
    let (span, step) = entry.split_once(':').unwrap_or((entry, "1"));
    let Some((first, last)) =
        span.split_once("..").filter(|(first, _)| first.starts_with(|c: char| c.is_ascii_digit()))
    else {
        ensure!(!entry.is_empty(), "a value of --set is empty");
        values.push(entry.to_owned());
        return Ok(());
    };
    let number = |text: &str| text.trim().replace('_', "").parse::<u64>().ok();
    let (multiplies, step) = step.strip_prefix('x').map_or((false, step), |factor| (true, factor));
    let range = number(first).zip(number(last.trim_start_matches('='))).zip(number(step));
    let range = range
        .filter(|&((first, last), step)| first <= last && if multiplies { first > 0 && step > 1 } else { step > 0 });
    let Some(((first, last), step)) = range else {
        anyhow::bail!(
            "`{entry}` is not a rising range of whole numbers, such as 1..30, 100..5000:100 or 100..100000:x2. \
 Write fractions as a list, such as 0,0.25,0.5"
        )
    };
    let next = |value: &u64| if multiplies { value.checked_mul(step) } else { value.checked_add(step) };
    values.extend(
        std::iter::successors(Some(first), next)
            .take_while(|value| *value <= last)
            .take(MAX_POINTS + 1)
            .map(|value| value.to_string()),
    );
    ensure!(values.len() <= MAX_POINTS, "`{entry}` is more points than the limit of {MAX_POINTS}");
    Ok(())
}
