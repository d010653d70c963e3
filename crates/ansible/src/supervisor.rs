//! A small process between the operator and Ansible, which sees to it that nothing of a run outlives it.
//!
//! Killing a process group is not enough, as Ansible's workers start sessions of their own. And an operator that is
//! killed runs no code, so it is the end of its pipe that ends the run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::{env, fs, io, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe::Receiver;

/// The hidden command of the program that calls [`supervise`].
pub const COMMAND: &str = "supervise";
/// The one that calls [`adopt`].
pub const ADOPT_COMMAND: &str = "adopt";

const KILLED: u8 = 128 + Signal::SIGKILL as u8;

/// What one run's `ansible-playbook` is started with.
pub(crate) struct Launch<'a> {
    pub folder: &'a Path,
    pub arguments: Vec<OsString>,
    /// These are added to the operator's own.
    pub variables: BTreeMap<&'static str, OsString>,
}

pub(crate) type Stream = Box<dyn AsyncRead + Send + Unpin>;

/// A run as the operator holds it.
pub(crate) struct Supervised {
    /// Closing it ends the run.
    pub lifeline: OwnedFd,
    /// The exit code as a shell would give it, once no process of the run is left.
    pub code: Pin<Box<dyn Future<Output = io::Result<i32>> + Send>>,
    pub output: Stream,
    pub errors: Stream,
}

impl Supervised {
    pub fn spawn(program: &Path, launch: &Launch) -> io::Result<Self> {
        // This name holds even after the program's file has been replaced.
        let own = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { env::current_exe()? };
        let mut command = tokio::process::Command::new(own);
        // In a group of its own, it survives a signal to the operator's group, and can clear up.
        command.arg0("opwright").args([COMMAND, "--"]).arg(program).args(&launch.arguments).process_group(0);
        command.envs(&launch.variables).current_dir(launch.folder);
        let (watched, lifeline) = io::pipe()?;
        let mut child = command.stdin(watched).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (output, errors) = child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let code = async move {
            // The supervisor may itself have been killed.
            let status = child.wait().await?;
            Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
        };
        Ok(Self { lifeline: lifeline.into(), code: Box::pin(code), output: Box::new(output), errors: Box::new(errors) })
    }

    /// The other ends of these pipes are with a process that calls [`adopt`], and with its child.
    pub fn adopted(lifeline: OwnedFd, mut code: Receiver, output: Receiver, errors: Receiver) -> Self {
        let code = async move { Ok(code.read_u8().await.unwrap_or(KILLED).into()) };
        Self { lifeline, code: Box::pin(code), output: Box::new(output), errors: Box::new(errors) }
    }
}

/// Runs `program` for as long as stdin stays open. Returns its exit code, as a shell would give it, once every process
/// that it started is gone.
pub fn supervise(program: &OsStr, arguments: &[OsString]) -> io::Result<u8> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let child = Command::new(program).args(arguments).stdin(Stdio::null()).process_group(0).spawn()?;
    outlast(Pid::from_raw(child.id().cast_signed()))
}

/// Supervises a child that this process had before it became this program, and that leads its own group. The child
/// waits for a zero byte on our stderr. The operator is not our parent, so it gets the exit code as a byte on stdout.
pub fn adopt(child: i32) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    io::stderr().write_all(&[0])?;
    let code = outlast(Pid::from_raw(child))?;
    io::stdout().write_all(&[code]).and_then(|()| io::stdout().flush())
}

fn outlast(leader: Pid) -> io::Result<u8> {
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
