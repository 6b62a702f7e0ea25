//! Holding a conversation's calls against the CLI's totals, which know what the lines leave out.

use compact_str::CompactString;
use rust_decimal::Decimal;
use rustc_hash::FxHashMap;

use super::facts::{Conversation, HandBack, Seen, Who};
use super::totals::{Sum, Tally, Totals, spent};
use crate::pricing::{Prices, canonical_model};
use crate::wire::{Charge, Charges, Tokens};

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

/// `calls` are in order of time.
pub fn settle(calls: &mut [Seen], facts: &Conversation) -> Settled {
    let seen = |calls: &[Seen]| Totals::of_charges(calls.iter().flat_map(|call| &call.charges));
    let mut settled = Settled { carried_over: !facts.inherited.is_empty(), ..Settled::default() };
    if facts.log.is_some() {
        settle_turns(calls, facts.tallies.values());
        let spent = spent(facts.tallies.values());
        // Totals that may hold another row's calls cannot be counted.
        if spent.carried_over.is_some() || facts.inherited.is_empty() {
            let seen = seen(calls);
            let counted = !spent.totals.models.is_empty() || spent.totals.usd.is_some_and(|usd| usd.is_zero());
            settled.whole = counted && !facts.unfinished && spent.totals.covers(&seen);
            for (model, rest) in spent.totals.beyond(&seen).models {
                settled.take(model, rest, calls, facts);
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
        let charges = calls.iter().chain(&facts.inherited).flat_map(|call| &call.charges);
        if !Totals::of_charges(charges.chain(&settled.remainder)).covers(state) {
            settled.gaps.push("the CLI's total has tokens that the transcript lacks");
        }
    }
    settled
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
        match *known.entry((call.who.clone(), prompt(call.tokens()))).or_insert(calls.len()) {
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
        calls.into_iter().for_each(|call| call.is_final = true);
    }
}

impl Settled {
    /// Takes in what the totals have of one model beyond the calls.
    fn take(&mut self, model: CompactString, rest: Sum, calls: &mut [Seen], facts: &Conversation) {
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
        let charge = Charge { model, tokens, web_searches: rest.searches, summed: true, ..terms };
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
