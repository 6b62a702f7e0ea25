//! What `calibrate` prints: each figure with its source, and how well each model's time is predicted.

use serde_json::{Value, json};

use super::text::{count, or_unknown, plural};
use super::{Format, Table, json};
use crate::calibrate::{Fit, HeldOut, Origin, Section};
use crate::scenario::Fitted;
use crate::trial::FORMAT;

pub fn render(fit: &Fit, format: Format) -> String {
    match format {
        Format::Table | Format::Markdown => {
            let tables = [figures(fit), held_out(fit)].map(|table| table.render(format));
            tables.join("\n")
        }
        Format::Csv => records(fit).csv(),
        Format::Json => json::pretty(&document(fit)),
    }
}

/// Every figure under its full key.
fn rows(fit: &Fit) -> impl Iterator<Item = (String, Fitted, Origin)> {
    fit.sections().into_iter().flat_map(|Section { name, figures }| {
        figures.into_iter().map(move |(key, figure, origin)| (format!("{name}.{key}"), figure, origin))
    })
}

fn percent(error: Option<f64>) -> String {
    or_unknown(error, |error| format!("{:.0}%", error * 100.0))
}

fn number(value: f64) -> String {
    if value < 10.0 { format!("{value:.2}") } else { count(value) }
}

fn figures(fit: &Fit) -> Table {
    let title = format!("Fitted to {} in {}", plural(fit.calls, "call"), plural(fit.conversations, "conversation"));
    let mut table = Table::new(title).left(["figure"]).right(["value", "10th", "90th", "calls", "error"]);
    for (key, figure, _) in rows(fit).filter(|(.., origin)| *origin == Origin::Fitted) {
        let [value, low, high] = [figure.value, figure.low, figure.high].map(number);
        table.row([key, value, low, high, count(figure.calls as f64), percent(figure.error)]);
    }
    table
}

fn held_out(fit: &Fit) -> Table {
    let figures = ["calls", "conversations", "error in a conversation's time", "in the total"];
    let mut table = Table::default().left(["model"]).right(figures);
    for (model, HeldOut { calls, conversations, conversation_error, total_error }) in &fit.held_out {
        let counts = [calls, conversations].map(|number| count(*number as f64));
        table.row([model.clone()].into_iter().chain(counts).chain([*conversation_error, *total_error].map(percent)));
    }
    let with_origin = |wanted| rows(fit).filter(|(.., origin)| *origin == wanted).count();
    if with_origin(Origin::Fitted) > 0 {
        table.note(
            "Errors are on conversations left out of the fit, a fifth at a time. The total's is the worst fifth's.",
        );
    }
    if fit.inexact_calls > 0 {
        let calls = plural(fit.inexact_calls, "call");
        table.note(format!("Output and time were not fitted for {calls} without an exact output count."));
    }
    if let kept @ 1.. = with_origin(Origin::Default) {
        table.note(format!("The default stays for {}, for which there are too few calls.", plural(kept, "figure")));
    }
    table.note("A model that was not measured is assumed to be like the newest one of its family that was.");
    table
}

fn records(fit: &Fit) -> Table {
    let mut table = Table::default().left(["figure", "source"]).right(["value", "low", "high", "calls", "error"]);
    for (key, Fitted { value, low, high, calls, error }, origin) in rows(fit) {
        let figures = [Some(value), Some(low), Some(high), Some(calls as f64), error];
        let cells = figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default());
        table.row([key, crate::api::unquoted(json!(origin))].into_iter().chain(cells));
    }
    table
}

fn document(fit: &Fit) -> Value {
    let row = |(key, Fitted { value, low, high, calls, error }, origin): (String, Fitted, Origin)| json!({"figure": key, "source": origin, "value": value, "low": low, "high": high, "calls": calls, "error": error});
    json!({
        "format": FORMAT,
        "conversations": fit.conversations,
        "calls": fit.calls,
        "inexact_calls": fit.inexact_calls,
        "rows": rows(fit).map(row).collect::<Value>(),
        "held_out": fit.held_out,
    })
}
