//! What is applied: a project, with what the flags add to it or put in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use opwright_project::kustomize::{self, Purpose, Tree};
use opwright_project::{Document, Error, Project as Files, documents};
use opwright_watches::Selection;
use opwright_yaml::{Diagnostic, Span};

use crate::builtins::BuiltinArgs;
use crate::commands::kustomize::TreeArgs;

/// Kinds that a sample may refer to. Anything else beside the samples is usually an example of something else.
const SUPPORTING_KINDS: [&str; 3] = ["Namespace", "Secret", "ConfigMap"];

#[derive(clap::Args, Clone)]
pub struct SourceArgs {
    #[command(flatten)]
    pub builtins: BuiltinArgs,
    /// The watches file [default: DIR/watches.yaml]
    #[arg(long, value_name = "FILE")]
    pub watches_file: Option<PathBuf>,
    /// A file or folder to use in place of the project's samples; may be repeated
    #[arg(long, value_name = "PATH")]
    pub sample: Vec<PathBuf>,
    /// A file or folder to apply before the samples, such as CRDs that the chart needs; may be repeated
    #[arg(long, value_name = "PATH")]
    pub apply: Vec<PathBuf>,
    /// The namespace for samples that name none [default: default, or for dev --context the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub tree: TreeArgs,
    /// Refuse a kustomization's remote bases and files
    #[arg(long)]
    pub no_remote_bases: bool,
}

impl SourceArgs {
    /// The folder of the project on disk, if one takes part.
    pub fn folder<'a>(&self, given: Option<&'a Path>) -> Option<&'a Path> {
        self.builtins.own_folder(given, self.watches_file.as_deref())
    }

    /// Every file and folder that [`Project::load`] may read, except the charts, the roles and distant bases.
    pub fn files(&self, dir: Option<&Path>) -> Vec<PathBuf> {
        let named = self.sample.iter().chain(&self.apply).cloned();
        dir.into_iter().flat_map(Files::places).chain(named).chain(self.watches_file(dir)).collect()
    }

    fn watches_file(&self, dir: Option<&Path>) -> Option<PathBuf> {
        let usual = |dir: &Path| dir.strip_prefix(".").unwrap_or(dir).join("watches.yaml");
        self.watches_file.clone().or(dir.map(usual))
    }
}

/// What a project is loaded for.
#[derive(Clone, Copy)]
pub struct Aim {
    /// It will run on the local control plane.
    pub is_local: bool,
    pub needs_samples: bool,
}

