//! Reconciles a conversation's calls with the CLI's running totals, which include the tokens that its lines lack.

use compact_str::CompactString;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;

use super::conversation::{AgentRef, Conversation, Handback, LoggedCall};
use super::subagents::SubagentIndex;
use super::time::Time;
use super::totals::{LoggedResult, ModelTotals, Totals, running_total};
use crate::api::{Charge, Charges, Tokens, waive_refusals};
use crate::pricing::{Prices, canonical_model, is_regional};

const REFUSED: &str = "a refused attempt is left out, since the log does not tell whether it was billed";

#[derive(Default)]
pub struct Reconciliation {
    /// The calls and the remainder are all that was spent.
    pub is_complete: bool,
    /// Tokens that only the totals have.
    pub remainder: Charges,
    pub client_usd: Option<Decimal>,
    /// The CLI's total includes what was spent before this conversation began.
    pub carried_over: bool,
    pub gaps: Vec<&'static str>,
}

/// `calls` are in order of time, and stay so.
pub fn reconcile(
    calls: &mut Vec<LoggedCall>,
    subagents: &SubagentIndex,
    conversation: &Conversation,
) -> Reconciliation {
    let seen = |calls: &[LoggedCall]| {
        Totals::of_charges(calls.iter().filter(|call| !call.own_process).flat_map(|call| &call.charges))
    };
    let mut reconciled = Reconciliation {
        carried_over: !conversation.inherited.is_empty(),
        gaps: conversation.gaps.clone(),
        ..Reconciliation::default()
    };
    if conversation.log.is_some() {
        reconcile_turns(calls, conversation.results.values());
    }
    // The CLI's totals can have an attempt that was not billed, or lack it.
    let reported =
        if conversation.log.is_some() || conversation.state.is_some() { seen(calls) } else { Totals::default() };
    reconciled.waive(calls);
    let compacted = sole_compaction(calls, subagents, conversation);
    if conversation.log.is_some() {
        let running_total = running_total(conversation.results.values());
        // Totals that may hold another row's calls cannot be counted.
        if running_total.carried_over.is_some() || conversation.inherited.is_empty() {
            let counted =
                !running_total.totals.models.is_empty() || running_total.totals.usd.is_some_and(|usd| usd.is_zero());
            reconciled.is_complete = counted && !conversation.unfinished && running_total.totals.covers(&seen(calls));
            for (model, rest) in running_total.totals.minus(&reported).models {
                reconciled.add_remainder(model, rest, calls, compacted, conversation);
            }
        }
        reconciled.client_usd = running_total.totals.usd;
        reconciled.carried_over |= running_total.carried_over == Some(true);
        if !reconciled.is_complete && !conversation.has_transcript {
            reconciled.gaps.push("no result message has totals that cover all of the log's calls");
        }
    }
    if let Some(state) = conversation.state.as_ref().filter(|_| !reconciled.is_complete) {
        reconciled.client_usd = state.usd;
        let others = Totals::of_charges(
            conversation.inherited.iter().flat_map(|call| &call.charges).chain(&reconciled.remainder),
        );
        let rest = state.minus(&reported).minus(&others);
        // A transcript has no usage for a compaction, so in print mode the unexplained tokens are the compaction's.
        if compacted.is_some()
            && conversation.log.is_none()
            && conversation.inherited.is_empty()
            && state.covers(&reported)
        {
            reconciled.is_complete = !rest.models.is_empty();
            for (model, rest) in rest.models {
                reconciled.add_remainder(model, rest, calls, compacted, conversation);
            }
        } else if !rest.models.is_empty() {
            reconciled.gaps.push("the CLI's total has tokens that the transcript lacks");
        }
    }
    if !conversation.unlogged_refusals.is_empty() {
        reconciled.gaps.push(REFUSED);
    }
    name_regions(calls, &mut reconciled.remainder, conversation);
    reconciled
}

