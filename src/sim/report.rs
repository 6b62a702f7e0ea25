//! A subagent's report, and its size for each way of delivering it to the parent.

use compact_str::CompactString;

use super::profile::Overhead;
use super::setup::AgentSetup;
use crate::api::Size;
use crate::model::SEARCH_TOOL;
use crate::scenario::PaddedText;

/// How a subagent's report reaches its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// As the result of the spawn's tool call.
    HandBack,
    /// As a notification that wakes an idle lead.
    WakeUp,
    /// As a notification that is sent along with a round of tool results.
    Folded,
}

/// The report that a finished subagent sends to its parent.
#[derive(Debug)]
pub(super) struct SubagentReport {
    /// The spawn, by its index in the trial.
    pub tool: usize,
    pub description: Size,
    /// `None` if it failed.
    pub text: Option<PaddedText>,
    pub tools_used: Vec<CompactString>,
}

impl SubagentReport {
    pub fn size(&self, delivery: Delivery, setup: &AgentSetup) -> Size {
        let layout = setup.layout;
        let (done, failed, tools) = match delivery {
            Delivery::HandBack => (Overhead::HandBack, Overhead::FailedHandBack, Overhead::ToolsInHandBack),
            Delivery::WakeUp if setup.tool(SEARCH_TOOL).is_some() => {
                (Overhead::WakeUp, Overhead::FailedWakeUp, Overhead::ToolsToSearcher)
            }
            Delivery::WakeUp => (Overhead::WakeUp, Overhead::FailedWakeUp, Overhead::ToolsInWakeUp),
            Delivery::Folded => (Overhead::Folded, Overhead::FailedFolded, Overhead::ToolsInFolded),
        };
        let around = match delivery {
            Delivery::HandBack if self.text.is_some() => setup.on_others(Overhead::HandBackOnOthers),
            Delivery::HandBack => Size::default(),
            _ => {
                self.description
                    + setup.for_reader(Overhead::NotificationToReader)
                    + setup.on_others(Overhead::NotificationOnOthers)
            }
        };
        let Some(report) = &self.text else { return layout.overhead(failed) + around };
        let around_tools =
            Some(layout.overhead(tools)).filter(|size| *size != Size::default() && !self.tools_used.is_empty());
        let tools = around_tools.map(|overhead| overhead + Size::of(&self.tools_used.join(", "))).unwrap_or_default();
        // The CLI indents each line of a report in a tool result, which costs about half a token a line.
        let indents = if delivery == Delivery::HandBack { report.breaks() / 2 } else { 0 };
        layout.overhead(done) + around + report.size() + tools + Size(indents, indents)
    }
}
