//! Where each frame of a profile shows among the probes of `probes.toml`.

use crate::sim::Frame;
use crate::trial::Trial;
use crate::wire::{AGENT_TOOL, Block, Kind, Size, unanswered};

#[derive(Clone, Copy)]
pub(super) enum Part {
    Tools,
    System,
    Messages,
    /// The tool results among them.
    Results,
    /// One tool's definition.
    Tool(&'static str),
}

/// Where a frame shows: the probe, the agent, which of its calls, and the part of that request.
type Sighting = (&'static str, usize, usize, Part);

/// In an order in which each request holds only one frame that is still unknown.
pub(super) const FRAMES: [(Frame, Sighting); Frame::COUNT] = [
    (Frame::FixtureTool, ("alone", 0, 0, Part::Tools)),
    (Frame::Identity, ("alone", 0, 0, Part::System)),
    (Frame::LeadContext, ("alone", 0, 0, Part::Messages)),
    (Frame::AfterRound, ("alone", 0, 1, Part::Messages)),
    (Frame::AfterPrompt, ("alone", 0, 2, Part::Messages)),
    (Frame::Memory, ("memory", 0, 0, Part::Messages)),
    (Frame::Preset, ("preset", 0, 0, Part::System)),
    (Frame::PresetContext, ("preset", 0, 0, Part::Messages)),
    (Frame::PresetOnAgents, ("preset-agents", 0, 0, Part::System)),
    (Frame::BackgroundShell, ("shell", 0, 0, Part::Tools)),
    (Frame::Unchanged, ("reread", 0, 2, Part::Messages)),
    (Frame::AgentTool, ("background", 0, 0, Part::Tools)),
    (Frame::AgentList, ("background", 0, 0, Part::Messages)),
    (Frame::AgentListOnFiles, ("reader", 0, 0, Part::Messages)),
    (Frame::SubagentPrompt, ("background", 1, 0, Part::System)),
    (Frame::SubagentContext, ("background", 1, 0, Part::Messages)),
    (Frame::Launched, ("background", 0, 1, Part::Messages)),
    (Frame::LaunchedToReader, ("reader", 0, 1, Part::Messages)),
    (Frame::WakeUp, ("background", 0, 2, Part::Messages)),
    (Frame::NotificationToReader, ("reader", 0, 2, Part::Messages)),
    (Frame::ToolsInWakeUp, ("background-tools", 0, 2, Part::Messages)),
    (Frame::FailedWakeUp, ("background-failed", 0, 2, Part::Messages)),
    (Frame::Capped, ("capped", 0, 1, Part::Messages)),
    (Frame::Folded, ("folded", 0, 1, Part::Messages)),
    (Frame::ToolsInFolded, ("folded-tools", 0, 1, Part::Messages)),
    (Frame::FailedFolded, ("folded-failed", 0, 1, Part::Messages)),
    (Frame::ForegroundAgentTool, ("foreground", 0, 0, Part::Tools)),
    (Frame::HandBack, ("foreground", 0, 1, Part::Messages)),
    (Frame::ToolsInHandBack, ("foreground-tools", 0, 1, Part::Messages)),
    (Frame::FailedHandBack, ("foreground-failed", 0, 1, Part::Messages)),
    (Frame::CappedInForeground, ("foreground-capped", 0, 1, Part::Messages)),
    (Frame::GeneralPurposePrompt, ("general-purpose", 1, 0, Part::System)),
    (Frame::LateAgentList, ("nested", 1, 1, Part::Messages)),
    (Frame::ForkAgentTool, ("fork", 0, 0, Part::Tools)),
    (Frame::ForkBrief, ("fork", 1, 0, Part::Messages)),
    (Frame::ForegroundForkAgentTool, ("foreground-fork", 0, 0, Part::Tools)),
    (Frame::AgentToolOnOthers, ("unlisted", 0, 0, Part::Tool(AGENT_TOOL))),
    (Frame::OtherToolsOfLead, ("unlisted", 0, 0, Part::Tools)),
    (Frame::OtherContextOfLead, ("unlisted", 0, 0, Part::Messages)),
    (Frame::OtherToolsInBackground, ("unlisted", 1, 0, Part::Tools)),
    (Frame::OtherContextInBackground, ("unlisted", 1, 0, Part::Messages)),
    (Frame::LaunchedOnOthers, ("unlisted", 0, 1, Part::Messages)),
    (Frame::NotificationOnOthers, ("unlisted", 0, 2, Part::Messages)),
    (Frame::OtherContextOnSubscription, ("unlisted-subscription", 0, 0, Part::Messages)),
    (Frame::HandBackOnOthers, ("unlisted-foreground", 0, 1, Part::Messages)),
    (Frame::OtherToolsOfForegroundLead, ("unlisted-foreground", 0, 0, Part::Tools)),
    (Frame::OtherToolsInForeground, ("unlisted-foreground", 1, 0, Part::Tools)),
    (Frame::OtherContextInForeground, ("unlisted-foreground", 1, 0, Part::Messages)),
    (Frame::SubscribedToolsOfLead, ("unlisted-subscription", 0, 0, Part::Tools)),
    (Frame::SubscribedToolsInBackground, ("unlisted-subscription", 1, 0, Part::Tools)),
    (Frame::SubscribedToolsOfForegroundLead, ("unlisted-subscription-foreground", 0, 0, Part::Tools)),
    (Frame::SubscribedToolsInForeground, ("unlisted-subscription-foreground", 1, 0, Part::Tools)),
    (Frame::OtherToolsOfSoloLead, ("unlisted-solo", 0, 0, Part::Tools)),
    (Frame::OtherContextOfSoloLead, ("unlisted-solo", 0, 0, Part::Messages)),
    (Frame::SubscribedToolsOfSoloLead, ("unlisted-subscription-solo", 0, 0, Part::Tools)),
    (Frame::PresetOnOthers, ("preset-unlisted", 0, 0, Part::System)),
    (Frame::FoundTool, ("preset-unlisted", 0, 1, Part::Results)),
    (Frame::AfterSearch, ("preset-unlisted", 0, 1, Part::Messages)),
    (Frame::ToolsToSearcher, ("unlisted-named", 0, 2, Part::Messages)),
];

/// What the client added to one part of an agent's `nth` request.
pub(super) fn sent(trial: &Trial, agent: usize, nth: usize, part: Part) -> Size {
    let call = (0..trial.calls.len()).filter(|&call| trial.calls[call].agent == agent).nth(nth);
    let is_in_part = |block: &&Block| match part {
        Part::Tools => block.kind == Kind::Tool,
        Part::Tool(name) => block.kind == Kind::Tool && block.label == name,
        Part::System => block.kind == Kind::System,
        Part::Results => block.kind == Kind::ToolResult,
        Part::Messages => !block.kind.is_output() && !block.kind.is_preamble(),
    };
    // A tool search changes the list of tools, so what is new is told by the model's last response.
    let blocks = call.map(|call| trial.blocks(call)).unwrap_or_default();
    // `sim` has one block for several tools, so the API's framing of each counts too.
    let size = |block: &Block| if let Part::Tool(_) = part { block.size } else { crate::meter::framed(block) };
    unanswered(&blocks).iter().copied().filter(is_in_part).fold(Size::default(), |sum, block| sum + size(block))
}
