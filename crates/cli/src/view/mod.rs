//! What the user sees. Colour never carries a meaning alone.

mod plan;
mod progress;
mod status;

use std::io::{ErrorKind, Write, stdout};
use std::time::Duration;

use ::plan::{Failure, Note, Outcome, Report};
use anyhow::Result;
use console::style;
pub use plan::plan;
pub use progress::Progress;
use reconcile::Proposal;
use serde::Serialize;
pub use status::{checks, status};

/// A reader that has gone away, as `head` does, is no error.
pub fn data(bytes: impl AsRef<[u8]>) -> Result<()> {
    match stdout().write_all(bytes.as_ref()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    data(serde_json::to_string_pretty(value)? + "\n")
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    data(serde_json::to_string(value)? + "\n")
}

pub fn error(error: &anyhow::Error) {
    match error.downcast_ref::<topology::Diagnostics>() {
        Some(problems) => eprintln!("{problems}"),
        None => eprint!("{} {}", style("error:").for_stderr().red().bold(), failure(&error.into())),
    }
}

pub fn failures(proposal: &Proposal, report: &Report) -> String {
    let failed = proposal.plan.steps().iter().filter_map(|step| match report.outcomes.get(&step.id)? {
        Outcome::Failed(why) => {
            Some(format!("\n{}: {} ({}) failed:\n  {}", step.target, step.summary, step.id, failure(why)))
        }
        _ => None,
    });
    failed.collect::<String>() + "\n"
}

fn failure(Failure { message, output, hint }: &Failure) -> String {
    let output: String = output.iter().map(|line| format!("  | {line}\n")).collect();
    let hint = hint.as_ref().map(|hint| format!("  hint: {hint}\n")).unwrap_or_default();
    printable(&format!("{message}\n{output}{hint}"))
}

pub fn notes(notes: &[Note]) -> String {
    let line = |note: &Note| match note {
        Note::Info(text) => format!("note: {}\n", printable(text)),
        Note::Warning(text) => format!("{} {}\n", style("warning:").yellow().bold(), printable(text)),
        Note::Held(text) => format!("{} {}\n", style("held:").yellow().bold(), printable(text)),
    };
    notes.iter().map(line).collect()
}

/// Text from a lab or a remote must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max());
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:0$}  ", width.unwrap_or(0)));
        printable(cells.collect::<String>().trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1} s", time.as_secs_f32()),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

fn gib(mib: u64) -> String {
    format!("{} GiB", (mib as f64 / 102.4).round() / 10.0)
}
