//! GitRepository: a commit's files, as an archive.

use std::collections::HashSet;
use std::sync::Arc;

use opwright_cluster::Name;
use opwright_source::git::{Repository, Selector};
use opwright_source::{Access, Tree};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::credentials::access_for;
use super::github::{APP_ID, AppLogin, misconfigured};
use super::spec::{Common, Failure, Fetched, INCLUDE_UNAVAILABLE, Named, STORAGE_FAILED, Spec};
use super::work::{Work, digest_of_inputs};
use super::{Artifact, SourceKind, SourceRef, Sources};

const INCLUDED: &str = "includedArtifacts";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct GitRepository {
    url: String,
    provider: String,
    r#ref: Reference,
    secret_ref: Option<Named>,
    proxy_secret_ref: Option<Named>,
    ignore: Option<String>,
    recurse_submodules: bool,
    include: Vec<Include>,
    sparse_checkout: Vec<String>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    commit: String,
    name: String,
    semver: String,
    tag: String,
    branch: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Include {
    repository: Named,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    from_path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    to_path: String,
}

impl Reference {
    /// Flux's manual puts `semver` before `tag`, but its program does not.
    fn selector(&self) -> Selector {
        let given = |field: &String| Some(field.clone()).filter(|value| !value.is_empty());
        let label = given(&self.name).unwrap_or_else(|| self.branch.clone());
        (given(&self.commit).map(|id| Selector::Commit { id, label }))
            .or(given(&self.name).map(Selector::Name))
            .or(given(&self.tag).map(Selector::Tag))
            .or(given(&self.semver).map(Selector::Range))
            .unwrap_or(Selector::Branch(given(&self.branch).unwrap_or("master".into())))
    }
}

impl Spec for GitRepository {
    const KIND: SourceKind = SourceKind::GitRepository;

    fn common(&self) -> &Common {
        &self.common
    }

    fn inputs(&self, namespace: &str) -> Vec<SourceRef> {
        let names = self.include.iter().map(|include| Name::new(namespace, &include.repository.name));
        names.map(|name| SourceRef { kind: Self::KIND, name }).collect()
    }

    fn check(&self, sources: &Sources, name: &Name) -> Result<(), Failure> {
        match self.provider.as_str() {
            "github" if self.secret_ref.is_none() => {
                return Err(
                    misconfigured("spec.provider: github needs a secretRef with a GitHub App's keys").stalling()
                );
            }
            "" | "generic" | "github" => {}
            other => return Err(Failure::unsupported(&format!("spec.provider: {other}"))),
        }
        let (mut paths, mut seen) = (vec![vec![name.name.clone()]], HashSet::new());
        while let Some(path) = paths.pop() {
            let subject = path.last().and_then(|last| {
                sources.subject(&SourceRef { kind: Self::KIND, name: Name::new(&name.namespace, last) })
            });
            for include in subject.and_then(|subject| subject.spec::<Self>().ok()).unwrap_or_default().include {
                let (next, longer) =
                    (&include.repository.name, [&path[..], std::slice::from_ref(&include.repository.name)].concat());
                if *next == name.name {
                    let message = format!("the includes form a cycle: {}", longer.join(" -> "));
                    return Err(Failure::new(INCLUDE_UNAVAILABLE, "IncludeCycle", message).stalling());
                }
                paths.extend(seen.insert(next.clone()).then_some(longer));
            }
        }
        Ok(())
    }

    fn followed_url(&self) -> Option<&str> {
        let follows = match self.r#ref.selector() {
            Selector::Name(name) => name.starts_with("refs/heads/"),
            selector => matches!(selector, Selector::Branch(_)),
        };
        follows.then_some(&self.url)
    }

    fn shape(&self, tree: Tree, work: &Work) -> Result<Tree, Failure> {
        self.shape_with(tree, &self.included(work)?, work)
    }

    fn fetch(&self, work: &Work) -> Result<Fetched, Failure> {
        let (mut access, app) = self.access(work)?;
        // A commit that is stored needs no token.
        let is_stored = !self.r#ref.commit.is_empty() && self.include.is_empty() && work.current.is_some();
        let Some(app) = app.filter(|_| !is_stored) else { return self.fetch_with(&access, work) };
        access.login = Some(app.login(&access)?);
        let fetched = self.fetch_with(&access, work);
        if fetched.as_ref().is_err_and(|failure| failure.reason == "AuthenticationFailed") {
            app.forget();
        }
        fetched
    }
}

