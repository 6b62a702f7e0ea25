//! `whatif` for a reader: the variants, what they rest on, and the advice.

use super::figures::{AS_RUN, Findings};
use crate::pricing::Bound;
use crate::report::text::{UNKNOWN, list, or_unknown, plural, seconds, shorten, usd};
use crate::report::{Table, notes};
use crate::whatif::{Advice, Basis, CostVerdict, Estimate, Scope, VariantRow};

/// How many projects a piece of advice names before it counts the rest.
const NAMED_PROJECTS: usize = 3;
const LONGEST_NAME: usize = 40;

fn basis(basis: Basis) -> (&'static str, &'static str) {
    match basis {
        Basis::SameCalls => ("same calls", "the real calls are priced again, so the row is nearly exact."),
        Basis::SameWork => ("same work", "the row assumes that the model would do the same work. It may not."),
        Basis::OtherModel => (
            "other model",
            "the row assumes about the same work, and a log cannot tell its quality. To measure that, give a scenario \
             a variant with the model, and use `agentfare run SCENARIO --backend live`.",
        ),
    }
}

/// Cents are enough where the amounts are dollars.
fn money(amount: f64, whole: f64) -> String {
    if whole >= 1.0 { format!("${:.2}", amount.abs()) } else { usd(amount.abs()) }
}

fn signed(amount: f64, whole: f64) -> String {
    format!("{}{}", if amount < 0.0 { "-" } else { "+" }, money(amount, whole))
}

fn span(estimate: Estimate, show: impl Fn(f64) -> String) -> String {
    let (low, high) = (show(estimate.low), show(estimate.high));
    if low == high { low } else { format!("{low} to {high}") }
}

pub fn headline(findings: &Findings) -> String {
    let (whatif, (_, subagents)) = (findings.whatif, findings.counts());
    format!(
        "{} with {}, run another way",
        plural(whatif.conversations.len(), "conversation"),
        plural(subagents, "subagent")
    )
}

pub fn variants(findings: &Findings) -> Table {
    let (whatif, whole) = (findings.whatif, findings.as_run_usd().unwrap_or(0.0));
    let mut table = Table::new(headline(findings))
        .left(["variant"])
        .right(["cost", "change", "range of the change"])
        .left(["verdict"])
        .right(["time", "range"])
        .left(["rests on"]);
    let at_least = if whatif.cost.bound == Bound::AtLeast { "≥ " } else { "" };
    let as_run = or_unknown(findings.as_run_usd(), |usd| format!("{at_least}{}", money(usd, whole)));
    table.row([AS_RUN, &as_run, "", "", "", &or_unknown(whatif.time_s, seconds)]);
    for row in &whatif.rows {
        let (change, time) = (row.difference.as_ref().map(|difference| difference.cost_usd), findings.time_s(row));
        table.row([
            row.name.to_owned(),
            or_unknown(findings.cost_usd(row), |cost| format!("{at_least}~{}", money(cost.likely, whole))),
            or_unknown(change, |change| signed(change.likely, whole)),
            or_unknown(change, |change| span(change, |usd| signed(usd, whole))),
            verdict(row.verdict()).to_owned(),
            time.map_or(UNKNOWN.to_owned(), |time| format!("~{}", seconds(time.likely))),
            time.map(|time| span(time, seconds)).unwrap_or_default(),
            basis(row.basis).0.to_owned(),
        ]);
    }
    table.notes = notes(findings);
    table
}

pub fn verdict(verdict: CostVerdict) -> &'static str {
    match verdict {
        CostVerdict::Cheaper => "cheaper",
        CostVerdict::Dearer => "dearer",
        CostVerdict::CannotTell => "cannot tell",
    }
}

/// A sentence for each reason for which conversations are missing from the row's difference.
pub fn unknowns(row: &VariantRow) -> Vec<String> {
    let sentence = |(reason, count): (_, &usize)| {
        format!("{}: the change is unknown for {}, since {reason}.", row.name, plural(*count, "conversation"))
    };
    row.unknown.iter().map(sentence).collect()
}

pub fn notes(findings: &Findings) -> Vec<String> {
    let whatif = findings.whatif;
    let mut notes = vec![format!("{AS_RUN}: {}", notes::provenance(findings.run, findings.prices))];
    let fit = whatif.rerun_error().map(|(error, count)| {
        let counted = plural(count, "conversation");
        format!(" Rerun unchanged, the median error is {:.1}% on {counted} with exact counts.", error * 100.0)
    });
    notes.push(format!("~ is {AS_RUN} plus a modelled change.{}", fit.unwrap_or_default()));
    if whatif.cost.bound == Bound::AtLeast {
        notes.push(
            "≥ is a lower bound, since the logs lack some tokens. The changes use estimates of those.".to_owned(),
        );
    }
    for kind in [Basis::SameCalls, Basis::SameWork, Basis::OtherModel] {
        if whatif.rows.iter().any(|row| row.basis == kind) {
            let (name, meaning) = basis(kind);
            notes.push(format!("{name}: {meaning}"));
        }
    }
    notes.extend(whatif.rows.iter().flat_map(unknowns));
    if !whatif.unchanged.is_empty() {
        notes.push(format!("Nothing would change under {}.", list(&whatif.unchanged)));
    }
    notes
}

fn scope(scope: &Scope) -> String {
    match scope {
        Scope::AgentType(name) => format!("{name} subagents"),
        Scope::Projects(projects) => {
            let named: Vec<_> = projects.iter().flatten().collect();
            let rest = named.len().checked_sub(NAMED_PROJECTS).filter(|rest| *rest > 0);
            let names = named.iter().take(NAMED_PROJECTS).map(|name| shorten(name, LONGEST_NAME));
            let names = list(names.chain(rest.map(|rest| format!("{rest} more"))));
            let of_named =
                (!named.is_empty()).then(|| format!("the project{} {names}", if named.len() > 1 { "s" } else { "" }));
            list(
                of_named
                    .into_iter()
                    .chain(projects.contains(&None).then(|| "the logs that name no project".to_owned())),
            )
        }
    }
}

pub fn advice_sentence(advice: &Advice, findings: &Findings) -> String {
    let whole = findings.as_run_usd().unwrap_or(0.0);
    let saving = Estimate::spanning(-advice.cost_usd.likely, [-advice.cost_usd.low, -advice.cost_usd.high]);
    let certainty = match advice.basis {
        Basis::SameCalls => "nearly exact, and no risk to quality",
        Basis::SameWork => "if the model does the same work",
        Basis::OtherModel => "quality unknown",
    };
    format!(
        "{} for {} saves {} ({certainty}). In {}: {}",
        advice.variant,
        scope(&advice.scope),
        span(saving, |usd| money(usd, whole)),
        advice.file,
        advice.setting
    )
}

pub const NO_ADVICE: &str = "No change is sure to save a noticeable amount.";

pub fn advice(findings: &Findings) -> Table {
    let mut table = Table::new("Advice");
    for (number, advice) in (1..).zip(&findings.whatif.advice) {
        table.note(format!("{number}: {}", advice_sentence(advice, findings)));
    }
    match findings.whatif.advice.len() {
        0 => table.note(NO_ADVICE),
        1 => {}
        _ => table.note("Each saving is for that change alone, so they do not add up."),
    }
    table
}
