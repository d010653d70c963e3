//! What a Dockerfile says of an operator's image: its base, and which files get into it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use opwright_chart::Glob;
use opwright_yaml::Span;
use parse_dockerfile::{
    AddInstruction, CmdInstruction, Command, CopyInstruction, EntrypointInstruction, Instruction, Source,
};
use regex::{Captures, Regex};

use crate::input::{Unit, files_in, is_dockerfile, read_text};
use crate::{Place, Report, Rule, pattern};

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
        let mut image = Self::parse(&file, &read_text(&file, report)?, report)?;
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
            let unreported = &mut Report::default();
            let image = read_text(file, unreported).and_then(|text| Self::parse(file, &text, unreported));
            image.is_some_and(|image| image.runtime != Runtime::Unknown)
        };
        let others = FOLDERS.iter().flat_map(|folder| files_in(&unit.root.join(folder)));
        let usual = PLACES.iter().map(|place| unit.root.join(place)).filter(|file| file.is_file());
        let mut all = usual.chain(others.filter(|file| is_dockerfile(file) && builds_runtime(file)));
        unit.is_folder.then(|| all.next())?
    }

    fn parse(file: &Path, text: &str, report: &mut Report) -> Option<Self> {
        // The parser counts positions from after a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        let mut build = Build::default();
        if let Err(error) = build.read(text) {
            let place = Place::of_line(file.display(), text, error.line());
            let message = format!("the Dockerfile was not read from here on: {error}");
            report.add(Rule::Incomplete.warning(place, message, "correct the instruction"));
            // The rest may copy any file, so none is known to be left out.
            build.sources.clear();
        }
        let Build { base, sources, last_copy, arguments, .. } = build;
        let (base, from) = base?;
        let place_at = |start| Place::new(file.display(), text, Span::new(start, text.len()));
        let started = arguments.iter().map(|word| Runtime::of_image(word));
        let runtime =
            [Runtime::of_image(&base)].into_iter().chain(started).find(|runtime| *runtime != Runtime::Unknown);
        Some(Self {
            runtime: runtime.unwrap_or(Runtime::Unknown),
            base,
            base_place: place_at(from),
            copy_place: place_at(last_copy.unwrap_or(from)),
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

/// What the instructions so far add up to. Positions are byte offsets in the Dockerfile.
#[derive(Default)]
struct Build {
    variables: HashMap<String, String>,
    /// The base image of each named stage.
    stages: HashMap<String, String>,
    /// The latest stage's base image, and the position of its `FROM`.
    base: Option<(String, usize)>,
    sources: Vec<String>,
    last_copy: Option<usize>,
    arguments: Vec<String>,
}

impl Build {
    fn read(&mut self, text: &str) -> Result<(), parse_dockerfile::Error> {
        for instruction in parse_dockerfile::parse_iter(text)? {
            self.follow(instruction?);
        }
        Ok(())
    }

    fn follow(&mut self, instruction: Instruction) {
        match instruction {
            Instruction::Arg(arg) => {
                for (name, value) in self.words(&arg.arguments.value).iter().filter_map(|word| word.split_once('=')) {
                    self.variables.insert(name.to_owned(), value.to_owned());
                }
            }
            Instruction::From(from) => {
                let image = self.word(&from.image.value);
                let image = self.stages.get(&image).cloned().unwrap_or(image);
                self.stages.extend(from.as_.map(|(_, name)| (name.value.into_owned(), image.clone())));
                self.base = Some((image, from.from.span.start));
            }
            Instruction::Copy(CopyInstruction { copy: keyword, options, src, .. })
            | Instruction::Add(AddInstruction { add: keyword, options, src, .. })
                if options.iter().all(|option| option.name.value != "from") =>
            {
                for source in src {
                    if let Source::Path(path) = source {
                        self.sources.push(self.word(&path.value));
                    }
                }
                self.last_copy = Some(keyword.span.start);
            }
            Instruction::Entrypoint(EntrypointInstruction { arguments, .. })
            | Instruction::Cmd(CmdInstruction { arguments, .. }) => {
                let words = match arguments {
                    // An item may be a whole command line, as after `sh -c`.
                    Command::Exec(items) => items.value.iter().flat_map(|item| self.words(&item.value)).collect(),
                    Command::Shell(line) => self.words(line.value),
                    _ => Vec::new(),
                };
                self.arguments.extend(words);
            }
            _ => {}
        }
    }

    fn word(&self, text: &str) -> String {
        expand(text, &self.variables).trim_matches(['"', '\'']).to_owned()
    }

    fn words(&self, text: &str) -> Vec<String> {
        // Docker joins continued lines before a shell sees them.
        let line = expand(text, &self.variables).replace("\\\r\n", "").replace("\\\n", "");
        shlex::split(&line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
    }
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
        Image::parse(Path::new("Dockerfile"), text, &mut Report::default()).map(|image| image.runtime)
    }

    fn image(text: &str, report: &mut Report) -> Image {
        Image::parse(Path::new("Dockerfile"), text, report).unwrap()
    }

    #[test]
    fn sources_and_arguments_are_read_in_every_form_with_their_lines() {
        let text = "\u{feff}# A note\nARG DIR=\"my roles\"\n  FROM a\nCOPY --chown=1 one \\\n# Another\n \"two\" /to/\n\
            COPY <<EOF /made\nCOPY no /no\nEOF\nADD [\"a, b\", \"$DIR\", \"/to/\"]\nCOPY --from=b built /\n\
            ENTRYPOINT [\"sh\", \"-c\", \"run --x=1,2\"]\nCMD --y \\\r\n  'z z'\n";
        let mut report = Report::default();

        let image = image(text, &mut report);

        assert_eq!(image.sources, ["one", "two", "a, b", "my roles"]);
        assert_eq!(image.arguments, ["sh", "-c", "run", "--x=1,2", "--y", "z z"]);
        assert_eq!((image.base_place.line, image.copy_place.line), (3, 10));
        assert!(report.findings.is_empty());
    }

    #[test]
    fn the_escape_directive_changes_how_lines_continue() {
        let image = image("# escape=`\nFROM a\nCOPY one `\n two /to/\n", &mut Report::default());

        assert_eq!(image.sources, ["one", "two"]);
    }

    #[test]
    fn a_mistake_is_reported_and_no_file_then_counts_as_left_out() {
        let mut report = Report::default();

        let image = image("FROM a\nCOPY one /\nCOPI two /\nCOPY three /\n", &mut report);

        let found = Vec::from_iter(report.findings.iter().map(|finding| (finding.rule, finding.place.line)));
        assert_eq!(found, [(Rule::Incomplete, 3)]);
        assert!(image.sources.is_empty());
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
