//! Blocks that have a size and an identity, but no text.

use compact_str::CompactString;

use crate::api::{Block, BlockKind, Facts, Size, chain};

/// Makes a block that is identified by the hash `content`.
pub(super) fn block(kind: BlockKind, label: impl Into<CompactString>, content: u64, size: Size) -> Block {
    Block { kind, label: label.into(), exact: content, hash: content, size, opens: false, facts: Facts::new() }
}

/// Adds the size of the CLI's surrounding text, `overhead`, to `inner`.
pub(super) fn with_overhead(inner: Block, overhead: Size) -> Block {
    let size = inner.size + overhead;
    let content = chain(inner.hash, size.1.into());
    Block { exact: content, hash: content, size, ..inner }
}
