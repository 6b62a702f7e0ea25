//! Word of a subagent's end, and its size on each way to the parent.

use compact_str::CompactString;

use super::profile::Overhead;
use super::setup::AgentSetup;
use crate::api::Size;
use crate::model::SEARCH_TOOL;
use crate::scenario::PaddedText;

/// How word of a subagent's end reaches its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    HandBack,
    WakeUp,
    Folded,
}

/// What a subagent leaves its parent.
#[derive(Debug)]
pub(super) struct SubagentReport {
    /// The spawn, by its index in the trial.
    pub tool: usize,
    pub description: Size,
    /// `None` if it failed.
    pub report: Option<PaddedText>,
    pub tools_used: Vec<CompactString>,
}

impl SubagentReport {
    pub fn size(&self, way: Delivery, kit: &AgentSetup) -> Size {
        let shape = kit.shape;
        let (done, failed, tools) = match way {
            Delivery::HandBack => (Overhead::HandBack, Overhead::FailedHandBack, Overhead::ToolsInHandBack),
            Delivery::WakeUp if kit.tool(SEARCH_TOOL).is_some() => {
                (Overhead::WakeUp, Overhead::FailedWakeUp, Overhead::ToolsToSearcher)
            }
            Delivery::WakeUp => (Overhead::WakeUp, Overhead::FailedWakeUp, Overhead::ToolsInWakeUp),
            Delivery::Folded => (Overhead::Folded, Overhead::FailedFolded, Overhead::ToolsInFolded),
        };
        let around = match way {
            Delivery::HandBack if self.report.is_some() => kit.on_others(Overhead::HandBackOnOthers),
            Delivery::HandBack => Size::default(),
            _ => {
                self.description
                    + kit.for_reader(Overhead::NotificationToReader)
                    + kit.on_others(Overhead::NotificationOnOthers)
            }
        };
        let Some(report) = &self.report else { return shape.frame(failed) + around };
        let around_tools =
            Some(shape.frame(tools)).filter(|size| *size != Size::default() && !self.tools_used.is_empty());
        let tools = around_tools.map(|frame| frame + Size::of(&self.tools_used.join(", "))).unwrap_or_default();
        // A hand-back indents each line, which costs about half a token.
        let indents = if way == Delivery::HandBack { report.breaks() / 2 } else { 0 };
        shape.frame(done) + around + report.size() + tools + Size(indents, indents)
    }
}
