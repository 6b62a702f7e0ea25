//! Writing to the terminal: results to stdout, everything else to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::runner::RunProgress;

/// Prints a result. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Tells the user something. A message can quote a file or a model, so escape sequences are dropped.
pub fn say(message: impl Display) {
    let mut stderr = anstream::StripStream::new(std::io::stderr().lock());
    // There is nowhere left to report a failure to.
    let _ = stderr.write_all(format!("{message}\n").as_bytes());
}

/// A bar that shows only on a terminal.
pub fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("a valid template");
    ProgressBar::new(steps as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

/// Shows a run's progress. The bar goes when this is dropped.
pub fn trial_progress() -> impl Fn(RunProgress) {
    let bar = progress(0);
    move |event| match event {
        RunProgress::Note(note) => bar.suspend(|| say(note)),
        RunProgress::Planned(trials) => {
            bar.inc_length(trials as u64);
            bar.tick();
        }
        RunProgress::Ended(trial) => {
            bar.set_message(format!(
                "{} {}",
                trial.variant.escape_debug(),
                if trial.is_complete() { "done" } else { "failed" }
            ));
            bar.inc(1);
        }
    }
}
