//! Trials built through the library, for cases that no backend gives on demand.
#![allow(dead_code)] // Each test target uses a part of this file.

use std::path::Path;

use agentfare::internals::{
    Block, BlockKind, Cache, Fact, Marker, Meter, Outcome, Prefix, Request, Response, ResponseBlock, Size, Store, hash,
};
use agentfare::pricing::Prices;
use agentfare::trial::*;
use serde_json::json;

pub const MODEL: &str = "claude-sonnet-5-5";

/// A measured trial of one call, which costs a cent for each thousand `output` tokens.
pub fn flat(variant: &str, output: u64, ms: u64) -> Trial {
    let call = Call {
        model: MODEL.into(),
        ended: Some(Moment::at(ms)),
        charges: [Charge::new(MODEL, Tokens { output, ..Tokens::default() })].into(),
        count: Count::Measured,
        ..Call::default()
    };
    Trial { calls: vec![call], duration_ms: Some(ms), ..Builder::new(variant).trial }
}

/// A run of these trials, which are numbered in the order given.
pub fn run_of(source: Source, mut trials: Vec<Trial>) -> Run {
    let mut counts = indexmap::IndexMap::<String, u32>::new();
    for trial in &mut trials {
        trial.number = *counts.entry(trial.variant.clone()).and_modify(|count| *count += 1).or_insert(1);
    }
    let provenance = Provenance {
        source,
        scenario: Some("made-up".into()),
        trials: counts[0],
        variants: counts.into_keys().collect(),
        ..Provenance::default()
    };
    Run { provenance, trials }
}

pub fn save(run: &Run, folder: &Path) {
    let store = Store::create(folder, &run.provenance).unwrap();
    run.trials.iter().for_each(|trial| store.save(store.next_slot(), trial).unwrap());
}

/// A lead that gives each of `count` items to a subagent. Every call takes a second.
pub fn delegating(variant: &str, count: usize, background: bool) -> Trial {
    let mut builder = Builder::new(variant);
    let ids: Vec<_> = (1..=count).map(|item| format!("spawn{item}")).collect();
    let outcome = if background { Outcome::Launched } else { Outcome::Done };
    builder.call(0, 0, "Agent", &ids, outcome);
    for (id, item) in ids.iter().zip(1..) {
        let start = 1000 + 10 * item as u64;
        builder.join(Agent {
            name: format!("analyst#{item}").into(),
            role: Role::Fresh,
            agent_type: "analyst".into(),
            parent: Some(0),
            spawn: Some(id.into()),
            started_ms: Some(start),
            ended_ms: Some(start + 2200),
            ..Agent::default()
        });
        builder.call(item, start, "Read", &[format!("read{item}")], Outcome::Done);
        builder.call(item, start + 1200, "", &[], Outcome::Done);
    }
    let mut now = 3200 + 10 * count as u64;
    if background {
        builder.call(0, 1000, "", &[], Outcome::Done);
    }
    for id in &ids[..if background { count } else { 1 }] {
        if background {
            builder.add(
                0,
                BlockKind::Notification,
                "Agent",
                300,
                vec![Fact::Notified { id: id.into(), failed: false }],
            );
        }
        builder.call(0, now, "", &[], Outcome::Done);
        now += 1000;
    }
    Trial { duration_ms: Some(now), ..builder.trial }
}

struct Builder {
    trial: Trial,
    histories: Vec<Vec<Block>>,
    cache: Cache,
}

impl Builder {
    fn new(variant: &str) -> Self {
        let trial =
            Trial { variant: variant.into(), ending: Ending::Completed, results: Some(Vec::new()), ..Trial::default() };
        let mut builder = Self { trial, histories: Vec::new(), cache: Cache::default() };
        builder.join(Agent { name: "lead".into(), agent_type: "lead".into(), ..Agent::default() });
        builder
    }

    fn join(&mut self, agent: Agent) {
        let index = self.histories.len();
        self.trial.agents.push(agent);
        self.histories.push(Vec::new());
        self.add(index, BlockKind::System, "system", 1000, Vec::new());
        self.add(index, BlockKind::Prompt, "prompt", 100, Vec::new());
    }