/// Stream-json has no line for a subagent's compaction, which shows as a request of less than half the last one's size.
pub fn infer_compactions(calls: &mut [LoggedCall], conversation: &mut Conversation) {
    let mut sizes: FxHashMap<AgentRef, u64> = FxHashMap::default();
    for call in calls.iter_mut().filter(|call| call.agent_ref != AgentRef::Lead) {
        let size = call.tokens().prompt();
        if size > 0 && sizes.insert(call.agent_ref.clone(), size).is_some_and(|last| size < last / 2) {
            conversation.compactions.push((call.agent_ref.clone(), call.sent));
            call.trigger.compaction.get_or_insert_default();
        }
    }
}

/// The subagent that was compacted, and when, if nothing else can explain calls on its model that have no line.
fn sole_compaction<'a>(
    calls: &[LoggedCall],
    subagents: &SubagentIndex,
    conversation: &'a Conversation,
) -> Option<&'a (AgentRef, Time)> {
    let first @ (agent_ref @ AgentRef::Id(_), _) = conversation.compactions.first()? else { return None };
    let has_lines =
        |id: &CompactString| calls.iter().any(|call| matches!(&call.agent_ref, AgentRef::Id(own) if own == id));
    let is_alone =
        conversation.compactions.iter().all(|(other, _)| other == agent_ref) && conversation.interruptions.is_empty();
    let is_printed = conversation.headless || conversation.log.is_some();
    (is_alone && is_printed && subagents.keys().all(has_lines)).then_some(first)
}

/// Bedrock answers under a model's plain name, so its region shows only in the id that the CLI asked for.
fn name_regions(calls: &mut [LoggedCall], remainder: &mut Charges, conversation: &Conversation) {
    let totals = conversation.results.values().map(|turn_result| &turn_result.totals).chain(&conversation.state);
    let mut asked: Vec<_> =
        totals.flat_map(|totals| &totals.regional).chain(&conversation.regional_models).cloned().collect();
    if !remainder.is_empty() {
        asked.extend(calls.iter().map(|call| &call.model).filter(|model| is_regional(model)).cloned());
    }
    if asked.is_empty() {
        return;
    }
    let by_model: FxHashMap<_, _> = asked.into_iter().map(|id| (canonical_model(&id), id)).collect();
    for charge in calls.iter_mut().flat_map(|call| &mut call.charges).chain(remainder) {
        if let Some(id) = by_model.get(&canonical_model(&charge.model)).filter(|_| !is_regional(&charge.model)) {
            charge.model = id.clone();
        }
    }
}

/// Adds the last call of each foreground subagent, unless a line has it too. `calls` name agents by their ids.
pub fn add_handbacks(calls: &mut Vec<LoggedCall>, handbacks: &[Handback]) {
    let prompt = |tokens: Tokens| (tokens.input, tokens.cache_read, tokens.cache_write());
    let of_subagents =
        || calls.iter().enumerate().filter(|(_, call)| call.agent_ref != AgentRef::Lead && !handbacks.is_empty());
    let models: FxHashMap<_, _> =
        of_subagents().map(|(_, call)| (call.agent_ref.clone(), call.model.clone())).collect();
    let mut known: FxHashMap<_, _> =
        of_subagents().map(|(index, call)| ((call.agent_ref.clone(), prompt(call.tokens())), index)).collect();
    for Handback { agent, model, usage, at } in handbacks {
        let agent_ref = AgentRef::Id(agent.clone());
        let Some(model) = models.get(&agent_ref).or(model.as_ref()).cloned() else { continue };
        let charges = usage.charges(&model);
        let mut call = LoggedCall {
            agent_ref,
            model,
            charges,
            is_final: true,
            sent: *at,
            first: *at,
            last: *at,
            ..LoggedCall::default()
        };
        // Where a relay sends the usage last, the call's own line has zeros.
        let empty =
            known.remove(&(call.agent_ref.clone(), prompt(Tokens::default()))).filter(|&at| calls[at].tools.is_empty());
        let key = (call.agent_ref.clone(), prompt(call.tokens()));
        if let Some(index) = known.get(&key).copied().or(empty) {
            known.insert(key, index);
            calls[index].take_better_counts(&mut call);
        } else if call.tokens().prompt() > 0 {
            known.insert(key, calls.len());
            calls.push(call);
        }
    }
}

