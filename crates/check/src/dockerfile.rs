//! What a Dockerfile says of an operator's image: its base, and which files get into it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use opwright_chart::Glob;
use regex::{Captures, Regex};

use crate::input::{Unit, files_in, is_dockerfile, read_text};
use crate::{Place, Report, pattern};

const PLACES: [&str; 3] = ["Dockerfile", "Containerfile", "build/Dockerfile"];
/// Where one of another name is looked for.
const FOLDERS: [&str; 3] = ["", "build", "docker"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    Helm,
    Ansible,
}

/// The program that an image runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Runtime {
    Opwright,
    /// Operator SDK's, with its major and minor version if the tag is one of that project's.
    Sdk(Flavor, Option<(u32, u32)>),
    Unknown,
}

pub(crate) struct Image {
    /// As the last stage's `FROM` names it.
    pub base: String,
    pub base_place: Place,
    pub runtime: Runtime,
    /// The words of `ENTRYPOINT` and `CMD`.
    pub arguments: Vec<String>,
    /// The folder that the sources of `COPY` start from.
    context: PathBuf,
    sources: Vec<String>,
    /// The last `COPY`, or else the `FROM`.
    pub copy_place: Place,
    /// The patterns of `.dockerignore`, each with whether it excludes.
    ignored: Vec<(String, bool)>,
}

impl Runtime {
    pub fn of_image(reference: &str) -> Self {
        static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(^|/)operator-framework/(helm|ansible)-operator:v(\d+)\.(\d+)(\.\d+)?(-amd64|-arm64|-ppc64le|-s390x)?(@|$)",
            )
        });
        let version = RELEASE.captures(reference).and_then(|found| found[3].parse().ok().zip(found[4].parse().ok()));
        let name = reference.rsplit('/').next().unwrap_or_default();
        match name {
            _ if name.contains("opwright") => Self::Opwright,
            _ if name.contains("ansible") && name.contains("operator") => Self::Sdk(Flavor::Ansible, version),
            _ if name.contains("helm") && name.contains("operator") => Self::Sdk(Flavor::Helm, version),
            _ => Self::Unknown,
        }
    }
}

impl Image {
    pub fn of(unit: &Unit, report: &mut Report) -> Option<Self> {
        let file = unit.dockerfile.clone().or_else(|| Self::find(unit))?;
        let mut image = Self::parse(&file, &read_text(&file, report)?)?;
        // A project in a larger repository may be built from a folder above it.
        let root = unit.root.join(".").canonicalize().ok()?;
        let found_in = |folder: &&Path| image.sources.iter().filter(|source| folder.join(source).exists()).count();
        let candidates: Vec<_> = root.ancestors().take(3).collect();
        image.context = candidates.into_iter().rev().max_by_key(found_in)?.to_owned();
        let ignore_files = [file.with_added_extension("dockerignore"), image.context.join(".dockerignore")];
        let ignore_file = ignore_files.iter().find(|file| file.is_file());
        let ignore_text = ignore_file.and_then(|file| read_text(file, report)).unwrap_or_default();
        let lines = ignore_text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        image.ignored = lines.map(|line| (line.trim_start_matches('!').to_owned(), !line.starts_with('!'))).collect();
        Some(image)
    }

    /// A Dockerfile with an unusual name counts only if it builds an operator's runtime.
    fn find(unit: &Unit) -> Option<PathBuf> {
        let builds_runtime = |file: &PathBuf| {
            let image = read_text(file, &mut Report::default()).and_then(|text| Self::parse(file, &text));
            image.is_some_and(|image| image.runtime != Runtime::Unknown)
        };
        let others = FOLDERS.iter().flat_map(|folder| files_in(&unit.root.join(folder)));
        let usual = PLACES.iter().map(|place| unit.root.join(place)).filter(|file| file.is_file());
        let mut all = usual.chain(others.filter(|file| is_dockerfile(file) && builds_runtime(file)));
        unit.is_folder.then(|| all.next())?
    }

    fn parse(file: &Path, text: &str) -> Option<Self> {
        let (mut variables, mut stages) = (HashMap::new(), HashMap::<String, String>::new());
        let (mut base, mut sources, mut copy_line, mut arguments) = (None, Vec::new(), None, Vec::new());
        for (line, instruction) in instructions(text) {
            let expanded = expand(&instruction, &variables);
            let all: Vec<_> = expanded.split([' ', '\t', '[', ']', ',', '"']).filter(|word| !word.is_empty()).collect();
            let words: Vec<_> = all.iter().skip(1).copied().filter(|word| !word.starts_with("--")).collect();
            match (all.first().map(|word| word.to_ascii_uppercase()).as_deref(), &words[..]) {
                (Some("ARG"), _) => {
                    for (name, value) in expanded.split_whitespace().filter_map(|word| word.split_once('=')) {
                        variables.insert(name.to_owned(), value.trim_matches(['"', '\'']).to_owned());
                    }
                }
                (Some("FROM"), [image, rest @ ..]) => {
                    let image = stages.get(*image).cloned().unwrap_or_else(|| (*image).to_owned());
                    stages.extend(rest.get(1).map(|name| ((*name).to_owned(), image.clone())));
                    base = Some((image, line));
                }
                (Some("COPY" | "ADD"), [from @ .., _]) if !expanded.contains("--from") => {
                    sources.extend(from.iter().map(|source| (*source).to_owned()));
                    copy_line = Some(line);
                }
                (Some("ENTRYPOINT" | "CMD"), _) => arguments.extend(all[1..].iter().map(|word| (*word).to_owned())),
                _ => {}
            }
        }
        let (base, line) = base?;
        let started = arguments.iter().map(|word| Runtime::of_image(word));
        let runtime =
            [Runtime::of_image(&base)].into_iter().chain(started).find(|runtime| *runtime != Runtime::Unknown);
        Some(Self {
            runtime: runtime.unwrap_or(Runtime::Unknown),
            base,
            base_place: Place::of_line(file.display(), text, line),
            copy_place: Place::of_line(file.display(), text, copy_line.unwrap_or(line)),
            arguments,
            context: PathBuf::new(),
            sources,
            ignored: Vec::new(),
        })
    }

