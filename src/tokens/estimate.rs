//! From the blocks of a request to tokens, for one model.

use crate::api::{Block, BlockKind, Size, hash};
use crate::pricing::{Prices, model_version};

/// The API's framing of a request, in tokens.
#[derive(Clone, Copy, Debug)]
struct Framing {
    message: u64,
    tool: u64,
    tool_use: u64,
    tool_result: u64,
    /// What follows the last block, and so is never cached.
    tail: u64,
}

impl Framing {
    fn around(&self, kind: BlockKind) -> u64 {
        match kind {
            BlockKind::Tool => self.tool,
            BlockKind::ToolUse => self.tool_use,
            BlockKind::ToolResult => self.tool_result,
            _ => 0,
        }
    }
}

const UP_TO_4_6: Framing = Framing { message: 3, tool: 10, tool_use: 24, tool_result: 13, tail: 3 };
const FROM_4_7: Framing = Framing { message: 2, tool: 12, tool_use: 19, tool_result: 3, tail: 2 };

/// Every model since Opus 5 has this minimum, so a model that the table lacks is taken to have it too.
const USUAL_CACHE_MINIMUM: u64 = 512;

/// The most tokens that `model` takes in a request. Sonnet 4 and 4.5 take a million if the request `asks_for_more`.
pub fn context_window(model: &str, asks_for_more: bool) -> u64 {
    let is_small = |version| version < (4, 6) && !(asks_for_more && version >= (4, 0) && model.contains("sonnet"));
    if model_version(model).is_some_and(is_small) { 200_000 } else { 1_000_000 }
}

/// Counts tokens as one model does.
#[derive(Clone, Copy, Debug)]
pub struct Meter {
    newer_tokenizer: bool,
    framing: &'static Framing,
    /// The instructions that the API adds once tools are on offer.
    tool_instructions: u64,
    pub(super) model: u64,
    pub(super) cache_minimum: u64,
}

impl Meter {
    pub fn new(model: &str, prices: &Prices) -> Self {
        let version = model_version(model);
        let newer_tokenizer = version.is_none_or(|version| version >= (4, 7));
        Self {
            newer_tokenizer,
            framing: if newer_tokenizer { &FROM_4_7 } else { &UP_TO_4_6 },
            tool_instructions: match version {
                Some((..4, _) | (4, ..5)) => 313,
                Some((4, 5 | 6)) => 497,
                Some((4, 7)) => 675,
                Some((5, 0)) if model.contains("sonnet") => 354,
                _ => 286,
            },
            model: hash(model),
            cache_minimum: prices.cache_minimum(model).unwrap_or(USUAL_CACHE_MINIMUM),
        }
    }

    /// The tokens of content of this kind and size, in a request or as output.
    pub fn content(&self, kind: BlockKind, size: Size) -> u64 {
        let text = u64::from(if self.newer_tokenizer { size.1 } else { size.0 });
        if kind == BlockKind::DeferredTool { 0 } else { text + self.framing.around(kind) }
    }

    /// The tokens of the block at `index` of a request, with the framing that comes before it.
    pub fn block(&self, index: usize, block: &Block) -> u64 {
        let offers_tools = index == 0 && block.kind.is_definition();
        self.content(block.kind, block.size)
            + if offers_tools { self.tool_instructions } else { 0 }
            + if block.opens { self.framing.message } else { 0 }
    }

    pub(super) fn tail(&self) -> u64 {
        self.framing.tail
    }
}

/// A block's size with its framing, and that of a message that it opens, under both tokenizers.
pub fn framed(block: &Block) -> Size {
    let framing = |api: Framing| (api.around(block.kind) + if block.opens { api.message } else { 0 }) as u32;
    block.size + Size(framing(UP_TO_4_6), framing(FROM_4_7))
}
