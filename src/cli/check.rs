//! `agentfare check`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::backend::ClientArgs;
use super::output::TableArgs;
use super::{Exit, terminal};
use crate::check::{Problem, check, find_scenarios};
use crate::fs::write_atomically;
use crate::report;
use crate::runner::{Backend, Options};
use crate::scenario::Scenario;
use crate::trial::Shard;

/// Fail if cost or behaviour has regressed. It needs no key and spends nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare check scenarios
  agentfare check scenarios --shard 2/4 --junit junit.xml --format markdown
  agentfare check demo --accept")]
pub struct Args {
    /// Scenario files, their folders, or folders of scenarios
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
    /// Check only this variant (repeatable)
    #[arg(long = "variant", value_name = "NAME")]
    variants: Vec<String>,
    /// Check one of N parts of the variants
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Trials at once [default: by the number of cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Also write the outcome as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Make today's figures the baseline. The recording is left as it is
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    table: TableArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let prices = args.table.prices.load()?.on_one_date();
    let paths: Vec<_> = args.scenarios.iter().map(|path| find_scenarios(path)).collect::<Result<_>>()?;
    let scenarios: Vec<_> =
        paths.iter().flatten().map(|path| Ok((path, Scenario::load(path, &[])?))).collect::<Result<_>>()?;
    let known = || scenarios.iter().flat_map(|(_, scenario)| &scenario.variants).map(|variant| variant.name.as_str());
    for name in &args.variants {
        ensure!(known().any(|known| known == name), crate::scenario::unknown("variant", name, known()));
    }
    for (path, scenario) in &scenarios {
        let named = scenario
            .variants
            .iter()
            .filter(|variant| args.variants.is_empty() || args.variants.contains(&variant.name));
        for variant in named {
            variant.ensure_known_models(&prices).with_context(|| format!("cannot check {}", path.display()))?;
        }
    }
    // Written first too, so that a bad path is found before the work and no stale verdict outlives a crash.
    let write_junit = |checked: &[_]| match &args.junit {
        Some(path) => write_atomically(path, report::check::junit(checked)?.as_bytes()),
        None => Ok(()),
    };
    write_junit(&[])?;

    let options = Options { jobs: args.jobs.map(Into::into), ..args.client.options(Backend::Mock, prices)? };
    let progress = terminal::trial_progress();
    let mut positions = 0..;
    let mut checked = Vec::new();
    for (path, scenario) in &scenarios {
        let names = scenario.variants.iter().map(|variant| variant.name.as_str());
        let named = names.filter(|name| args.variants.is_empty() || args.variants.iter().any(|wanted| wanted == name));
        let wanted: Vec<_> = named
            .zip(&mut positions)
            .filter(|(_, position)| args.shard.is_none_or(|shard| shard.takes(*position)))
            .map(|(name, _)| name)
            .collect();
        if !wanted.is_empty() {
            checked.push(check(path, scenario, &wanted, args.accept, &options, &progress).await?);
        }
    }
    drop(progress);
    ensure!(!checked.is_empty(), "this shard has no variant, so there is nothing to check: use fewer shards");
    write_junit(&checked)?;
    terminal::print(&report::check::render(&checked, &options.prices, args.table.format))?;
    let problems = checked.iter().flat_map(|scenario| &scenario.variants).flat_map(|variant| &variant.problems);
    Ok(problems
        .map(|problem| if matches!(problem, Problem::Incomplete(_)) { Exit::Incomplete } else { Exit::Unmet })
        .max()
        .unwrap_or(Exit::Done))
}
