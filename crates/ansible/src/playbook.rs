//! One process of `ansible-playbook`.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::{env, fs, io};

use nix::unistd::{AccessFlags, access};
use opwright_watches::Content;
use serde_json::{Map, Value as Json, json};
use tokio::io::AsyncReadExt;

use crate::front::Shared;
use crate::proxy::Admission;
use crate::supervisor::{Launch, Stream, Supervised};

const KEPT_OUTPUT_BYTES: usize = 256 << 10;
const KEPT_ERROR_BYTES: usize = 16 << 10;
/// Each applies unless the operator's environment says otherwise.
const DEFAULTS: [(&str, &str); 5] = [
    // ansible-core 2.19 refuses `when: items | length`, which roles written for ansible-operator are full of.
    ("ANSIBLE_ALLOW_BROKEN_CONDITIONALS", "true"),
    // Modules reach Python through a pipe rather than through files, which saves three processes a task.
    ("ANSIBLE_PIPELINING", "true"),
    ("ANSIBLE_NOCOLOR", "true"),
    ("ANSIBLE_RETRY_FILES_ENABLED", "false"),
    ("ANSIBLE_HOST_KEY_CHECKING", "false"),
];
/// Each names a folder that Ansible would make in the user's home.
const FOLDERS_AT_HOME: [&str; 3] =
    ["ANSIBLE_ASYNC_DIR", "ANSIBLE_PERSISTENT_CONTROL_PATH_DIR", "ANSIBLE_SSH_CONTROL_PATH_DIR"];

pub(crate) struct Playbook<'a> {
    pub shared: &'a Shared,
    pub content: &'a Content,
    /// Where the watches file names the content.
    pub place: &'a str,
    pub variables: Map<String, Json>,
    pub verbosity: usize,
    pub namespace: &'a str,
}

pub(crate) struct Ended<T> {
    /// The exit code, or why the run was cut short.
    pub outcome: Result<i32, T>,
    /// The end of each stream.
    pub output: String,
    pub errors: String,
}

impl Playbook<'_> {
    /// Runs until the end, or until `interrupt` is ready. No process of the run is left when this returns.
    pub async fn run<T>(self, admission: &Admission<'_>, interrupt: impl Future<Output = T>) -> io::Result<Ended<T>> {
        let (shared, scratch, place) = (self.shared, self.shared.workspace.scratch()?, self.place);
        let launch = self.launch(scratch.path(), admission)?;
        let mut interrupt = pin!(interrupt);
        let Supervised { lifeline, mut code, output, errors } = tokio::select! {
            started = start(shared, &launch) => started?,
            cause = &mut interrupt => {
                return Ok(Ended { outcome: Err(cause), output: String::new(), errors: String::new() });
            }
        };
        let waiting = async {
            tokio::select! {
                code = &mut code => {
                    drop(lifeline);
                    code.map(Ok)
                }
                cause = interrupt => {
                    drop(lifeline);
                    code.await.map(|_| Err(cause))
                }
            }
        };
        let (outcome, output, errors) =
            tokio::join!(waiting, tail(output, KEPT_OUTPUT_BYTES), tail(errors, KEPT_ERROR_BYTES));
        let output = without_hidden_tasks(&output);
        let errors = point_at_watch(&errors, &scratch.path().join(ROLE_PLAYBOOK), place);
        // With the folder's name in it, the same failure would read differently each time.
        Ok(Ended { outcome: outcome?, output, errors: errors.replace(&*scratch.path().to_string_lossy(), "<run>") })
    }

    fn launch<'a>(self, scratch: &'a Path, admission: &Admission) -> io::Result<Launch<'a>> {
        let write =
            |name: &str, content: Json| fs::write(scratch.join(name), content.to_string()).map(|()| scratch.join(name));
        let installation = &self.shared.installation;
        let playbook = match self.content {
            Content::Playbook(file) => file.clone(),
            Content::Role(role) => write(ROLE_PLAYBOOK, json!([{"hosts": "localhost", "roles": [{"role": role}]}]))?,
        };
        let extra = format!("--extra-vars=@{}", write("variables.json", self.variables.into())?.display());
        let mut arguments: Vec<OsString> = vec![playbook.into(), extra.into()];
        let mut variables = BTreeMap::new();
        let mut set = |name, value: &dyn AsRef<OsStr>| drop(variables.insert(name, value.as_ref().to_owned()));
        match env::var_os("ANSIBLE_INVENTORY").filter(|given| !given.is_empty()) {
            Some(given) => set("ANSIBLE_INVENTORY", &std::path::absolute(given)?),
            None => {
                let host = json!({"ansible_connection": "local", "ansible_python_interpreter": installation.python});
                let hosts = write("hosts.json", json!({"all": {"hosts": {"localhost": host}}}))?;
                arguments.extend(["--inventory".into(), hosts.into()]);
            }
        }
        arguments.extend((self.verbosity > 0).then(|| format!("-{}", "v".repeat(self.verbosity)).into()));
        arguments.extend(self.shared.arguments.iter().map(OsString::from));

        let kubeconfig = write("kubeconfig", admission.kubeconfig(self.namespace))?;
        let joined = |folders: &[PathBuf]| env::join_paths(folders).map_err(io::Error::other);
        let unproxied = ["no_proxy", "NO_PROXY"].into_iter().find_map(|name| env::var(name).ok());
        let unproxied = unproxied.into_iter().chain(["127.0.0.1".to_owned()]).collect::<Vec<_>>().join(",");
        let is_unset = |name: &str| env::var_os(name).is_none();
        // The home itself stays, as roles read files there.
        if env::home_dir().is_none_or(|home| access(&home, AccessFlags::W_OK).is_err()) {
            FOLDERS_AT_HOME.into_iter().filter(|name| is_unset(name)).for_each(|name| set(name, &scratch));
        }
        DEFAULTS.into_iter().filter(|(name, _)| is_unset(name)).for_each(|(name, value)| set(name, &value));
        ["KUBECONFIG", "K8S_AUTH_KUBECONFIG"].into_iter().for_each(|name| set(name, &kubeconfig));
        ["TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP"].into_iter().for_each(|name| set(name, &scratch));
        ["no_proxy", "NO_PROXY"].into_iter().for_each(|name| set(name, &unproxied));
        set("ANSIBLE_ROLES_PATH", &joined(&installation.configured.roles)?);
        set("ANSIBLE_COLLECTIONS_PATH", &joined(&installation.configured.collections)?);
        set("ANSIBLE_CALLBACK_PLUGINS", &joined(&installation.configured.callbacks)?);
        set("OPWRIGHT_RUN_ADDRESS", &admission.proxy.address.to_string());
        set("OPWRIGHT_RUN_TOKEN", &admission.token);
        installation.configured.file.iter().for_each(|file| set("ANSIBLE_CONFIG", file));
        Ok(Launch { folder: scratch, arguments, variables })
    }
}