pub struct Project {
    /// As the project has them, without what the flags bring.
    pub files: Files,
    pub dir: Option<PathBuf>,
    pub watches_file: Option<PathBuf>,
    pub selections: Vec<Selection>,
    /// The charts, roles and playbooks.
    pub content: Vec<PathBuf>,
    pub crds: Vec<Document>,
    /// Objects to apply before the samples.
    pub supporting: Vec<Document>,
    /// Resources of the watched kinds.
    pub samples: Vec<Document>,
    /// Whether the built-in `cluster-version` is among the operators.
    pub runs_platform: bool,
    /// What the operator gets in its environment, beside our own variables.
    pub variables: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Project {
    /// `follow` is told the files of a Kustomize tree, even if it does not build.
    pub fn load(dir: Option<&Path>, args: &SourceArgs, aim: Aim, follow: &mut dyn FnMut(Vec<PathBuf>)) -> Result<Self> {
        let read = |dir| Files::read(dir, args.watches_file.as_deref(), build_tree(dir, args, follow)?);
        let mut files = args.builtins.project(dir.map(read).transpose()?)?;
        let mut warnings: Vec<_> = files.warnings.iter().map(ToString::to_string).collect();
        warnings.extend(files.tree.iter().flat_map(|tree| &tree.warnings).map(|warning| format!("warning: {warning}")));
        if aim.is_local {
            warnings.extend(files.crds.iter_mut().filter_map(drop_conversion_webhook));
        }
        for error in std::mem::take(&mut files.unreadable) {
            let is_manager = |file: &Path| Files::MANAGER_PLACES.iter().any(|place| file.ends_with(place));
            if args.sample.is_empty() && !error.file().is_some_and(is_manager) {
                bail!(error);
            }
            warnings.push(format!("warning: a file is left out, as it cannot be read:\n{error}"));
        }
        for watch in files.watches.iter().filter(|watch| watch.chart_path.is_dir() && !watch.chart.missing().is_empty())
        {
            let added = crate::charts::add_dependencies(&watch.chart_path)?;
            warnings.extend(added.iter().map(|file| format!("note: fetched the dependency {}", file.display())));
        }
        let of_roles = files.ansible.iter().flat_map(|watch| watch.sources.clone());
        let mut project = Self {
            dir: dir.map(Path::to_owned),
            watches_file: args.watches_file(dir),
            selections: files.selections(),
            content: files.watches.iter().map(|watch| watch.chart_path.clone()).chain(of_roles).collect(),
            crds: files.crds.clone(),
            supporting: Vec::new(),
            samples: Vec::new(),
            runs_platform: args.builtins.has(opwright_cluster_version::NAME),
            variables: variables(&files),
            warnings,
            files,
        };
        for document in read_all(&args.apply)? {
            project.add(document, args)?;
        }
        project.files.crds.clone_from(&project.crds);
        match project.files.check_crds() {
            // A cluster of the user's may have the CRD already.
            Err(Error::NoCrd { .. }) if !aim.is_local => {}
            Err(error @ Error::NoCrd { .. }) => bail!("{error}; pass its file with --apply"),
            checked => checked?,
        }
        project.add_samples([&project.files.beside_samples[..], &project.files.samples].concat(), args, aim)?;
        Ok(project)
    }

    /// The namespaces that the samples are in, or the default one where there is no sample.
    pub fn namespaces<'a>(&'a self, default: &'a str) -> BTreeSet<&'a str> {
        let namespaces: BTreeSet<_> = self.samples.iter().map(|sample| sample.namespace_or(default)).collect();
        if namespaces.is_empty() { [default].into() } else { namespaces }
    }

    /// Draws the line that a failure such as `chart/templates/a.yaml:12: cause` names.
    pub fn quote_template(&self, failure: &str) -> Option<Diagnostic> {
        failure.split_whitespace().find_map(|word| {
            let mut parts = word.split(':');
            let ((chart, file), line) = (parts.next()?.split_once('/')?, parts.next()?.parse::<usize>().ok()?);
            let path = self.files.watches.iter().find(|watch| watch.chart.name() == chart)?.chart_path.join(file);
            let source = fs::read_to_string(&path).ok()?;
            let mut lines = source.split_inclusive('\n');
            let before: usize = lines.by_ref().take(line.checked_sub(1)?).map(str::len).sum();
            let text = lines.next()?;
            let span = Span::new(before + text.len() - text.trim_start().len(), before + text.len());
            Some(Diagnostic::error(path.display().to_string(), &source, span, failure.split_once(word)?.1.trim()))
        })
    }

    pub fn has_chart_for(&self, sample: &Document) -> bool {
        self.files.watches.iter().any(|watch| watch.group == sample.group() && watch.kind == sample.kind())
    }

    fn watch_of(&self, document: &Document) -> Option<&Selection> {
        self.selections.iter().find(|watch| watch.group == document.group() && watch.kind == document.kind())
    }

    fn add_samples(&mut self, found: Vec<Document>, args: &SourceArgs, aim: Aim) -> Result<()> {
        let named = !args.sample.is_empty();
        let documents = if named { read_all(&args.sample)? } else { found };
        let mut others = BTreeSet::new();
        for document in documents {
            if named || self.watch_of(&document).is_some() || SUPPORTING_KINDS.contains(&document.kind()) {
                self.add(document, args)?;
            } else if !document.is_crd() {
                others.insert(document.kind().to_owned());
            }
        }
        if !others.is_empty() {
            let kinds = Vec::from_iter(others).join(", ");
            self.warnings.push(format!("note: samples of kinds that nothing watches are left out: {kinds}"));
        }
        if self.samples.is_empty() {
            let kinds: Vec<_> = self
                .selections
                .iter()
                .map(|watch| format!("{} ({}/{})", watch.kind, watch.group, watch.version))
                .collect();
            let place =
                if named { "among the named files".into() } else { format!("in {}", Files::SAMPLE_PLACES.join(", ")) };
            let message = format!("there is no sample of {} {place}", kinds.join(" or "));
            ensure!(!aim.needs_samples, message);
            self.warnings.push(format!("warning: {message}"));
        }
        Ok(())
    }

    fn add(&mut self, document: Document, args: &SourceArgs) -> Result<()> {
        if document.name().is_empty() {
            bail!(document.error("metadata.name", format!("this {} needs a metadata.name, as text", document.kind())));
        }
        if document.is_crd() {
            self.crds.retain(|crd| crd.name() != document.name());
            self.crds.push(document);
            return Ok(());
        }
        let Some(watch) = self.watch_of(&document) else {
            self.supporting.push(document);
            return Ok(());
        };
        let namespace = args.namespace.as_deref().unwrap_or("default");
        let identity = |sample: &Document| format!("{sample} in {}", sample.namespace_or(namespace));
        let labels = serde_json::from_value(document.object["metadata"]["labels"].clone()).unwrap_or_default();
        let (field, problem) = if self.samples.iter().any(|sample| identity(sample) == identity(&document)) {
            ("metadata.name", "an earlier sample has the same name".to_owned())
        } else if !watch.selector.matches(&labels) {
            ("metadata.labels", format!("the watch selects only {}", watch.selector))
        } else {
            self.samples.push(document);
            return Ok(());
        };
        self.warnings.push(document.warning(field, format!("{document} is left out: {problem}")).to_string());
        Ok(())
    }
}

fn build_tree(dir: &Path, args: &SourceArgs, follow: &mut dyn FnMut(Vec<PathBuf>)) -> Result<Option<Tree>, Error> {
    let loaded = kustomize::load(dir, &args.tree.options(Purpose::Deploy, !args.no_remote_bases));
    follow(Vec::from_iter(loaded.sources));
    let tree = loaded.tree.map_err(Error::Kustomize)?;
    // Only the samples can have failed.
    match tree.iter().flat_map(|tree| &tree.failures).find(|_| args.sample.is_empty()) {
        Some(failure) => Err(Error::Kustomize(failure.clone())),
        None => Ok(tree),
    }
}

/// No pod runs in the local control plane, so the webhook could never answer. Gives a note if there was one.
fn drop_conversion_webhook(crd: &mut Document) -> Option<String> {
    let spec = crd.object.get_mut("spec").filter(|spec| spec["conversion"]["strategy"] == "Webhook")?;
    spec.as_object_mut()?.remove("conversion");
    Some(format!("note: the conversion webhook of {} is left out, as no pod runs here", crd.name()))
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Document>> {
    Ok(paths.iter().map(|path| documents::read(path)).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// The literal variables of the operator's own Deployment, such as `RELATED_IMAGE_*`, unless our environment has them.
fn variables(files: &Files) -> BTreeMap<String, String> {
    let mut variables = files.variables();
    // Those two choose the cluster and the namespaces, which is our job here.
    variables.retain(|name, _| !["KUBECONFIG", "WATCH_NAMESPACE"].contains(&name.as_str()));
    // As in the Deployment that `manifests` prints.
    if files.manager.is_none() && !files.ansible.is_empty() {
        variables.insert("ANSIBLE_GATHERING".into(), "explicit".into());
    }
    variables.retain(|name, _| !name.is_empty() && !name.contains(['=', '\0']) && env::var_os(name).is_none());
    variables
}
