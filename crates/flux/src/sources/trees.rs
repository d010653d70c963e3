//! Unpacked artifacts, shared by the Kustomizations that a new revision wakes together.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use opwright_cluster::lock;
use opwright_source::Tree;
use tokio::sync::OnceCell;

use super::{Artifact, Sources};

/// Long enough for the next in the queue, or for one that waited for a dependency.
const KEPT_FOR: Duration = Duration::from_secs(20);

/// By the artifact's digest.
#[derive(Default)]
pub(super) struct Trees(Mutex<HashMap<String, Weak<OnceCell<Arc<Tree>>>>>);

impl Sources {
    /// The files of a GitRepository's or OCIRepository's artifact.
    pub async fn tree(&self, artifact: &Arc<Artifact>) -> Result<Arc<Tree>, String> {
        let unpack = async || {
            let (artifact, scratch) = (artifact.clone(), self.scratch());
            let unpack = move || Tree::unpack(artifact.blob.open()?, &scratch);
            let tree = tokio::task::spawn_blocking(unpack).await.map_err(|error| error.to_string())?;
            tree.map(Arc::new).map_err(|error| error.to_string())
        };
        self.trees.cell_of(&artifact.digest).get_or_try_init(unpack).await.cloned()
    }

    /// A folder for temporary files.
    pub fn scratch(&self) -> std::path::PathBuf {
        self.storage.folder.clone()
    }
}

impl Trees {
    fn cell_of(&self, digest: &str) -> Arc<OnceCell<Arc<Tree>>> {
        let mut cells = lock(&self.0);
        if let Some(cell) = cells.get(digest).and_then(Weak::upgrade) {
            return cell;
        }
        let cell = Arc::default();
        cells.retain(|_, cell| cell.strong_count() > 0);
        cells.insert(digest.to_owned(), Arc::downgrade(&cell));
        let held = Arc::clone(&cell);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            drop(held);
        });
        cell
    }
}
