//! `agentfare report`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;

use super::output::PriceArgs;
use super::{Exit, terminal};
use crate::analysis::evaluate_ratios;
use crate::fs::write_atomically;
use crate::report::formats::{FORMATS, FormatOutput, TABLES, make, names};
use crate::report::{Format, Report, update};
use crate::trial::Run;

/// Report on a stored run: which variant wins, how surely, and why
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agentfare report RUN --by cause
  agentfare report RUN --format html --out report.html
  agentfare report RUN --update README.md --check")]
pub struct Args {
    /// A run's folder, or the folders of all its shards
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// How to write the report [default: by the extension of --out, or else table]
    #[arg(long, value_parser = PossibleValuesParser::new(names(FORMATS)))]
    format: Option<String>,
    /// Give only this table, as table, markdown or csv
    #[arg(long, value_name = "TABLE", value_parser = PossibleValuesParser::new(names(TABLES)))]
    by: Option<String>,
    /// Write to this file. For svg, the folder for the charts
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Rewrite the tables between <!-- agentfare TABLE --> and <!-- /agentfare --> in this document
    #[arg(long, value_name = "FILE.md", conflicts_with_all = ["format", "by", "out"])]
    update: Option<PathBuf>,
    /// With --update, change nothing, and exit with 1 if a table is stale
    #[arg(long, requires = "update", conflicts_with_all = ["format", "by", "out"])]
    check: bool,
    #[command(flatten)]
    prices: PriceArgs,
}

pub fn run(args: Args) -> Result<Exit> {
    let prices = args.prices.load()?;
    let mut run = Run::open_all(&args.runs)?;
    evaluate_ratios(&mut run, &prices);
    let report = Report::new(&run, &prices);
    if let Some(document) = &args.update {
        return refresh(document, &report, args.check).with_context(|| format!("cannot update {}", document.display()));
    }
    let extension = args.out.as_ref().and_then(|path| path.extension()?.to_str());
    let implied =
        extension.map(|name| if name == "md" { "markdown" } else { name }).filter(|name| names(FORMATS).contains(name));
    let name = args.format.as_deref().or(implied).unwrap_or(FORMATS[0].0).to_owned();
    let output = match &args.by {
        None => make(FORMATS, &name, &report)?,
        Some(table) => {
            let format = Format::from_str(&name, false).ok().filter(|format| *format != Format::Json);
            let format = format.ok_or_else(|| anyhow!("--by goes with --format table, markdown or csv"))?;
            FormatOutput::Text(report.render_table(table, format)?)
        }
    };
    match (output, args.out) {
        (FormatOutput::Text(text), None) => terminal::print(&text)?,
        (FormatOutput::Text(text), Some(path)) => write_atomically(&path, text.as_bytes())?,
        (FormatOutput::Files(files), folder) => {
            let folder = folder.with_context(|| format!("--format {name} writes several files: add --out FOLDER"))?;
            ensure!(!files.is_empty(), "the run has nothing to draw");
            std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            for (name, text) in files {
                write_atomically(&folder.join(&name), text.as_bytes())?;
                terminal::say(format_args!("wrote {}", folder.join(name).display()));
            }
        }
    }
    Ok(Exit::Done)
}

fn refresh(path: &Path, report: &Report, check: bool) -> Result<Exit> {
    // Not `read_text`, which would change the document's encoding and line endings.
    let old = String::from_utf8(std::fs::read(path)?).ok().context("it is not UTF-8 text: save it as UTF-8")?;
    let new = update(&old, report)?;
    if new != old && check {
        terminal::say(similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(1));
        terminal::say(format_args!("{} is stale: run the same command without --check", path.display()));
        return Ok(Exit::Unmet);
    }
    if new != old {
        write_atomically(path, new.as_bytes())?;
        terminal::say(format_args!("updated {}", path.display()));
    }
    Ok(Exit::Done)
}
