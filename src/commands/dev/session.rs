//! The loop: apply the project, show what becomes of it, and do it again after each save.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use opwright_cluster::{Client, Detail, Discovery, Name, Query};
use opwright_manifest::{items, text};
use opwright_sandbox::ControlPlane;
use serde_json::Value as Json;
use tokio::time::sleep;

use super::Args;
use super::edits::Edits;
use super::install::{Installed, Installer};
use super::operator::Operator;
use super::project::Project;
use super::screen::{Frame, Screen};
use crate::output;
use crate::tree::{self, State, Tree};

const TICK: Duration = Duration::from_millis(200);
/// How often trees are read again while the resources themselves do not change.
const TREE_REFRESH: Duration = Duration::from_secs(2);
const CATALOG_REFRESH: Duration = Duration::from_secs(5);
/// How long `--once` lets a failure stand, since a retry may cure it: one sample may need another's objects.
const FAILURE_GRACE: Duration = Duration::from_secs(4);

pub struct Session<'a> {
    args: &'a Args,
    /// The last version that loaded.
    project: Project,
    /// `None` in the user's own cluster.
    plane: Option<&'a ControlPlane>,
    client: Client,
    discovery: Discovery,
    namespace: String,
    operator: Operator<'a>,
    samples: Vec<Installed>,
    screen: Screen,
}

impl<'a> Session<'a> {
    pub async fn new(
        args: &'a Args,
        project: Project,
        plane: Option<&'a ControlPlane>,
        client: Client,
        screen: Screen,
    ) -> Result<Self> {
        let discovery = Discovery::start(client.clone()).await?;
        let namespace = args.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let operator = Operator::new(args, plane)?;
        Ok(Self { args, project, plane, client, discovery, namespace, operator, samples: Vec::new(), screen })
    }

    pub async fn run(mut self, edits: Edits) -> Result<()> {
        if self.args.once { self.run_once().await } else { self.follow(edits).await }
    }

    async fn run_once(&mut self) -> Result<()> {
        self.deploy().await?;
        let began = Instant::now();
        let mut last_without_failure = began;
        loop {
            self.plane.map_or(Ok(()), ControlPlane::check)?;
            self.operator.check()?;
            let mut resources = self.resources().await?;
            resources.retain(|resource| self.samples.iter().any(|sample| resource["metadata"]["uid"] == sample.uid));
            let trees = self.trees(&resources).await?;
            let failed = trees.iter().flat_map(|tree| [tree].into_iter().chain(&tree.children)).find(has_failed);
            if failed.is_none() {
                last_without_failure = Instant::now();
            }
            let waiting = resources.iter().zip(&trees).find(|(resource, _)| !is_ready(resource)).map(|(_, tree)| tree);
            let timed_out = began.elapsed() > self.args.timeout;
            match (waiting, failed) {
                _ if resources.len() < self.samples.len() => bail!("a sample was deleted before it was Ready"),
                (None, _) => return Ok(self.screen.finish(&trees)?),
                (_, Some(failed)) if timed_out || last_without_failure.elapsed() > FAILURE_GRACE => {
                    self.screen.finish(&trees)?;
                    match self.project.quote_template(&failed.cause) {
                        Some(line) => bail!(line),
                        None => bail!("{} {} failed: {}", failed.kind, failed.name, failed.cause),
                    }
                }
                (Some(Tree { kind, name, cause, .. }), _) if timed_out => {
                    self.screen.finish(&trees)?;
                    bail!("{kind} {name} was not Ready after {:?}: {cause}", self.args.timeout)
                }
                _ => self.screen.show(Frame { problems: Vec::new(), trees }),
            }
            sleep(TICK).await;
        }
    }

