//! A Python process that has imported Ansible's libraries, from which runs are forked (`python/opwright_prepared`).
//!
//! It is told only a run's folder, where the forked process finds its arguments and a named pipe for each stream. That
//! process becomes the run's supervisor, so a run does not depend on the prepared process once it has begun.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use crate::installation::Installation;
use crate::supervisor::{Launch, Supervised};
use crate::workspace::Workspace;

/// It may have to compile every library first, on a busy node.
const PATIENCE: Duration = Duration::from_secs(120);
/// Python's timer takes no more on some systems.
const LONGEST_IDLE: Duration = Duration::from_secs(100_000_000);
const PIPES: [&str; 4] = ["lifeline", "code", "output", "errors"];
const LAUNCH: &str = "launch";

pub(crate) struct Prepared(Mutex<State>);

struct State {
    command: Command,
    process: Option<Process>,
}

/// The process ends when this is dropped, once its runs have.
struct Process {
    requests: ChildStdin,
    answers: ChildStdout,
}

impl Prepared {
    /// The process starts with the first run, and ends when it has had none for `idle`.
    pub fn new(installation: &Installation, workspace: &Workspace, idle: Duration) -> Self {
        let mut command = Command::new(&installation.python);
        command
            .args(["-m", "opwright_prepared"])
            .arg(format!("/proc/{}/exe", std::process::id()))
            .arg(&installation.program)
            .arg(workspace.prepared().join("cache"))
            .arg(idle.clamp(Duration::from_millis(1), LONGEST_IDLE).as_secs_f64().to_string())
            .current_dir(workspace.prepared())
            .process_group(0);
        // Forked programs inherit Python's view of these streams, so each must be a pipe, as theirs are.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(Mutex::new(State { command, process: None }))
    }

    /// After an error, the run has not begun.
    pub async fn fork(&self, launch: &Launch<'_>) -> io::Result<Supervised> {
        let mut state = self.0.lock().await;
        // It is put back only after a whole exchange, so that no run gets another's answer.
        if let Some(mut process) = state.process.take()
            && let Ok(run) = process.fork(launch).await
        {
            state.process = Some(process);
            return Ok(run);
        }
        // There was none yet, or it was idle for too long, was killed, or found that a library has changed.
        let mut process = Process::start(&mut state.command)?;
        let run = process.fork(launch).await?;
        state.process = Some(process);
        Ok(run)
    }
}

impl Process {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let (requests, answers) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        tracing::debug!(process = child.id(), "preparing Python for Ansible");
        tokio::spawn(async move {
            if let Ok(ended) = child.wait_with_output().await
                && ended.status.code().is_some_and(|code| code != 0)
            {
                let errors = String::from_utf8_lossy(&ended.stderr);
                tracing::warn!("Ansible's prepared process failed: {}", errors.trim().lines().last().unwrap_or("?"));
            }
        });
        Ok(Self { requests, answers })
    }

    async fn fork(&mut self, launch: &Launch<'_>) -> io::Result<Supervised> {
        let exchange = async {
            let run = lay_out(launch)?;
            // A path may hold any byte.
            let folder: String =
                launch.folder.as_os_str().as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
            self.requests.write_all(format!("{folder}\n").as_bytes()).await?;
            self.answers.read_u8().await.map(|_| run)
        };
        let run = tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        if run.is_err() {
            PIPES.into_iter().chain([LAUNCH]).for_each(|name| drop(fs::remove_file(launch.folder.join(name))));
        }
        run
    }
}

/// Makes the files that the forked process takes over.
fn lay_out(Launch { folder, arguments, variables }: &Launch) -> io::Result<Supervised> {
    let not_text = || io::Error::other("an argument or a variable is not UTF-8");
    let arguments: Option<Vec<_>> = arguments.iter().map(|argument| argument.to_str()).collect();
    let variables: Option<BTreeMap<_, _>> =
        variables.iter().map(|(name, value)| Some((name, value.to_str()?))).collect();
    let launch = json!({"arguments": arguments.ok_or_else(not_text)?, "variables": variables.ok_or_else(not_text)?});
    fs::write(folder.join(LAUNCH), launch.to_string())?;

    let [lifeline, code, output, errors] = PIPES.map(|name| folder.join(name));
    for path in [&lifeline, &code, &output, &errors] {
        mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    }
    // Opened only for writing, it would wait for a reader.
    let lifeline = File::options().read(true).write(true).open(lifeline)?;
    let receiver = |path: &Path| pipe::OpenOptions::new().open_receiver(path);
    Ok(Supervised::adopted(lifeline.into(), receiver(&code)?, receiver(&output)?, receiver(&errors)?))
}
