//! Reading one file: its conversations, and its damaged lines.

use std::fmt;
use std::io::Read;

use anyhow::{Context, Result};
use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::facts::{Conversation, Mention};
use super::follow::Follower;
use super::lines;
use super::record::{About, Record};

/// How many of a file's damaged lines are named.
const NAMED_LINES: usize = 10;

/// The lines of one file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Damage {
    pub file: String,
    /// The numbers of the first few, from 1.
    pub lines: Vec<u64>,
    pub count: u64,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.lines.iter().map(|line| format!("line {line}")).collect();
        write!(out, "{} is damaged at {}", self.file, lines.join(", "))?;
        match self.count - self.lines.len() as u64 {
            0 => Ok(()),
            more => write!(out, " and {more} more"),
        }
    }
}

pub struct Scan {
    pub name: String,
    pub conversations: Vec<Conversation>,
    pub damage: Option<Damage>,
}

impl Scan {
    pub fn read(reader: impl Read, name: &str) -> Result<Self> {
        let mut sessions = Sessions::default();
        let mut damage = Damage { file: name.to_owned(), lines: Vec::new(), count: 0 };
        let mut number = 0;
        let take = |line: &str, ended: bool| {
            number += 1;
            let line = line.trim_ascii();
            if line.is_empty() {
                return;
            }
            let read = Record::parse(line).and_then(|record| sessions.take(&record, line, name));
            let being_written = |error: &serde_json::Error| !ended && !error.is_data() && line.starts_with('{');
            if read.is_err_and(|error| !being_written(&error)) {
                damage.count += 1;
                damage.lines.extend((damage.lines.len() < NAMED_LINES).then_some(number));
            }
        };
        lines::each(reader, take).with_context(|| format!("cannot read {name}"))?;
        let damage = (damage.count > 0).then_some(damage);
        let mut conversations: Vec<_> = sessions.followers.into_values().map(Follower::finish).collect();
        conversations.shrink_to_fit();
        if let Some(damage) = &damage {
            for conversation in &mut conversations {
                conversation.damage.push(damage.to_string());
                // Whoever speaks in this file may have lost a call.
                conversation.calls.values_mut().for_each(|call| call.is_final = false);
            }
        }
        Ok(Self { name: name.to_owned(), conversations, damage })
    }

    pub fn is_log(&self) -> bool {
        !self.conversations.is_empty()
    }

    pub fn is_of_subagent(&self) -> bool {
        self.conversations.last().is_some_and(|last| !last.transcribed && last.log.is_none())
    }

    /// Adds what the `.meta.json` beside a subagent's file says.
    pub fn describe_subagent(&mut self, meta: About) {
        for conversation in &mut self.conversations {
            if let Some(own) = conversation.mentions.iter().find(|mention| mention.filed) {
                conversation.mentions.push(Mention { id: own.id.clone(), ..Mention::from(&meta) });
            }
        }
    }
}

/// A file can hold several conversations: a resumed one's history, or what follows `/clear`.
#[derive(Default)]
struct Sessions {
    followers: IndexMap<CompactString, Follower, FxBuildHasher>,
    current: usize,
}

impl Sessions {
    fn take(&mut self, record: &Record, line: &str, file: &str) -> serde_json::Result<()> {
        let current = self.followers.get_index(self.current).map(|(session, _)| session.as_str());
        let is_call = record.kind == "assistant" && record.message.is_some();
        let opens_fork = record.kind == "fork-context-ref";
        let named = record.session_id.or(record.stream_session).or(record.parent_session_id.filter(|_| opens_fork));
        let session = named.filter(|session| !session.is_empty()).or(current).or(is_call.then_some(file));
        let Some(session) = session.filter(|_| !record.kind.is_empty()) else { return Ok(()) };
        if current != Some(session) {
            let session = CompactString::new(session);
            let entry = self.followers.entry(session.clone());
            self.current = entry.index();
            entry.or_insert_with(|| Follower::new(session));
        }
        self.followers[self.current].take(record, line, file)
    }
}
