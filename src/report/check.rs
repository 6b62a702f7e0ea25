//! The outcome of `check`: a table with each failure explained, or JUnit XML.

use anyhow::Result;
use indexmap::IndexSet;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde_json::{Value, json};

use super::compare::{FIGURES, explanation, figures, row_json};
use super::text::{count, plural};
use super::{Format, Report, Table, json, provenance};
use crate::backend::ANTHROPIC;
use crate::check::{CheckedScenario, CheckedVariant, Problem};
use crate::pricing::{Bound, Prices};
use crate::trial::{Count, FORMAT, METHOD, Provenance, Source};

fn sentence(problem: &Problem) -> String {
    match problem {
        Problem::Unmet(check) => format!("expected that {}; found: {}", check.expected, check.found),
        Problem::Miss(miss) => format!(
            "the replay left its recording: {}",
            miss.lines().map(str::trim).collect::<Vec<_>>().join("; ").replace("  ", " ")
        ),
        Problem::Incomplete(why) => why.clone(),
        Problem::Count { of, then, now } => format!("{of} went from {} to {}", count(*then), count(*now)),
        Problem::Cost { rise: Some(rise), tolerance } => {
            format!("the cost rose by {:.1}%, and the tolerance is {}%", rise * 100.0, count(tolerance * 100.0))
        }
        Problem::Cost { rise: None, .. } => {
            "the cost is unknown, so it cannot be held to its baseline: --prices adds a model's price".to_owned()
        }
        Problem::UncertainCost { then, now } => {
            format!("the cost went from {then} to {now}, which does not show that it is within the tolerance")
        }
        Problem::Model => "an agent runs on another model than in the baseline".to_owned(),
        Problem::CacheBreak => "a changing value now breaks the prompt cache".to_owned(),
        Problem::NothingToCheck => "there is nothing to check: it has no recording, baseline or expectation".to_owned(),
    }
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into)
}

/// The options that make a recording like this one.
fn recording_options(recorded: &Provenance) -> String {
    let mut options = format!(" --backend {}", recorded.origin());
    // Only a relay's host is stored. Without the option, its key could go to another host.
    if let Some(host) = &recorded.upstream
        && ANTHROPIC.strip_prefix("https://") != Some(host)
    {
        options += &format!(" --upstream {}", quoted(&format!("URL-OF-{host}")));
    }
    if recorded.trials > 1 {
        options += &format!(" --trials {}", recorded.trials);
    }
    options.extend(recorded.variants.iter().map(|name| format!(" --variant {}", quoted(name))));
    options
}

/// Says so if the baseline or the recording was made by an agentfare that measures otherwise.
fn change_of_method(variant: &CheckedVariant) -> Option<&'static str> {
    let is_compared = |problem: &Problem| !matches!(problem, Problem::Incomplete(_));
    let method = variant.other_method().filter(|_| variant.problems.iter().any(is_compared))?;
    Some(if method < METHOD {
        "agentfare has changed how it measures since the recording or baseline was made. Unless you have edited it, \
         the cause is agentfare, not the scenario"
    } else {
        "agentfare has changed how it measures, and the recording or baseline is from a newer one: upgrade agentfare"
    })
}

/// What failed, what caused it, and the command to run next.
fn failure_notes(checked: &CheckedScenario, variant: &CheckedVariant) -> Vec<String> {
    let change_of_method = change_of_method(variant);
    let mut lines: Vec<_> = change_of_method.map(str::to_owned).into_iter().collect();
    lines.extend(variant.problems.iter().map(sentence));
    lines.extend(explanation(&variant.comparison));
    let (path, name) = (quoted(&checked.path.to_string_lossy()), quoted(&variant.comparison.variant));
    let Provenance { source, client, .. } = &variant.run.provenance;
    let claude = client.as_ref().map(|version| format!(" --claude {version}")).unwrap_or_default();
    let next = if change_of_method.is_some() { "next, to mend it" } else { "next, if this is intended" };
    lines.push(match &variant.problems {
        problems if problems.iter().all(Problem::is_acceptable) => format!("{next}: agentfare check {path}{claude} --accept"),
        problems if problems.iter().any(|problem| matches!(problem, Problem::Miss(_))) => {
            let recorded = variant.run.provenance.recording.as_deref().unwrap_or(&variant.run.provenance);
            let (how, folder) = (recording_options(recorded), checked.recording.to_string_lossy());
            let (folder, aside) = (quoted(&folder), quoted(&format!("{folder}.old")));
            format!("{next}, record again: mv {folder} {aside} && agentfare run {path}{how}{claude} --out {folder}")
        }
        _ => format!("next, to see the calls: agentfare run {path} --variant {name} --backend {source}{claude} --out RUN, then agentfare report RUN --by call"),
    });
    lines
}