async fn start(shared: &Shared, launch: &Launch<'_>) -> io::Result<Supervised> {
    if let Some(prepared) = &shared.prepared {
        match prepared.fork(launch).await {
            Ok(run) => return Ok(run),
            Err(error) => tracing::warn!(%error, "cannot fork from the prepared process, so Ansible starts afresh"),
        }
    }
    Supervised::spawn(&shared.installation.program, launch)
}

const ROLE_PLAYBOOK: &str = "role.json";

/// The playbook that we write for a role means nothing to its author, whose mistake is in the watches file.
fn point_at_watch(errors: &str, playbook: &Path, place: &str) -> String {
    match errors.split_once(&*playbook.to_string_lossy()) {
        Some((before, _)) => format!("{before}{place}"),
        None => errors.to_owned(),
    }
}

async fn tail(mut stream: Stream, most: usize) -> String {
    let (mut kept, mut chunk) = (VecDeque::new(), vec![0; 8192]);
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        kept.drain(..(kept.len() + count).saturating_sub(most));
        kept.extend(&chunk[..count]);
    }
    String::from_utf8_lossy(kept.make_contiguous()).into_owned()
}

/// Leaves only the heading of each `no_log` task: ansible-core 2.19 prints the error of one that fails.
fn without_hidden_tasks(output: &str) -> String {
    let is_heading = |line: &str| ["TASK [", "RUNNING HANDLER [", "PLAY "].iter().any(|start| line.starts_with(start));
    let lines: Vec<_> = output.split_inclusive('\n').collect();
    let sections = lines.chunk_by(|_, next| !is_heading(next));
    let shown = |section: &[&str]| match section.iter().any(|line| line.contains("'no_log: true'")) {
        true => [if is_heading(section[0]) { section[0] } else { "" }, "hidden by no_log\n\n"].concat(),
        false => section.concat(),
    };
    sections.map(shown).collect()
}

/// What Ansible gave as the reason for stopping, on one line and without the source that it quotes.
pub(crate) fn reason_in(errors: &str) -> Option<String> {
    let (_, reason) = ["[ERROR]:", "ERROR!", "error:"].into_iter().find_map(|sign| errors.rsplit_once(sign))?;
    let reason = reason.split("The offending line").next().unwrap_or(reason);
    let is_quoted = |line: &str| line.trim_start().starts_with(|first: char| first.is_ascii_digit() || first == '^');
    let lines = reason.lines().enumerate().filter(|(number, line)| *number == 0 || !is_quoted(line));
    Some(lines.flat_map(|(_, line)| line.split_whitespace()).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_names_the_file_and_leaves_out_warnings_and_quoted_lines() {
        let new =
            "[WARNING]: old\n[ERROR]: bad YAML\nOrigin: /p/main.yml:2:7\n\n1 - name: a\n2   x: y: z\n    ^ column 7\n";
        assert_eq!(reason_in(new).unwrap(), "bad YAML Origin: /p/main.yml:2:7");
        let old =
            "ERROR! bad YAML\n\nThe error appears to be in '/p/main.yml'\n\nThe offending line appears to be:\n x: y";
        assert_eq!(reason_in(old).unwrap(), "bad YAML The error appears to be in '/p/main.yml'");
    }
}
