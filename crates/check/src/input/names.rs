//! What the names of files and folders say of their purpose.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern;

/// Other people's code, and what a build makes.
const FOREIGN: [&str; 3] = ["vendor", "node_modules", "target"];
const TEST_WORDS: [&str; 8] = ["tests", "testdata", "testsuite", "e2e", "fixtures", "molecule", "kuttl", "chainsaw"];
/// Away from source code, these may name an environment.
const TEST_WORDS_IN_SOURCE: [&str; 7] = ["test", "testing", "fixture", "mock", "mocks", "golden", "fuzz"];
const TOOL_FOLDERS: [&str; 5] = ["hack", "ci", "scripts", "tools", "contrib"];
const EXAMPLE_FOLDERS: [&str; 8] = ["doc", "docs", "documentation", "site", "website", "example", "examples", "demo"];
/// A file or folder with one of these in its name is not meant to be applied to today's CRDs as it is.
const NON_SAMPLE_WORDS: [&str; 20] = [
    "patch",
    "patches",
    "assert",
    "assertions",
    "expected",
    "invalid",
    "bad",
    "broken",
    "wrong",
    "snippet",
    "snippets",
    "old",
    "legacy",
    "deprecated",
    "archive",
    "archived",
    "design",
    "proposals",
    "enhancements",
    "rfcs",
];
const TEMPLATE_ENDINGS: [&str; 9] = ["j2", "jinja", "jinja2", "tpl", "tmpl", "gotmpl", "template", "in", "envsubst"];
/// A folder with one of these is the top of a program's source code.
const SOURCE_FILES: [&str; 6] = ["go.mod", "PROJECT", "pom.xml", "build.gradle", "build.gradle.kts", "Cargo.toml"];

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The names that lead from the root to the path. What lies above the root says nothing of a file's purpose.
pub(super) fn below<'a>(root: &Path, path: &'a Path) -> impl Iterator<Item = &'a str> + use<'a> {
    let rest = path.strip_prefix(root).ok().filter(|_| !root.as_os_str().is_empty());
    rest.unwrap_or(Path::new(name_of(path))).iter().filter_map(|name| name.to_str())
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(['.', '-', '_']).any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

pub(super) fn is_manifest(file: &Path) -> bool {
    has_ending(file, &["yaml", "yml", "json"])
}

/// Whether another tool makes the real file from this one.
pub(super) fn is_template(file: &Path) -> bool {
    has_ending(file, &TEMPLATE_ENDINGS) || has_ending(&file.with_extension(""), &TEMPLATE_ENDINGS)
}

/// False for a template whose name says that it makes something else, such as a script.
pub(super) fn may_be_yaml(file: &Path) -> bool {
    let made = file.with_extension("");
    !has_ending(file, &TEMPLATE_ENDINGS) || made.extension().is_none() || is_manifest(&made)
}

pub(crate) fn is_dockerfile(file: &Path) -> bool {
    let name = name_of(file);
    has_word(name, &["dockerfile", "containerfile"]) && !name.ends_with("ignore") && !is_manifest(file)
}

pub(super) fn is_top_of_source(folder: &Path) -> bool {
    SOURCE_FILES.iter().any(|file| folder.join(file).is_file())
}

/// Whether the folder holds tests or other people's code.
pub(super) fn is_skipped(folder: &Path, is_in_source: bool) -> bool {
    let name = name_of(folder);
    let is_for_tests = has_word(name, &TEST_WORDS) || is_in_source && has_word(name, &TEST_WORDS_IN_SOURCE);
    is_foreign(folder) || is_for_tests && !name.ends_with("operator")
}

pub(super) fn is_foreign(folder: &Path) -> bool {
    FOREIGN.contains(&name_of(folder))
}

/// Whether the file belongs to a test of kuttl or Chainsaw.
pub(super) fn is_test_step(file: &Path) -> bool {
    static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\d+-(assert|errors)\b|chainsaw-test\.)"));
    STEP.is_match(name_of(file))
}

pub(super) fn is_for_tools(name: &str) -> bool {
    TOOL_FOLDERS.contains(&name)
}

/// Whether the folder's objects are tools or examples, and not what is installed.
pub(super) fn is_aside(name: &str) -> bool {
    is_for_tools(name) || EXAMPLE_FOLDERS.iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub(super) fn is_named_as_patch(name: &str) -> bool {
    has_word(name, &["patch", "patches"])
}

pub(super) fn rules_out_samples(name: &str) -> bool {
    has_word(name, &NON_SAMPLE_WORDS)
}

/// Of the entries of one folder, the copies of earlier releases: those whose names differ from another's only by a
/// lower version. Most names with a version are something else, such as examples for two versions of a database.
pub(super) fn past_releases(entries: &[PathBuf]) -> Vec<&PathBuf> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*?)(\d+(?:\.\d+)+)"));
    let release = |entry: &'_ PathBuf| {
        let found = VERSION.captures(name_of(entry))?;
        let is_release = ["", "v", "version-", "release-", "release-v"].contains(&&found[1]) && entry.is_dir()
            || found[1].ends_with(".v")
            || entry.parent().is_some_and(|folder| has_word(name_of(folder), &["release", "releases"]));
        let numbers: Vec<u64> = found[2].split('.').filter_map(|number| number.parse().ok()).collect();
        is_release.then(|| (found[1].to_owned(), numbers))
    };
    let releases: Vec<_> = entries.iter().filter_map(|entry| Some((entry, release(entry)?))).collect();
    let mut newest: HashMap<&str, &Vec<u64>> = HashMap::new();
    for (_, (name, version)) in &releases {
        newest.entry(name).and_modify(|known| *known = version.max(known)).or_insert(version);
    }
    releases.iter().filter(|(_, (name, version))| newest[name.as_str()] != version).map(|(entry, _)| *entry).collect()
}
