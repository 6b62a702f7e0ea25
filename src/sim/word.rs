//! Word of a subagent's end, and its size on each way to the parent.

use compact_str::CompactString;

use super::Frame;
use super::kit::Kit;
use crate::backend::script::SEARCH_TOOL;
use crate::scenario::Padded;
use crate::wire::Size;

/// How word of a subagent's end reaches its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    HandBack,
    WakeUp,
    Folded,
}

/// What a subagent leaves its parent.
#[derive(Debug)]
pub(super) struct Word {
    /// The spawn, by its index in the trial.
    pub tool: usize,
    pub description: Size,
    /// `None` if it failed.
    pub report: Option<Padded>,
    pub tools_used: Vec<CompactString>,
}

impl Word {
    pub fn size(&self, way: Way, kit: &Kit) -> Size {
        let shape = kit.shape;
        let (done, failed, tools) = match way {
            Way::HandBack => (Frame::HandBack, Frame::FailedHandBack, Frame::ToolsInHandBack),
            Way::WakeUp if kit.tool(SEARCH_TOOL).is_some() => {
                (Frame::WakeUp, Frame::FailedWakeUp, Frame::ToolsToSearcher)
            }
            Way::WakeUp => (Frame::WakeUp, Frame::FailedWakeUp, Frame::ToolsInWakeUp),
            Way::Folded => (Frame::Folded, Frame::FailedFolded, Frame::ToolsInFolded),
        };
        let around = match way {
            Way::HandBack if self.report.is_some() => kit.on_others(Frame::HandBackOnOthers),
            Way::HandBack => Size::default(),
            _ => {
                self.description
                    + kit.for_reader(Frame::NotificationToReader)
                    + kit.on_others(Frame::NotificationOnOthers)
            }
        };
        let Some(report) = &self.report else { return shape.frame(failed) + around };
        let around_tools =
            Some(shape.frame(tools)).filter(|size| *size != Size::default() && !self.tools_used.is_empty());
        let tools = around_tools.map(|frame| frame + Size::of(&self.tools_used.join(", "))).unwrap_or_default();
        // A hand-back indents each line, which costs about half a token.
        let indents = if way == Way::HandBack { report.breaks() / 2 } else { 0 };
        shape.frame(done) + around + report.size() + tools + Size(indents, indents)
    }
}
