//! Holding a conversation's calls against the CLI's totals, which know what the lines leave out.

use compact_str::CompactString;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;

use super::facts::{Conversation, HandBack, Seen, Time, Who};
use super::roster::SubagentIndex;
use super::totals::{Sum, Tally, Totals, spent};
use crate::api::{Charge, Charges, Tokens, waive_refusals};
use crate::pricing::{Prices, canonical_model, is_regional};

const REFUSED: &str = "a refused attempt is left out, since the log does not tell whether it was billed";

#[derive(Default)]
pub struct Settled {
    /// The calls and the remainder are all that was spent.
    pub whole: bool,
    /// Tokens that only the totals have.
    pub remainder: Charges,
    pub client_usd: Option<Decimal>,
    /// The CLI's total includes what was spent before this conversation began.
    pub carried_over: bool,
    pub gaps: Vec<&'static str>,
}

/// `calls` are in order of time, and stay so.
pub fn settle(calls: &mut Vec<Seen>, roster: &SubagentIndex, facts: &Conversation) -> Settled {
    let seen = |calls: &[Seen]| {
        Totals::of_charges(calls.iter().filter(|call| !call.own_process).flat_map(|call| &call.charges))
    };
    let mut settled =
        Settled { carried_over: !facts.inherited.is_empty(), gaps: facts.gaps.clone(), ..Settled::default() };
    if facts.log.is_some() {
        settle_turns(calls, facts.tallies.values());
    }
    // The CLI's totals can have an attempt that was not billed, or lack it.
    let reported = if facts.log.is_some() || facts.state.is_some() { seen(calls) } else { Totals::default() };
    settled.waive(calls);
    let compacted = sole_compaction(calls, roster, facts);
    if facts.log.is_some() {
        let spent = spent(facts.tallies.values());
        // Totals that may hold another row's calls cannot be counted.
        if spent.carried_over.is_some() || facts.inherited.is_empty() {
            let counted = !spent.totals.models.is_empty() || spent.totals.usd.is_some_and(|usd| usd.is_zero());
            settled.whole = counted && !facts.unfinished && spent.totals.covers(&seen(calls));
            for (model, rest) in spent.totals.beyond(&reported).models {
                settled.take(model, rest, calls, compacted, facts);
            }
        }
        settled.client_usd = spent.totals.usd;
        settled.carried_over |= spent.carried_over == Some(true);
        if !settled.whole && !facts.transcribed {
            settled.gaps.push("no result message has totals that cover all of the log's calls");
        }
    }
    if let Some(state) = facts.state.as_ref().filter(|_| !settled.whole) {
        settled.client_usd = state.usd;
        let others =
            Totals::of_charges(facts.inherited.iter().flat_map(|call| &call.charges).chain(&settled.remainder));
        let rest = state.beyond(&reported).beyond(&others);
        // A transcript has no usage for a compaction, which in print mode is what the total has beyond it.
        if compacted.is_some() && facts.log.is_none() && facts.inherited.is_empty() && state.covers(&reported) {
            settled.whole = !rest.models.is_empty();
            for (model, rest) in rest.models {
                settled.take(model, rest, calls, compacted, facts);
            }
        } else if !rest.models.is_empty() {
            settled.gaps.push("the CLI's total has tokens that the transcript lacks");
        }
    }
    if !facts.unlogged_refusals.is_empty() {
        settled.gaps.push(REFUSED);
    }
    name_regions(calls, &mut settled.remainder, facts);
    settled
}

/// Stream-json has no line for a subagent's compaction, which shows as a request of less than half the last one's size.
pub fn infer_compactions(calls: &mut [Seen], facts: &mut Conversation) {
    let mut sizes: FxHashMap<Who, u64> = FxHashMap::default();
    for call in calls.iter_mut().filter(|call| call.who != Who::Lead) {
        let size = call.tokens().prompt();
        if size > 0 && sizes.insert(call.who.clone(), size).is_some_and(|last| size < last / 2) {
            facts.compactions.push((call.who.clone(), call.sent));
            call.trigger.compaction.get_or_insert_default();
        }
    }
}

/// The subagent that was compacted, and when, if nothing else can explain calls on its model that have no line.
fn sole_compaction<'a>(calls: &[Seen], roster: &SubagentIndex, facts: &'a Conversation) -> Option<&'a (Who, Time)> {
    let first @ (who @ Who::Id(_), _) = facts.compactions.first()? else { return None };
    let has_lines = |id: &CompactString| calls.iter().any(|call| matches!(&call.who, Who::Id(own) if own == id));
    let is_alone = facts.compactions.iter().all(|(other, _)| other == who) && facts.interruptions.is_empty();
    let is_printed = facts.headless || facts.log.is_some();
    (is_alone && is_printed && roster.keys().all(has_lines)).then_some(first)
}