fn all(checked: &[CheckedScenario]) -> impl Iterator<Item = (&CheckedScenario, &CheckedVariant)> {
    checked.iter().flat_map(|scenario| scenario.variants.iter().map(move |variant| (scenario, variant)))
}

pub fn render(checked: &[CheckedScenario], prices: &Prices, format: Format) -> String {
    if format == Format::Json {
        return json::pretty(&value(checked, prices));
    }
    if format == Format::Csv {
        let rows = value(checked, prices)["rows"].as_array().cloned().unwrap_or_default();
        let sources = all(checked).map(|(_, variant)| &variant.run.provenance);
        return super::csv::of_records(rows.into_iter().zip(sources)).csv();
    }
    let (total, failed) =
        (all(checked).count(), all(checked).filter(|(_, variant)| !variant.problems.is_empty()).count());
    let title = match failed {
        0 => format!("agentfare check: {} passed", plural(total, "variant")),
        _ => format!("agentfare check: {failed} of {} failed", plural(total, "variant")),
    };
    let mut table = Table::new(title).left(["scenario", "variant", "result"]).right(FIGURES);
    let mut closing = IndexSet::new();
    for (scenario, variant) in all(checked) {
        let (name, passed) = (&variant.comparison.variant, variant.problems.is_empty());
        let result = if !passed {
            "FAILED"
        } else if scenario.accepted.is_some() {
            "accepted"
        } else {
            "passed"
        };
        table.row(
            [scenario.name.clone(), name.clone(), result.to_owned()]
                .into_iter()
                .chain(figures(&variant.comparison, prices)),
        );
        if !passed {
            for line in failure_notes(scenario, variant) {
                table.note(format!("{} / {name}: {line}", scenario.name));
            }
        } else if variant.comparison.old.is_none() && scenario.accepted.is_none() {
            closing.insert(format!(
                "{} has no baseline, so only its expectations were checked. --accept makes one.",
                scenario.name
            ));
        }
        if passed && variant.comparison.costs(prices).is_some_and(|[_, now]| now.bound == Bound::AtLeast) {
            closing.insert("Where a cost is only a lower bound, its counted part is held to the baseline.".to_owned());
        }
        let flags = variant.run.trials_of(name).flat_map(|trial| &trial.flags);
        closing.extend(flags.map(|flag| format!("{} / {name}: {flag}.", scenario.name)));
        if let Some(path) = &scenario.accepted {
            closing.insert(format!("Wrote {}.", path.display()));
        }
        if variant
            .run
            .trials_of(name)
            .flat_map(|trial| &trial.calls)
            .any(|call| matches!(call.count, Count::Remetered { .. }))
        {
            closing.insert("Where requests have changed, the difference is estimated. A replay cannot show how a model would react to new wording.".to_owned());
        }
    }
    closing.extend(all(checked).map(|(_, variant)| provenance(&variant.run, prices)));
    table.notes.extend(closing);
    table.render(format)
}

fn value(checked: &[CheckedScenario], prices: &Prices) -> Value {
    let row = |(scenario, variant): (&CheckedScenario, &CheckedVariant)| {
        let mut row = row_json(&variant.comparison, &Report::new(&variant.run, prices));
        row["scenario"] = scenario.name.clone().into();
        row["provenance"] = provenance(&variant.run, prices).into();
        row["check_passed"] = variant.problems.is_empty().into();
        let cause = change_of_method(variant).map(str::to_owned);
        row["problems"] = variant.problems.iter().map(sentence).chain(cause).collect();
        row["next"] = (!variant.problems.is_empty()).then(|| failure_notes(scenario, variant).pop()).flatten().into();
        row
    };
    let replays = all(checked).any(|(_, variant)| variant.run.provenance.source == Source::Replay);
    json!({"format": FORMAT, "source": if replays { Source::Replay } else { Source::Mock }, "rows": all(checked).map(row).collect::<Value>()})
}

/// A suite for each scenario, and a case for each variant.
pub fn junit(checked: &[CheckedScenario]) -> Result<String> {
    let mut report = quick_junit::Report::new("agentfare");
    for scenario in checked {
        let mut suite = TestSuite::new(scenario.name.as_str());
        for variant in &scenario.variants {
            let mut status = TestCaseStatus::success();
            if let Some(problem) = variant.problems.first() {
                let is_error = matches!(problem, Problem::Incomplete(_));
                status =
                    TestCaseStatus::non_success(if is_error { NonSuccessKind::Error } else { NonSuccessKind::Failure });
                status.set_message(sentence(problem)).set_description(failure_notes(scenario, variant).join("\n"));
            }
            let mut case = TestCase::new(variant.comparison.variant.as_str(), status);
            case.set_classname(scenario.name.as_str());
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}
