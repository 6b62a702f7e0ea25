//! `agentfare sweep`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::backend::{BackendArgs, BackendKind, say_spent};
use super::output::TableArgs;
use super::{Exit, terminal};
use crate::claude::CliChoice;
use crate::fs::write_atomically;
use crate::report::{self, Format};
use crate::runner::{Backend, Options};
use crate::scenario::Override;
use crate::sweep::{Grid, Sweep};

/// Find where subagents begin to pay, over one or two keys of a scenario
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare sweep demo --set script.item_count=1..30
  agentfare sweep demo --set later_turns=0..100:5 --set mcp.docs.result_tokens=100..12800:x2 --out map
  agentfare sweep demo --set agents.reader.model=haiku,sonnet,opus --verify")]
pub struct Args {
    /// A scenario file, or its folder
    scenario: PathBuf,
    /// A key and its values: a list (1,5,20), a range (1..30), or one with a step (0..100:5) or a factor (1..64:x2)
    #[arg(long = "set", value_name = "KEY=VALUES", required = true)]
    sets: Vec<Override>,
    #[command(flatten)]
    backend: BackendArgs,
    /// Run the points next to the boundary on the real CLI too, and exit with 1 if it disagrees
    #[arg(long)]
    verify: bool,
    /// Write sweep.csv and the chart, sweep.svg, to this folder, and each point's run unless it is simulated
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    table: TableArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    ensure!(!args.verify || args.backend.backend == BackendKind::Sim, "--verify goes with --backend sim");
    let grid = Grid::new(&args.scenario, &args.sets, &args.backend.variants)?;
    let first = grid.scenario(0)?;
    let mut options =
        Options { out: args.out, ..args.backend.options(&first, args.table.prices.load()?.on_one_date())? };
    if options.out.is_none() && args.backend.backend == BackendKind::Live {
        options.out = Some(grid.default_folder(&options, &terminal::trial_progress()).await?);
    }
    if let Some(folder) = &options.out {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }

    ensure!(!args.verify || options.shard.is_none(), "--verify needs the whole grid, so it does not go with --shard");
    let bar = terminal::progress(grid.share(options.shard).len());
    let (points, provenance) = grid.sweep(&options, &|| bar.inc(1)).await?;
    drop(bar);
    if let Some(why) = points
        .iter()
        .find_map(|point| point.failure.as_ref())
        .filter(|_| points.iter().all(|point| point.cells.is_empty()))
    {
        bail!("{why}");
    }
    let variants = first.variants.iter().map(|variant| variant.name.clone()).collect();
    let mut sweep = Sweep { grid, variants, points, provenance, sensitivity: Vec::new(), verified: Vec::new() };
    if let Backend::Sim(profile) = &options.backend
        && !options.interrupt.is_raised()
        && options.shard.is_none()
    {
        sweep.test_assumptions(profile, &options.prices)?;
        if args.verify {
            let claude = Some(CliChoice::Version(profile.claude.clone()));
            sweep
                .verify(&Options { backend: Backend::Mock, claude, trials: None, out: None, ..options.clone() })
                .await?;
        }
    }

    terminal::print(&report::sweep::render(&sweep, &options.prices, args.table.format))?;
    if let Some(folder) = &options.out {
        write_atomically(
            &folder.join("sweep.csv"),
            report::sweep::render(&sweep, &options.prices, Format::Csv).as_bytes(),
        )?;
        write_atomically(&folder.join("sweep.svg"), report::chart::sweep(&sweep).as_bytes())?;
    }
    say_spent(&options);
    let is_whole = sweep.own().all(|(_, point)| {
        !point.cells.is_empty() && point.cells.iter().all(|cell| cell.trials > 0 && cell.failed == 0)
    });
    let is_met = sweep.is_confirmed() && sweep.points.iter().all(|point| point.failure.is_none());
    Ok(if !is_whole {
        Exit::Incomplete
    } else if is_met {
        Exit::Done
    } else {
        Exit::Unmet
    })
}
