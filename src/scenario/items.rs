//! Iterates over a script's groups, their items, and the calls of each step.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::script::{ItemWork, Items, Listed, Order, Script, Step};
use super::template::fill;
use crate::api::WORKSPACE;

/// The built-in tools for which a step needs no input.
pub const STAND_IN_TOOLS: [&str; 6] = ["Bash", "Edit", "Glob", "Grep", "Read", "Write"];
/// The file that a step without input reads.
pub const STAND_IN_FILE: &str = "stand-in/notes.txt";

/// A group of the script, including the values that it inherits from `[script]`.
#[derive(Clone, Copy, Debug)]
pub struct Phase<'a> {
    /// The index of its prompt.
    pub turn: usize,
    pub before: &'a [Step],
    pub after: &'a [Step],
    pub item_count: usize,
    pub order: Order,
    pub reply_tokens: Option<u32>,
    listed: &'a [Listed],
    steps: &'a [Step],
    step_count: Option<u32>,
    delegate_to: &'a str,
}

/// One part of the task.
#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub name: Cow<'a, str>,
    pub delegate_to: &'a str,
    pub work: Option<&'a ItemWork>,
    /// Its position, counting from 1.
    index: usize,
    /// Its entry in the list of items, whose name is the one that fixtures match.
    listed: Option<&'a Listed>,
    steps: &'a [Step],
    step_count: usize,
}

/// The calls of one step that go in one response: the step, and the values that `{n}` takes.
pub type Round<'a> = (&'a Step, RangeInclusive<u32>);

impl Items {
    pub fn listed(&self) -> &[Listed] {
        if let Self::Listed(listed) = self { listed } else { &[] }
    }

    fn count(&self) -> usize {
        if let Self::Count(count) = self { *count as usize } else { self.listed().len() }
    }
}

impl Script {
    /// The script's own group, then those of `then`.
    pub fn phases(&self) -> impl Iterator<Item = Phase<'_>> + Clone {
        let first = Phase {
            turn: self.turn.get() as usize - 1,
            before: &self.before,
            after: &self.after,
            item_count: self.item_count.map_or(self.items.count(), |count| count as usize),
            order: self.order,
            reply_tokens: None,
            listed: self.items.listed(),
            steps: &self.steps,
            step_count: self.step_count,
            delegate_to: &self.delegate_to,
        };
        let later = self.then.iter().scan(first.turn, |turn, group| {
            *turn = group.turn.map_or(*turn, |own| own.get() as usize - 1);
            Some(Phase {
                turn: *turn,
                before: &group.before,
                after: &group.after,
                item_count: group.items.as_ref().map_or(usize::from(!group.steps.is_empty()), Items::count),
                order: group.order,
                reply_tokens: group.reply_tokens,
                listed: group.items.as_ref().map_or(&[], Items::listed),
                steps: &group.steps,
                step_count: None,
                delegate_to: group.delegate_to.as_deref().unwrap_or(&self.delegate_to),
            })
        });
        std::iter::once(first).chain(later)
    }

    /// Every step as it is written.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.phases().flat_map(|phase| {
            let of_items = phase.listed.iter().filter_map(|item| item.work()?.steps.as_ref()).flatten();
            phase.before.iter().chain(phase.steps).chain(of_items).chain(phase.after)
        })
    }

    /// The items of every group that are written out.
    pub fn listed_items(&self) -> impl Iterator<Item = &Listed> {
        self.phases().flat_map(|phase| phase.listed)
    }

    /// Every agent type that an item goes to.
    pub fn agent_types(&self) -> impl Iterator<Item = &str> {
        let of_items = self.listed_items().filter_map(|item| item.work()?.delegate_to.as_deref());
        self.phases().map(|phase| phase.delegate_to).chain(of_items)
    }
}

