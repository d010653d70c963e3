//! Turns the arguments into a command.

use std::ffi::OsString;
use std::fmt::Display;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::commands::Command;

/// Runs Kubernetes operators written as data.
#[derive(Parser)]
// An image's entry point passes flags that a Deployment's arguments repeat; the last one counts.
#[command(name = "opwright", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

/// Flags may stand before the command's name, as with kubectl and helm-operator.
pub fn parse(arguments: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut error = match Cli::try_parse_from(&arguments) {
        Err(error) if error.use_stderr() && starts_with_flag(&arguments) => error,
        outcome => return outcome,
    };
    // In `-n dev status x` two words name a command, so each is tried in turn.
    let cli = Cli::command();
    for position in (2..arguments.len()).filter(|&position| cli.find_subcommand(&arguments[position]).is_some()) {
        let mut reordered = arguments.clone();
        reordered[1..=position].rotate_right(1);
        match Cli::try_parse_from(reordered) {
            Ok(parsed) => return Ok(parsed),
            Err(closer) => error = closer,
        }
    }
    Err(error)
}

/// An error that ends the program with code 2.
pub fn wrong_call(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n")).into()
}

fn starts_with_flag(arguments: &[OsString]) -> bool {
    arguments.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }
}
