//! `opwright version`

use std::env::consts::{ARCH, OS};
use std::process::ExitCode;

use crate::output;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    output::print(format!("opwright {} {OS}/{ARCH}\n", env!("CARGO_PKG_VERSION")))?;
    Ok(ExitCode::SUCCESS)
}
