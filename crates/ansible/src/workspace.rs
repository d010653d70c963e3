//! The process's private folder: our plugins, a scratch folder for each run, and the output of past runs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use opwright_apply::Owner;
use tempfile::TempDir;

const PREFIX: &str = "opwright-ansible-";
const LOCK: &str = "lock";
const PLUGINS: &str = "collections/ansible_collections/operator_sdk/util/plugins";
const MODULES: [&str; 4] = ["k8s_event", "k8s_status", "osdk_metric", "requeue_after"];
const PREPARED: [(&str, &str); 9] = [
    ("__init__.py", include_str!("../python/opwright_prepared/__init__.py")),
    ("__main__.py", include_str!("../python/opwright_prepared/__main__.py")),
    ("cache.py", include_str!("../python/opwright_prepared/cache.py")),
    ("forks.py", include_str!("../python/opwright_prepared/forks.py")),
    ("hooks.py", include_str!("../python/opwright_prepared/hooks.py")),
    ("libraries.py", include_str!("../python/opwright_prepared/libraries.py")),
    ("modules.py", include_str!("../python/opwright_prepared/modules.py")),
    ("program.py", include_str!("../python/opwright_prepared/program.py")),
    ("runs.py", include_str!("../python/opwright_prepared/runs.py")),
];

pub(crate) struct Workspace {
    folder: TempDir,
    /// Held for as long as the process lives.
    _lock: File,
}

impl Workspace {
    pub fn create() -> io::Result<Self> {
        let temporary = std::path::absolute(env::temp_dir())?;
        remove_abandoned(&temporary);
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(temporary)?;
        // It gets its name only once it is locked, or another process could take it for abandoned.
        let lock = tempfile::NamedTempFile::new_in(folder.path())?;
        lock.as_file().lock()?;
        let workspace = Self { _lock: lock.persist(folder.path().join(LOCK))?, folder };
        workspace.write("callbacks/opwright.py", include_str!("../python/callback.py"))?;
        workspace.write(&format!("{PLUGINS}/plugin_utils/channel.py"), include_str!("../python/channel.py"))?;
        for module in MODULES {
            workspace.write(&format!("{PLUGINS}/action/{module}.py"), include_str!("../python/action.py"))?;
        }
        for (name, source) in PREPARED {
            workspace.write(&format!("prepared/opwright_prepared/{name}"), source)?;
        }
        Ok(workspace)
    }

    pub fn callbacks(&self) -> PathBuf {
        self.folder.path().join("callbacks")
    }

    pub fn collections(&self) -> PathBuf {
        self.folder.path().join("collections")
    }

    /// Holds the prepared process's package and its cache.
    pub fn prepared(&self) -> PathBuf {
        self.folder.path().join("prepared")
    }

    pub fn scratch(&self) -> io::Result<TempDir> {
        tempfile::Builder::new().prefix("").tempdir_in(self.folder.path())
    }

    /// Adds a run's output to the resource's, of which the latest `most` stay, and returns its file.
    pub fn keep_output(&self, owner: &Owner, output: &str, most: usize) -> io::Result<PathBuf> {
        let folder = self.artifacts(&owner.uid);
        fs::create_dir_all(&folder)?;
        let mut numbers: Vec<u64> =
            fs::read_dir(&folder)?.flatten().filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        let next = numbers.last().map_or(1, |last| last + 1).to_string();
        for old in &numbers[..(numbers.len() + 1).saturating_sub(most.max(1))] {
            fs::remove_file(folder.join(old.to_string()))?;
        }
        fs::write(folder.join(&next), output)?;
        fs::remove_file(folder.join("latest")).ok();
        symlink(&next, folder.join("latest"))?;
        Ok(folder.join(next))
    }

    pub fn forget(&self, uid: &str) {
        fs::remove_dir_all(self.artifacts(uid)).ok();
    }

    /// The workspace is shared by tasks that the process does not wait for, so nothing drops it.
    pub fn remove(&self) {
        fs::remove_dir_all(self.folder.path()).ok();
    }

    fn artifacts(&self, uid: &str) -> PathBuf {
        self.folder.path().join("artifacts").join(format!("uid-{}", uid.replace('/', "-")))
    }

    fn write(&self, path: &str, content: &str) -> io::Result<()> {
        let file = self.folder.path().join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, content)
    }
}

/// A pod's `/tmp` outlives a container that was killed.
fn remove_abandoned(temporary: &Path) {
    for entry in fs::read_dir(temporary).into_iter().flatten().flatten() {
        let is_free = || File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_free() {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
