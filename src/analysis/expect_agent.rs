//! The expectations of single agents, which rest on what the client sent and did.

use crate::api::{Block, Fact};
use crate::scenario::{ExpectOfAgent, ToolRule, names_model};
use crate::trial::{Call, Check, Trial};

/// One agent's part of a trial.
struct AgentRecord<'a> {
    trial: &'a Trial,
    agent: usize,
    calls: Vec<&'a Call>,
    /// Every block that it was sent.
    blocks: Vec<&'a Block>,
}

impl<'a> AgentRecord<'a> {
    fn of(trial: &'a Trial, agent: usize) -> Self {
        let indices: Vec<_> = (0..trial.calls.len()).filter(|&call| trial.calls[call].agent == agent).collect();
        let first = indices.first().map(|&call| trial.blocks(call)).unwrap_or_default();
        let blocks = first.into_iter().chain(indices.iter().skip(1).flat_map(|&call| trial.new_blocks(call))).collect();
        Self { trial, agent, calls: indices.iter().map(|&call| &trial.calls[call]).collect(), blocks }
    }

    fn is_offered(&self, tool: &str) -> Option<bool> {
        let rule: ToolRule = tool.parse().ok()?;
        self.any_block(|block| block.kind.is_definition() && rule.covers(&block.label))
    }

    fn was_sent(&self, text: &str) -> Option<bool> {
        let seen = Fact::Seen { text: text.into() };
        let is_unwatched = self.trial.unwatched.iter().any(|unwatched| unwatched == text);
        self.any_block(|block| block.facts.contains(&seen)).filter(|&found| found || !is_unwatched)
    }

    fn any_block(&self, predicate: impl Fn(&Block) -> bool) -> Option<bool> {
        (!self.blocks.is_empty()).then(|| self.blocks.iter().any(|block| predicate(block)))
    }

    /// Whether a call that the pattern `tool` matches was refused, or else whether one ran. A call that never came
    /// back could be either, and one whose input does not tell could match or not.
    fn called(&self, tool: &str, refused: bool) -> Option<bool> {
        let rule: ToolRule = tool.parse().ok()?;
        let mut found = Some(false);
        for call in self.trial.tools.iter().filter(|call| self.trial.calls[call.call].agent == self.agent) {
            let has_outcome = call.has_run().map(|ran| ran != refused);
            match (rule.matches(&call.name, self.trial.input_of(call)), has_outcome) {
                (Some(true), Some(true)) => return Some(true),
                (Some(false), _) | (_, Some(false)) => {}
                _ => found = None,
            }
        }
        found
    }

    fn answered(&self) -> impl DoubleEndedIterator<Item = &&'a Call> {
        self.calls.iter().filter(|call| !call.charges.is_empty())
    }

    fn checks(&self, agent_name: &str, expect: &ExpectOfAgent) -> Vec<Check> {
        let check_that = |what: String, wanted: bool, found: Option<bool>| {
            let description =
                found.map_or("unknown", |found| if found == wanted { "so it is" } else { "it is not so" });
            Check {
                expected: format!("{agent_name} {what}"),
                found: description.to_owned(),
                passed: found == Some(wanted),
            }
        };
        let mut checks = Vec::new();
        checks.extend(
            expect.offered.iter().map(|tool| check_that(format!("is offered {tool}"), true, self.is_offered(tool))),
        );
        checks.extend(
            expect
                .not_offered
                .iter()
                .map(|tool| check_that(format!("is not offered {tool}"), false, self.is_offered(tool))),
        );
        checks.extend(
            expect.called.iter().map(|tool| check_that(format!("runs {tool}"), true, self.called(tool, false))),
        );
        checks.extend(
            expect
                .not_called
                .iter()
                .map(|tool| check_that(format!("never runs {tool}"), false, self.called(tool, false))),
        );
        checks.extend(
            expect.refused.iter().map(|tool| check_that(format!("is refused {tool}"), true, self.called(tool, true))),
        );
        checks.extend(
            expect.sent.iter().map(|text| check_that(format!("is sent \"{text}\""), true, self.was_sent(text))),
        );
        checks.extend(
            expect
                .not_sent
                .iter()
                .map(|text| check_that(format!("is not sent \"{text}\""), false, self.was_sent(text))),
        );
        if let Some(wanted) = expect.background {
            let place = if wanted { "background" } else { "foreground" };
            checks.push(check_that(format!("runs in the {place}"), wanted, self.trial.agents[self.agent].background));
        }
        if let Some(wanted) = &expect.model {
            let model = self.calls.last().map(|call| call.model.as_str());
            let passed = model.is_some_and(|model| names_model(wanted, model));
            let found = model.unwrap_or("unknown").to_owned();
            checks.push(Check { expected: format!("{agent_name} runs on {wanted}"), found, passed });
        }
        let cached = |call: Option<&&Call>| {
            call.map(|call| call.tokens().cache_read as f64 / call.tokens().prompt().max(1) as f64)
        };
        let figures = [
            ("api_calls", expect.api_calls, Some(self.calls.len() as f64)),
            (
                "first_call_tokens",
                expect.first_call_tokens,
                self.answered().next().map(|call| call.tokens().prompt() as f64),
            ),
            ("first_call_cached", expect.first_call_cached, cached(self.answered().next())),
            ("last_call_cached", expect.last_call_cached, cached(self.answered().next_back())),
        ];
        checks.extend(
            figures.into_iter().filter_map(|(name, range, value)| {
                Some(Check::of_range(format!("{agent_name}'s {name}"), range?, value))
            }),
        );
        checks
    }
}

/// One check for each expectation of the agents that `agent_name` names, by type or singly. It fails if it fails for any.
pub(super) fn agent_checks(trial: &Trial, agent_name: &str, expect: &ExpectOfAgent) -> Vec<Check> {
    let named =
        trial.agents.iter().enumerate().filter(|(_, agent)| agent.agent_type == agent_name || agent.name == agent_name);
    let of_each = named.map(|(index, agent)| {
        let name_failure = |check: Check| {
            if check.passed { check } else { Check { found: format!("{} for {}", check.found, agent.name), ..check } }
        };
        AgentRecord::of(trial, index).checks(agent_name, expect).into_iter().map(name_failure).collect::<Vec<_>>()
    });
    let worst = |so_far: Vec<Check>, next: Vec<Check>| {
        so_far.into_iter().zip(next).map(|(a, b)| if a.passed && !b.passed { b } else { a }).collect()
    };
    of_each.reduce(worst).unwrap_or_else(|| {
        vec![Check { expected: format!("{agent_name} runs"), found: "no such agent ran".to_owned(), passed: false }]
    })
}
