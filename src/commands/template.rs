//! `opwright template`: what `helm template` prints.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use opwright_chart::RENDER_STACK_BYTES;
use opwright_chart::{Capabilities, Chart, Glob, HelmVersion, Offline, Release, Rendered, Request, SetKind, Tape};
use serde_json::{Map, Value as Json};

use crate::charts::{self, RepositoryArgs};
use crate::output;

const MAX_RELEASE_NAME_BYTES: usize = 53;
const OUTPUT_BUFFER_BYTES: usize = 16 << 10;
const MAX_INPUT_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(allow_missing_positional = true, args_override_self = true)]
pub struct Args {
    /// The release's name
    #[arg(default_value = "release-name", value_parser = release_name)]
    name: String,
    /// The chart: a folder, a .tgz, a URL, oci://HOST/PATH, REPO/NAME, or a name in --repo
    chart: PathBuf,
    /// The release's namespace
    #[arg(short, long, env = "HELM_NAMESPACE", default_value = "default")]
    namespace: String,
    /// The Helm whose results to match: 3.19 or 4.2
    #[arg(long, default_value = "3", value_name = "MAJOR", value_parser = helm_version())]
    helm_version: HelmVersion,
    /// The Kubernetes version in .Capabilities [default: 1.34.0; for Helm 4, 1.36.0]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    #[command(flatten, next_help_heading = "Values")]
    values: ValueFlags,
    #[command(flatten, next_help_heading = "Output")]
    output: OutputFlags,
    #[command(flatten, next_help_heading = "Repositories")]
    fetching: FetchFlags,
}

#[derive(clap::Args)]
struct FetchFlags {
    /// The URL of the chart's repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The chart's version there, or a range [default: the highest release]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// Without --version, take a pre-release too
    #[arg(long)]
    devel: bool,
    /// Whether to fetch dependencies that charts/ lacks
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "true", default_missing_value = "true")]
    dependency_update: bool,
    #[command(flatten)]
    repository: RepositoryArgs,
}

#[derive(clap::Args)]
struct ValueFlags {
    /// A values file, or - for stdin; later files win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    files: Vec<String>,
    // In a doc comment, rustdoc would take the brackets for a link.
    #[arg(long, value_name = "PATH=VALUE", help = "Set values, as in a.b=1,c[0]=x,d={y,z}")]
    set: Vec<String>,
    /// As --set, but every value is a string
    #[arg(long, value_name = "PATH=TEXT")]
    set_string: Vec<String>,
    /// As --set, with JSON for values
    #[arg(long, value_name = "PATH=JSON")]
    set_json: Vec<String>,
    /// As --set, with the contents of files for values
    #[arg(long, value_name = "PATH=FILE")]
    set_file: Vec<String>,
    /// Set one string, with no character special
    #[arg(long, value_name = "PATH=TEXT")]
    set_literal: Vec<String>,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
}

