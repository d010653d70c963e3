//! What `render` and `diff` share: the project, the policies and the resources to show.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use opwright_engine::policy::{PolicyError, read_policies};
use opwright_flux::Comparer;
use opwright_manifest::names::is_subdomain;
use opwright_manifest::{ObjectId, Policy, text};
use opwright_operator::Schema;
use opwright_project::Embedded;
use opwright_watches::{self as watches, Surroundings, Watch};
use serde_json::Value as Json;

use crate::builtins::BuiltinArgs;
use crate::output;
use crate::source_file::{Source, name_of, read_objects};

#[derive(clap::Args)]
pub struct InputArgs {
    /// The custom resources, as YAML or JSON, or a cluster's folder in a Flux repository; - reads stdin
    #[arg(required_unless_present = "filename")]
    file: Option<PathBuf>,
    /// FILE, in kubectl's spelling
    #[arg(short, long, conflicts_with = "file", value_name = "FILE")]
    filename: Option<PathBuf>,
    /// The operator's folder, which holds watches.yaml [default: ., or none with --builtin]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    builtins: BuiltinArgs,
    /// Another watches file; its paths start at the project's folder
    #[arg(long, value_name = "FILE")]
    watches_file: Option<PathBuf>,
    /// A file of WorkloadPolicy documents; may be repeated
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// The namespace of resources that name none
    #[arg(short, long)]
    namespace: Option<String>,
}

#[derive(Default)]
pub struct Input {
    pub watches: Vec<Watch>,
    pub policies: Vec<Arc<Policy>>,
    /// The documents of a watched kind, each with its namespace filled in.
    pub resources: Vec<Json>,
    /// The HelmReleases, likewise.
    pub releases: Vec<Json>,
    pub others: Vec<Json>,
}

impl InputArgs {
    fn project(&self) -> Option<&Path> {
        self.builtins.own_folder(self.project.as_deref(), self.watches_file.as_deref())
    }

    /// The operator's CRDs. They add defaults to a resource, as the API server would.
    pub fn definitions(&self) -> anyhow::Result<Vec<Json>> {
        let mut crds = self.project().map(definitions_in).unwrap_or_default();
        for builtin in self.builtins.chosen() {
            crds.extend(builtin.crds()?.into_iter().map(|crd| crd.object));
        }
        Ok(crds)
    }

    pub fn file(&self) -> anyhow::Result<&Path> {
        self.file.as_deref().or(self.filename.as_deref()).context("no file is given")
    }

    /// FILE, if it is a cluster's folder in a Flux repository.
    pub fn cluster_folder(&self) -> anyhow::Result<Option<&Path>> {
        let folder = Some(self.file()?).filter(|place| place.is_dir() && !place.join("watches.yaml").exists());
        if folder.is_some() && (self.namespace.is_some() || self.project.is_some() || self.watches_file.is_some()) {
            return Err(crate::cli::wrong_call(
                "--namespace, --project and --watches-file are not for a Flux repository",
            ));
        }
        Ok(folder)
    }

    pub fn policies(&self) -> anyhow::Result<Vec<Arc<Policy>>> {
        read_policies(&self.policy).map_err(|error| match error {
            PolicyError::Invalid(diagnostic) => anyhow!(diagnostic),
            other => anyhow!(other),
        })
    }

    pub fn read(&self, default_namespace: &str) -> anyhow::Result<Input> {
        let (watches, policies) = (self.watches()?, self.policies()?);
        let source = Source::read(self.file()?)?;
        let input = Input { watches, policies, others: source.objects()?, ..Input::default() };
        self.sort(input, &source, default_namespace)
    }

    /// The same, for a file that may hold HelmReleases. They need no project.
    pub fn read_with_releases(&self, default_namespace: &str) -> anyhow::Result<Input> {
        let source = Source::read(self.file()?)?;
        let (mut releases, mut others): (Vec<_>, Vec<_>) = source.objects()?.into_iter().partition(Comparer::compares);
        let watches = if releases.is_empty() || self.has_watches() { self.watches()? } else { Vec::new() };
        for release in &mut releases {
            self.place(release, default_namespace).with_context(|| self.file().map(name_of).unwrap_or_default())?;
        }
        let is_input = |id: ObjectId| id.is("", "Secret") || id.is("", "ConfigMap");
        for other in others.iter_mut().filter(|it| Comparer::is_source(it) || is_input(ObjectId::of(it))) {
            if other["metadata"].is_object() && text(&other["metadata"]["namespace"]).is_empty() {
                other["metadata"]["namespace"] = self.namespace.as_deref().unwrap_or(default_namespace).into();
            }
        }
        let input = Input { watches, policies: self.policies()?, releases, others, ..Input::default() };
        self.sort(input, &source, default_namespace)
    }

