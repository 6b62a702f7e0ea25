//! One trial's agents and calls, for a reader.

use super::text::{UNKNOWN, count, or_unknown, seconds};
use super::{Report, Table, notes};
use crate::analysis::{CriticalPath, MeasuredTrial, is_timed};
use crate::pricing::Cost;
use crate::trial::Count;

pub fn agents(measured: &MeasuredTrial, report: &Report) -> Table {
    let trial = measured.trial;
    let mut spent = vec![(0, Cost::default()); trial.agents.len()];
    for call in &trial.calls {
        spent[call.agent] = (spent[call.agent].0 + 1, spent[call.agent].1 + trial.cost_of(call, report.prices));
    }
    let mut table = Table::new("").left(["agent"]).right(["calls", "cost"]).left(["task"]);
    for (agent, (calls, cost)) in trial.agents.iter().zip(spent) {
        let figures =
            if agent.unseen { [UNKNOWN; 2].map(String::from) } else { [format!("{calls}"), cost.to_string()] };
        table.row([&agent.name, figures[0].as_str(), &figures[1], &agent.description]);
    }
    table.notes = notes::about(measured, report.prices);
    table.without_empty_columns()
}

pub fn table(MeasuredTrial { trial, .. }: &MeasuredTrial, report: &Report) -> Table {
    let mut asked = vec![Vec::new(); trial.calls.len()];
    for tool in &trial.tools {
        let error = tool.outcome.filter(|outcome| outcome.is_error());
        asked[tool.call].push(error.map_or(tool.name.to_string(), |error| format!("{} ({error:?})", tool.name)));
    }
    let mut critical = vec![""; trial.calls.len()];
    for call in CriticalPath::of(trial).unwrap_or_default().calls {
        critical[call] = "*";
    }
    let figures = ["sent", "took", "input", "cache read", "cache write", "output", "cost"];
    let mut table = Table::new("").right(["#"]).left(["agent", "model"]).right(figures).left(["asked for"]);
    for (index, (call, tools)) in trial.calls.iter().zip(asked).enumerate() {
        let time = |ms: u64| seconds(ms as f64 / 1000.0);
        let tokens = call.tokens();
        let counts =
            [tokens.input, tokens.cache_read, tokens.cache_write(), tokens.output].map(|tokens| match call.count {
                Count::Unknown => UNKNOWN.to_owned(),
                Count::AtLeast => format!("≥ {}", count(tokens as f64)),
                Count::Remetered { .. } => format!("~{}", count(tokens as f64)),
                _ => count(tokens as f64),
            });
        let same = tools.chunk_by(String::eq);
        let tools: Vec<_> = same.map(|same| format!("{} × {}", same.len(), same[0])).collect();
        let start = [
            format!("{}{}", critical[index], index + 1),
            trial.agents[call.agent].name.to_string(),
            call.model.to_string(),
            or_unknown(is_timed(call).then_some(call.sent.ms), time),
            or_unknown(call.ended.filter(|_| is_timed(call)), |ended| time(ended.ms.saturating_sub(call.sent.ms))),
        ];
        let did = if call.failed() { "(the call failed)".to_owned() } else { tools.join(", ") };
        table.row(start.into_iter().chain(counts).chain([trial.cost_of(call, report.prices).to_string(), did]));
    }
    if critical.contains(&"*") {
        table.note("* is on the critical path.");
    }
    table
}
