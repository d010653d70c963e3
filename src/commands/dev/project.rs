//! An operator project, read and checked without a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, anyhow, bail, ensure};
use opwright_manifest::{items, text};
use opwright_operator::watches::{self, Surroundings, Watch};
use opwright_yaml::{Diagnostic, Span};
use serde_json::Value as Json;

use super::Args;
use super::documents::{self, Document};

/// Of each list, the first place that has what we look for is used.
const CRD_PLACES: [&str; 6] = ["config/crd/bases", "config/crd", "deploy/crds", "crds", "bundle/manifests", "deploy"];
const SAMPLE_PLACES: [&str; 4] = ["config/samples", "deploy/crds", "samples", "deploy"];
const DEPLOYMENT_PLACES: [&str; 2] = ["config/manager/manager.yaml", "deploy/operator.yaml"];

/// Kinds that a sample may refer to. Anything else beside the samples is usually an example of something else.
const SUPPORTING_KINDS: [&str; 3] = ["Namespace", "Secret", "ConfigMap"];

pub struct Project {
    pub watches: Vec<Watch>,
    pub crds: Vec<Document>,
    /// Objects to apply before the samples.
    pub supporting: Vec<Document>,
    /// Resources of the watched kinds.
    pub samples: Vec<Document>,
    /// What the operator gets in its environment, beside our own variables.
    pub variables: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Project {
    pub fn load(args: &Args) -> Result<Self> {
        let watches_file = args.watches_file();
        ensure!(
            watches_file.is_file(),
            "there is no {}: name the folder of an operator project, or pass --watches-file",
            watches_file.display()
        );
        let mut warnings = Vec::new();
        let variables = deployment_variables(args, &mut warnings);
        let variable = |name: &str| variables.get(name).cloned().or_else(|| env::var(name).ok());
        let surroundings = Surroundings { working_folder: &args.in_project(""), variable: &variable };
        let watches = watches::load_with(&watches_file, &surroundings).map_err(|error| anyhow!(error.report()))?;
        warnings.extend(watches.warnings.iter().map(ToString::to_string));

        let (crds, supporting, samples) = (Vec::new(), Vec::new(), Vec::new());
        let mut project = Self { watches: watches.entries, crds, supporting, samples, variables, warnings };
        project.crds = first_place_with(args, &CRD_PLACES, Document::is_crd)?;
        project.crds.retain(Document::is_crd);
        for document in read_all(&args.apply)? {
            project.add(document, args)?;
        }
        project.check_crds(args)?;
        project.add_samples(args)?;
        Ok(project)
    }

    /// Every file and folder that [`Project::load`] may read, except the charts.
    pub fn sources(args: &Args) -> Vec<PathBuf> {
        let places = CRD_PLACES.iter().chain(&SAMPLE_PLACES).chain(&DEPLOYMENT_PLACES).chain(&["helm-charts"]);
        let named = args.sample.iter().chain(&args.apply).cloned();
        places.map(|place| args.in_project(place)).chain(named).chain([args.watches_file()]).collect()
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
            let path = self.watches.iter().find(|watch| watch.chart.name() == chart)?.chart_path.join(file);
            let source = fs::read_to_string(&path).ok()?;
            let mut lines = source.split_inclusive('\n');
            let before: usize = lines.by_ref().take(line.checked_sub(1)?).map(str::len).sum();
            let text = lines.next()?;
            let span = Span::new(before + text.len() - text.trim_start().len(), before + text.len());
            Some(Diagnostic::error(path.display().to_string(), &source, span, failure.split_once(word)?.1.trim()))
        })
    }

    fn watch_of(&self, document: &Document) -> Option<&Watch> {
        self.watches.iter().find(|watch| watch.group == document.group() && watch.kind == document.kind())
    }

    fn add_samples(&mut self, args: &Args) -> Result<()> {
        let named = !args.sample.is_empty();
        let documents = if named {
            read_all(&args.sample)?
        } else {
            first_place_with(args, &SAMPLE_PLACES, |document| self.watch_of(document).is_some())?
        };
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
                .watches
                .iter()
                .map(|watch| format!("{} ({}/{})", watch.kind, watch.group, watch.version))
                .collect();
            let place = if named { "among the named files".into() } else { format!("in {}", SAMPLE_PLACES.join(", ")) };
            let message = format!("there is no sample of {} {place}", kinds.join(" or "));
            ensure!(!args.once, message);
            self.warnings.push(format!("warning: {message}"));
        }
        Ok(())
    }

    fn add(&mut self, document: Document, args: &Args) -> Result<()> {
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

    fn check_crds(&self, args: &Args) -> Result<()> {
        if let Some(old) = self.crds.iter().find(|crd| crd.api_version() == "apiextensions.k8s.io/v1beta1") {
            let error = old.error("apiVersion", "Kubernetes has not served this version since 1.22");
            bail!(error.help("convert the CRD to apiextensions.k8s.io/v1"));
        }
        for Watch { group, version, kind, .. } in &self.watches {
            let of_kind = || self.crds.iter().filter(|crd| crd.object["spec"]["names"]["kind"] == *kind);
            let wanted = format!("{} watches {kind} in {group}/{version}", args.watches_file().display());
            let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
            if let Some(crd) = of_kind().find(|crd| crd.object["spec"]["group"] == *group) {
                let is_watched = |served: &Json| served["name"] == *version && served["served"] == true;
                if !items(&crd.object["spec"]["versions"]).iter().any(is_watched) {
                    bail!(crd.error("spec.versions", format!("{wanted}, but its CRD serves no version {version}")));
                }
            } else if let Some(crd) = of_kind().next().filter(|_| !is_built_in) {
                let defined = text(&crd.object["spec"]["group"]);
                let error = crd.error("spec.group", format!("{wanted}, but its CRD is in the group {defined}"));
                bail!(error.help("make the two groups the same"));
            } else if !is_built_in && args.context.is_none() {
                bail!("{wanted}, but there is no CRD for it in {}; pass its file with --apply", CRD_PLACES.join(", "));
            }
        }
        Ok(())
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Document>> {
    Ok(paths.iter().map(|path| documents::read(path)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn first_place_with(args: &Args, places: &[&str], wanted: impl Fn(&Document) -> bool) -> Result<Vec<Document>> {
    for place in places.iter().map(|place| args.in_project(place)).filter(|place| place.is_dir()) {
        let documents = documents::read(&place)?;
        if documents.iter().any(&wanted) {
            return Ok(documents);
        }
    }
    Ok(Vec::new())
}

/// The literal variables of the operator's own Deployment, such as `RELATED_IMAGE_*`, unless our environment has them.
fn deployment_variables(args: &Args, warnings: &mut Vec<String>) -> BTreeMap<String, String> {
    let file = DEPLOYMENT_PLACES.iter().map(|place| args.in_project(place)).find(|file| file.is_file());
    let documents = file.map_or(Ok(Vec::new()), |file| documents::read(&file)).unwrap_or_else(|error| {
        let cause = error.to_string();
        warnings
            .push(format!("warning: the operator's Deployment gives it no variables, as it cannot be read:\n{cause}"));
        Vec::new()
    });
    let containers = documents.iter().flat_map(|each| items(&each.object["spec"]["template"]["spec"]["containers"]));
    containers
        .flat_map(|container| items(&container["env"]))
        .filter_map(|variable| Some((variable["name"].as_str()?, variable["value"].as_str()?)))
        // Those two choose the cluster and the namespaces, which is our job here.
        .filter(|(name, _)| !["KUBECONFIG", "WATCH_NAMESPACE"].contains(name))
        .filter(|(name, _)| !name.is_empty() && !name.contains(['=', '\0']) && env::var_os(name).is_none())
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
