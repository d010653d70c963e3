//! Finds the units in a folder.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opwright_project::Document;

use super::names::{self, is_manifest, name_of};
use super::{Layout, Unit, WATCHES_FILE, read_text};
use crate::go::Code;
use crate::{Place, Report, Rule};

const MAX_DEPTH: usize = 24;
/// The folders of a project whose objects are shipped, the source of truth first.
const SHIPPED: [&str; 6] = ["config", "deploy", "crds", "samples", "manifests", "bundle"];
/// The folders of a project whose YAML is not manifests.
const CONTENT: [&str; 4] = ["helm-charts", "roles", "playbooks", "collections"];

#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Listing {
    /// Without tests and other people's code, and in a program's source without its earlier releases.
    fn current(mut self, is_in_source: bool) -> Self {
        let holds_test = |folder: &Path| files_in(folder).iter().any(|file| names::is_test_step(file));
        self.folders.retain(|folder| !names::is_skipped(folder, is_in_source) && !holds_test(folder));
        self.files.retain(|file| !names::is_test_step(file));
        for entries in [&mut self.files, &mut self.folders].into_iter().filter(|_| is_in_source) {
            let past: HashSet<_> = names::past_releases(entries).into_iter().cloned().collect();
            entries.retain(|entry| !past.contains(entry));
        }
        self
    }
}

/// What the folders above say of one that is searched.
#[derive(Clone, Default)]
struct Context {
    depth: usize,
    is_in_source: bool,
    code: Option<Arc<Code>>,
}

impl Context {
    fn within(&self, folder: &Path) -> Self {
        Self {
            depth: self.depth + 1,
            is_in_source: self.is_in_source || names::is_top_of_source(folder),
            // A module below another is a part of the same project.
            code: self.code.clone().or_else(|| Code::at(folder)),
        }
    }

    fn unit(&self, root: &Path) -> Unit {
        Unit { root: root.to_owned(), is_folder: true, code: self.code.clone(), ..Unit::default() }
    }
}

/// Hidden entries are left out, and links to folders are not followed.
fn list(folder: &Path, report: &mut Report) -> Listing {
    let mut listing = Listing::default();
    let entries = fs::read_dir(folder.join(".")).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.unwrap_or_else(|error| {
        let message = format!("cannot read this folder: {error}");
        report.add(Rule::Unreadable.error(Place::whole(folder.display()), message, "make it readable"));
        Vec::new()
    });
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = folder.join(entry.file_name());
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => listing.folders.push(path),
            Ok(kind) if kind.is_file() || kind.is_symlink() && !path.is_dir() => listing.files.push(path),
            _ => {}
        }
    }
    listing.files.sort();
    listing.folders.sort();
    listing
}

/// Every file under a folder that exists.
pub(crate) fn files_under(folder: &Path, report: &mut Report) -> Vec<PathBuf> {
    files_listed_by(folder, |folder| list(folder, report))
}

/// The files of a program's source, without its tests and other people's code.
pub(crate) fn source_files(root: &Path) -> Vec<PathBuf> {
    files_listed_by(&root.join("."), |folder| list(folder, &mut Report::default()).current(true))
}

fn files_listed_by(folder: &Path, mut list: impl FnMut(&Path) -> Listing) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), Vec::from_iter(folder.is_dir().then(|| folder.to_owned())));
    while let Some(folder) = pending.pop() {
        let listing = list(&folder);
        files.extend(listing.files);
        pending.extend(listing.folders.into_iter().rev());
    }
    files
}

/// The files directly in a folder, if it exists.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    list(folder, &mut Report::default()).files
}

/// `watches.yaml`, or else the first file with a name like it that names what to run.
fn watches_file(folder: &Path, listing: &Listing) -> Option<PathBuf> {
    let names_content = |file: &&PathBuf| {
        let text = read_text(file, &mut Report::default()).unwrap_or_default();
        !text.contains("apiVersion:") && ["chart:", "role:", "playbook:"].iter().any(|key| text.contains(key))
    };
    let mut alike = listing.files.iter().filter(|file| name_of(file).starts_with("watches") && is_manifest(file));
    Some(folder.join(WATCHES_FILE)).filter(|file| file.is_file()).or_else(|| alike.find(names_content).cloned())
}

fn may_be_read(file: &Path) -> bool {
    is_manifest(file) || names::is_template(file)
}

pub(super) fn units(root: &Path, report: &mut Report) -> Vec<Unit> {
    let mut units = Vec::new();
    let rest = gather(root, &Context::default(), &mut units, report);
    // A chart beside a project is most likely that project's, and is explored with it.
    if units.iter().any(|unit| unit.layout == Layout::Project) {
        units.retain(|unit| unit.layout != Layout::Chart);
    }
    units.extend((!rest.documents.is_empty()).then_some(rest));
    units
}

/// Adds the units below a folder, and returns what belongs to none of them.
fn gather(root: &Path, outer: &Context, units: &mut Vec<Unit>, report: &mut Report) -> Unit {
    let context = outer.within(root);
    let mut rest = context.unit(root);
    search(root, &context, &mut rest, units, report);
    if context.is_in_source {
        rest.set_aside();
    }
    rest
}

