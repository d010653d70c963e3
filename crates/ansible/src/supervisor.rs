//! A small process between the operator and Ansible, which sees to it that nothing of a run outlives it.
//!
//! Killing a process group is not enough, as Ansible's workers start sessions of their own. And an operator that is
//! killed runs no code, so it is the end of its pipe that ends the run.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;

/// The hidden command of the program that calls [`supervise`].
pub const COMMAND: &str = "supervise";

/// Runs `program` under a supervisor, for as long as its stdin stays open.
pub(crate) fn command(program: &OsStr) -> io::Result<Command> {
    // This name holds even after the program's file has been replaced.
    let own = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { env::current_exe()? };
    let mut command = Command::new(own);
    // In a group of its own, it survives a signal to the operator's group, and can clear up.
    command.arg0("opwright").args([COMMAND, "--"]).arg(program).process_group(0).stdin(Stdio::piped());
    Ok(command)
}

/// Returns the program's exit code, as a shell would give it, once every process that it started is gone.
pub fn supervise(program: &OsStr, arguments: &[OsString]) -> io::Result<u8> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let child = Command::new(program).args(arguments).stdin(Stdio::null()).process_group(0).spawn()?;
    let leader = Pid::from_raw(child.id().cast_signed());
    thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        killpg(leader, Signal::SIGKILL).ok();
    });
    let code = loop {
        match wait()? {
            WaitStatus::Exited(process, code) if process == leader => break code,
            WaitStatus::Signaled(process, signal, _) if process == leader => break 128 + signal as i32,
            _ => {}
        }
    };
    killpg(leader, Signal::SIGKILL).ok();
    // The children of each process that dies become ours.
    while own_children().into_iter().filter(|child| kill(*child, Signal::SIGKILL).is_ok()).count() > 0 {
        wait().ok();
    }
    Ok(u8::try_from(code).unwrap_or(u8::MAX))
}

/// The exit code of a supervisor, which may itself have been killed.
pub(crate) fn code_of(status: std::process::ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// None where there is no `/proc`.
fn own_children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let number = entry.file_name().to_str()?.parse().ok()?;
        let record = fs::read(entry.path().join("stat")).ok()?;
        let record = String::from_utf8_lossy(&record);
        (record.rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then(|| Pid::from_raw(number))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
