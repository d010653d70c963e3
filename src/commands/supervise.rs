//! `opwright supervise`, which `run` starts for each run of Ansible, and `opwright reap`, which an image starts.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    arguments: Vec<OsString>,
}

pub fn run(Args { program, arguments }: Args) -> anyhow::Result<ExitCode> {
    let code = opwright_ansible::supervisor::supervise(&program, &arguments);
    Ok(code.with_context(|| format!("cannot run {}", program.display()))?.into())
}

pub fn reap(Args { program, arguments }: Args) -> anyhow::Result<ExitCode> {
    let code = opwright_ansible::reaper::reap(&program, &arguments);
    Ok(code.with_context(|| format!("cannot run {}", program.display()))?.into())
}
