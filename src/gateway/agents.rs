//! Which agent a request comes from.

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::request::{RequestClass, Sender};
use crate::api::ParsedRequest;
use crate::trial::{AgentNames, Role, Spawn, Trial};

/// How far a conversation has got. It identifies the agent where a client sends no agent id.
#[derive(Clone, Copy, Debug)]
struct Conversation {
    opening: u64,
    turn: usize,
    /// Its last call failed, so the same turn can come again.
    may_retry: bool,
}

#[derive(Debug, Default)]
pub struct AgentRegistry {
    names: AgentNames,
    /// Agents by their id in the client, and leads by their session's.
    by_id: FxHashMap<CompactString, usize>,
    /// The spawns that no agent has been matched with, each with its brief as a request would show it.
    unclaimed: Vec<(Spawn, String)>,
    conversations: FxHashMap<usize, Conversation>,
    side: Option<usize>,
}

impl AgentRegistry {
    pub fn expect(&mut self, spawn: Spawn, brief: String) {
        self.unclaimed.push((spawn, brief));
    }

    pub fn cancel(&mut self, spawn: &str) {
        self.unclaimed.retain(|(waiting, _)| waiting.id != spawn);
    }

    pub fn known(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn call_failed(&mut self, agent: usize) {
        self.conversations.entry(agent).and_modify(|conversation| conversation.may_retry = true);
    }

    /// The client says that `spawn` has started, or resumed, the agent `id`.
    pub fn announce(&mut self, trial: &mut Trial, id: &CompactString, spawn: Spawn, now_ms: u64) -> usize {
        let asked = self
            .unclaimed
            .iter()
            .position(|(waiting, _)| waiting.id == spawn.id)
            .map(|index| self.unclaimed.remove(index).0);
        let claimed = || trial.agents.iter().rposition(|agent| agent.spawn.as_ref() == Some(&spawn.id));
        let agent = self.known(id).or_else(claimed).unwrap_or_else(|| {
            let description = asked.map(|asked| asked.description).unwrap_or_default();
            self.names.add_subagent(trial, Spawn { description, ..spawn }, now_ms)
        });
        self.by_id.insert(id.clone(), agent);
        agent
    }

    /// The agent that sent `request`. `None` if it could be one of several spawns, and the client will say which.
    pub fn identify(
        &mut self,
        trial: &mut Trial,
        sender: &Sender,
        request: &ParsedRequest,
        now_ms: u64,
    ) -> Option<usize> {
        let is_side = match sender.class {
            Some(class) => class == RequestClass::Side,
            None => request.from_claude_code && sender.agent.is_none() && !request.offers_tools(),
        };
        let (opening, turn) = (request.view.opening(), request.view.turn());
        // Without a class, a subagent's request can carry the lead's session and nothing else.
        let id = sender.agent.as_ref().or(sender.session.as_ref().filter(|_| sender.class.is_some()));
        let continues = |conversation: &Conversation| {
            conversation.opening == opening
                && (conversation.turn < turn || conversation.may_retry && conversation.turn == turn)
        };
        let known = match id {
            Some(id) => self.known(id),
            None => self
                .conversations
                .iter()
                .filter(|(_, conversation)| continues(conversation))
                .max_by_key(|(agent, conversation)| (conversation.turn, !**agent))
                .map(|(agent, _)| *agent),
        };
        let in_workflow = sender.class == Some(RequestClass::Workflow);
        let may_be_spawned = !in_workflow && (sender.agent.is_some() || sender.class.is_none());
        let parent = sender.parent.as_ref().and_then(|parent| self.known(parent));
        let mut briefed = (0..self.unclaimed.len()).filter(|&index| {
            let (spawn, brief) = &self.unclaimed[index];
            may_be_spawned && parent.is_none_or(|parent| parent == spawn.parent) && request.is_briefed_with(brief)
        });
        let announced = sender.agent.is_some() && trial.results.is_some();
        let agent = match (known, briefed.next(), briefed.next()) {
            _ if is_side && sender.class.is_some() => return Some(self.side(trial, now_ms)),
            (Some(agent), None, _) => agent,
            (Some(agent), ..) if id.is_some() => agent,
            (_, Some(_), Some(_)) if announced => return None,
            (_, Some(index), _) => self.names.add_subagent(trial, self.unclaimed.remove(index).0, now_ms),
            _ if is_side => return Some(self.side(trial, now_ms)),
            _ if sender.agent.is_some() => {
                let parent = parent.or_else(|| self.known(sender.session.as_ref()?)).unwrap_or(0);
                let agent_type = sender.agent_type.clone().unwrap_or("subagent".into());
                let agent = self.names.add_subagent(trial, Spawn { parent, agent_type, ..Spawn::default() }, now_ms);
                trial.agents[agent].background = in_workflow.then_some(true);
                agent
            }
            _ => self.names.add_root(trial, Role::Lead, now_ms),
        };
        let session = sender.session.as_ref().filter(|_| trial.agents[agent].role == Role::Lead);
        for id in sender.agent.iter().chain(session) {
            self.by_id.insert(id.clone(), agent);
        }
        self.conversations.insert(agent, Conversation { opening, turn, may_retry: false });
        Some(agent)
    }

    fn side(&mut self, trial: &mut Trial, now_ms: u64) -> usize {
        *self.side.get_or_insert_with(|| self.names.add_root(trial, Role::Side, now_ms))
    }

    /// The lead of `session`, for a result that can come before any request.
    pub fn lead(&mut self, trial: &mut Trial, session: &CompactString, now_ms: u64) -> usize {
        let agent = self.known(session).unwrap_or_else(|| self.names.add_root(trial, Role::Lead, now_ms));
        self.by_id.insert(session.clone(), agent);
        agent
    }
}
