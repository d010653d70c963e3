//! The crates depend on each other only as `ARCHITECTURE.md` says.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

const FRONT_ENDS: [&str; 4] = ["ansible", "cluster-version", "flux", "operator"];

fn folder_of(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("crates").join(name)
}

/// Our crates that one needs, directly or through others, by the names of their folders.
fn dependencies(name: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(folder_of(name).join("Cargo.toml")).unwrap();
    let manifest = DeTable::parse(&text).unwrap().into_inner();
    let tables = ["dependencies", "dev-dependencies", "build-dependencies"].map(|table| manifest.get(table));
    let packages = tables.into_iter().flatten().flat_map(|table| table.get_ref().as_table().unwrap().keys());
    let direct = packages.filter_map(|package| package.get_ref().strip_prefix("opwright-"));
    direct.flat_map(|direct| dependencies(direct).into_iter().chain([direct.to_owned()])).collect()
}

#[track_caller]
fn assert_needs_none_of(name: &str, forbidden: &[&str]) {
    let needed = dependencies(name);
    let found: Vec<_> = forbidden.iter().filter(|other| needed.contains(**other)).collect();
    assert!(found.is_empty(), "{name} depends on {found:?}");
}

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources_in(&path) } else { vec![path] }).collect()
}

#[test]
fn each_front_end_stands_on_the_engine_and_on_no_other() {
    for front_end in FRONT_ENDS {
        assert!(dependencies(front_end).contains("engine"), "{front_end}");
        assert_needs_none_of(front_end, &FRONT_ENDS);
    }
}

#[test]
fn only_the_front_ends_for_charts_stand_on_helms_records() {
    assert_needs_none_of("apply", &["chart", "template", "release", "engine"]);
    for other in ["engine", "ansible", "cluster-version"] {
        assert_needs_none_of(other, &["release"]);
    }
}

#[test]
fn reading_watches_needs_no_cluster() {
    assert_needs_none_of("watches", &["cluster"]);
}

#[test]
fn building_a_kustomization_needs_no_cluster_and_no_network() {
    assert_needs_none_of("kustomize", &["cluster", "source", "chart"]);
}

#[test]
fn decrypting_needs_no_cluster_and_no_network() {
    assert_needs_none_of("sops", &["cluster", "source"]);
}

#[test]
fn no_front_end_writes_a_status_or_a_finalizer_itself() {
    // The path of the subresource, and the key of a patch.
    const SIGNS: [&str; 2] = ["/status\"", "\"finalizers\":"];
    for file in FRONT_ENDS.iter().flat_map(|front_end| sources_in(&folder_of(front_end).join("src"))) {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        assert_eq!(SIGNS.iter().find(|sign| code.contains(**sign)), None, "{}", file.display());
    }
}