    /// Whether a file of the project is certainly not in the image.
    pub fn leaves_out(&self, file: &Path) -> bool {
        let real = file.parent().and_then(|folder| folder.join(".").canonicalize().ok()).zip(file.file_name());
        let Some(real) = real.map(|(folder, name)| folder.join(name)) else { return false };
        let Ok(relative) = real.strip_prefix(&self.context) else { return false };
        let path = parts(relative);
        let takes = |pattern: &str| leads_to(&parts(Path::new(pattern)), &path);
        let is_ignored =
            self.ignored.iter().rev().find(|(pattern, _)| takes(pattern)).is_some_and(|(_, excludes)| *excludes);
        // Without a `COPY`, the base's `ONBUILD` or a download may bring the files.
        !self.sources.is_empty()
            && (is_ignored || !self.sources.iter().any(|source| source.contains('$') || takes(source)))
    }
}

fn parts(path: &Path) -> Vec<&str> {
    path.components().filter_map(|part| if let Component::Normal(name) = part { name.to_str() } else { None }).collect()
}

/// Whether the pattern matches the path or a folder that holds it.
fn leads_to(pattern: &[&str], path: &[&str]) -> bool {
    match (pattern, path) {
        ([], _) => true,
        (["**", "**", ..], _) => leads_to(&pattern[1..], path),
        (["**", rest @ ..], _) => (0..path.len()).any(|skipped| leads_to(rest, &path[skipped..])),
        ([first, rest @ ..], [name, inner @ ..]) => {
            (first == name || Glob::shell(first).is_some_and(|glob| glob.matches(name))) && leads_to(rest, inner)
        }
        (_, []) => false,
    }
}

/// Each instruction on one line, with the line on which it starts.
fn instructions(text: &str) -> Vec<(usize, String)> {
    static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\s<<-?["']?([A-Za-z_]\w*)"#));
    let (mut all, mut is_continued, mut skipped_until) = (Vec::<(usize, String)>::new(), false, None);
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    for (line, number) in lines {
        if let Some(end) = skipped_until {
            skipped_until = (line != end).then_some(end);
            continue;
        }
        skipped_until = HERE_DOCUMENT.captures(line).and_then(|found| found.get(1)).map(|end| end.as_str());
        match all.last_mut().filter(|_| is_continued) {
            Some((_, instruction)) => *instruction = format!("{instruction} {}", line.trim_end_matches('\\')),
            None => all.push((number, line.trim_end_matches('\\').to_owned())),
        }
        is_continued = line.ends_with('\\');
    }
    all
}

/// A variable without a known value stays as it is written.
fn expand(text: &str, variables: &HashMap<String, String>) -> String {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{?(\w+)(?::-([^}]*))?\}?"));
    const MAX_VALUE_BYTES: usize = 1024;
    let value = |found: &Captures| {
        let known = variables.get(&found[1]).map(String::as_str).filter(|value| value.len() <= MAX_VALUE_BYTES);
        known.or(found.get(2).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
    };
    VARIABLE.replace_all(text, value).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn runtime(text: &str) -> Option<Runtime> {
        Image::parse(Path::new("Dockerfile"), text).map(|image| image.runtime)
    }

    #[test]
    fn the_last_stage_decides_the_runtime() {
        let staged = "ARG V=\"v1.3.0\"\r\nfrom --platform=a \\\r\n quay.io/operator-framework/helm-operator:${V} AS base\nFROM go\nFROM base";
        assert_eq!(runtime(staged), Some(Runtime::Sdk(Flavor::Helm, Some((1, 3)))));
        assert_eq!(
            runtime("FROM vendor.example/ose-ansible-operator:v4.15"),
            Some(Runtime::Sdk(Flavor::Ansible, None))
        );
        assert_eq!(
            runtime("FROM ubi\nENTRYPOINT [\"/bin/helm-operator\", \"run\"]"),
            Some(Runtime::Sdk(Flavor::Helm, None))
        );
        let scripted =
            "ARG R=operator-framework V='v1.3.0'\nFROM $R/helm-operator:$V-arm64\nRUN <<EOF\nfrom os import a\nEOF";
        assert_eq!(runtime(scripted), Some(Runtime::Sdk(Flavor::Helm, Some((1, 3)))));
        assert_eq!(runtime("FROM scratch"), Some(Runtime::Unknown));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_with_a_base_is_read(text in r#"(FROM|ARG|COPY|CMD| |\n|\\\n|=|\$\{?a|\}|é|"|\[|--from){0,30}"#) {
            let whole = format!("FROM a\n{text}");
            prop_assert!(runtime(&whole).is_some());
        }
    }
}
