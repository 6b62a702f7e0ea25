//! The spending of many conversations by project, by week, by depth and by the cause of cache misses.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};
use rayon::prelude::*;

use super::cache_misses::{CacheMisses, cache_misses};
use super::spawn_tree::{SpawnNode, spawn_tree};
use super::spending::{Share, Spending, Split};
use crate::pricing::Prices;
use crate::trial::{Call, Trial};

#[derive(Default)]
pub struct Groups<'a> {
    /// `None` stands for conversations whose log names no folder, or has no dates.
    pub by_project: BTreeMap<Option<&'a str>, Share>,
    /// By the week's Monday.
    pub by_week: BTreeMap<Option<Date>, Share>,
    /// The subagents by their depth.
    pub by_depth: BTreeMap<usize, Share>,
    pub cache_misses: CacheMisses,
    /// The subagents whose start-up cost more than their work.
    pub costly_starts: Share,
    /// Those for which only the estimate of their output says so.
    pub likely_costly_starts: Share,
    /// These two are in the order of the conversations.
    pub trees: Vec<Vec<SpawnNode<'a>>>,
    pub misses_by_conversation: Vec<CacheMisses>,
}

impl<'a> Groups<'a> {
    pub fn of(spending: &Spending<'a>, prices: &Prices, zone: &TimeZone) -> Self {
        let details = |split| (spawn_tree(split), cache_misses(split.trial, prices), weeks(split, prices, zone));
        let details: Vec<_> = spending.splits.par_iter().map(details).collect();
        let mut groups = Self::default();
        for (split, (tree, misses, weeks)) in spending.splits.iter().zip(details) {
            groups.by_project.entry(split.trial.project.as_deref()).or_default().add(&split.total());
            for (week, part) in weeks {
                groups.by_week.entry(week).or_default().add(&part);
            }
            for (cause, part) in &misses {
                *groups.cache_misses.entry(cause.clone()).or_default() += *part;
            }
            for SpawnNode { depth, own, .. } in &tree {
                groups.by_depth.entry(*depth).or_default().add(own);
                match own.start_up_exceeds_work() {
                    Some(true) => groups.costly_starts.add(own),
                    None if own.start_up_likely_exceeds_work() => groups.likely_costly_starts.add(own),
                    _ => {}
                }
            }
            groups.trees.push(tree);
            groups.misses_by_conversation.push(misses);
        }
        groups
    }
}

fn monday(trial: &Trial, call: &Call, zone: &TimeZone) -> Option<Date> {
    let sent = trial.started?.checked_add(SignedDuration::from_millis(call.sent.ms.try_into().ok()?)).ok()?;
    let day = zone.to_datetime(sent).date();
    day.checked_sub(day.weekday().to_monday_zero_offset().days()).ok()
}

/// A conversation's cost in each week. Each call counts in the week in which it was sent.
fn weeks(split: &Split, prices: &Prices, zone: &TimeZone) -> BTreeMap<Option<Date>, Share> {
    let trial = split.trial;
    let ends = trial.calls.iter().min_by_key(|call| call.sent).zip(trial.calls.iter().max_by_key(|call| call.sent));
    let Some((first, last)) = ends else { return BTreeMap::new() };
    let week = monday(trial, first, zone);
    if week == monday(trial, last, zone) {
        return BTreeMap::from([(week, split.total())]);
    }
    let mut weeks: BTreeMap<_, Share> = BTreeMap::new();
    for call in &trial.calls {
        weeks.entry(monday(trial, call, zone)).or_default().add(&Share::of_call(trial, call, prices));
    }
    weeks
}
