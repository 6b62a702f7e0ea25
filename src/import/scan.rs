//! Scans one file for its conversations and its damaged lines.

use std::fmt;
use std::io::Read;

use anyhow::{Context, Result};
use compact_str::CompactString;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::de::IgnoredAny;

use super::conversation::{Conversation, SubagentInfo, WORKFLOW_AGENT};
use super::lines;
use super::reader::LogReader;
use super::record::{Record, SubagentMeta};
use super::split::{JsonPiece, Splitter};

/// How many of a file's damaged lines are named.
const NAMED_LINES: usize = 10;

/// How the CLI's records of calls begin, in a transcript and in stream-json.
const RECORD_STARTS: [&str; 2] = [r#"{"parentUuid":"#, r#"{"type":"assistant""#];

/// The lines of one file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Damage {
    /// The path of the file.
    pub file: String,
    /// The numbers of the first few, from 1.
    pub lines: Vec<u64>,
    /// How many lines are damaged.
    pub count: u64,
}

impl Damage {
    fn add(&mut self, line: u64) {
        self.count += 1;
        if self.lines.len() < NAMED_LINES {
            self.lines.push(line);
        }
    }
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
            if !sessions.read_line(line, ended, name) {
                damage.add(number);
            }
        };
        match lines::each(reader, take) {
            Err(error) if lines::is_corrupt(&error) => damage.add(number + 1),
            read => read.with_context(|| format!("cannot read {name}"))?,
        }
        // Unlike a line, a pretty-printed record is written whole, so one that stays open was cut.
        if sessions.splitter.open_bytes() > 0 {
            damage.add(number);
        }
        let damage = (damage.count > 0).then_some(damage);
        let mut conversations: Vec<_> = sessions.readers.into_values().map(LogReader::finish).collect();
        conversations.shrink_to_fit();
        if let Some(damage) = &damage {
            for conversation in &mut conversations {
                conversation.damage.push(damage.to_string());
                // Any agent in this file may have lost a call, so all counts become lower bounds.
                for call in &mut conversation.unkeyed_calls {
                    call.is_final = false;
                }
            }
        }
        Ok(Self { name: name.to_owned(), conversations, damage })
    }

    pub fn is_log(&self) -> bool {
        !self.conversations.is_empty()
    }

    pub fn is_of_subagent(&self) -> bool {
        self.conversations.last().is_some_and(|last| !last.has_transcript && last.log.is_none())
    }

    /// Adds what the `.meta.json` beside a subagent's file says, and the workflow run in whose folder it lies.
    pub fn describe_subagent(&mut self, mut meta: SubagentMeta, workflow: Option<&str>) {
        meta.agent_type = meta.agent_type.or(workflow.map(|_| WORKFLOW_AGENT.into()));
        for conversation in &mut self.conversations {
            if let Some(own) = conversation.subagent_infos.iter().find(|info| info.has_own_lines) {
                let (id, workflow) = (own.id.clone(), workflow.map(CompactString::new));
                conversation.subagent_infos.push(SubagentInfo { id, workflow, ..SubagentInfo::from(&meta) });
            }
        }
    }
}

/// A file can hold several conversations: a resumed one's history, or what follows `/clear`.
#[derive(Default)]
struct Sessions {
    readers: IndexMap<CompactString, LogReader, FxBuildHasher>,
    current: usize,
    splitter: Splitter,
}

impl Sessions {
    /// Reads the records of a line, and returns false if it is damaged.
    fn read_line(&mut self, line: &str, ended: bool, file: &str) -> bool {
        let mut is_valid = true;
        // No line inside a pretty-printed record begins like a compact one.
        if self.splitter.open_bytes() > 0
            && (line.starts_with("{\"") || self.splitter.open_bytes() > lines::MAX_LINE_MEBIBYTES << 20)
        {
            self.splitter.reset();
            is_valid = false;
        }
        let line = line.trim_ascii();
        if self.splitter.open_bytes() == 0 && line.starts_with('{') {
            match Record::parse(line) {
                Ok(record) => return self.dispatch(&record, line, file).is_ok() && is_valid,
                Err(error) if error.is_data() && serde_json::from_str::<IgnoredAny>(line).is_ok() => return false,
                Err(_) => {}
            }
        }
        let (pieces, is_truncated) = self.splitter.push(line);
        for piece in pieces {
            is_valid &= matches!(piece, JsonPiece::Record(text) if self.read_record(&text, file));
        }
        // After a crash, the next record is appended to the truncated one.
        let appended =
            is_truncated.then(|| RECORD_STARTS.iter().filter_map(|start| line.rfind(start)).filter(|at| *at > 0));
        let is_recovered = appended.into_iter().flatten().any(|at| self.read_record(&line[at..], file));
        let being_written = !ended && !is_recovered;
        is_valid && (!is_truncated || being_written)
    }

    fn read_record(&mut self, text: &str, file: &str) -> bool {
        Record::parse(text).and_then(|record| self.dispatch(&record, text, file)).is_ok()
    }

    /// Passes a record to the reader of its conversation.
    fn dispatch(&mut self, record: &Record, line: &str, file: &str) -> serde_json::Result<()> {
        let current = self.readers.get_index(self.current).map(|(session, _)| session.as_str());
        let is_call = record.kind == "assistant" && record.message.is_some();
        let opens_fork = record.kind == "fork-context-ref";
        let named = record.session_id.or(record.stream_session).or(record.parent_session_id.filter(|_| opens_fork));
        let session = named.filter(|session| !session.is_empty()).or(current).or(is_call.then_some(file));
        let Some(session) = session.filter(|_| !record.kind.is_empty()) else { return Ok(()) };
        if current != Some(session) {
            let session = CompactString::new(session);
            let entry = self.readers.entry(session.clone());
            self.current = entry.index();
            entry.or_insert_with(|| LogReader::new(session, file));
        }
        self.readers[self.current].read(record, line, file)
    }
}