/// A result has the lead's true output for its turn. The turn's calls are those whose requests add up to it.
fn reconcile_turns<'a>(calls: &mut [LoggedCall], results: impl Iterator<Item = &'a LoggedResult>) {
    let mut lead = calls.iter_mut().filter(|call| call.agent_ref == AgentRef::Lead);
    for turn_result in results {
        let (mut turn, mut tokens) = (Vec::new(), Tokens::default());
        while tokens.prompt() < turn_result.lead.tokens.prompt() {
            let Some(call) = lead.next() else { return };
            tokens += call.tokens();
            turn.push(call);
        }
        if tokens.prompt() != turn_result.lead.tokens.prompt() {
            return;
        }
        turn.retain(|call| !call.is_final);
        // Only the final usage says whether fast mode was on.
        for charge in turn.iter_mut().flat_map(|call| &mut call.charges) {
            charge.fast |= turn_result.lead.fast;
        }
        assign_missing_output(turn, turn_result.lead.tokens.output.saturating_sub(tokens.output));
    }
}

/// Gives one agent's calls the output that their placeholders lack. The first call is charged all of it.
fn assign_missing_output(mut calls: Vec<&mut LoggedCall>, output: u64) {
    if let Some(charge) = calls.iter_mut().find_map(|call| call.charges.first_mut()) {
        charge.tokens.output = charge.tokens.output.saturating_add(output);
        let total = calls.iter().map(|call| call.tokens().output).fold(0, u64::saturating_add);
        let sizes: Vec<u64> = calls.iter().map(|call| call.output_from_size().max(1)).collect();
        let tokens_per_estimate = total as f64 / sizes.iter().sum::<u64>() as f64;
        for (call, size) in calls.into_iter().zip(&sizes) {
            call.is_final = true;
            call.apportioned_output = (sizes.len() > 1).then(|| (*size as f64 * tokens_per_estimate).round() as u64);
        }
    }
}

impl Reconciliation {
    /// Drops the attempts that were declined free of charge.
    fn waive(&mut self, calls: &mut [LoggedCall]) {
        for call in calls.iter_mut().filter(|call| !call.refusals.is_empty()) {
            let (refusals, known): (Vec<_>, Vec<_>) = call.refusals.iter().cloned().unzip();
            let attempts = call.charges.len();
            waive_refusals(&mut call.charges, &refusals);
            if call.charges.len() < attempts && known.contains(&false) {
                self.gaps.push(REFUSED);
            }
        }
    }

    /// The part of `rest` that was certainly billed. It can include refused attempts whose usage is on no line.
    fn less_refusals(
        &mut self,
        model: &str,
        rest: ModelTotals,
        calls: &[LoggedCall],
        conversation: &Conversation,
    ) -> ModelTotals {
        let mut fallbacks = calls.iter().flat_map(|call| &call.refusals);
        match fallbacks.find(|(refusal, _)| {
            refusal.is_free() && refusal.replaced.as_ref().is_some_and(|own| canonical_model(own) == model)
        }) {
            Some((_, has_category)) => {
                if !has_category || rest.output > 0 {
                    self.gaps.push(REFUSED);
                }
                ModelTotals::default()
            }
            None if conversation.unlogged_refusals.is_empty() => rest,
            None => ModelTotals { output: rest.output, ..ModelTotals::default() },
        }
    }

