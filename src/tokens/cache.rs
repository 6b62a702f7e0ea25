//! The API's prompt cache: which tokens of a request are read, written or plain input.

use rustc_hash::FxHashMap;

use super::estimate::Meter;
use crate::api::{Block, BlockKind, Marker, Tokens, chain};

/// How many positions a read looks at, counting the breakpoint itself.
const LOOK_BACK: usize = 20;
pub const SHORT_LIFE_MS: u64 = 5 * 60_000;
pub const LONG_LIFE_MS: u64 = 60 * 60_000;

/// Running hashes and token counts of a request, which the next request of the conversation extends.
#[derive(Clone, Debug)]
pub struct Prefix {
    meter: Meter,
    settings: u64,
    ends: Vec<BlockEnd>,
}

/// The prefix that ends with one block.
#[derive(Clone, Copy, Debug)]
struct BlockEnd {
    hash: u64,
    tokens: u64,
    kind: BlockKind,
    /// A run of tool calls, or of tool results, is one position. This is the index of its first block.
    run: usize,
}

impl Prefix {
    pub fn new(meter: Meter, settings: u64) -> Self {
        Self { meter, settings, ends: Vec::with_capacity(16) }
    }

    /// The prefix of a whole request.
    pub fn of<'a>(meter: Meter, settings: u64, blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        let mut prefix = Self::new(meter, settings);
        for block in blocks {
            prefix.push(block);
        }
        prefix
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub fn push(&mut self, block: &Block) {
        self.push_counted(block, self.meter.block(self.ends.len(), block));
    }

    /// Adds a block whose tokens are known.
    pub fn push_counted(&mut self, block: &Block, tokens: u64) {
        let last = self.ends.last();
        let before = last.map_or(self.meter.model, |end| end.hash);
        let settings = if block.kind.is_preamble() { 0 } else { self.settings };
        let in_run = |end: &&BlockEnd| {
            end.kind == block.kind && matches!(block.kind, BlockKind::ToolUse | BlockKind::ToolResult)
        };
        self.ends.push(BlockEnd {
            // The API leaves deferred tools out of the prefix, so finding one breaks no cache.
            hash: if block.kind == BlockKind::DeferredTool { before } else { chain(before, block.exact ^ settings) },
            tokens: last.map_or(0, |end| end.tokens) + tokens,
            kind: block.kind,
            run: last.filter(in_run).map_or(self.ends.len(), |end| end.run),
        });
    }

    /// Keeps only its first `blocks`.
    pub fn truncate(&mut self, blocks: usize) {
        self.ends.truncate(blocks);
    }

    pub fn blocks(&self) -> usize {
        self.ends.len()
    }

    /// The size of the whole request.
    pub fn tokens(&self) -> u64 {
        self.ends.last().map_or(0, |end| end.tokens) + self.meter.tail()
    }

