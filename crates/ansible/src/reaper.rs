//! The first process of an Ansible operator's container, in place of the `tini` of ansible-operator's image.
//!
//! Such an image has a shell, so probes and `kubectl exec` can leave orphans, which the first process inherits. The
//! operator cannot collect them itself, as it would take the exit codes of its own children too.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Command;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const PASSED_ON: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// Runs the program, passes signals on to it and collects orphans. Returns its exit code, as a shell would give it.
/// The process must have no other thread, which could take a signal.
pub fn reap(program: &OsStr, arguments: &[OsString]) -> io::Result<u8> {
    // With a shared process namespace, another process is the first.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let child = Pid::from_raw(Command::new(program).args(arguments).spawn()?.id().cast_signed());
    // The child would have inherited the mask.
    let awaited = SigSet::from_iter(PASSED_ON) | Signal::SIGCHLD;
    awaited.thread_block()?;
    let code = loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(process, code) if process == child => break code,
            WaitStatus::Signaled(process, signal, _) if process == child => break 128 + signal as i32,
            WaitStatus::StillAlive => match awaited.wait()? {
                Signal::SIGCHLD => {}
                signal => kill(child, signal)?,
            },
            _ => {}
        }
    };
    Ok(u8::try_from(code).unwrap_or(u8::MAX))
}
