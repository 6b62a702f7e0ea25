//! Giving the lead's long stretches of reading and searching to a subagent.

use compact_str::CompactString;

use super::segment::{Action, Response, Segment, Step, Subagent, ToolUse};
use crate::model::READ_TOOL;
use crate::scenario::{Calibration, Setup};

const READING_TOOLS: [&str; 5] = [READ_TOOL, "Glob", "Grep", "WebFetch", "WebSearch"];
/// A stretch is long from this many responses, if they bring this many tokens.
const LEAST_STEPS: usize = 3;
const LEAST_TOKENS: u64 = 10_000;
pub const READER: &str = "Explore";

fn reading(action: &Action) -> Option<&Step> {
    let Action::Step(step) = action else { return None };
    let only_reads =
        !step.tools.is_empty() && step.tools.iter().all(|tool| READING_TOOLS.contains(&tool.name.as_str()));
    only_reads.then_some(step)
}

/// The lead then reads `reread_share` of it again. Tells whether there was any such stretch.
pub fn delegate(segment: &mut Segment, setup: Setup, reread_share: f64) -> bool {
    let (usual, mut found) = (&Calibration::built_in().work, false);
    let response = |tokens: f64| Response { tokens: tokens as u32, thinking_tokens: None };
    for turn in &mut segment.turns {
        let actions = std::mem::take(&mut turn.actions);
        for stretch in actions.chunk_by(|one, next| reading(one).is_some() && reading(next).is_some()) {
            let tokens: u64 = stretch.iter().filter_map(reading).map(|step| u64::from(step.result_tokens)).sum();
            if stretch.len() < LEAST_STEPS || tokens < LEAST_TOKENS {
                turn.actions.extend_from_slice(stretch);
                continue;
            }
            found = true;
            let reader = Subagent {
                agent_type: CompactString::const_new(READER),
                model: segment.model.clone(),
                brief_tokens: usual.brief_tokens.value as u32,
                setup: Some(setup),
                actions: stretch.to_vec(),
                report: response(usual.report_tokens.value),
                ..Subagent::default()
            };
            turn.actions.extend([Action::Spawn(response(0.0), vec![reader]), Action::Wait]);
            if reread_share > 0.0 {
                turn.actions.push(Action::Step(Step {
                    response: response(usual.output_tokens.value),
                    tools: [ToolUse { name: READ_TOOL.into(), ..ToolUse::default() }].into(),
                    result_tokens: (tokens as f64 * reread_share) as u32,
                    ..Step::default()
                }));
            }
        }
    }
    found
}
