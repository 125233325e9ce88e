//! The `homelab` command: a thin front on `reconcile`. Data goes to stdout, and all else to stderr.

mod args;
mod commands;
mod labs;
mod prompt;
mod view;

use std::process::ExitCode;

use clap::Parser;

/// An error in what the user typed or wrote, as opposed to one in the world.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct BadInput(anyhow::Error);

fn main() -> ExitCode {
    let command = args::Cli::parse().command;
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(commands::run(command));
        // A step that missed its deadline may have left a blocking call behind.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| match error.downcast() {
        Ok(BadInput(error)) => {
            view::error(&error);
            ExitCode::from(2)
        }
        Err(error) => {
            view::error(&error);
            ExitCode::FAILURE
        }
    })
}
