//! What the Go code of a project names. It is only searched as text, so it withholds findings and never causes one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

use crate::input::{read_text, source_files};
use crate::{Report, pattern};

const PROGRAMS: [&str; 3] = ["main.go", "cmd/main.go", "cmd/manager/main.go"];

pub(crate) struct Code {
    root: PathBuf,
    /// The text of each package, without its tests, comments and generated files.
    packages: OnceLock<Vec<String>>,
}

impl Code {
    /// `None` unless the folder is the top of a module or of a program.
    pub fn at(root: &Path) -> Option<Arc<Self>> {
        let is_top = PROGRAMS.iter().chain(&["go.mod"]).any(|file| root.join(file).is_file());
        is_top.then(|| Arc::new(Self { root: root.to_owned(), packages: OnceLock::new() }))
    }

    fn packages(&self) -> impl Iterator<Item = &str> {
        let read = || {
            let mut packages: BTreeMap<PathBuf, String> = BTreeMap::new();
            let is_code =
                |file: &PathBuf| file.to_str().is_some_and(|name| name.ends_with(".go") && !name.ends_with("_test.go"));
            for file in source_files(&self.root).into_iter().filter(is_code) {
                let text = read_text(&file, &mut Report::default()).unwrap_or_default();
                if !text.lines().any(|line| line.starts_with("// Code generated")) {
                    let code = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//"));
                    packages.entry(file.with_file_name("")).or_default().extend(code);
                }
            }
            packages.into_values().collect()
        };
        self.packages.get_or_init(read).iter().map(String::as_str)
    }

    /// A module may hold nothing but tests and tools.
    pub fn is_operator(&self) -> bool {
        PROGRAMS.iter().any(|program| self.root.join(program).is_file())
            || self.packages().any(|text| text.contains("NewManager(") || text.contains("SetupWithManager("))
    }

    /// Whether it names the key of a spec, or selects a struct's field that the key is decoded into.
    pub fn reads(&self, key: &str) -> bool {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^\s*(\w+)\s.*`.*\bjson:"([^",]+)"#));
        let quoted = format!("\"{key}\"");
        let is_named = |text: &str| text.match_indices(&quoted).any(|(at, _)| !text[..at].ends_with("json:"));
        let tagged = self.packages().flat_map(str::lines).filter(|line| line.contains("json:\""));
        let mut fields = tagged.filter_map(|line| FIELD.captures(line)).filter(|field| field[2] == *key);
        self.packages().any(is_named) || fields.any(|field| self.packages().any(|text| selects(text, &field[1])))
    }

    /// Whether it has the name as a string, or as that of a type.
    pub fn mentions(&self, name: &str) -> bool {
        self.packages().any(|text| selects(text, name) || text.contains(&format!("\"{name}\"")))
    }

    /// Whether a package that handles the kind builds pods, and none of those gives them tolerations.
    pub fn makes_unplaced_pods(&self, kind: &str) -> bool {
        let builds_pods = |text: &&str| [".PodSpec{", ".PodTemplateSpec{"].iter().any(|word| text.contains(word));
        let builders: Vec<_> = self.handlers(kind).filter(builds_pods).collect();
        !builders.is_empty() && !builders.iter().any(|text| text.contains("Tolerations"))
    }

    /// Whether the file of the kind's reconciler adds a finalizer.
    pub fn finalizes(&self, kind: &str) -> bool {
        static ADDS: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"([Aa]dd|[Ss]et|[Ee]nsure)\w*Finalizer\w*\(|\.Finalizers = append\("));
        let receivers = [format!("*{kind}Reconciler)"), format!("*Reconcile{kind})")];
        let reconciles = |file: &&str| {
            receivers.iter().any(|receiver| file.contains(receiver))
                || file.split("For(").skip(1).any(|rest| selects(rest.lines().next().unwrap_or_default(), kind))
        };
        let files = self.handlers(kind).flat_map(|text| text.split("\npackage "));
        files.filter(reconciles).any(|file| ADDS.is_match(file))
    }

    fn handlers(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.packages().filter(move |text| selects(text, kind))
    }
}

/// Whether the name follows a dot, as a field or another package's type does.
fn selects(text: &str, name: &str) -> bool {
    let goes_on = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(&format!(".{name}")).any(|(at, found)| !text[at + found.len()..].starts_with(goes_on))
}
