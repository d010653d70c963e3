//! Finds the units in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use opwright_project::Document;

use super::{Layout, Unit, WATCHES_FILE, read_text};
use crate::{Place, Report, Rule};

const MAX_DEPTH: usize = 24;
/// Other people's code, and what only tests use.
const SKIPPED: [&str; 5] = ["vendor", "node_modules", "target", "testdata", "molecule"];
/// The folders of a project whose objects are shipped, the source of truth first.
const SHIPPED: [&str; 6] = ["config", "deploy", "crds", "samples", "manifests", "bundle"];
/// The folders of a project whose YAML is not manifests.
const CONTENT: [&str; 4] = ["helm-charts", "roles", "playbooks", "collections"];
/// The folders of a project whose objects are never the ones that it ships.
const ASIDE: [&str; 8] = ["test", "tests", "hack", "doc", "docs", "example", "examples", "ci"];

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

/// The files directly in a folder, if it exists.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    list(folder, &mut Report::default()).files
}

pub(crate) fn is_dockerfile(file: &Path) -> bool {
    let name = name_of(file).to_lowercase();
    let is_named_so = name.split(['.', '-', '_']).any(|word| word == "dockerfile" || word == "containerfile");
    is_named_so && !name.ends_with("ignore") && !is_manifest(file)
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
    let listing = list(folder, report);
    if let Some(watches_file) = watches_file(folder, &listing) {
        return units.push(Unit { watches_file, ..project(folder, &listing, report) });
    }
    if folder.join("Chart.yaml").is_file() {
        return units.push(Unit::chart(folder));
    }
    if depth > MAX_DEPTH {
        let message = format!("folders nest more than {MAX_DEPTH} deep, so this one was not read");
        return report.add(Rule::Incomplete.warning(Place::whole(folder.display()), message, "check it on its own"));
    }
    // An operator in another language has a Dockerfile and roles of its own.
    if folder != rest.root && folder.join("config/manager").is_dir() {
        let mut own = Unit { root: folder.to_owned(), is_folder: true, ..Unit::default() };
        search(folder, depth, &mut own, units, report);
        return units.push(own);
    }
    // The base that kustomize completes into a bundle's file is not a bundle.
    let is_bundle = name_of(folder) != "bases"
        && listing.files.iter().any(|file| name_of(file).contains("clusterserviceversion") && is_manifest(file));
    let mut bundle = Unit { root: folder.to_owned(), is_folder: true, ..Unit::default() };
    let unit = if is_bundle { &mut bundle } else { &mut *rest };
    listing.files.iter().filter(|file| is_manifest(file)).for_each(|file| unit.add_file(file, report));
    units.extend(is_bundle.then_some(bundle));
    let is_ansible_template = |inner: &Path| name_of(inner) == "templates" && folder.join("tasks").is_dir();
    for inner in
        listing.folders.iter().filter(|inner| !SKIPPED.contains(&name_of(inner)) && !is_ansible_template(inner))
    {
        search(inner, depth + 1, rest, units, report);
    }
}

fn project(root: &Path, listing: &Listing, report: &mut Report) -> Unit {
    let mut unit = Unit { root: root.to_owned(), is_folder: true, layout: Layout::Project, ..Unit::default() };
    let mut strays = Unit::default();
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
        let mut other = Unit::default();
        manifests_in(folder, &mut unheard).iter().for_each(|file| other.add_file(file, &mut unheard));
        // A project may keep what it ships in a folder of any name.
        let is_shipped = !ASIDE.contains(&name_of(folder))
            && unit.of_kind("Deployment").next().is_none()
            && other.of_kind("Deployment").any(deploys_operator);
        let home = if is_shipped { &mut unit } else { &mut strays };
        home.documents.extend(other.documents);
        home.patch_files.extend(other.patch_files);
        home.patch_values.extend(other.patch_values);
    }
    unit.strays = strays.documents;
    unit
}

fn deploys_operator(deployment: &Document) -> bool {
    ["operator", "controller", "manager"].iter().any(|word| deployment.name().contains(word))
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