#[derive(clap::Args)]
struct OutputFlags {
    /// Print the files under crds/ too
    #[arg(long)]
    include_crds: bool,
    /// Leave out hooks
    #[arg(long)]
    no_hooks: bool,
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
    /// Print only what these templates make, as in templates/service.yaml; * and ? work
    #[arg(short, long, value_name = "TEMPLATE", conflicts_with = "output_dir")]
    show_only: Vec<String>,
    /// Write one file for each template under this folder
    #[arg(long, value_name = "FOLDER")]
    output_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::memory::never_return();
    if grow_main_stack() {
        args.run()?;
    } else {
        let renderer = thread::Builder::new().stack_size(RENDER_STACK_BYTES).spawn(move || args.run())?;
        renderer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Linux lets the main thread's stack grow when its limit is raised. A new thread would cost a tenth of a typical run.
fn grow_main_stack() -> bool {
    let raise = |(soft, hard): (rlim_t, rlim_t)| {
        setrlimit(Resource::RLIMIT_STACK, soft.max(RENDER_STACK_BYTES as rlim_t), hard)
    };
    cfg!(target_os = "linux") && getrlimit(Resource::RLIMIT_STACK).and_then(raise).is_ok()
}

impl Args {
    fn run(self) -> anyhow::Result<()> {
        let capabilities = self.capabilities()?;
        let values = self.values.read(self.helm_version)?;
        let mut chart = self.fetching.open(&self.chart)?;
        chart.check_installable().map_err(reported)?;
        if chart.is_deprecated() {
            let _ = writeln!(io::stderr(), "warning: the chart {} is deprecated", chart.name());
        }
        if self.values.skip_schema_validation {
            chart.drop_schemas();
        }
        let release = Release { name: self.name, namespace: self.namespace, revision: 1, is_upgrade: self.is_upgrade };
        let request =
            Request { values: &values, release, capabilities: &capabilities, helm_version: self.helm_version };
        let rendered = chart.render(&request, &mut Offline, &mut Tape::default()).map_err(reported)?;
        // The process is about to end, and freeing the chart piece by piece would only delay that.
        std::mem::forget(chart);
        self.output.write(&rendered, self.helm_version)
    }

    fn capabilities(&self) -> Result<Capabilities, clap::Error> {
        let mut capabilities = Capabilities::offline(self.helm_version);
        if let Some(version) = &self.kube_version {
            let set = capabilities.set_kube_version(version, self.helm_version);
            set.map_err(|error| {
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--kube-version {error}\n"))
            })?;
        }
        self.api_versions.iter().for_each(|api_version| capabilities.add_api_version(api_version));
        Ok(capabilities)
    }
}

impl FetchFlags {
    fn open(&self, chart: &Path) -> anyhow::Result<Chart> {
        let package = if charts::is_remote(chart, self.repo.as_deref()) {
            let range = self.version.as_deref().unwrap_or(if self.devel { ">0.0.0-0" } else { "" });
            self.repository.pull(chart, self.repo.as_deref(), range)?
        } else {
            let opened = Chart::open(chart).map_err(reported)?;
            if !self.dependency_update || opened.missing().is_empty() {
                return Ok(opened);
            }
            self.repository.complete(chart)?
        };
        Chart::open_files(&package.name, package.files()).map_err(reported)
    }
}

impl ValueFlags {
    /// As in Helm, the kind of flag decides which one wins, and the order on the command line only within a kind.
    fn read(&self, helm: HelmVersion) -> anyhow::Result<Map<String, Json>> {
        let mut values = Map::new();
        for file in &self.files {
            let bytes = read_input(file).with_context(|| file.clone())?;
            opwright_chart::merge_values_file(&mut values, file, &bytes, helm).map_err(reported)?;
        }
        let read_text = |file: &str| match read_input(file) {
            Ok(bytes) => String::from_utf8(bytes).map_err(|_| format!("{file}: the text is not UTF-8")),
            Err(error) => Err(format!("{file}: {error}")),
        };
        for (flag, arguments, kind) in [
            ("--set-json", &self.set_json, SetKind::Json),
            ("--set", &self.set, SetKind::Typed),
            ("--set-string", &self.set_string, SetKind::String),
            ("--set-file", &self.set_file, SetKind::File(&read_text)),
            ("--set-literal", &self.set_literal, SetKind::Literal),
        ] {
            for (index, argument) in arguments.iter().enumerate() {
                // Helm 4 also takes a whole object.
                let outcome = match kind {
                    SetKind::Json if helm == HelmVersion::V4 && argument.trim_start().starts_with('{') => {
                        opwright_chart::merge_values_file(&mut values, "JSON", argument.as_bytes(), helm)
                    }
                    _ => opwright_chart::set(&mut values, argument, kind),
                };
                outcome.with_context(|| format!("{flag} number {}", index + 1))?;
            }
        }
        Ok(values)
    }
}

impl OutputFlags {
    fn write(&self, rendered: &Rendered, helm: HelmVersion) -> anyhow::Result<()> {
        let crds = rendered.crds.iter().filter(|_| self.include_crds).map(|crd| (crd.path.as_str(), crd.text.as_str()));
        let objects =
            rendered.sources.iter().map(|source| (source.path.as_str(), &rendered.manifest[source.range.clone()]));
        let hooks = (rendered.hooks.iter())
            .filter(|hook| !(self.no_hooks || self.skip_tests && hook.events.iter().any(|event| event == "test")))
            .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
        if let Some(folder) = &self.output_dir {
            return write_files(folder, crds.chain(objects).chain(hooks));
        }
        let mut parts: Vec<_> = crds.chain(objects).flat_map(with_heading).collect();
        while parts.pop_if(|last| last.trim_end().is_empty()).is_some() {}
        if let Some(last) = parts.last_mut() {
            *last = last.trim_end();
        }
        parts.push("\n");
        parts.extend(hooks.flat_map(with_heading));
        if !self.show_only.is_empty() {
            return Ok(output::print(only_from(&self.show_only, &parts.concat(), helm)?)?);
        }
        // Joining the parts first would copy megabytes of CRDs once more.
        let mut stdout = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
        parts.iter().try_for_each(|part| stdout.write_all(part.as_bytes()))?;
        Ok(stdout.flush()?)
    }
}

fn with_heading<'a>((path, text): (&'a str, &'a str)) -> [&'a str; 5] {
    ["---\n# Source: ", path, "\n", text, "\n"]
}

fn only_from(patterns: &[String], text: &str, helm: HelmVersion) -> anyhow::Result<String> {
    let mut shown = String::new();
    for pattern in patterns {
        let (glob, length_before) = (Glob::shell(pattern), shown.len());
        for document in opwright_chart::split_documents(text, helm).map(|range| &text[range]) {
            let source = document.lines().next().and_then(|line| line.strip_prefix("# Source: ")?.split_once('/'));
            if glob.as_ref().zip(source).is_some_and(|(glob, (_, path))| glob.matches(path)) {
                shown.extend(["---\n", document, "\n"]);
            }
        }
        if shown.len() == length_before {
            bail!("--show-only {pattern}: no such template made any output; give its path from the chart's folder");
        }
    }
    Ok(shown)
}

fn write_files<'a>(folder: &Path, documents: impl Iterator<Item = (&'a str, &'a str)>) -> anyhow::Result<()> {
    let mut files: BTreeMap<&str, String> = BTreeMap::new();
    for (path, text) in documents {
        files.entry(path).or_default().extend(with_heading((path, text)));
    }
    for (path, text) in files {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        output::print(format!("wrote {}\n", file.display()))?;
    }
    Ok(())
}

fn read_input(file: &str) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(fs::File::open(file)?) };
    let mut bytes = Vec::new();
    if source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_BYTES {
        return Err(io::Error::other(format!("over the input limit: a file may be {} MiB", MAX_INPUT_BYTES >> 20)));
    }
    Ok(bytes)
}

fn reported(error: opwright_chart::Error) -> anyhow::Error {
    anyhow!(error.report())
}

fn helm_version() -> impl TypedValueParser<Value = HelmVersion> {
    PossibleValuesParser::new(["3", "4"]).map(|major| if major == "3" { HelmVersion::V3 } else { HelmVersion::V4 })
}

fn release_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !(label.is_empty() || label.starts_with('-') || label.ends_with('-'))
    };
    match name.len() <= MAX_RELEASE_NAME_BYTES && name.split('.').all(is_label) {
        true => Ok(name.to_owned()),
        false => Err(format!(
            "use up to {MAX_RELEASE_NAME_BYTES} lower-case letters and digits, with `-` or `.` between them"
        )),
    }
}