    fn has_watches(&self) -> bool {
        let is_named = self.project.is_some() || self.watches_file.is_some();
        let is_here = self.project().is_some_and(|project| project.join("watches.yaml").exists());
        is_named || is_here || self.builtins.chosen().iter().any(Embedded::has_watches)
    }

    /// Moves the objects of watched kinds from the others to the resources.
    fn sort(&self, input: Input, source: &Source, default_namespace: &str) -> anyhow::Result<Input> {
        let (Input { watches, policies, releases, others, .. }, file) = (input, self.file()?);
        let is_watched = |object: &Json| watches.iter().any(|watch| ObjectId::of(object).is(&watch.group, &watch.kind));
        let (mut resources, others): (Vec<_>, Vec<_>) = others.into_iter().partition(is_watched);
        if resources.is_empty() && releases.is_empty() {
            let kinds: Vec<_> = watches.iter().map(|w| format!("{} in {}/{}", w.kind, w.group, w.version)).collect();
            bail!("{} holds nothing that the operator watches, which is {}", name_of(file), kinds.join(" and "));
        }
        let unused = others.iter().filter(|other| releases.is_empty() || !Comparer::is_source(other));
        for other in unused.map(ObjectId::of).filter(|id| id.group.contains('.') && !id.is_crd()) {
            output::warn(format!("{other} is passed over: no watch names its kind"));
        }
        let definitions = [others.clone(), self.definitions()?].concat();
        for resource in resources.iter().chain(&releases) {
            source.refuse_stray_fields(resource, &Schema::among(&definitions, resource))?;
        }
        for resource in &mut resources {
            self.place(resource, default_namespace).with_context(|| name_of(file))?;
        }
        Ok(Input { watches, policies, resources, releases, others })
    }

    /// The namespace that --namespace names.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub fn watches(&self) -> anyhow::Result<Vec<Watch>> {
        let mut watches = self.project().map(|project| self.watches_in(project)).transpose()?.unwrap_or_default();
        for builtin in self.builtins.chosen() {
            builtin.add_watches(&mut watches)?.iter().for_each(output::tell);
        }
        ensure!(!watches.is_empty(), "these built-ins have no chart of their own to render");
        Ok(watches)
    }

    fn watches_in(&self, project: &Path) -> anyhow::Result<Vec<Watch>> {
        let file = self.watches_file.clone().unwrap_or_else(|| project.join("watches.yaml"));
        let surroundings = Surroundings { working_folder: project, variable: &|name| std::env::var(name).ok() };
        let watches = watches::load_with(&file, &surroundings).map_err(|error| match error {
            watches::Error::Read { .. } if self.watches_file.is_none() => {
                anyhow!("{error}; give the operator's folder with --project, or name a built-in with --builtin")
            }
            _ => anyhow!(error.report()),
        })?;
        watches.warnings.iter().for_each(output::tell);
        ensure!(
            !watches.entries.is_empty(),
            "what Ansible would do cannot be told without running it; try `opwright dev`"
        );
        Ok(watches.entries)
    }

    fn place(&self, resource: &mut Json, default_namespace: &str) -> anyhow::Result<()> {
        let id = ObjectId::of(resource);
        ensure!(!id.name.is_empty(), "a {} has no metadata.name, or one that is not text", id.kind);
        ensure!(is_subdomain(&id.name), "{id}: metadata.name may hold only lower-case letters, digits, `-` and `.`");
        for section in ["labels", "annotations"] {
            let mut entries = resource["metadata"][section].as_object().into_iter().flatten();
            if let Some((key, _)) = entries.find(|(_, value)| !value.is_string()) {
                bail!("{id}: metadata.{section}[{key:?}] must be text; put it in quotes, or after `|`");
            }
        }
        match (text(&resource["metadata"]["namespace"]), self.namespace.as_deref()) {
            ("", asked) => resource["metadata"]["namespace"] = asked.unwrap_or(default_namespace).into(),
            (own, Some(asked)) if own != asked => bail!("{id} is not in the namespace {asked} that --namespace names"),
            _ => {}
        }
        Ok(())
    }
}

/// The CRDs where Operator SDK keeps them.
fn definitions_in(project: &Path) -> Vec<Json> {
    let entries =
        ["config/crd/bases", "deploy/crds"].into_iter().flat_map(|folder| project.join(folder).read_dir()).flatten();
    let files = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|file| file.extension().is_some_and(|e| e == "yaml" || e == "yml"));
    let objects =
        files.flat_map(|file| read_objects(&file).inspect_err(|error| output::warn(error)).unwrap_or_default());
    objects.filter(|object| ObjectId::of(object).is_crd()).collect()
}