fn search(folder: &Path, context: &Context, rest: &mut Unit, units: &mut Vec<Unit>, report: &mut Report) {
    let listing = list(folder, report);
    if let Some(watches_file) = watches_file(folder, &listing) {
        return units.push(Unit { watches_file, ..project(folder, &listing, report) });
    }
    if folder.join("Chart.yaml").is_file() {
        return units.push(Unit { code: context.code.clone(), ..Unit::chart(folder) });
    }
    if context.depth > MAX_DEPTH {
        let message = format!("folders nest more than {MAX_DEPTH} deep, so this one was not read");
        return report.add(Rule::Incomplete.warning(Place::whole(folder.display()), message, "check it on its own"));
    }
    // An operator in another language has a Dockerfile and roles of its own.
    if folder != rest.root && folder.join("config/manager").is_dir() {
        let own = gather(folder, context, units, report);
        return units.push(own);
    }
    let Listing { files, folders } = listing.current(context.is_in_source);
    // The base that kustomize completes into a bundle's file is not a bundle.
    let is_bundle = name_of(folder) != "bases"
        && files.iter().any(|file| name_of(file).contains("clusterserviceversion") && is_manifest(file));
    let mut bundle = context.unit(folder);
    let unit = if is_bundle { &mut bundle } else { &mut *rest };
    // Whatever its name, a file in a role's `templates` is one.
    let is_templates = |folder: &Path| name_of(folder) == "templates" && folder.with_file_name("tasks").is_dir();
    let is_in_role = folder.ancestors().take(context.depth).any(is_templates);
    for file in files.iter().filter(|file| may_be_read(file)) {
        unit.templates.extend(is_in_role.then(|| file.clone()));
        unit.add_if_manifest(file, report);
    }
    units.extend(is_bundle.then_some(bundle));
    folders.iter().for_each(|inner| search(inner, &context.within(inner), rest, units, report));
}

impl Unit {
    /// Leaves among the documents only what a program's source ships, and the samples among its examples.
    fn set_aside(&mut self) {
        let root = self.root.clone();
        let is_under = |document: &Document, is_such: fn(&str) -> bool| {
            names::below(&root, document.file.parent().unwrap_or(&root)).any(is_such)
        };
        let (aside, shipped): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.documents).into_iter().partition(|document| is_under(document, names::is_aside));
        // Some projects keep what they ship among their examples.
        let ships_operator = shipped.iter().any(deploys_operator);
        let ships_crds = shipped.iter().any(Document::is_crd);
        let is_kept = |document: &Document| match document.is_crd() {
            _ if is_under(document, names::is_for_tools) && ships_operator => false,
            true => !ships_crds,
            false => !ships_operator || !opwright_manifest::built_in_kinds().any(|known| known.kind == document.kind()),
        };
        let (kept, strays): (Vec<_>, Vec<_>) = aside.into_iter().partition(is_kept);
        (self.documents, self.strays) = (shipped.into_iter().chain(kept).collect(), strays);
    }
}

fn project(root: &Path, listing: &Listing, report: &mut Report) -> Unit {
    let context = Context::default().within(root);
    let mut unit = Unit { layout: Layout::Project, ..context.unit(root) };
    let mut strays = Unit::default();
    for folder in SHIPPED {
        for file in manifests_in(&root.join(folder), true, report) {
            match is_past_release(&file) {
                true => strays.add_file(&file, report),
                false => unit.add_file(&file, report),
            }
        }
    }
    // Elsewhere, a file need not be a manifest at all.
    listing.files.iter().filter(|file| may_be_read(file)).for_each(|file| unit.add_if_manifest(file, report));
    let is_other =
        |folder: &&PathBuf| ![&SHIPPED[..], &CONTENT].concat().contains(&name_of(folder)) && !names::is_foreign(folder);
    for folder in listing.folders.iter().filter(is_other) {
        let (mut other, mut told) = (Unit::default(), Report::default());
        manifests_in(folder, false, &mut told).iter().for_each(|file| other.add_if_manifest(file, &mut told));
        // A project may keep what it ships in a folder of any name.
        let is_shipped = !names::is_aside(name_of(folder))
            && !names::is_skipped(folder, true)
            && unit.of_kind("Deployment").next().is_none()
            && other.documents.iter().any(deploys_operator);
        report.findings.extend(told.findings.into_iter().filter(|_| is_shipped));
        let home = if is_shipped { &mut unit } else { &mut strays };
        home.documents.extend(other.documents);
        home.templates.extend(other.templates);
        home.patch_files.extend(other.patch_files);
        home.patch_values.extend(other.patch_values);
    }
    unit.strays = strays.documents;
    unit
}

fn deploys_operator(document: &Document) -> bool {
    document.kind() == "Deployment"
        && ["operator", "controller", "manager"].iter().any(|word| document.name().contains(word))
}

/// Older projects keep the bundle of every release.
fn is_past_release(file: &Path) -> bool {
    file.ancestors().take(5).any(|folder| name_of(folder) == "olm-catalog")
}

fn manifests_in(folder: &Path, is_shipped: bool, report: &mut Report) -> Vec<PathBuf> {
    let mut files = files_listed_by(folder, |folder| match list(folder, report) {
        listing if is_shipped => listing.current(true),
        listing => listing,
    });
    let charts = files.iter().filter(|file| name_of(file) == "Chart.yaml").filter_map(|file| file.parent());
    let templates: Vec<_> = charts.map(|chart| chart.join("templates")).collect();
    files.retain(|file| may_be_read(file) && !templates.iter().any(|templates| file.starts_with(templates)));
    files
}
