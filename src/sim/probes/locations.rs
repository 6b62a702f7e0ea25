//! Which probe of `probes.toml` measures each overhead of a profile, and in which request.

use crate::api::{AGENT_TOOL, Block, BlockKind, Size, unanswered};
use crate::sim::profile::Overhead;
use crate::trial::Trial;

#[derive(Clone, Copy)]
pub(super) enum RequestPart {
    Tools,
    System,
    Messages,
    /// Only the tool results in the messages.
    Results,
    /// One tool's definition.
    Tool(&'static str),
}

/// Where an overhead is measured: the probe, the agent, the index of its call, and the part of that request.
type ProbeLocation = (&'static str, usize, usize, RequestPart);

/// The overheads are ordered so that each request holds only one that has not been measured yet.
pub(super) const OVERHEADS: [(Overhead, ProbeLocation); Overhead::COUNT] = [
    (Overhead::FixtureTool, ("alone", 0, 0, RequestPart::Tools)),
    (Overhead::Identity, ("alone", 0, 0, RequestPart::System)),
    (Overhead::LeadContext, ("alone", 0, 0, RequestPart::Messages)),
    (Overhead::AfterRound, ("alone", 0, 1, RequestPart::Messages)),
    (Overhead::AfterPrompt, ("alone", 0, 2, RequestPart::Messages)),
    (Overhead::Memory, ("memory", 0, 0, RequestPart::Messages)),
    (Overhead::Preset, ("preset", 0, 0, RequestPart::System)),
    (Overhead::PresetContext, ("preset", 0, 0, RequestPart::Messages)),
    (Overhead::PresetOnAgents, ("preset-agents", 0, 0, RequestPart::System)),
    (Overhead::BackgroundShell, ("shell", 0, 0, RequestPart::Tools)),
    (Overhead::Unchanged, ("reread", 0, 2, RequestPart::Messages)),
    (Overhead::AgentTool, ("background", 0, 0, RequestPart::Tools)),
    (Overhead::AgentList, ("background", 0, 0, RequestPart::Messages)),
    (Overhead::AgentListOnFiles, ("reader", 0, 0, RequestPart::Messages)),
    (Overhead::SubagentPrompt, ("background", 1, 0, RequestPart::System)),
    (Overhead::SubagentContext, ("background", 1, 0, RequestPart::Messages)),
    (Overhead::Launched, ("background", 0, 1, RequestPart::Messages)),
    (Overhead::LaunchedToReader, ("reader", 0, 1, RequestPart::Messages)),
    (Overhead::WakeUp, ("background", 0, 2, RequestPart::Messages)),
    (Overhead::NotificationToReader, ("reader", 0, 2, RequestPart::Messages)),
    (Overhead::ToolsInWakeUp, ("background-tools", 0, 2, RequestPart::Messages)),
    (Overhead::FailedWakeUp, ("background-failed", 0, 2, RequestPart::Messages)),
    (Overhead::Capped, ("capped", 0, 1, RequestPart::Messages)),
    (Overhead::Folded, ("folded", 0, 1, RequestPart::Messages)),
    (Overhead::ToolsInFolded, ("folded-tools", 0, 1, RequestPart::Messages)),
    (Overhead::FailedFolded, ("folded-failed", 0, 1, RequestPart::Messages)),
    (Overhead::ForegroundAgentTool, ("foreground", 0, 0, RequestPart::Tools)),
    (Overhead::HandBack, ("foreground", 0, 1, RequestPart::Messages)),
    (Overhead::ToolsInHandBack, ("foreground-tools", 0, 1, RequestPart::Messages)),
    (Overhead::FailedHandBack, ("foreground-failed", 0, 1, RequestPart::Messages)),
    (Overhead::CappedInForeground, ("foreground-capped", 0, 1, RequestPart::Messages)),
    (Overhead::GeneralPurposePrompt, ("general-purpose", 1, 0, RequestPart::System)),
    (Overhead::LateAgentList, ("nested", 1, 1, RequestPart::Messages)),
    (Overhead::ForkAgentTool, ("fork", 0, 0, RequestPart::Tools)),
    (Overhead::ForkBrief, ("fork", 1, 0, RequestPart::Messages)),
    (Overhead::ForegroundForkAgentTool, ("foreground-fork", 0, 0, RequestPart::Tools)),
    (Overhead::AgentToolOnOthers, ("unlisted", 0, 0, RequestPart::Tool(AGENT_TOOL))),
    (Overhead::OtherToolsOfLead, ("unlisted", 0, 0, RequestPart::Tools)),
    (Overhead::OtherContextOfLead, ("unlisted", 0, 0, RequestPart::Messages)),
    (Overhead::OtherToolsInBackground, ("unlisted", 1, 0, RequestPart::Tools)),
    (Overhead::OtherContextInBackground, ("unlisted", 1, 0, RequestPart::Messages)),
    (Overhead::LaunchedOnOthers, ("unlisted", 0, 1, RequestPart::Messages)),
    (Overhead::NotificationOnOthers, ("unlisted", 0, 2, RequestPart::Messages)),
    (Overhead::OtherContextOnSubscription, ("unlisted-subscription", 0, 0, RequestPart::Messages)),
    (Overhead::HandBackOnOthers, ("unlisted-foreground", 0, 1, RequestPart::Messages)),
    (Overhead::OtherToolsOfForegroundLead, ("unlisted-foreground", 0, 0, RequestPart::Tools)),
    (Overhead::OtherToolsInForeground, ("unlisted-foreground", 1, 0, RequestPart::Tools)),
    (Overhead::OtherContextInForeground, ("unlisted-foreground", 1, 0, RequestPart::Messages)),
    (Overhead::SubscribedToolsOfLead, ("unlisted-subscription", 0, 0, RequestPart::Tools)),
    (Overhead::SubscribedToolsInBackground, ("unlisted-subscription", 1, 0, RequestPart::Tools)),
    (Overhead::SubscribedToolsOfForegroundLead, ("unlisted-subscription-foreground", 0, 0, RequestPart::Tools)),
    (Overhead::SubscribedToolsInForeground, ("unlisted-subscription-foreground", 1, 0, RequestPart::Tools)),
    (Overhead::OtherToolsOfSoloLead, ("unlisted-solo", 0, 0, RequestPart::Tools)),
    (Overhead::OtherContextOfSoloLead, ("unlisted-solo", 0, 0, RequestPart::Messages)),
    (Overhead::SubscribedToolsOfSoloLead, ("unlisted-subscription-solo", 0, 0, RequestPart::Tools)),
    (Overhead::PresetOnOthers, ("preset-unlisted", 0, 0, RequestPart::System)),
    (Overhead::FoundTool, ("preset-unlisted", 0, 1, RequestPart::Results)),
    (Overhead::AfterSearch, ("preset-unlisted", 0, 1, RequestPart::Messages)),
    (Overhead::ToolsToSearcher, ("unlisted-named", 0, 2, RequestPart::Messages)),
];

/// What the client added to one part of an agent's `nth` request.
pub(super) fn sent(trial: &Trial, agent: usize, nth: usize, part: RequestPart) -> Size {
    let call = (0..trial.calls.len()).filter(|&call| trial.calls[call].agent == agent).nth(nth);
    let is_in_part = |block: &&Block| match part {
        RequestPart::Tools => block.kind == BlockKind::Tool,
        RequestPart::Tool(name) => block.kind == BlockKind::Tool && block.label == name,
        RequestPart::System => block.kind == BlockKind::System,
        RequestPart::Results => block.kind == BlockKind::ToolResult,
        RequestPart::Messages => !block.kind.is_output() && !block.kind.is_preamble(),
    };
    // A tool search changes the list of tools, so the new blocks are found from the model's last response.
    let blocks = call.map(|call| trial.blocks(call)).unwrap_or_default();
    // `sim` has one block for several tools, so the API's framing of each counts too.
    let size = |block: &Block| if let RequestPart::Tool(_) = part { block.size } else { crate::tokens::framed(block) };
    unanswered(&blocks).iter().copied().filter(is_in_part).fold(Size::default(), |sum, block| sum + size(block))
}
