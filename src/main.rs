//! The `opwright` program: the command line and nothing else.

mod builtins;
mod charts;
mod cli;
mod commands;
mod connection;
mod local;
mod memory;
mod output;
mod plan_summary;
mod platform;
mod preview;
mod repository;
mod source_file;
mod tree;

use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = cli::parse(std::env::args_os().collect()).unwrap_or_else(|wrong_call| wrong_call.exit());
    match cli.command.run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => match error.downcast::<clap::Error>() {
            Ok(wrong_call) => wrong_call.exit(),
            Err(error) => {
                output::tell(output::describe(&error));
                ExitCode::FAILURE
            }
        },
    }
}

/// Causes inside a library's error are not searched: a broken connection to a server is a real failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
