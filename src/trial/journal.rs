//! The journal of a trial under way, from which its spending survives a crash.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Agent, Call, Trial};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JournalEntry<T, A, C> {
    Trial(T),
    Agent(A),
    /// A call as it stands now, which replaces any earlier entry with its index.
    Call(usize, C),
}

#[derive(Debug)]
pub struct Journal {
    file: File,
    agents_written: usize,
}

impl Journal {
    pub(super) fn create(path: &Path, trial: &Trial) -> io::Result<Self> {
        let mut journal = Self { file: File::create(path)?, agents_written: 0 };
        journal.append(JournalEntry::Trial(trial))?;
        Ok(journal)
    }

    /// Writes a call down. This is done when it is sent, and again when it ends.
    pub fn note(&mut self, trial: &Trial, call: usize) -> io::Result<()> {
        for agent in &trial.agents[self.agents_written..] {
            self.append(JournalEntry::Agent(agent))?;
            self.agents_written += 1;
        }
        self.append(JournalEntry::Call(call, &trial.calls[call]))
    }

    fn append(&mut self, entry: JournalEntry<&Trial, &Agent, &Call>) -> io::Result<()> {
        let mut line = serde_json::to_vec(&entry)?;
        line.push(b'\n');
        self.file.write_all(&line)
    }

    /// The interrupted trial that a journal describes. A last line can be half written.
    pub(super) fn recover(bytes: &[u8]) -> Option<Trial> {
        let mut entries = serde_json::Deserializer::from_slice(bytes).into_iter::<JournalEntry<Trial, Agent, Call>>();
        let Ok(JournalEntry::Trial(mut trial)) = entries.next()? else { return None };
        for entry in entries.map_while(Result::ok) {
            match entry {
                JournalEntry::Agent(agent) => trial.agents.push(agent),
                JournalEntry::Call(index, call) if index < trial.calls.len() => trial.calls[index] = call,
                JournalEntry::Call(_, call) => trial.calls.push(call),
                JournalEntry::Trial(_) => break,
            }
        }
        Some(trial)
    }
}
