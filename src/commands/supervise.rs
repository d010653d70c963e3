//! `opwright supervise` and `adopt`, one of which is beside each run of Ansible, and `reap`, which an image starts.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    arguments: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct AdoptArgs {
    #[arg(value_parser = clap::value_parser!(i32).range(2..))]
    child: i32,
}

pub fn run(Args { program, arguments }: Args) -> anyhow::Result<ExitCode> {
    let code = opwright_ansible::supervisor::supervise(&program, &arguments);
    Ok(code.with_context(|| format!("cannot run {}", program.display()))?.into())
}

pub fn adopt(args: &AdoptArgs) -> anyhow::Result<ExitCode> {
    opwright_ansible::supervisor::adopt(args.child)?;
    Ok(ExitCode::SUCCESS)
}

pub fn reap(Args { program, arguments }: Args) -> anyhow::Result<ExitCode> {
    let code = opwright_ansible::reaper::reap(&program, &arguments);
    Ok(code.with_context(|| format!("cannot run {}", program.display()))?.into())
}