    /// Adds one model's tokens that only the totals have: to an agent if only that one can have spent them.
    fn add_remainder(
        &mut self,
        model: CompactString,
        rest: ModelTotals,
        calls: &mut Vec<LoggedCall>,
        compacted: Option<&(AgentRef, Time)>,
        conversation: &Conversation,
    ) {
        let rest = self.less_refusals(&model, rest, calls, conversation);
        if rest.is_empty() {
            return;
        }
        let long =
            rest.written_1h.unwrap_or_else(|| self.long_writes(rest.written, calls, conversation)).min(rest.written);
        let tokens = Tokens {
            input: rest.input,
            output: rest.output,
            cache_read: rest.read,
            cache_write_5m: rest.written - long,
            cache_write_1h: long,
        };
        let mut alike: Vec<_> = calls.iter_mut().filter(|call| canonical_model(&call.model) == model).collect();
        let terms = alike.iter().rev().find_map(|call| call.charges.first()).cloned().unwrap_or_default();
        alike.retain(|call| !call.is_final && !call.charges.is_empty());
        let of_one_agent =
            alike.first().is_some_and(|first| alike.iter().all(|call| call.agent_ref == first.agent_ref));
        if self.is_complete && of_one_agent && tokens.prompt() == 0 && rest.searches == 0 {
            return assign_missing_output(alike, rest.output);
        }
        let uses_model = |agent_ref: &AgentRef| {
            calls.iter().any(|call| call.agent_ref == *agent_ref && canonical_model(&call.model) == model)
        };
        let compacted =
            compacted.filter(|(agent_ref, _)| self.is_complete && tokens.prompt() > 0 && uses_model(agent_ref));
        let mut charge = Charge { model, tokens, web_searches: rest.searches, summed: true, ..terms };
        if let Some((agent_ref, at)) = compacted {
            // If other agents have placeholders too, the output cannot be attributed.
            let is_open = |call: &LoggedCall| {
                !call.is_final && call.agent_ref != *agent_ref && canonical_model(&call.model) == charge.model
            };
            let open_output = if calls.iter().any(is_open) { tokens.output } else { 0 };
            let own = Tokens { output: tokens.output - open_output, ..tokens };
            let charges = [Charge { tokens: own, summed: conversation.compactions.len() > 1, ..charge.clone() }].into();
            let (agent_ref, model, at) = (agent_ref.clone(), charge.model.clone(), at.or(conversation.last));
            let call = LoggedCall {
                agent_ref,
                model,
                charges,
                is_final: true,
                sent: at,
                first: at,
                last: at,
                ..LoggedCall::default()
            };
            calls.insert(calls.partition_point(|earlier| earlier.sent < at), call);
            if open_output == 0 {
                return;
            }
            charge = Charge { tokens: Tokens { output: open_output, ..Tokens::default() }, web_searches: 0, ..charge };
        }
        let rates = |summed| Prices::built_in().rates(&Charge { summed, ..charge.clone() }, None);
        if rates(true) != rates(false) {
            self.gaps.push("calls that only the CLI's totals have may have paid the rate for long prompts");
        }
        self.remainder.push(charge);
    }

    /// How many of the `written` tokens of unseen calls were cached for an hour, where the totals do not say.
    fn long_writes(&mut self, written: u64, calls: &[LoggedCall], conversation: &Conversation) -> u64 {
        let by = |lead: bool| -> Tokens {
            calls.iter().filter(|call| (call.agent_ref == AgentRef::Lead) == lead).map(LoggedCall::tokens).sum()
        };
        let (lead, subagents) = (by(true), by(false));
        let turns: Tokens = conversation.results.values().map(|turn_result| turn_result.lead.tokens).sum();
        let unseen = turns.zip(lead, u64::saturating_sub);
        match (subagents.cache_write_5m, subagents.cache_write_1h) {
            _ if written == 0 || written == unseen.cache_write() => unseen.cache_write_1h,
            (0, 1..) => written,
            (1.., 0) if unseen.cache_write_1h == 0 => 0,
            _ => {
                if (turns + lead + subagents).cache_write_1h > 0 {
                    self.gaps.push("cache writes of unknown lifetime are priced as 5-minute ones");
                }
                0
            }
        }
    }
}
