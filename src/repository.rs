//! What `render`, `diff` and `dev` share when they are given a cluster's folder in a Flux repository.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use opwright_flux::{FLUX_SYSTEM, Outcome, Trouble, WorkingTree};
use opwright_kustomize::FILE_NAMES;
use opwright_manifest::{ObjectId, built_in_kinds, text};
use opwright_source::{checkout_of, remotes_of, working_files};
use serde_json::Value as Json;

use crate::output;
use crate::source_file::read_objects;

#[derive(clap::Args)]
#[command(next_help_heading = "For a cluster's folder in a Flux repository")]
pub struct WorkingTreeArgs {
    /// The folder that paths start from [default: the top of the Git checkout, or else .]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Another GitRepository or OCIRepository that the working tree stands in for; may be repeated
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    own_source: Vec<String>,
    /// A file of objects that the cluster has and the repository lacks, such as Secrets; may be repeated
    #[arg(long, value_name = "FILE")]
    with: Vec<PathBuf>,
    /// Fetch nothing, and leave out what would need that
    #[arg(long)]
    offline: bool,
}

impl WorkingTreeArgs {
    /// The working tree around a cluster's folder, and the folder's path in it.
    pub fn locate(&self, folder: &Path, decrypts: bool) -> Result<(WorkingTree, String)> {
        let real = |path: &Path| path.canonicalize().with_context(|| format!("cannot read {}", path.display()));
        let place = real(folder)?;
        let root = real(self.root.as_deref().or(checkout_of(&place)).unwrap_or(Path::new(".")))?;
        let Ok(inside) = place.strip_prefix(&root) else {
            bail!("{} is not in {}; name the top of its repository with --root", folder.display(), root.display());
        };
        let qualified = |name: &String| if name.contains('/') { name.clone() } else { format!("{FLUX_SYSTEM}/{name}") };
        let tree = WorkingTree {
            remotes: remotes_of(&root)?.iter().map(|url| WorkingTree::address_of(url)).collect(),
            own_sources: self.own_source.iter().map(qualified).collect(),
            is_offline: self.offline,
            age_keys: age_keys(decrypts)?,
            decrypts,
            root,
        };
        Ok((tree, inside.to_string_lossy().into_owned()))
    }

    /// The objects of `--with`.
    pub fn given(&self) -> Result<Vec<Json>> {
        let objects = self.with.iter().map(|file| read_objects(file)).collect::<Result<Vec<_>>>()?.concat();
        objects.into_iter().map(as_given).collect::<Result<_>>().context("--with")
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.with
    }

    /// For a call that names no cluster's folder.
    pub fn refuse(&self, decrypts: bool) -> Result<()> {
        match self.root.is_some() || !self.own_source.is_empty() || !self.with.is_empty() || self.offline || decrypts {
            true => Err(crate::cli::wrong_call(
                "--root, --own-source, --with, --offline and --decrypt are for a cluster's folder in a Flux repository",
            )),
            false => Ok(()),
        }
    }
}

/// An object that the user adds to a repository. One of Kubernetes' own that lacks its namespace is in Flux's.
pub fn as_given(mut object: Json) -> Result<Json> {
    let id = ObjectId::of(&object);
    ensure!(!id.kind.is_empty() && !id.name.is_empty(), "each object needs a kind and a metadata.name");
    ensure!(text(&object["sops"]["mac"]).is_empty(), "{id} is encrypted; give it as `sops -d` prints it");
    if id.namespace.is_empty() && built_in_kinds().any(|kind| kind.namespaced && id.is(kind.group, kind.kind)) {
        object["metadata"]["namespace"] = FLUX_SYSTEM.into();
    }
    Ok(object)
}

/// Whether it is no operator's project, and has a kustomization or some object of Flux's.
pub fn is_cluster_folder(folder: &Path) -> bool {
    let names_flux = |file: &String| {
        (file.ends_with(".yaml") || file.ends_with(".yml"))
            && fs::read(folder.join(file)).is_ok_and(|it| String::from_utf8_lossy(&it).contains(".toolkit.fluxcd.io/"))
    };
    let has = |name: &&str| folder.join(name).exists();
    folder.is_dir()
        && !["watches.yaml", "PROJECT"].iter().any(has)
        // A folder that cannot be listed gets its error from whoever builds it.
        && (FILE_NAMES.iter().any(has) || working_files(folder).ok().is_none_or(|files| files.iter().any(names_flux)))
}

/// Reads the value of `run --working-tree`. The keys come from the environment, as arguments are there for all to see.
pub fn parse_working_tree(json: &str) -> Result<WorkingTree, String> {
    let tree: WorkingTree = serde_json::from_str(json).map_err(|error| error.to_string())?;
    Ok(WorkingTree { age_keys: age_keys(tree.decrypts).map_err(|error| output::causes(&error))?, ..tree })
}

/// From the variables that SOPS reads.
fn age_keys(decrypts: bool) -> Result<Vec<u8>> {
    let variable = |name| env::var_os(name).filter(|value| decrypts && !value.is_empty());
    let read = |file| fs::read(&file).with_context(|| format!("cannot read SOPS_AGE_KEY_FILE, {file:?}"));
    let of_file = variable("SOPS_AGE_KEY_FILE").map(read).transpose()?.unwrap_or_default();
    Ok([of_file, variable("SOPS_AGE_KEY").unwrap_or_default().into_encoded_bytes()].join(&b'\n'))
}

/// Tells why an outcome has no result. Says whether that is a failure.
pub fn tell_trouble<T>(Outcome { owner, result }: &Outcome<T>) -> bool {
    match result {
        Ok(_) => {}
        Err(Trouble::Offline(cause)) => output::warn(format!("{owner} is left out: {cause}")),
        Err(Trouble::Failed(cause)) => output::tell(format!("error: {owner}: {cause}")),
    }
    matches!(result, Err(Trouble::Failed(_)))
}