    /// Ends only if the local control plane does. Any other trouble is shown until it has passed.
    async fn follow(&mut self, mut edits: Edits) -> Result<()> {
        let mut problem = self.deploy().await.err();
        self.screen.say("Save a file to reload. Ctrl-C stops.");
        let (mut seen, mut trees, mut read_at) = (Vec::new(), Vec::new(), Instant::now());
        loop {
            self.plane.map_or(Ok(()), ControlPlane::check)?;
            edits.follow(self.project.watches.iter().map(|watch| watch.chart_path.clone()));
            if let Some(file) = edits.poll() {
                problem = self.reload(&file).await.err();
            }
            problem = self.operator.check().err().or(problem);

            let read = async {
                let resources = self.resources().await?;
                if resources != seen || read_at.elapsed() > TREE_REFRESH {
                    (trees, read_at) = (self.trees(&resources).await?, Instant::now());
                    seen = resources;
                }
                anyhow::Ok(())
            };
            let unreadable = read.await.err();
            let quotes = trees.iter().filter(has_failed).filter_map(|tree| self.project.quote_template(&tree.cause));
            let quotes: BTreeSet<_> = quotes.map(|line| line.to_string()).collect();
            let problems = problem.iter().chain(&unreadable).map(output::describe).chain(quotes).collect();
            self.screen.show(Frame { problems, trees: trees.clone() });
            sleep(TICK).await;
        }
    }

    /// If the project does not load, its last good version keeps running.
    async fn reload(&mut self, saved: &Path) -> Result<()> {
        self.screen.say(&format!("Reloading: {} changed", saved.display()));
        self.project = Project::load(self.args)?;
        self.project.warnings.iter().for_each(|warning| self.screen.warn(warning));
        self.deploy().await
    }

    async fn deploy(&mut self) -> Result<()> {
        // Were it left running, it would render a new sample with the old chart.
        self.operator.stop();
        let Self { client, discovery, namespace, .. } = &*self;
        let mut installer = Installer { client, discovery, namespace, warnings: Vec::new() };
        installer.install_crds(&self.project.crds).await?;
        let installed = installer.install_samples(&self.project).await;
        installer.warnings.iter().for_each(|warning| self.screen.warn(warning));

        self.operator.start(&self.project, &self.namespace)?;
        if let Some(log) = self.operator.log_file() {
            self.screen.warn(&format!("The operator's log is {}", log.display()));
        }
        let previous = std::mem::replace(&mut self.samples, installed?);
        // Nothing is deleted in the user's own cluster, where the resource may be older than this session.
        for old in previous.iter().filter(|_| self.plane.is_some()) {
            if !self.samples.iter().any(|sample| sample.uid == old.uid) {
                self.client.delete(&old.resource, &old.name, &old.uid).await?;
            }
        }
        Ok(())
    }

    /// Every resource that the operator serves, those made with kubectl included.
    async fn resources(&self) -> Result<Vec<Json>> {
        let catalog = self.discovery.catalog();
        let namespaces = if self.plane.is_some() { [""].into() } else { self.project.namespaces(&self.namespace) };
        let mut resources = Vec::new();
        for watch in &self.project.watches {
            let Some(resource) = catalog.preferred(&watch.group, &watch.kind) else { continue };
            for namespace in &namespaces {
                let (namespace, labels) = (namespace.to_string(), watch.selector.to_string());
                let query = Query { resource: resource.clone(), namespace, labels, detail: Detail::Full };
                resources.extend(self.client.list(&query).await?);
            }
        }
        resources.sort_by_key(|resource| (text(&resource["kind"]).to_owned(), Name::of(resource)));
        resources.dedup();
        Ok(resources)
    }

    async fn trees(&self, resources: &[Json]) -> Result<Vec<Tree>> {
        let catalog = self.discovery.no_older_than(CATALOG_REFRESH).await?;
        let mut trees = Vec::new();
        for resource in resources {
            trees.push(tree::read(&self.client, &catalog, resource).await);
        }
        Ok(trees)
    }
}

fn has_failed(tree: &&Tree) -> bool {
    tree.health == State::Failed
}

/// A CRD's schema may drop `observedGeneration`, in which case the condition has to be taken at its word.
fn is_ready(resource: &Json) -> bool {
    let is_current =
        |holder: &Json| [&Json::Null, &resource["metadata"]["generation"]].contains(&&holder["observedGeneration"]);
    let is_ready =
        |condition: &Json| condition["type"] == "Ready" && condition["status"] == "True" && is_current(condition);
    is_current(&resource["status"]) && items(&resource["status"]["conditions"]).iter().any(is_ready)
}
