//! Seeded properties of the log reader.

use agentfare::import::{Period, import_from};
use agentfare::internals::report::{self, Format};
use agentfare::pricing::Prices;
use agentfare::trial::Call;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::logs::*;

/// Lines of every kind, whose few ids meet each other in every way.
fn line() -> impl Strategy<Value = Value> {
    let id = || select(vec!["a", "b", "c"]);
    let count = select(vec![0, 1, 1000, u64::MAX / 20]);
    (0..11, id(), id(), 0..90_u32, count, 0..5).prop_map(|(kind, one, other, second, count, place)| {
        let task = |subtype| json!({"type": "system", "subtype": subtype, "task_id": one, "tool_use_id": other});
        let line = match kind {
            0 => call(one, second, count, u64::MAX),
            1 => spawning(begun(one, second, count), other, "fork", "Look"),
            2 => launched(one, other, second),
            3 => returned(one, second, Some("no")),
            4 => with(result((count, 1), (count, count)), json!({"duration_ms": count})),
            5 => task("task_started"),
            6 => task("task_notification"),
            7 => json!({"type": "fork-context-ref", "agentId": one}),
            8 => json!({"type": "progress", "parentToolUseID": one, "data": {"message": begun(other, second, count)}}),
            9 => with(
                returned(one, second, None),
                json!({"toolUseResult": {"agentId": other, "usage": usage(count, 1)}}),
            ),
            _ => with(prompt("Go.", 0), json!({"timestamp": "9999-12-30T00:00:00Z"})),
        };
        match place {
            0 => transcript("s", [line]),
            1 => subagent("s", one, [line]),
            2 => stream("s", [with(line, json!({"parent_tool_use_id": other}))]),
            3 => stream("s", [line]),
            _ => transcript("t", [line]),
        }
        .remove(0)
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::with_cases(500) })]

    #[test]
    fn any_log_however_damaged_gives_a_sound_run_or_an_error(
        lines in prop::collection::vec(line(), 1..24),
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 0..4),
        until in prop::option::of(Just(jiff::civil::date(2026, 12, 1))),
    ) {
        let mut bytes = text(&lines).into_bytes();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        if let Ok(imported) = import_from(bytes.as_slice(), "log", Period { since: None, until, zone: jiff::tz::TimeZone::UTC }) {
            for trial in &imported.run.trials {
                prop_assert!(trial.agents.iter().zip(0..).all(|(agent, index)| agent.parent < Some(index)));
                prop_assert!(trial.calls.iter().all(|call| call.agent < trial.agents.len()));
            }
            report::import::render(&imported, Prices::built_in(), Format::Table, 5);
            report::import::html(&imported, Prices::built_in(), 1);
            let printed = report::import::render(&imported, Prices::built_in(), Format::Json, 5);
            let rows = serde_json::from_str::<Value>(&printed)?["rows"].as_array().map(Vec::len);
            prop_assert_eq!(rows, Some(imported.run.trials.len()));
        }
    }

    #[test]
    fn each_call_counts_once_at_its_largest_wherever_it_is_repeated(
        sightings in prop::collection::vec((0..6_usize, 1..500_u64, 0..3, any::<bool>(), 0..90_u32), 1..30),
    ) {
        let (mut lines, mut largest) = (Vec::new(), [0; 6]);
        for (id, output, session, delegated, second) in sightings {
            largest[id] = largest[id].max(output);
            let (session, line) = (format!("s{session}"), [call(&format!("m{id}"), second, 10, output)]);
            lines.extend(if delegated { subagent(&session, "a", line) } else { transcript(&session, line) });
        }
        let run = import_from(text(&lines).as_bytes(), "log", Period::default()).unwrap().run;
        let counted = run.trials.iter().flat_map(|trial| &trial.calls).map(Call::tokens);
        prop_assert_eq!(counted.map(|tokens| tokens.output).sum::<u64>(), largest.iter().sum::<u64>());
    }
}