    fn add(&mut self, agent: usize, kind: BlockKind, label: &str, tokens: u32, facts: Vec<Fact>) {
        let hash = hash(format!("{agent} {}", self.histories[agent].len()));
        let size = Size(tokens, tokens);
        self.histories[agent].push(Block {
            kind,
            label: label.into(),
            exact: hash,
            hash,
            size,
            opens: false,
            facts: facts.into(),
        });
    }

    /// One call, which asks for `tool` once for each id, or else ends with words.
    fn call(&mut self, agent: usize, sent: u64, tool: &str, ids: &[String], outcome: Outcome) {
        let (index, ended, history) = (self.trial.calls.len(), Moment::at(sent + 1000), &self.histories[agent]);
        let base = self.trial.calls.iter().rposition(|call| call.agent == agent);
        let kept = base.map_or(0, |base| self.trial.blocks(base).len());
        let markers = [Marker { block: history.len() - 1, long: false }];
        let prefix = Prefix::of(Meter::new(MODEL, Prices::built_in()), 0, history);
        let tokens =
            Tokens { output: 100 * ids.len().max(1) as u64, ..self.cache.bill(&prefix, &markers, sent, |_| sent) };
        let request = Request { base, kept, added: history[kept..].to_vec(), ..Request::default() };
        let said = |id| ResponseBlock {
            at: ended,
            block: json!({"type": "tool_use", "id": id, "name": tool}),
            unfinished: false,
        };
        self.trial.calls.push(Call {
            agent,
            model: MODEL.into(),
            sent: Moment::at(sent),
            ended: Some(ended),
            charges: [Charge::new(MODEL, tokens)].into(),
            count: Count::Modelled,
            request: Some(request),
            response: Some(Box::new(Response {
                status: 200,
                content: ids.iter().map(said).collect(),
                ..Response::default()
            })),
            ..Call::default()
        });
        for id in ids {
            self.add(agent, BlockKind::ToolUse, tool, 65, vec![Fact::Called { id: id.into() }]);
            let asked =
                ToolCall { id: id.into(), name: tool.into(), call: index, asked_ms: ended.ms, ..ToolCall::default() };
            self.trial.tools.push(ToolCall {
                ended: Some(Moment::at(ended.ms + 200)),
                outcome: Some(outcome),
                ..asked
            });
        }
        for id in ids {
            self.add(agent, BlockKind::ToolResult, tool, 288, vec![Fact::Returned { id: id.into(), outcome }]);
        }
        if ids.is_empty() {
            self.add(agent, BlockKind::Text, "text", 100, Vec::new());
        }
        if ids.is_empty() && agent == 0 {
            let total_cost_usd = Some(self.trial.cost(Prices::built_in()).known);
            let results = self.trial.results.as_mut().unwrap();
            let text = format!("Message {}: 张伟的订单已发货。", results.len() + 1);
            results.push(ResultMessage { at: ended, turns: 1, total_cost_usd, text, ..ResultMessage::default() });
        }
    }
}

pub const HOSTILE: [&str; 5] = [
    "<script>alert(1)</script>",
    "a|b/../../c",
    "\u{1b}[31mred\u{7}\nline",
    "=SUM(A1),\"x\"",
    "*后台* [子代理](x) WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW",
];

/// A run with each of [`HOSTILE`] in every place that takes a user's text.
pub fn hostile() -> Run {
    let named = |name: &str| {
        let mut trial = delegating(name, 2, true);
        let agent = &mut trial.agents[1];
        (agent.name, agent.agent_type, agent.description) = (name.into(), name.into(), name.into());
        trial.tools[2].name = name.into();
        trial.results.as_mut().unwrap()[0].text = name.into();
        trial.flags.push(name.into());
        trial.checks.push(Check { expected: name.into(), found: name.into(), passed: true });
        trial
    };
    let mut run = run_of(Source::Mock, HOSTILE.map(named).into());
    let words = Some(HOSTILE.concat());
    (run.provenance.scenario, run.provenance.question, run.provenance.finding) = (words.clone(), words.clone(), words);
    run
}