impl<'a> Phase<'a> {
    pub fn item(&self, position: usize) -> Item<'a> {
        let listed = position.checked_rem(self.listed.len()).map(|place| &self.listed[place]);
        let name = match listed {
            None => format!("item-{}", position + 1).into(),
            Some(entry) if position < self.listed.len() => entry.name(),
            Some(entry) => format!("{} ({})", entry.name(), position / self.listed.len() + 1).into(),
        };
        let work = listed.and_then(Listed::work);
        let own_steps = work.and_then(|work| work.steps.as_deref());
        let step_count = work.and_then(|work| work.step_count).or(self.step_count.filter(|_| own_steps.is_none()));
        let steps = own_steps.unwrap_or(self.steps);
        Item {
            name,
            delegate_to: work.and_then(|work| work.delegate_to.as_deref()).unwrap_or(self.delegate_to),
            work,
            index: position + 1,
            listed,
            steps,
            step_count: step_count.map_or(steps.len(), |count| count as usize),
        }
    }

    pub fn items(self) -> impl Iterator<Item = Item<'a>> {
        (0..self.item_count).map(move |position| self.item(position))
    }

    /// Each step as it is written, with how often it occurs, not counting its own `repeat`.
    pub fn step_counts(self) -> impl Iterator<Item = (&'a Step, usize)> {
        // Unlisted items all have the same steps, and a listed item has the same steps in each pass over the list.
        let kinds = self.listed.len().max(1);
        let of_items = (0..kinds.min(self.item_count)).flat_map(move |position| {
            let (item, laps) = (self.item(position), (self.item_count - position).div_ceil(kinds));
            let times = move |place: usize| item.step_count.saturating_sub(place).div_ceil(item.steps.len()) * laps;
            item.steps.iter().enumerate().map(move |(place, step)| (step, times(place)))
        });
        self.before.iter().chain(self.after).map(|step| (step, 1)).chain(of_items)
    }

    /// Each response of the lead and of every item, with the item that fills in its texts.
    pub fn rounds(self) -> impl Iterator<Item = (Item<'a>, Round<'a>)> {
        let of_lead =
            self.before.iter().chain(self.after).flat_map(Step::rounds).map(move |round| (self.item(0), round));
        of_lead.chain(self.items().flat_map(|item| item.rounds().map(move |round| (item.clone(), round))))
    }
}

impl<'a> Item<'a> {
    /// The item's rounds of tool calls, one for each response.
    pub fn rounds(&self) -> impl Iterator<Item = Round<'a>> + use<'a> {
        self.steps.iter().cycle().take(self.step_count).flat_map(Step::rounds)
    }

    fn field(&self, name: &str) -> Option<&Value> {
        if let Some(Listed::Fields(table)) = self.listed { table.fields.get(name) } else { None }
    }
}

impl Listed {
    fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Name(name) => name.into(),
            Self::Fields(table) => table.name.as_str().into(),
            Self::Number(number) => number.to_string().into(),
        }
    }

    pub fn work(&self) -> Option<&ItemWork> {
        if let Self::Fields(table) = self { table.work.as_deref() } else { None }
    }
}

impl Step {
    /// Whether the step is a stand-in: it represents a typical call to a built-in tool, and does no real work.
    pub fn is_stand_in(&self) -> bool {
        self.input.is_empty() && STAND_IN_TOOLS.contains(&self.tool.as_str())
    }

    pub fn rounds(&self) -> impl Iterator<Item = Round<'_>> {
        let repeats = self.repeat.map_or(1, NonZeroU32::get);
        let rounds = if self.together { 1 } else { repeats };
        (1..=rounds).map(move |n| (self, if self.together { 1..=repeats } else { n..=n }))
    }

    /// The input of each call for `item`, in a round of these repeats.
    pub fn inputs<'a>(
        &'a self,
        item: &'a Item,
        repeats: RangeInclusive<u32>,
    ) -> impl Iterator<Item = Map<String, Value>> {
        let entries = self.each.as_ref().and_then(|field| item.field(field)?.as_array());
        let entries = entries.map_or(&[Value::Null][..], Vec::as_slice);
        repeats.flat_map(move |n| entries.iter().map(move |each| self.input_for(item, n, each)))
    }

    fn input_for(&self, item: &Item, n: u32, each: &Value) -> Map<String, Value> {
        let lookup = |name: &str| match (name, item.listed) {
            ("each", _) if !each.is_null() => Some(each.clone()),
            ("item" | "name", Some(Listed::Number(number))) => Some((*number).into()),
            ("item" | "name", listed) => Some(listed.map_or(item.name.clone(), Listed::name).into()),
            ("index", _) => Some(item.index.into()),
            ("n", _) => Some(n.into()),
            ("workspace", _) => Some(WORKSPACE.into()),
            _ => item.field(name).cloned(),
        };
        self.input.iter().map(|(key, value)| (key.clone(), fill(value, &lookup))).collect()
    }
}

/// An input for one of [`STAND_IN_TOOLS`] that the CLI runs at once. `unique` names the file that a call creates.
pub fn stand_in_input(tool: &str, unique: &str) -> Map<String, Value> {
    let new_file = format!("stand-in/{unique}.txt");
    let input = match tool {
        "Bash" => json!({"command": "true"}),
        "Edit" => json!({"file_path": new_file, "old_string": "", "new_string": "Changed."}),
        "Write" => json!({"file_path": new_file, "content": "New."}),
        "Read" => json!({"file_path": STAND_IN_FILE}),
        _ => json!({"pattern": "notes", "path": "stand-in"}),
    };
    input.as_object().cloned().unwrap_or_default()
}
