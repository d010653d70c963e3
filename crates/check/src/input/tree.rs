//! Puts what a folder's Kustomize tree builds in the place of the files that it is built from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use opwright_project::Document;
use opwright_project::kustomize::{self, Failure, Options, Purpose};

use super::{Unit, files_in, read_text};
use crate::crd::Crd;
use crate::{Finding, Place, Report, Rule};

/// In `config`, these have no effect unless the tree lists them.
const INSTALLED_KINDS: [&str; 5] = ["Deployment", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

impl Unit {
    /// If the tree does not build, that is a finding, and the files stay as they are written.
    pub(super) fn build_tree(&mut self, options: &Options, report: &mut Report) {
        let options = Options { purpose: Purpose::Check, ..options.clone() };
        let built = kustomize::load(&self.root, &options).tree;
        self.has_broken_tree = built.as_ref().is_err_and(|failure| missing_step(&self.root, failure).is_none());
        let Ok(Some(tree)) = built.map_err(|failure| report.add(finding(&self.root, &failure))) else { return };
        report.findings.extend(tree.failures.iter().map(|failure| finding(&self.root, failure)));

        let mut was_read: HashMap<PathBuf, bool> = HashMap::new();
        let mut is_source = |file: &Path| *was_read.entry(file.to_owned()).or_insert_with(|| tree.has_read(file));
        let mut written = std::mem::take(&mut self.documents);
        // The objects of a folder that failed to build are checked as they are written.
        let is_built = |document: &Document| tree.objects.iter().chain(&tree.samples).any(|it| is_from(it, document));
        written.retain(|document| {
            !is_source(&document.file) || !tree.failures.is_empty() && !self.is_patch(document) && !is_built(document)
        });
        self.strays.retain(|document| !is_source(&document.file));
        if tree.manager().is_some() {
            let config = self.root.join("config");
            let is_unlisted = |it: &mut Document| it.file.starts_with(&config) && INSTALLED_KINDS.contains(&it.kind());
            self.strays.extend(written.extract_if(.., is_unlisted));
            self.patch_values.clear();
        }
        let is_new = |sample: &&Document| tree.objects.iter().all(|known| known.object != sample.object);
        let built = tree.objects.iter().chain(tree.samples.iter().filter(is_new));
        self.documents = built.cloned().chain(written).collect();
        self.tree = Some(tree);
    }

    /// A finding if the operator is installed by a tree that leaves this CRD out.
    pub fn unlisted(&self, crd: Crd) -> Option<Finding> {
        let tree = self.tree.as_ref().filter(|tree| tree.manager().is_some())?;
        let is_listed = tree.objects.iter().any(|built| built.is_crd() && built.name() == crd.name());
        (!is_listed).then(|| {
            let message = format!("the operator watches {}, but {} does not build its CRD", crd.kind(), tree.name);
            let help = "list its file in a kustomization, such as config/crd/kustomization.yaml";
            Rule::WatchWithoutCrd.warning(crd.place(), message, help)
        })
    }
}

fn is_from(built: &Document, written: &Document) -> bool {
    built.node == written.node
}

fn finding(root: &Path, failure: &Failure) -> Finding {
    let (error, location) = (&failure.error, &failure.error.location);
    let source = read_text(Path::new(&*location.file), &mut Report::default()).unwrap_or_default();
    let place = Place::of_line(&location.file, &source, location.line);
    let field = if location.field.is_empty() { String::new() } else { format!("{}: ", location.field) };
    let cause = format!("{field}{}", error.message);
    match missing_step(root, failure) {
        Some(step) => Rule::Incomplete.warning(
            place,
            format!("the kustomization was not built: {cause}"),
            format!("{step}; until then its files are checked as they are written"),
        ),
        None => Rule::Unreadable.error(
            place,
            format!("the kustomization does not build: {cause}"),
            "until it does, its files are checked as they are written",
        ),
    }
}

/// What to do first, if the tree fails here but may build as its authors build it.
fn missing_step(root: &Path, Failure { error, needs_network }: &Failure) -> Option<String> {
    if *needs_network {
        return Some("pass --remote-bases".to_owned());
    }
    let text_of = |file: &Path| read_text(file, &mut Report::default()).unwrap_or_default();
    // A project's own files must not lift the restriction, so they only change the advice.
    if error.message.contains("load restrictor") {
        let is_lifted = files_in(root).iter().any(|file| text_of(file).contains("LoadRestrictionsNone"));
        return is_lifted.then(|| "pass --load-restrictor LoadRestrictionsNone, as the project does".to_owned());
    }
    let is_wanted = |file: &&Path| {
        let folder = file.parent().unwrap_or(Path::new(""));
        let is_there = error.message.contains(&*folder.to_string_lossy())
            || Path::new(&*error.location.file).parent().is_some_and(|own| own.ends_with(folder));
        let is_named = error.message.split([' ', '/']).any(|word| file.file_name().is_some_and(|name| name == word));
        file.extension().is_some() && is_named && is_there && !root.join(file).exists()
    };
    let ignored = text_of(&root.join(".gitignore"));
    let generated = ignored.lines().map(|line| Path::new(line.trim().trim_start_matches('/'))).find(is_wanted)?;
    Some(format!("generate {}, which Git ignores", generated.display()))
}
