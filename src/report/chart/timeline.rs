//! One trial over time, with a lane for each agent.

use plotters::prelude::*;

use super::{
    FOREGROUND, MUTED, axes, axis_title, colour, draw, fit, font, legend, legend_height, mesh, text_width, tick,
};
use crate::analysis::{CriticalPath, is_timed};
use crate::api::{Outcome, is_agent_tool};
use crate::report::text::{plain, plural};
use crate::trial::{Count, Trial};

const LANE_PIXELS: u32 = 20;
const MAX_LANES: usize = 64;
/// Agents that come after this many calls would only make the page slow.
const MAX_CALLS: usize = 3000;

/// What is drawn in a lane, in the order in which it is drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TimelineMark {
    Call,
    Critical,
    Failed,
    Tool,
    Spawn,
    Refusal,
    Result,
}

impl TimelineMark {
    fn entry(self) -> (&'static str, RGBColor) {
        match self {
            Self::Call => ("call", colour(4)),
            Self::Critical => ("call on the critical path", colour(0)),
            Self::Failed => ("failed call", colour(6)),
            Self::Tool => ("tool", colour(1)),
            Self::Spawn => ("spawn ▲", colour(2)),
            Self::Refusal => ("refusal ×", colour(3)),
            Self::Result => ("result message ●", FOREGROUND),
        }
    }
}

/// Each mark with its agent, start and end.
fn marks(trial: &Trial) -> Vec<(TimelineMark, usize, u64, u64)> {
    let mut kinds = vec![TimelineMark::Call; trial.calls.len()];
    for call in CriticalPath::of(trial).unwrap_or_default().calls {
        kinds[call] = TimelineMark::Critical;
    }
    let calls = trial.calls.iter().zip(kinds).take(MAX_CALLS).filter(|(call, _)| is_timed(call)).map(|(call, kind)| {
        (
            if call.failed() { TimelineMark::Failed } else { kind },
            call.agent,
            call.sent.ms,
            call.ended.unwrap_or(call.sent).ms,
        )
    });
    let tools =
        trial.tools.iter().filter(|tool| tool.call < MAX_CALLS && is_timed(&trial.calls[tool.call])).map(|tool| {
            let (mark, ended) = match tool.ended {
                _ if tool.outcome.is_some_and(Outcome::is_refusal) => (TimelineMark::Refusal, None),
                _ if is_agent_tool(&tool.name) => (TimelineMark::Spawn, None),
                ended => (TimelineMark::Tool, ended),
            };
            (mark, trial.calls[tool.call].agent, tool.asked_ms, ended.map_or(tool.asked_ms, |ended| ended.ms))
        });
    let results =
        trial.results.iter().flatten().map(|result| (TimelineMark::Result, result.agent, result.at.ms, result.at.ms));
    let mut marks: Vec<_> = calls.chain(tools).chain(results).filter(|(_, agent, ..)| *agent < MAX_LANES).collect();
    marks.sort_unstable();
    marks
}

pub fn timeline(trial: &Trial, width: u32) -> Option<String> {
    let marks = marks(trial);
    let end = marks.iter().map(|(.., end)| *end).max().filter(|end| *end > 0)? as f64 / 1000.0;
    let mut entries: Vec<_> = marks.iter().map(|(mark, ..)| mark.entry()).collect();
    entries.dedup();
    let names: Vec<_> = trial.agents.iter().take(MAX_LANES).map(|agent| fit(&agent.name, width * 3 / 8)).collect();
    let left = names.iter().map(|name| text_width(name)).max()? + 12;
    let modelled = trial.calls.iter().any(|call| call.count == Count::Modelled);
    let mut axis = axis_title("seconds", modelled);
    if names.len() < trial.agents.len() || trial.calls.len() > MAX_CALLS {
        axis += &format!(
            "; first {}",
            if names.len() < trial.agents.len() { plural(MAX_LANES, "agent") } else { plural(MAX_CALLS, "call") }
        );
    }
    if !trial.calls.iter().all(is_timed) {
        axis += "; some calls have no times";
    }
    let height = legend_height(&entries, width) + LANE_PIXELS * names.len() as u32 + 56;
    Some(draw(&format!("Timeline of {}", plain(&trial.variant)), (width, height), |canvas| {
        let below = legend(canvas, &entries)?.margin(0, 0, left, 0);
        let mut chart = axes(&below, 0, (end, names.len() as f64))?;
        let ticks = (width - left) as usize / 60 + 1;
        mesh(&mut chart.configure_mesh())
            .disable_y_mesh()
            .x_labels(ticks)
            .x_desc(fit(&axis, width - left - 24))
            .x_label_formatter(&tick)
            .draw()?;
        let at = |agent: usize, ms: u64| {
            chart.backend_coord(&(end.min(ms as f64 / 1000.0), (names.len() - agent) as f64 - 0.5))
        };
        for (lane, (name, agent)) in names.iter().zip(&trial.agents).enumerate() {
            canvas.draw_text(name, &font(&FOREGROUND), (4, at(lane, 0).1))?;
            if let (Some(from), Some(to)) = (agent.started_ms, agent.ended_ms) {
                canvas.draw(&PathElement::new([at(lane, from), at(lane, to)], MUTED.mix(0.5)))?;
            }
        }
        for &(mark, agent, from, to) in &marks {
            let ((x, y), (until, _), style) = (at(agent, from), at(agent, to), mark.entry().1.filled());
            match mark {
                TimelineMark::Tool => canvas.draw(&Rectangle::new([(x, y + 3), (until.max(x + 3), y + 8)], style)),
                TimelineMark::Spawn => canvas.draw(&TriangleMarker::new((x, y + 7), 5, style)),
                TimelineMark::Refusal => canvas.draw(&Cross::new((x, y + 6), 3, style.stroke_width(2))),
                TimelineMark::Result => canvas.draw(&Circle::new((x, y - 2), 4, style)),
                // A pixel is left free, so that calls in a row can be counted.
                _ => canvas.draw(&Rectangle::new([(x, y - 7), ((until - 1).max(x + 1), y + 3)], style)),
            }?;
        }
        Ok(())
    }))
}
