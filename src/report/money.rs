//! Where the money went.

use indexmap::IndexSet;
use rust_decimal::Decimal;

use super::text::signed;
use super::{Report, Table};
use crate::analysis::{Breakdown, Cause, Parts};
use crate::pricing::{Bound, Cost};

/// A line for each part and a column for each variant, with its difference from the baseline.
pub fn table(report: &Report, breakdown: Breakdown) -> Table {
    let (shown, left_out) = report.featured();
    let columns: Vec<(Cost, Parts)> =
        shown.iter().map(|&at| (report.rows[at].cost(), report.parts(at, breakdown))).collect();
    let title = match breakdown {
        Breakdown::Bucket => "Cost by token bucket".to_owned(),
        _ => format!("Cost by {}", breakdown.name()),
    };
    let mut table = Table::new(title).left([breakdown.name()]).right(shown.iter().map(|&at| report.rows[at].variant));
    let spent = |name: &&_| columns.iter().any(|(_, parts)| parts.get(*name).is_some_and(|usd| !usd.is_zero()));
    let names: IndexSet<_> = columns.iter().flat_map(|(_, parts)| parts.keys()).filter(spent).collect();

    let compared = report.baseline().is_some();
    let mut line = |name: &str, amounts: Vec<Cost>| {
        let cells =
            amounts.iter().enumerate().map(|(column, amount)| match amount.if_exact().zip(amounts[0].if_exact()) {
                Some((usd, base)) if compared && column > 0 && usd != base && !base.is_zero() => {
                    format!("{amount} ({})", signed(usd - base))
                }
                _ if amount.if_exact() == Some(Decimal::ZERO) => "–".to_owned(),
                _ => amount.to_string(),
            });
        table.row(std::iter::once(name.to_owned()).chain(cells));
    };
    for &name in &names {
        // What was not counted or not priced could belong to any part.
        let part = |(total, parts): &(Cost, Parts)| Cost {
            known: parts.get(name).copied().unwrap_or_default(),
            bound: total.bound.min(Bound::AtLeast),
        };
        line(name, columns.iter().map(part).collect());
    }
    line("total", columns.iter().map(|(total, _)| *total).collect());

    if let Some(note) = left_out {
        table.note(note);
    }
    if breakdown == Breakdown::Cause {
        if let Some(baseline) = report.baseline() {
            table.note(format!("In brackets: the difference from {}.", baseline.variant));
        }
        let present = Cause::ALL.into_iter().filter(|cause| names.iter().any(|name| *name == cause.name()));
        table.notes.extend(present.map(|cause| format!("{}: {}.", cause.name(), cause.meaning())));
        if report.run.trials.iter().flat_map(|trial| &trial.calls).any(|call| call.request.is_none()) {
            table.note(
                "Logs hold no requests. An agent's first request counts as its prompt or set-up, brief included, and \
                 what it grows by as work. Reports that are read, launch receipts and wake-ups cannot be told from work.",
            );
        }
    }
    // Conversations are many and have long names, which suit lines better than columns.
    if compared || shown.len() == 1 { table } else { table.transposed("conversation") }
}
