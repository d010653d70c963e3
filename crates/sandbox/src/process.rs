//! Child processes and a scratch folder that cannot outlive this process.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use crate::Error;

const KILL_GROUP_AT_END_OF_INPUT: &str = "read -r _; kill -s KILL 0";
/// A dying process may still add a file, hence the second try.
const REMOVE_AT_END_OF_INPUT: &str = r#"read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A process group and a private folder. Both go when this is dropped, or when our process ends in any way.
///
/// No destructor runs after SIGKILL, and Linux's parent-death signal follows the spawning thread, not the process. So
/// the group's leader is a shell that reads a pipe from us and kills the group when the kernel closes that pipe. A
/// second shell, outside the group, waits for the leader in the same way and removes the folder.
pub struct ProcessGroup {
    leader: Child,
    cleaner: Child,
    folder: PathBuf,
}

impl ProcessGroup {
    pub fn new() -> Result<Self, Error> {
        let folder = tempfile::Builder::new()
            .prefix("opwright-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(Error::io("create a temporary folder"))?;
        let start = || {
            let (from_leader, to_cleaner) = io::pipe()?;
            let leader = shell(KILL_GROUP_AT_END_OF_INPUT).stdin(Stdio::piped()).stdout(to_cleaner).spawn()?;
            let cleaner = shell(REMOVE_AT_END_OF_INPUT).arg(folder.path()).stdin(from_leader).spawn()?;
            Ok((leader, cleaner))
        };
        let (leader, cleaner) = start().map_err(Error::io("start /bin/sh"))?;
        Ok(Self { leader, cleaner, folder: folder.keep() })
    }

    /// A folder that only this user can read.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts `command` in the group, with no input. It does not get the terminal's Ctrl-C.
    pub fn spawn(&self, command: &mut Command) -> Result<Child, Error> {
        let action = format!("start {}", command.get_program().display());
        command.process_group(self.leader.id().cast_signed()).stdin(Stdio::null()).spawn().map_err(Error::io(action))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Waiting closes the leader's input first.
        let _ = self.leader.wait();
        let _ = self.cleaner.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "opwright-guard"]).env("PATH", "/usr/bin:/bin");
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn dropping_the_group_kills_its_members_and_removes_its_folder() {
        let group = ProcessGroup::new().unwrap();
        let folder = group.folder().to_owned();
        fs::write(folder.join("file"), "text").unwrap();
        let mut member = group.spawn(Command::new("sleep").arg("600")).unwrap();

        drop(group);

        assert_eq!(member.wait().unwrap().signal(), Some(9));
        assert!(!folder.exists());
    }
}