    /// The prefixes that a breakpoint at `block` can read, longest first.
    fn within_reach(&self, block: usize) -> impl Iterator<Item = &BlockEnd> {
        let ends = &self.ends[..self.ends.len().min(block + 1)];
        let mut positions = 0;
        let mut run = usize::MAX;
        ends.iter().rev().take_while(move |end| {
            positions += usize::from(std::mem::replace(&mut run, end.run) != end.run);
            positions <= LOOK_BACK
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct CacheEntry {
    readable_ms: u64,
    used_ms: u64,
    life_ms: u64,
}

impl CacheEntry {
    fn is_alive(&self, now_ms: u64) -> bool {
        now_ms < self.used_ms + self.life_ms
    }
}

/// The cache of one account. It starts cold.
#[derive(Debug, Default)]
pub struct Cache {
    entries: FxHashMap<u64, CacheEntry>,
}

impl Cache {
    /// Makes the prefixes that end at `markers` readable, as an earlier conversation would have left them.
    pub fn warm<'m>(&mut self, prefix: &Prefix, markers: impl Iterator<Item = &'m Marker>, now_ms: u64) {
        for marker in markers {
            if let Some(end) = prefix.ends.get(marker.block).filter(|end| end.tokens >= prefix.meter.cache_minimum) {
                let life_ms = if marker.long { LONG_LIFE_MS } else { SHORT_LIFE_MS };
                self.entries.entry(end.hash).or_insert(CacheEntry { readable_ms: 0, used_ms: now_ms, life_ms });
            }
        }
    }
    /// Bills the input of a request sent at `sent_ms`. What it writes can be read once its response
    /// has begun, a time that `begins_ms` works out from the bill.
    pub fn bill(
        &mut self,
        prefix: &Prefix,
        markers: &[Marker],
        sent_ms: u64,
        begins_ms: impl FnOnce(&Tokens) -> u64,
    ) -> Tokens {
        let readable = |end: &&BlockEnd| {
            self.entries.get(&end.hash).is_some_and(|entry| entry.readable_ms <= sent_ms && entry.is_alive(sent_ms))
        };
        let hit = markers.iter().rev().find_map(|marker| prefix.within_reach(marker.block).find(readable));
        let read = hit.map_or(0, |end| end.tokens);
        let marked = markers
            .iter()
            .filter_map(|marker| Some((prefix.ends.get(marker.block)?, marker.long)))
            .filter(|(end, _)| end.tokens >= prefix.meter.cache_minimum);
        let long_end = marked.clone().filter(|(_, long)| *long).fold(read, |most, (end, _)| most.max(end.tokens));
        let cached_end = marked.clone().fold(long_end, |most, (end, _)| most.max(end.tokens));
        let tokens = Tokens {
            input: prefix.tokens() - cached_end,
            output: 0,
            cache_read: read,
            cache_write_5m: cached_end - long_end,
            cache_write_1h: long_end - read,
        };

        if let Some(entry) = hit.and_then(|end| self.entries.get_mut(&end.hash)) {
            entry.used_ms = entry.used_ms.max(sent_ms);
        }
        let readable_ms = begins_ms(&tokens);
        for (end, long) in marked {
            let fresh =
                CacheEntry { readable_ms, used_ms: sent_ms, life_ms: if long { LONG_LIFE_MS } else { SHORT_LIFE_MS } };
            let entry = self.entries.entry(end.hash).or_insert(fresh);
            *entry = match entry.is_alive(sent_ms) {
                true => CacheEntry {
                    readable_ms: entry.readable_ms.min(readable_ms),
                    used_ms: entry.used_ms.max(sent_ms),
                    life_ms: entry.life_ms.max(fresh.life_ms),
                },
                false => fresh,
            };
        }
        tokens
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Reader;
    use crate::pricing::Prices;

    const MINUTE: u64 = 60_000;

    fn text(words: usize, marker: Option<&str>) -> Value {
        json!({"type": "text", "text": "word ".repeat(words), "cache_control": marker.map(|ttl| json!({"type": "ephemeral", "ttl": ttl}))})
    }

    fn request(blocks: impl IntoIterator<Item = Value>) -> Value {
        json!({"model": "claude-sonnet-5-5", "messages": [{"role": "user", "content": Value::from_iter(blocks)}]})
    }

    /// Bills a request sent at `ms`, whose response begins a second later.
    fn bill(cache: &mut Cache, request: &Value, ms: u64) -> Tokens {
        let view = Reader::default().read(request.to_string().as_bytes()).unwrap().view;
        let prefix = Prefix::of(Meter::new(&view.model, Prices::built_in()), view.settings, &view.blocks);
        cache.bill(&prefix, &view.markers, ms, |_| ms + 1000)
    }

    /// Whether `second` reads what `first` wrote at time 0.
    fn reads(first: &Value, second: &Value, ms: u64) -> bool {
        let mut cache = Cache::default();
        bill(&mut cache, first, 0);
        bill(&mut cache, second, ms).cache_read > 0
    }

    #[test]
    fn an_entry_is_readable_from_its_responses_start_to_the_end_of_its_life_and_a_read_renews_it() {
        let (short, long) = (request([text(900, Some("5m"))]), request([text(900, Some("1h"))]));
        assert_eq!(
            [999, 1000, 5 * MINUTE - 1, 5 * MINUTE].map(|ms| reads(&short, &short, ms)),
            [false, true, true, false]
        );
        assert_eq!([59, 60].map(|minutes| reads(&long, &long, minutes * MINUTE)), [true, false]);
        let mut cache = Cache::default();
        assert_eq!(
            [0, 4, 8, 14].map(|minutes| bill(&mut cache, &short, minutes * MINUTE).cache_read > 0),
            [false, true, true, false]
        );
    }

    #[test]
    fn a_short_prefix_another_model_or_another_effort_reads_nothing() {
        let (small, large) = (request([text(100, Some("5m"))]), request([text(900, Some("5m"))]));
        assert_eq!(bill(&mut Cache::default(), &small, 0).cache_write(), 0);
        for (key, value) in [("model", json!("claude-opus-5-5")), ("output_config", json!({"effort": "low"}))] {
            let mut other = large.clone();
            other[key] = value;
            assert!(!reads(&large, &other, 2000), "{key}");
        }
    }

    #[test]
    fn a_read_looks_back_twenty_positions_and_a_run_of_tool_results_is_one() {
        let first = request([text(900, Some("5m"))]);
        let after = |block: Value, count| {
            request([text(900, None)].into_iter().chain(vec![block; count]).chain([text(1, Some("5m"))]))
        };
        assert_eq!([18, 19].map(|count| reads(&first, &after(text(1, None), count), 2000)), [true, false]);
        assert!(reads(&first, &after(json!({"type": "tool_result", "tool_use_id": "a", "content": "x"}), 50), 2000));
    }
}
