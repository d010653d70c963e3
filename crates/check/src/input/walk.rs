//! Finds the units in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Layout, Unit, WATCHES_FILE};
use crate::{Place, Report, Rule};

const MAX_DEPTH: usize = 24;
/// Other people's code, and what only tests use.
const SKIPPED: [&str; 5] = ["vendor", "node_modules", "target", "testdata", "molecule"];
/// The folders of a project whose objects are shipped, the source of truth first.
const SHIPPED: [&str; 6] = ["config", "deploy", "crds", "samples", "manifests", "bundle"];
/// The folders of a project whose YAML is not manifests.
const CONTENT: [&str; 4] = ["helm-charts", "roles", "playbooks", "collections"];

#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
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
    let (mut files, mut pending) = (Vec::new(), Vec::from_iter(folder.is_dir().then(|| folder.to_owned())));
    while let Some(folder) = pending.pop() {
        let listing = list(&folder, report);
        files.extend(listing.files);
        pending.extend(listing.folders.into_iter().rev());
    }
    files
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_manifest(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub(super) fn units(root: &Path, report: &mut Report) -> Vec<Unit> {
    let (mut units, mut rest) = (Vec::new(), Unit { root: root.to_owned(), is_folder: true, ..Unit::default() });
    search(root, 0, &mut rest, &mut units, report);
    // A chart beside a project is most likely that project's, and is explored with it.
    if units.iter().any(|unit| unit.layout == Layout::Project) {
        units.retain(|unit| unit.layout != Layout::Chart);
    }
    units.extend((!rest.documents.is_empty()).then_some(rest));
    units
}

fn search(folder: &Path, depth: usize, rest: &mut Unit, units: &mut Vec<Unit>, report: &mut Report) {
    if folder.join(WATCHES_FILE).is_file() {
        return units.push(project(folder, report));
    }
    if folder.join("Chart.yaml").is_file() {
        return units.push(Unit::chart(folder));
    }
    if depth > MAX_DEPTH {
        let message = format!("folders nest more than {MAX_DEPTH} deep, so this one was not read");
        return report.add(Rule::Incomplete.warning(Place::whole(folder.display()), message, "check it on its own"));
    }
    let listing = list(folder, report);
    // The base that kustomize completes into a bundle's file is not a bundle.
    let is_bundle = name_of(folder) != "bases"
        && listing.files.iter().any(|file| name_of(file).contains("clusterserviceversion") && is_manifest(file));
    let mut bundle = Unit { root: folder.to_owned(), is_folder: true, ..Unit::default() };
    let unit = if is_bundle { &mut bundle } else { &mut *rest };
    listing.files.iter().filter(|file| is_manifest(file)).for_each(|file| unit.add_file(file, report));
    units.extend(is_bundle.then_some(bundle));
    for inner in listing.folders.iter().filter(|inner| !SKIPPED.contains(&name_of(inner))) {
        search(inner, depth + 1, rest, units, report);
    }
}

fn project(root: &Path, report: &mut Report) -> Unit {
    let mut unit = Unit { root: root.to_owned(), is_folder: true, layout: Layout::Project, ..Unit::default() };
    let (listing, mut strays) = (list(root, report), Unit::default());
    for folder in SHIPPED {
        let mut files = manifests_in(&root.join(folder), report);
        files.sort_by_key(|file| is_past_release(file));
        for file in files {
            if is_past_release(&file) { strays.add_file(&file, report) } else { unit.add_file(&file, report) }
        }
    }
    // Elsewhere, a file need not be a manifest at all.
    let mut unheard = Report::default();
    listing.files.iter().filter(|file| is_manifest(file)).for_each(|file| unit.add_file(file, &mut unheard));
    let is_other = |folder: &&PathBuf| ![&SKIPPED[..], &SHIPPED, &CONTENT].concat().contains(&name_of(folder));
    for folder in listing.folders.iter().filter(is_other) {
        manifests_in(folder, &mut unheard).iter().for_each(|file| strays.add_file(file, &mut unheard));
    }
    unit.strays = strays.documents;
    unit
}

/// Older projects keep the bundle of every release.
fn is_past_release(file: &Path) -> bool {
    file.ancestors().take(5).any(|folder| name_of(folder) == "olm-catalog")
}

fn manifests_in(folder: &Path, report: &mut Report) -> Vec<PathBuf> {
    let mut files = files_under(folder, report);
    let charts = files.iter().filter(|file| name_of(file) == "Chart.yaml").filter_map(|file| file.parent());
    let templates: Vec<_> = charts.map(|chart| chart.join("templates")).collect();
    files.retain(|file| is_manifest(file) && !templates.iter().any(|templates| file.starts_with(templates)));
    files
}