impl GitRepository {
    fn fetch_with(&self, access: &Access, work: &Work) -> Result<Fetched, Failure> {
        let failed = Failure::of_fetch("GitOperationFailed");
        let inputs = self.inputs(&work.namespace);
        let included = self.included(work)?;
        let selector = match work.pinned.as_ref().and_then(|revision| revision.rsplit_once("sha1:")) {
            Some((label, id)) => Selector::Commit { id: id.into(), label: label.trim_end_matches('@').into() },
            None => self.r#ref.selector(),
        };
        let mut repository = Repository::new(&self.url, access).map_err(&failed)?;
        let candidates = repository.resolve(&selector).map_err(&failed)?;
        let newest = || repository.newest(&candidates, &work.sources.storage.folder);
        let commit = work.once(("newest", &self.url, access.digest(), &candidates), newest).map_err(&failed)?;

        let digests: Vec<_> = included.iter().map(|artifact| (&artifact.digest, &artifact.links)).collect();
        let shape = (&self.ignore, self.recurse_submodules, &self.sparse_checkout, &self.include, &digests);
        let origin = digest_of_inputs((&commit.id, &digests));
        let packed = match work.stored(&origin) {
            Some(stored) => (stored.artifact.blob.clone(), stored.artifact.links.clone()),
            None => work.once(("commit", &self.url, access.digest(), &commit.id, shape), || {
                let tree = repository
                    .check_out(&commit, self.recurse_submodules, &work.sources.storage.folder)
                    .map_err(&failed)?;
                let tree = self.shape_with(tree, &included, work)?;
                work.sources.storage.keep_tree(tree).map_err(Failure::of_archiving)
            })?,
        };

        let before = work.current.as_ref().map_or(&Json::Null, |current| current.observed(INCLUDED));
        let described = inputs.iter().zip(&included).enumerate();
        let described =
            described.map(|(index, (input, artifact))| work.sources.describe(input, artifact, &before[index]));
        let unless_empty = |list: Json| if list == json!([]) { Json::Null } else { list };
        let observed = vec![
            ("observedIgnore", json!(self.ignore)),
            ("observedRecurseSubmodules", json!(self.recurse_submodules.then_some(true))),
            ("observedSparseCheckout", unless_empty(json!(self.sparse_checkout))),
            ("observedInclude", unless_empty(json!(self.include))),
            (INCLUDED, unless_empty(described.collect())),
        ];
        let artifact = Artifact::with_links(commit.revision(), &format!("{}.tar.gz", commit.id), packed);
        Ok(Fetched::new(artifact, origin, observed))
    }

    fn access(&self, work: &Work) -> Result<(Access, Option<AppLogin>), Failure> {
        let mut access = access_for(self.common.timeout()?);
        access.proxy = work.proxy(self.proxy_secret_ref.as_ref())?;
        let Some(secret) = work.secret(self.secret_ref.as_ref())? else { return Ok((access, None)) };
        secret.add_tls_to(&mut access)?;
        if self.url.starts_with("ssh:") {
            access.ssh = Some(secret.ssh_key()?);
        } else if self.provider == "github" {
            return AppLogin::new(&secret, &access, work).map(|app| (access, Some(app)));
        } else if secret.line(APP_ID).is_some() {
            return Err(misconfigured("the Secret has a GitHub App's keys, but spec.provider is not github"));
        } else {
            access.login = secret.git_login(&self.url)?;
        }
        Ok((access, None))
    }

    fn included(&self, work: &Work) -> Result<Vec<Arc<Artifact>>, Failure> {
        let artifact_of = |input: &SourceRef| {
            let reason = if work.sources.subject(input).is_some() { "NoArtifact" } else { "NotFound" };
            work.artifact_of(input).map_err(|cause| Failure::new(INCLUDE_UNAVAILABLE, reason, cause))
        };
        self.inputs(&work.namespace).iter().map(artifact_of).collect()
    }

    fn shape_with(&self, mut tree: Tree, included: &[Arc<Artifact>], work: &Work) -> Result<Tree, Failure> {
        if !self.sparse_checkout.is_empty() {
            let failed = Failure::of_fetch("GitOperationFailed");
            tree.keep_only(&self.sparse_checkout).map_err(|error| failed(error.about("spec.sparseCheckout")))?;
        }
        for (Include { repository, from_path, to_path }, artifact) in self.include.iter().zip(included) {
            let to_path = if to_path.is_empty() { &repository.name } else { to_path };
            let other = artifact.unpack(&work.sources.storage.folder);
            other.and_then(|other| tree.graft(&other, from_path, to_path)).map_err(|error| {
                Failure::new(STORAGE_FAILED, "CopyFailure", format_args!("cannot include {}: {error}", repository.name))
            })?;
        }
        tree.ignore(self.ignore.as_deref().unwrap_or_default()).map_err(Failure::of_archiving)?;
        Ok(tree)
    }
}
