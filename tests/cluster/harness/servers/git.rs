//! Repositories made and served by real Git.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::web::Asked;
use super::{Answer, Web, run};

pub struct GitRepository {
    pub url: String,
    pub folder: PathBuf,
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]);
    command
}

impl Web {
    /// An empty repository, on the branch `master`.
    pub fn git(&self, name: &str) -> GitRepository {
        let folder = self.folder().join(format!("{name}.git"));
        run(git().args(["init", "--quiet", "--initial-branch=master"]).arg(&folder));
        GitRepository { url: format!("{}/{name}.git", self.url), folder }
    }
}

impl GitRepository {
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        run(git().current_dir(&self.folder).args(arguments))
    }

    /// Makes an empty commit at a time of the year 2020, and returns it.
    #[track_caller]
    pub fn commit_in(&self, month: u8) -> String {
        let mut command = git();
        command.current_dir(&self.folder).env("GIT_COMMITTER_DATE", format!("2020-{month:02}-01T00:00:00Z"));
        run(command.args(["commit", "--quiet", "--allow-empty", "--message=change"]));
        self.run(&["rev-parse", "HEAD"])
    }

    /// Writes and commits files, and returns the commit.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
            fs::write(self.folder.join(path), content).unwrap();
            self.run(&["add", "--force", path]);
        }
        self.run(&["commit", "--quiet", "--allow-empty", "--message=change"]);
        self.run(&["rev-parse", "HEAD"])
    }
}

pub(super) fn answer(asked: &Asked, folder: &Path) -> Answer {
    let (path, query) = asked.path.split_once('?').unwrap_or((&asked.path, ""));
    let mut command = git();
    command.arg("http-backend").env("GIT_PROJECT_ROOT", folder).env("GIT_HTTP_EXPORT_ALL", "1");
    command.env("REQUEST_METHOD", &asked.method).env("PATH_INFO", path).env("QUERY_STRING", query);
    for (header, variable) in [("content-type", "CONTENT_TYPE"), ("git-protocol", "GIT_PROTOCOL")] {
        command.envs(asked.headers.get(header).map(|value| (variable, value)));
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&asked.body).ok();
    let output = child.wait_with_output().unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
    let field = |name| str::from_utf8(head).unwrap().lines().find_map(|line| line.strip_prefix(name));
    Answer::of(field("Status: ").map_or(200, |status| status[..3].parse().unwrap()), body)
        .with("content-type", field("Content-Type: ").unwrap_or("text/plain"))
}
