//! Links teammates to their spawns. Their files have the teammate's name, and not the spawn's id.

use compact_str::CompactString;
use rustc_hash::{FxHashMap, FxHashSet};

use super::conversation::{AgentRef, Conversation, SubagentInfo};
use super::time::Time;
use super::totals::Totals;

/// Makes each teammate that ran in a process of its own a subagent of the conversation that spawned it.
pub fn attach_teammates(all: &mut Vec<Conversation>) {
    if all.iter().all(|one| one.member.is_none()) {
        return;
    }
    let mut spawns: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (lead, one) in all.iter().enumerate() {
        for info in &one.subagent_infos {
            if let (Some(team), Some(name), Some(tool)) = (&info.team, &info.name, &info.tool) {
                spawns.entry((team.clone(), name.clone())).or_default().push((info.started, (lead, tool.clone())));
            }
        }
    }
    // A teammate begins after its lead, so the latest are attached first, with their own teammates.
    for index in (0..all.len()).rev() {
        let candidates = all[index].member.as_ref().and_then(|member| spawns.get(member)).into_iter().flatten();
        let older = candidates.filter(|(_, (lead, _))| *lead < index).map(|(at, spawn)| (*at, spawn));
        if let Some((lead, tool)) = latest_before(all[index].opened, older) {
            let teammate = into_subagent(std::mem::take(&mut all[index]), tool.clone());
            all[*lead].merge(teammate);
        }
    }
    all.retain(|one| one.active || !one.damage.is_empty());
}

/// Of the spawns of one name, the last one before `start`. A fork repeats a spawn, so of equals it is the first.
fn latest_before<T>(start: Time, spawns: impl DoubleEndedIterator<Item = (Time, T)>) -> Option<T> {
    let earlier = spawns.rev().filter(|(at, _)| start.is_none() || *at <= start);
    earlier.max_by_key(|(at, _)| *at).map(|(_, spawn)| spawn)
}

fn into_subagent(mut own: Conversation, tool: CompactString) -> Conversation {
    let id = own.session.clone();
    let seen = Totals::of_charges(own.calls.values().flat_map(|call| &call.charges));
    if own.state.take().is_some_and(|state| !seen.covers(&state)) {
        own.gaps.push("the CLI's total for a teammate has tokens that its transcript lacks");
    }
    for call in own.calls.values_mut() {
        call.own_process = true;
    }
    let agent_refs = own
        .calls
        .values_mut()
        .map(|call| &mut call.agent_ref)
        .chain(own.compactions.iter_mut().map(|(agent_ref, _)| agent_ref));
    for agent_ref in agent_refs.filter(|agent_ref| **agent_ref == AgentRef::Lead) {
        *agent_ref = AgentRef::Id(id.clone());
    }
    let (id, tool) = (Some(id), Some(tool));
    own.subagent_infos.push(SubagentInfo {
        id,
        tool,
        started: own.opened,
        has_own_lines: true,
        ..SubagentInfo::default()
    });
    own.results.clear();
    Conversation { title: None, version: None, log: None, has_transcript: false, unfinished: false, ..own }
}

/// Links the files of teammates that ran in the lead's process to their spawns. One teammate can have several files.
pub fn link_teammates(conversation: &mut Conversation) {
    let named = |info: &SubagentInfo| Some((info.name.clone()?, info.tool.clone()?, info.started));
    let spawns: Vec<_> = conversation.subagent_infos.iter().filter(|info| info.requested).filter_map(named).collect();
    if spawns.is_empty() {
        return;
    }
    let links = || conversation.subagent_infos.iter().filter_map(|info| info.tool.as_ref().zip(info.id.as_ref()));
    let linked: FxHashSet<_> = links().map(|(_, id)| id).collect();
    let names: FxHashMap<_, _> =
        conversation.subagent_infos.iter().filter_map(|info| info.id.as_ref().zip(info.name.as_ref())).collect();
    let mut ids: FxHashMap<_, _> = links().map(|(tool, id)| (tool.clone(), id.clone())).collect();
    let (mut found, mut renamed) = (Vec::new(), FxHashMap::default());
    for file in conversation.subagent_infos.iter().filter(|info| info.has_own_lines) {
        let Some(id) = file.id.as_ref().filter(|id| !linked.contains(id)) else { continue };
        // The id is `aNAME-HEX`, which tells the name where the `.meta.json` is missing.
        let name = names.get(id).map(|name| name.as_str()).or_else(|| Some(id.strip_prefix('a')?.rsplit_once('-')?.0));
        let failed = |tool| conversation.tool_results.get(tool).is_some_and(|returned| returned.outcome.is_error());
        let of_name = spawns.iter().filter(|(asked, tool, _)| Some(asked.as_str()) == name && !failed(tool));
        let Some(tool) = latest_before(file.started, of_name.map(|(_, tool, at)| (*at, tool))) else { continue };
        let first = ids.entry(tool.clone()).or_insert_with(|| id.clone());
        renamed.insert(id.clone(), first.clone());
        found.push(SubagentInfo { id: Some(first.clone()), tool: Some(tool.clone()), ..SubagentInfo::default() });
    }
    let agent_refs = conversation
        .calls
        .values_mut()
        .map(|call| &mut call.agent_ref)
        .chain(conversation.compactions.iter_mut().map(|(agent_ref, _)| agent_ref));
    let ids = agent_refs.filter_map(|agent_ref| if let AgentRef::Id(id) = agent_ref { Some(id) } else { None });
    for id in ids.chain(conversation.subagent_infos.iter_mut().filter_map(|info| info.id.as_mut())) {
        if let Some(first) = renamed.get(id) {
            *id = first.clone();
        }
    }
    conversation.subagent_infos.append(&mut found);
}
