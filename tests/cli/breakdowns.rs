//! Where the money and the time went.

use agentfare::internals::{Breakdown, Cause, CriticalPath, Fact, Outcome, causes};
use agentfare::pricing::Prices;
use agentfare::trial::{Charge, Moment, Role, Tokens, Trial};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rust_decimal::Decimal;

use crate::synthetic::{MODEL, delegating};

fn cost_of(trial: &Trial, cause: Cause) -> Decimal {
    causes(trial, Prices::built_in())[cause as usize]
}

fn millionths(count: i64) -> Decimal {
    Decimal::new(count, 6)
}

fn charge() -> impl Strategy<Value = Charge> {
    let models = prop::sample::select(vec![MODEL, "claude-haiku-5-5", "claude-opus-4-1", "unpriced"]);
    let counts = prop::array::uniform5(prop_oneof![Just(0), 0..9_u64, 0..200_000_u64]);
    (models, counts, 0..2_u64, any::<bool>(), prop::bool::weighted(0.1)).prop_map(
        |(model, [input, output, cache_read, cache_write_5m, cache_write_1h], web_searches, us_only, summed)| Charge {
            web_searches,
            us_only,
            summed,
            ..Charge::new(model, Tokens { input, output, cache_read, cache_write_5m, cache_write_1h })
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_breakdown_adds_up_to_its_total(
        background: bool,
        roles in prop::collection::vec(prop::sample::select(vec![Role::Fresh, Role::Fork, Role::Side, Role::Lead]), 1..5),
        changes in prop::collection::vec((prop::collection::vec(charge(), 0..3), 0..8, 0..9000_u64), 16),
    ) {
        let mut trial = delegating("any", roles.len(), background);
        trial.agents[1..].iter_mut().zip(roles).for_each(|(agent, role)| agent.role = role);
        for (index, (call, (charges, twist, ms))) in trial.calls.iter_mut().zip(changes).enumerate() {
            call.charges = charges.into();
            match twist {
                0 => call.request = None,
                1 => call.response = None,
                2 => call.response.as_mut().unwrap().cut = true,
                3 => call.request.as_mut().unwrap().kept = ms as usize % 9,
                4 => call.request.as_mut().unwrap().base = index.checked_sub(1),
                5 => call.sent = Moment::at(ms),
                _ => {}
            }
        }
        let prices = Prices::built_in();
        for breakdown in Breakdown::ALL {
            let parts = breakdown.of_trial(&trial, prices);
            prop_assert_eq!(parts.values().sum::<Decimal>(), trial.cost(prices).known, "by {}", breakdown.name());
            prop_assert!(parts.values().all(|usd| *usd >= Decimal::ZERO));
        }
        let path = CriticalPath::of(&trial).unwrap();
        prop_assert_eq!(Some(path.lead_ms + path.subagents_ms + path.between_ms), trial.duration_ms);
    }
}

#[test]
fn a_subagents_prompt_is_paid_at_each_of_its_calls() {
    // 1,000 tokens, written at $2.50 and read at $0.10 a million, by each of three.
    assert_eq!(cost_of(&delegating("", 3, false), Cause::SubagentSetup), millionths(3 * 2600));
}

#[test]
fn only_the_background_pays_for_wake_ups_and_receipts() {
    let [foreground, background] = [false, true].map(|background| delegating("", 3, background));
    for cause in [Cause::WakeUps, Cause::Receipts] {
        assert!(cost_of(&foreground, cause).is_zero());
        assert!(cost_of(&background, cause) > millionths(2000));
    }
    for cause in [Cause::LeadPrompt, Cause::SubagentSetup, Cause::CacheMisses, Cause::Unattributed] {
        assert!((cost_of(&foreground, cause) - cost_of(&background, cause)).abs() < millionths(10), "{cause:?}");
    }
}

#[test]
fn an_expired_cache_costs_the_difference_and_changes_no_other_cause() {
    let kept = delegating("", 1, false);
    let mut expired = kept.clone();
    let tokens = &mut expired.calls.last_mut().unwrap().charges[0].tokens;
    tokens.cache_write_5m += std::mem::take(&mut tokens.cache_read);
    assert_eq!(cost_of(&expired, Cause::CacheMisses), millionths(2640), "1,100 tokens at $2.40 more");
    assert_eq!(cost_of(&expired, Cause::LeadPrompt), cost_of(&kept, Cause::LeadPrompt));
}

#[test]
fn a_refused_spawn_is_no_brief() {
    let mut trial = delegating("", 1, false);
    trial.tools[0].outcome = Some(Outcome::Capped);
    let result = trial.calls[3].request.as_mut().unwrap().added.last_mut().unwrap();
    result.facts = vec![Fact::Returned { id: "spawn1".into(), outcome: Outcome::Capped }].into();
    // 100 tokens of output, then the call and its refusal, about 400 in all, written to the cache.
    assert_eq!(cost_of(&trial, Cause::FailedSpawns).round_dp(3), millionths(2000));
}

#[test]
fn a_forks_history_is_inherited_and_its_last_prompt_is_its_brief() {
    let mut trial = delegating("", 1, false);
    let briefs = cost_of(&trial, Cause::Briefs);
    trial.agents[1].role = Role::Fork;
    assert_eq!((cost_of(&trial, Cause::Inherited), cost_of(&trial, Cause::Briefs)), (millionths(2600), briefs));
}

#[test]
fn without_requests_a_subagents_first_call_is_its_set_up() {
    let mut trial = delegating("", 1, false);
    trial.calls.iter_mut().for_each(|call| (call.request, call.response) = (None, None));
    assert_eq!(cost_of(&trial, Cause::SubagentSetup).round_dp(4), millionths(2900), "1,100 tokens, written and read");
}

#[test]
fn the_critical_path_goes_through_the_subagent_that_ends_last() {
    let path = CriticalPath::of(&delegating("", 3, false)).unwrap();
    assert_eq!(path, CriticalPath { calls: vec![7, 6, 5, 0], lead_ms: 2000, subagents_ms: 2000, between_ms: 230 });
}

#[test]
fn a_log_without_the_times_of_its_calls_has_no_critical_path() {
    let mut trial = delegating("", 1, false);
    (trial.calls[1].request, trial.calls[1].ended) = (None, None);
    assert_eq!(CriticalPath::of(&trial), None);
}