/// Bedrock answers under a model's plain name, so its region shows only in the id that the CLI asked for.
fn name_regions(calls: &mut [Seen], remainder: &mut Charges, facts: &Conversation) {
    let totals = facts.tallies.values().map(|tally| &tally.totals).chain(&facts.state);
    let mut asked: Vec<_> = totals.flat_map(|totals| &totals.regional).chain(&facts.regional_models).cloned().collect();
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
pub fn add_hand_backs(calls: &mut Vec<Seen>, hand_backs: &[HandBack]) {
    let prompt = |tokens: Tokens| (tokens.input, tokens.cache_read, tokens.cache_write());
    let of_subagents = || calls.iter().enumerate().filter(|(_, call)| call.who != Who::Lead && !hand_backs.is_empty());
    let models: FxHashMap<_, _> = of_subagents().map(|(_, call)| (call.who.clone(), call.model.clone())).collect();
    let mut known: FxHashMap<_, _> =
        of_subagents().map(|(index, call)| ((call.who.clone(), prompt(call.tokens())), index)).collect();
    for HandBack { agent, model, usage, at } in hand_backs {
        let who = Who::Id(agent.clone());
        let Some(model) = models.get(&who).or(model.as_ref()).cloned() else { continue };
        let charges = usage.charges(&model);
        let mut call =
            Seen { who, model, charges, is_final: true, sent: *at, first: *at, last: *at, ..Seen::default() };
        // Where a relay sends the usage last, the call's own line has zeros.
        let empty =
            known.remove(&(call.who.clone(), prompt(Tokens::default()))).filter(|&at| calls[at].tools.is_empty());
        match *known.entry((call.who.clone(), prompt(call.tokens()))).or_insert(empty.unwrap_or(calls.len())) {
            index if index < calls.len() => calls[index].recount(&mut call),
            _ if call.tokens().prompt() > 0 => calls.push(call),
            _ => drop(known.remove(&(call.who.clone(), prompt(call.tokens())))),
        }
    }
}

/// A result has the lead's true output for its turn. The turn's calls are those whose requests add up to it.
fn settle_turns<'a>(calls: &mut [Seen], tallies: impl Iterator<Item = &'a Tally>) {
    let mut lead = calls.iter_mut().filter(|call| call.who == Who::Lead);
    for tally in tallies {
        let (mut turn, mut tokens) = (Vec::new(), Tokens::default());
        while tokens.prompt() < tally.lead.tokens.prompt() {
            let Some(call) = lead.next() else { return };
            tokens += call.tokens();
            turn.push(call);
        }
        if tokens.prompt() != tally.lead.tokens.prompt() {
            return;
        }
        turn.retain(|call| !call.is_final);
        // Only the end of a stream says that it was fast.
        turn.iter_mut().flat_map(|call| &mut call.charges).for_each(|charge| charge.fast |= tally.lead.fast);
        finalise(turn, tally.lead.tokens.output.saturating_sub(tokens.output));
    }
}

/// Gives one agent's calls the output that their placeholders lack. How it divides is unknown: the first gets it.
fn finalise(mut calls: Vec<&mut Seen>, output: u64) {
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

impl Settled {
    /// Drops the attempts that were declined free of charge.
    fn waive(&mut self, calls: &mut [Seen]) {
        for call in calls.iter_mut().filter(|call| !call.refusals.is_empty()) {
            let (refusals, known): (Vec<_>, Vec<_>) = call.refusals.iter().cloned().unzip();
            let attempts = call.charges.len();
            waive_refusals(&mut call.charges, &refusals);
            if call.charges.len() < attempts && known.contains(&false) {
                self.gaps.push(REFUSED);
            }
        }
    }

    /// What is sure to be billed of `rest`, which can hold refused attempts that no line has the usage of.
    fn less_refusals(&mut self, model: &str, rest: Sum, calls: &[Seen], facts: &Conversation) -> Sum {
        let mut fallbacks = calls.iter().flat_map(|call| &call.refusals);
        match fallbacks.find(|(refusal, _)| {
            refusal.is_free() && refusal.replaced.as_ref().is_some_and(|own| canonical_model(own) == model)
        }) {
            Some((_, has_category)) => {
                self.gaps.extend((!has_category || rest.output > 0).then_some(REFUSED));
                Sum::default()
            }
            None if facts.unlogged_refusals.is_empty() => rest,
            None => Sum { output: rest.output, ..Sum::default() },
        }
    }

    /// Takes in what the totals have of one model beyond the calls.
    fn take(
        &mut self,
        model: CompactString,
        rest: Sum,
        calls: &mut Vec<Seen>,
        compacted: Option<&(Who, Time)>,
        facts: &Conversation,
    ) {
        let rest = self.less_refusals(&model, rest, calls, facts);
        if rest.is_empty() {
            return;
        }
        let long = rest.written_1h.unwrap_or_else(|| self.long_writes(rest.written, calls, facts)).min(rest.written);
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
        let of_one_agent = alike.first().is_some_and(|first| alike.iter().all(|call| call.who == first.who));
        if self.whole && of_one_agent && tokens.prompt() == 0 && rest.searches == 0 {
            return finalise(alike, rest.output);
        }
        let uses_model = |who: &Who| calls.iter().any(|call| call.who == *who && canonical_model(&call.model) == model);
        let compacted = compacted.filter(|(who, _)| self.whole && tokens.prompt() > 0 && uses_model(who));
        let mut charge = Charge { model, tokens, web_searches: rest.searches, summed: true, ..terms };
        if let Some((who, at)) = compacted {
            // Other agents' placeholders leave open whose the output is.
            let is_open =
                |call: &Seen| !call.is_final && call.who != *who && canonical_model(&call.model) == charge.model;
            let open_output = if calls.iter().any(is_open) { tokens.output } else { 0 };
            let own = Tokens { output: tokens.output - open_output, ..tokens };
            let charges = [Charge { tokens: own, summed: facts.compactions.len() > 1, ..charge.clone() }].into();
            let (who, model, at) = (who.clone(), charge.model.clone(), at.or(facts.last));
            let call = Seen { who, model, charges, is_final: true, sent: at, first: at, last: at, ..Seen::default() };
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
    fn long_writes(&mut self, written: u64, calls: &[Seen], facts: &Conversation) -> u64 {
        let by = |lead: bool| -> Tokens {
            calls.iter().filter(|call| (call.who == Who::Lead) == lead).map(Seen::tokens).sum()
        };
        let (lead, subagents) = (by(true), by(false));
        let turns: Tokens = facts.tallies.values().map(|tally| tally.lead.tokens).sum();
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
