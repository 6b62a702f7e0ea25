//! A segment as a change would have it. Where a log cannot tell what the model would do, there are several cases.

use compact_str::CompactString;

use super::change::Change;
use super::segment::{Action, Segment};
use super::{reading, rereads};
use crate::pricing::model_version;
use crate::scenario::{CacheTtl, Calibration, Setup, Start, Subagents, names_model};
use crate::sim::Profile;

/// The first request of a fresh subagent in real logs, at the median, and the share of it that was shared.
const USUAL_SETUP_TOKENS: u32 = 27_000;
const USUAL_SHARED: f64 = 0.76;

/// What is assumed where the log is silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Case {
    Likely,
    Cheap,
    Dear,
}

/// The likely case, then any others. There are none if `change` leaves the segment as it is.
pub fn cases(segment: &Segment, change: &Change, profile: &Profile) -> Vec<Segment> {
    let is_of_lead = change.delegates_reading || change.lead_model.is_some() || change.lead_ttl.is_some();
    if !is_of_lead && segment.subagents().is_empty() {
        return Vec::new();
    }
    let Some(likely) = apply(segment, change, profile, Case::Likely) else { return Vec::new() };
    let others: &[Case] = match change {
        Change { delegates_reading: true, .. } | Change { start: Some(Start::Fresh), .. } => &[Case::Cheap, Case::Dear],
        Change { subagents: Some(Subagents::None), .. } | Change { start: Some(Start::Fork), .. } => &[Case::Dear],
        _ => &[],
    };
    let others = others.iter().filter_map(|case| apply(segment, change, profile, *case));
    std::iter::once(likely).chain(others).collect()
}

/// The id that an alias stands for.
pub fn resolve(name: &str, profile: &Profile) -> CompactString {
    profile.aliases.get(name).map_or(name, String::as_str).into()
}

/// The set-up of a fresh subagent that the segment does not have.
fn new_setup(segment: &Segment, case: Case) -> Setup {
    if let Some(seen) = segment.subagents().iter().find_map(|subagent| subagent.setup) {
        return Setup { warm: false, ..seen };
    }
    let tokens = match case {
        Case::Likely => segment.setup.tokens.min(USUAL_SETUP_TOKENS),
        Case::Cheap => 0,
        Case::Dear => segment.setup.tokens.min(2 * USUAL_SETUP_TOKENS),
    };
    Setup { tokens, shared_tokens: (f64::from(tokens) * USUAL_SHARED) as u32, warm: false }
}

fn apply(original: &Segment, change: &Change, profile: &Profile, case: Case) -> Option<Segment> {
    let (mut segment, mut is_changed) = (original.clone(), false);
    let setup = new_setup(original, case);
    if change.delegates_reading {
        let usual = Calibration::built_in().work.reread_share;
        let share = match case {
            Case::Likely => usual.value,
            Case::Cheap => 0.0,
            Case::Dear => usual.high,
        };
        is_changed |= reading::delegate(&mut segment, setup, share);
    }
    if let Some(model) = change.lead_model.as_ref().filter(|model| !names_model(model, &original.model)) {
        // The limit that was seen was the other model's.
        (segment.model, segment.compacts_at, segment.peak_context) = (resolve(model, profile), None, 0);
        is_changed = true;
    }
    let (lead_model, is_solo) = (segment.model.clone(), change.subagents == Some(Subagents::None));
    let mut shares_context = false;
    segment.edit_subagents(&mut |subagent, depth| {
        let (model, was_background, was_fork) = (subagent.model.clone(), subagent.background, subagent.forks);
        subagent.forks = change.start.map_or(subagent.forks, |start| start == Start::Fork && depth == 1);
        subagent.setup.get_or_insert(setup);
        subagent.background =
            depth == 1 && change.subagents.map_or(subagent.background, |subagents| subagents == Subagents::Background);
        match change.models_by_type.get(subagent.agent_type.as_str()).or(change.subagent_model.as_ref()) {
            _ if subagent.forks => subagent.model = lead_model.clone(),
            Some(model) if model == "inherit" => subagent.model = lead_model.clone(),
            Some(model) if names_model(model, &subagent.model) => {}
            Some(model) => subagent.model = resolve(model, profile),
            None if subagent.model == original.model => subagent.model = lead_model.clone(),
            None => {}
        }
        if is_solo || subagent.forks && !was_fork {
            shares_context = true;
            move_to_lead(
                &mut subagent.actions,
                was_fork || model_version(&model).is_none_or(|version| version >= (5, 0)),
            );
        }
        is_changed |=
            is_solo || (&model, was_background, was_fork) != (&subagent.model, subagent.background, subagent.forks);
    });
    if shares_context && case != Case::Dear {
        if is_solo { rereads::drop_shared(&mut segment) } else { rereads::drop_inherited(&mut segment) }
    }
    if let Some(cap) = change.max_concurrent {
        is_changed |= segment.cap.map_or_else(|| most_at_once(original) > cap.get() as usize, |own| own != cap);
        segment.cap = Some(cap);
    } else if change.subagents.is_some() {
        is_changed |= segment.cap.take().is_some();
    }
    let has_subagents = !segment.subagents().is_empty();
    for (own, wanted, matters) in [
        (&mut segment.lead_ttl, change.lead_ttl, true),
        (&mut segment.subagent_ttl, change.subagent_ttl, has_subagents),
    ] {
        if let Some(wanted) = wanted {
            is_changed |= matters && own.replace(wanted).unwrap_or(CacheTtl::FiveMinutes) != wanted;
        }
    }
    is_changed.then_some(segment)
}

/// Makes a subagent's steps those of an agent with the lead's context and settings. Work that was done by an agent
/// which cannot think, as a fresh subagent before generation 5, gets the lead's share of thinking.
fn move_to_lead(actions: &mut [Action], could_think: bool) {
    for action in actions {
        if let Action::Step(step) = action {
            step.response.thinking_tokens.take_if(|_| !could_think);
            step.result_tokens = step.result_tokens.saturating_sub(step.subagent_only_tokens).max(1);
            step.cache_miss_share = 0.0;
        }
    }
}

/// The most subagents that the lead asked for without waiting in between.
fn most_at_once(segment: &Segment) -> usize {
    let stretches = segment.turns.iter().flat_map(|turn| turn.actions.split(|action| matches!(action, Action::Wait)));
    stretches.map(|actions| actions.iter().map(|action| action.subagents().len()).sum()).max().unwrap_or(0)
}
