//! The time in which a recorded command waited for its user, which is no part of the work.

use crate::api::{BlockKind, is_agent_tool, unanswered};
use crate::gateway::MessageRequest;
use crate::trial::{Role, Trial};

/// A shorter gap is the client's own work.
const SHORTEST_WAIT_MS: u64 = 1000;
/// The CLI lists here how long each tool of the last round ran, as `Bash=74,Read=2`.
const TOOL_DURATIONS: &str = "x-claude-code-prev-tool-durations";

/// How long the user was waited for before `incoming`, a request of `agent` that comes at `now_ms`.
pub(super) fn wait_before(incoming: &MessageRequest, agent: usize, trial: &Trial, now_ms: u64) -> u64 {
    let header = |name| incoming.exchange.parts.headers.get(name).and_then(|value| value.to_str().ok());
    let is_interactive = header("user-agent").is_some_and(|client| client.contains("(external, cli"));
    let of_agents = trial.calls.iter().filter(|call| trial.agents[call.agent].role != Role::Side);
    let Some(busy_until) = of_agents.clone().try_fold(0, |latest, call| Some(call.ended?.ms.max(latest))) else {
        return 0;
    };
    let runs_elsewhere = trial.tools.iter().any(|tool| {
        let caller = trial.calls[tool.call].agent;
        let is_in_background = caller != agent && trial.agents[caller].role.is_subagent();
        is_in_background && tool.ended.is_none() && !is_agent_tool(&tool.name)
    });
    let brings = |kind| unanswered(&incoming.request.view.blocks).iter().any(|block| block.kind == kind);
    let quiet = now_ms.saturating_sub(busy_until);
    let wait = match trial.agents[agent].role {
        Role::Side => 0,
        _ if runs_elsewhere => 0,
        // The time that a round of tools took beyond their own durations was spent waiting for permission.
        _ if brings(BlockKind::ToolResult) => match header(TOOL_DURATIONS).filter(|_| is_interactive) {
            Some(list) => {
                let durations =
                    list.split([',', ';']).filter_map(|entry| entry.rsplit('=').next()?.parse::<u64>().ok());
                quiet.saturating_sub(durations.fold(0, u64::saturating_add))
            }
            None => 0,
        },
        // The time before a program's first call is its start-up.
        Role::Lead if brings(BlockKind::Prompt) && (is_interactive || of_agents.count() > 0) => quiet,
        _ => 0,
    };
    if wait >= SHORTEST_WAIT_MS { wait } else { 0 }
}
