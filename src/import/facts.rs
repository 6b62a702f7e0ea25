//! What is kept of a conversation's lines.

use compact_str::CompactString;
use indexmap::IndexMap;
use indexmap::map::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::totals::{Tally, Totals};
use crate::wire::{Charges, Outcome, Tokens, Usage};

/// Milliseconds since 1970, where a log gives them.
pub type Time = Option<i64>;

pub fn earliest(one: Time, other: Time) -> Time {
    one.into_iter().chain(other).min()
}

/// An agent, as a line names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Who {
    #[default]
    Lead,
    Id(CompactString),
    SpawnedBy(CompactString),
}

#[derive(Default)]
pub struct Conversation {
    pub session: CompactString,
    /// What its row is called.
    pub name: String,
    /// The name of the stream-json log that it is in.
    pub log: Option<String>,
    /// Whether the lead's own transcript was read.
    pub transcribed: bool,
    /// Whether it holds more than bookkeeping.
    pub active: bool,
    pub version: Option<CompactString>,
    pub title: Option<String>,
    /// The time of its first line. In a fork that can be later than the lines that it copies.
    pub opened: Time,
    pub first: Time,
    pub last: Time,
    /// By the hash of the message's id.
    pub calls: IndexMap<u64, Seen, FxBuildHasher>,
    /// The calls that it repeats from another conversation, where they count.
    pub inherited: Vec<Seen>,
    /// By the id of the tool call.
    pub returns: FxHashMap<CompactString, (Time, Outcome)>,
    pub mentions: Vec<Mention>,
    pub hand_backs: Vec<HandBack>,
    /// The result messages, by the hash of their id.
    pub tallies: IndexMap<u64, Tally, FxBuildHasher>,
    /// Work went on after the last result message of a log.
    pub unfinished: bool,
    /// The highest `cost-state` of its transcript.
    pub state: Option<Totals>,
    pub compactions: Vec<Time>,
    /// When a call was cut off, which can leave no line of it.
    pub interruptions: Vec<Time>,
    /// What is to be said of the damaged lines in its files.
    pub damage: Vec<String>,
}

/// A call, from all the lines that repeat it.
#[derive(Default)]
pub struct Seen {
    pub who: Who,
    pub model: CompactString,
    /// Empty if no line has its usage.
    pub charges: Charges,
    /// The output count is no placeholder.
    pub is_final: bool,
    /// It was seen only at the head of a fork's file, and so is the parent's.
    pub copied: bool,
    /// It answers a prompt, not a tool.
    pub prompted: bool,
    pub sent: Time,
    pub first: Time,
    pub last: Time,
    pub tools: Vec<Asked>,
}

pub struct Asked {
    pub id: CompactString,
    pub name: CompactString,
    pub at: Time,
}

/// What one line says of a subagent.
#[derive(Clone, Default)]
pub struct Mention {
    pub id: Option<CompactString>,
    /// The tool call that started or resumed it.
    pub tool: Option<CompactString>,
    pub parent: Option<CompactString>,
    pub agent_type: Option<CompactString>,
    pub description: Option<CompactString>,
    pub background: Option<bool>,
    pub started: Time,
    pub ended: Time,
    pub failed: bool,
    /// The line is its own.
    pub filed: bool,
    /// The line only asks for it, and the client can refuse.
    pub requested: bool,
}

/// The last call of a foreground subagent, which stream-json has no line for.
pub struct HandBack {
    pub agent: CompactString,
    pub model: Option<CompactString>,
    pub usage: Usage,
    pub at: Time,
}

impl Seen {
    pub fn tokens(&self) -> Tokens {
        self.charges.iter().map(|charge| charge.tokens).sum()
    }

    /// Takes the counts of another line of the same call, if they are further on.
    pub fn recount(&mut self, other: &mut Self) {
        let progress = |call: &Self| (call.tokens().output, call.is_final, call.tokens().prompt());
        if progress(other) > progress(self) {
            (self.charges, self.is_final) = (std::mem::take(&mut other.charges), other.is_final);
            self.model = other.model.clone();
        }
    }

    fn absorb(&mut self, mut other: Self) {
        self.recount(&mut other);
        // A subagent's file can repeat its parent's calls. Of two subagents, the earlier one is read first.
        if (other.copied, other.who != Who::Lead) < (self.copied, self.who != Who::Lead) {
            (self.who, self.copied, self.prompted) = (other.who, other.copied, other.prompted);
        }
        self.sent = earliest(self.sent, other.sent);
        self.first = earliest(self.first, other.first);
        self.last = self.last.max(other.last);
        self.tools.append(&mut other.tools);
    }
}

impl Conversation {
    pub fn see(&mut self, id: u64, call: Seen) {
        match self.calls.entry(id) {
            Entry::Occupied(mut known) => known.get_mut().absorb(call),
            Entry::Vacant(place) => drop(place.insert(call)),
        }
    }

    pub fn note_state(&mut self, state: Option<Totals>) {
        self.state = self.state.take().into_iter().chain(state).max_by_key(|state| state.usd);
    }

    /// Adds what a later file holds of the same conversation.
    pub fn absorb(&mut self, other: Self) {
        self.log = self.log.take().or(other.log);
        self.transcribed |= other.transcribed;
        self.active |= other.active;
        self.version = other.version.or(self.version.take());
        self.title = other.title.or(self.title.take());
        self.opened = earliest(self.opened, other.opened);
        self.first = earliest(self.first, other.first);
        self.last = self.last.max(other.last);
        other.calls.into_iter().for_each(|(id, call)| self.see(id, call));
        self.returns.extend(other.returns);
        self.mentions.extend(other.mentions);
        self.hand_backs.extend(other.hand_backs);
        self.tallies.extend(other.tallies);
        self.unfinished |= other.unfinished;
        self.note_state(other.state);
        self.compactions.extend(other.compactions);
        self.interruptions.extend(other.interruptions);
        self.damage.extend(other.damage);
    }
}
