//! Finds Ansible, and learns how it is set up.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use serde::Deserialize;

const PROGRAM: &str = "ansible-playbook";
const INSTALL: &str = "python3 -m pip install ansible kubernetes";
const OLDEST_CORE: (u32, u32) = (2, 14);
/// The last whose insides `python/opwright_prepared/hooks.py` is known to fit.
const NEWEST_FORKED_CORE: (u32, u32) = (2, 19);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the watches file names a role or playbook, but {PROGRAM} is not on PATH; install it with `{INSTALL}`")]
    Missing,
    #[error("cannot use {}: {cause}; install Ansible with `{INSTALL}`", program.display())]
    Unusable { program: PathBuf, cause: String },
    #[error("cannot prepare a folder for Ansible: {0}; TMPDIR must name a writable one")]
    Workspace(#[from] io::Error),
    #[error("--ansible-args has a quote that is never closed, or ends in a backslash")]
    Arguments,
}

pub(crate) struct Installation {
    pub program: PathBuf,
    /// The interpreter that runs Ansible, which is the one that has its libraries.
    pub python: PathBuf,
    pub configured: Configured,
    core: (u32, u32),
}

#[derive(Deserialize)]
pub(crate) struct Configured {
    /// The `ansible.cfg` in force, which a run in another folder would not find by itself.
    pub file: Option<PathBuf>,
    pub roles: Vec<PathBuf>,
    pub collections: Vec<PathBuf>,
    pub callbacks: Vec<PathBuf>,
    has_kubernetes: bool,
}

impl Installation {
    /// Ansible writes to `scratch`, even when it is only asked for its version.
    pub fn find(scratch: &Path) -> Result<Self, StartError> {
        let in_environment = env::var_os("VIRTUAL_ENV").map(|folder| Path::new(&folder).join("bin"));
        let path = env::var_os("PATH").unwrap_or_default();
        let mut candidates = in_environment.into_iter().chain(env::split_paths(&path)).map(|bin| bin.join(PROGRAM));
        let program = std::path::absolute(candidates.find(|file| file.is_file()).ok_or(StartError::Missing)?)?;
        let unusable = |cause: String| StartError::Unusable { program: program.clone(), cause };

        let about = output_of(Command::new(&program).arg("--version"), scratch).map_err(unusable)?;
        let (core, python) = read_version(&about).ok_or_else(|| unusable(too_old()))?;
        if core < OLDEST_CORE {
            return Err(unusable(too_old()));
        }
        let probed = output_of(Command::new(&python).args(["-c", include_str!("../python/probe.py")]), scratch);
        let read = |printed: String| serde_json::from_str(&printed).map_err(|error| error.to_string());
        let configured: Configured = probed.and_then(read).map_err(unusable)?;
        if !configured.has_kubernetes {
            let python = python.display();
            tracing::warn!("tasks of kubernetes.core will fail; run `{python} -m pip install kubernetes`");
        }
        tracing::info!(program = %program.display(), core = format!("{}.{}", core.0, core.1), "found Ansible");
        Ok(Self { program, python, configured, core })
    }

    /// Why a forked run might not behave as one that is started afresh.
    pub fn obstacle_to_forking(&self) -> Option<&'static str> {
        let script = fs::read_to_string(&self.program).unwrap_or_default();
        let path = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        if !cfg!(target_os = "linux") {
            Some("forking is safe only on Linux")
        } else if self.core > NEWEST_FORKED_CORE {
            Some("this ansible-core is newer than Opwright knows")
        } else if !is_plain_script(&script, &self.python) {
            Some("ansible-playbook is a wrapper, or gives Python flags")
        } else if path.iter().flat_map(env::split_paths).any(|folder| folder.is_relative()) {
            Some("PYTHONPATH has a relative folder")
        } else {
            env::var_os("PYTHONSAFEPATH").map(|_| "PYTHONSAFEPATH is set")
        }
    }
}

/// Whether running the script does no more than hand it to `python`. pip uses the second form for a long path.
fn is_plain_script(script: &str, python: &Path) -> bool {
    let python = python.display();
    let starts =
        [format!("#!{python}\n"), format!("#! {python}\n"), format!("#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n")];
    starts.iter().any(|start| script.starts_with(start))
}

fn too_old() -> String {
    format!("it is not ansible-core {}.{} or later", OLDEST_CORE.0, OLDEST_CORE.1)
}

fn output_of(command: &mut Command, scratch: &Path) -> Result<String, String> {
    let output = command.env("ANSIBLE_LOCAL_TEMP", scratch).stdin(Stdio::null()).output();
    let output = output.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    Err(String::from_utf8_lossy(&output.stderr).trim().lines().last().unwrap_or("it failed").to_owned())
}

/// The version of ansible-core and the path of its interpreter, from what `--version` prints.
fn read_version(printed: &str) -> Option<((u32, u32), PathBuf)> {
    let mut numbers = printed.split_once("[core ")?.1.split('.').map(str::parse);
    let core = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let line = printed.lines().find(|line| line.trim_start().starts_with("python version"))?;
    let python = line.rsplit_once(" (/").and_then(|(_, path)| path.strip_suffix(')'));
    Some((core, python.map_or_else(|| "python3".to_owned(), |path| format!("/{path}")).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_read_from_the_version_text() {
        let printed =
            "ansible-playbook [core 2.18.3]\n  python version = 3.12.1 (main, Jan 1) [GCC 11] (/a b/python)\n";
        assert_eq!(read_version(printed), Some(((2, 18), "/a b/python".into())));
        assert_eq!(read_version("ansible-playbook 2.9.27\n"), None);
    }

    #[test]
    fn a_wrapper_or_a_flag_makes_a_script_not_plain() {
        let is_plain = |script| is_plain_script(script, Path::new("/env/python"));
        assert!(is_plain("#!/env/python\nimport sys"));
        assert!(is_plain("#!/bin/sh\n'''exec' /env/python \"$0\" \"$@\"\n' '''"));
        assert!(!is_plain("#!/env/python -s\nimport sys"));
        assert!(!is_plain("#!/bin/sh\nexport A=1\nexec /env/ansible-playbook"));
    }
}
