//! Figures in words, and users' text made safe to show.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rust_decimal::Decimal;
use rust_decimal::prelude::FromPrimitive;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::pricing::dollars;

pub const UNKNOWN: &str = "unknown";

/// `text` on one line, with control characters and direction overrides spelt out, such as `\u{1b}`.
pub fn plain(text: &str) -> Cow<'_, str> {
    static UNSAFE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\t\r\n]+|[\p{Cc}\u2028-\u202e\u2066-\u2069\ufffe\uffff]").expect("a valid pattern")
    });
    UNSAFE.replace_all(text, |found: &Captures| match found[0].starts_with(['\t', '\r', '\n']) {
        true => " ".to_owned(),
        false => found[0].escape_unicode().to_string(),
    })
}

/// `text` as Markdown that shows just that text, in a paragraph, a heading or a table.
pub fn markdown(text: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        // An underscore inside a word and a dollar sign before a figure are no markup.
        Regex::new(r"[\\`*\[\]|~<>&]|\b_+|_+\b|\$(?:[^0-9]|$)|://|^[#=]|^[-+][- ]|^[0-9]+[.)] ")
            .expect("a valid pattern")
    });
    let escape = |found: &Captures| -> String {
        let one = |character: char| match character {
            '<' => "&lt;".to_owned(),
            '>' => "&gt;".to_owned(),
            '&' => "&amp;".to_owned(),
            _ if character.is_ascii_punctuation() => format!("\\{character}"),
            _ => character.to_string(),
        };
        found[0].chars().map(one).collect()
    };
    MARKUP.replace_all(plain(text).trim(), escape).into_owned()
}

/// `text` on one line of at most `columns` terminal columns. The middle is cut, since names differ at their ends.
pub fn shorten(text: &str, columns: usize) -> String {
    let text = plain(text);
    if text.width() <= columns {
        return text.into_owned();
    }
    let (head, _) = text.unicode_truncate(columns.saturating_sub(columns / 3 + 1));
    format!("{head}…{}", text.unicode_truncate_start(columns / 3).0)
}

/// A count or a mean of counts: `4`, `3.5`, `12,400`.
pub fn count(value: f64) -> String {
    if value.abs() < 100.0 && value.fract() != 0.0 {
        return format!("{value:.1}");
    }
    let mut digits = format!("{:.0}", value.abs());
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    if value < 0.0 { format!("-{digits}") } else { digits }
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{seconds:.2} s"),
        ..600.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Dollars that are a statistic, and so no longer exact.
pub fn usd(amount: f64) -> String {
    or_unknown(Decimal::from_f64(amount), dollars)
}

/// A difference in dollars, with its sign.
pub fn signed(amount: Decimal) -> String {
    format!("{}{}", if amount > Decimal::ZERO { "+" } else { "" }, dollars(amount))
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

/// `1 trial`, `2 trials`.
pub fn plural(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as f64), if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
