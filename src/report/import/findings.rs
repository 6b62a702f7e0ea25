//! The analysis of an import, which every format starts from.

use std::cmp::Reverse;

use crate::analysis::{Groups, Spending};
use crate::import::Imported;
use crate::pricing::{Cost, Prices};
use crate::report::Report;

pub struct Findings<'a> {
    pub imported: &'a Imported,
    pub report: Report<'a>,
    pub spending: Spending<'a>,
    pub groups: Groups<'a>,
    /// How many rows each list shows.
    pub top: usize,
}

impl<'a> Findings<'a> {
    pub fn of(imported: &'a Imported, prices: &'a Prices, top: usize) -> Self {
        let run = &imported.run;
        let (report, spending) = rayon::join(|| Report::new(run, prices), || Spending::of(&run.trials, prices));
        let groups = Groups::of(&spending, prices, &imported.period.zone);
        Self { imported, report, spending, groups, top }
    }

    /// The costliest few of `items`. Equal ones keep their order.
    pub fn costliest<T>(&self, items: impl IntoIterator<Item = T>, cost: impl Fn(&T) -> Cost) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|item| Reverse(cost(item).known));
        items.truncate(self.top);
        items
    }
}
