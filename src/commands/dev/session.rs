//! The loop: apply the project, show what becomes of it, and do it again after each save.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use opwright_cluster::{Client, Discovery};
use opwright_sandbox::ControlPlane;
use tokio::time::sleep;

use super::edits::Edits;
use super::preflight::Preflight;
use super::screen::{Frame, Screen};
use super::view::View;
use super::{Args, launch};
use crate::local::claim::Claim;
use crate::local::install::{Installed, Installer};
use crate::local::operator::Operator;
use crate::local::project::Project;
use crate::output;
use crate::tree::{State, Tree};

pub const TICK: Duration = Duration::from_millis(200);
/// How long `--once` lets a failure stand, since a retry may cure it: one sample may need another's objects.
const FAILURE_GRACE: Duration = Duration::from_secs(4);

pub struct Session<'a> {
    args: &'a Args,
    /// The last version that loaded.
    project: Project,
    /// `None` in the user's own cluster.
    plane: Option<&'a ControlPlane>,
    /// `None` in the local control plane.
    claim: Option<Claim>,
    client: Client,
    discovery: Discovery,
    namespace: String,
    operator: Operator,
    samples: Vec<Installed>,
    view: View,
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
        let namespace = args.source.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        let operator = Operator::new(args.logs)?;
        Ok(Self {
            args,
            project,
            plane,
            claim: plane.is_none().then(|| Claim::of_project(args.dir())),
            client,
            discovery,
            namespace,
            operator,
            samples: Vec::new(),
            view: View::default(),
            screen,
        })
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
            self.refresh().await?;
            let samples: Option<Vec<_>> = self.samples.iter().map(|sample| self.view.find(&sample.uid)).collect();
            let samples = samples.context("a sample was deleted before it was Ready")?;
            let trees: Vec<_> = samples.iter().map(|&(tree, _)| tree.clone()).collect();
            let failed = trees.iter().flat_map(|tree| [tree].into_iter().chain(&tree.children)).find(has_failed);
            if failed.is_none() {
                last_without_failure = Instant::now();
            }
            let waiting = samples.iter().find(|(_, is_ready)| !is_ready).map(|&(tree, _)| tree);
            let timed_out = began.elapsed() > self.args.timeout;
            match (waiting, failed) {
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
        loop {
            self.plane.map_or(Ok(()), ControlPlane::check)?;
            edits.follow(self.project.content.clone());
            if let Some(file) = edits.poll() {
                problem = self.reload(&file, &mut edits).await.err();
            }
            problem = self.operator.check().err().or(problem);

            let unreadable = self.refresh().await.err();
            let trees = self.view.trees().to_vec();
            let quotes = trees.iter().filter(has_failed).filter_map(|tree| self.project.quote_template(&tree.cause));
            let quotes: BTreeSet<_> = quotes.map(|line| line.to_string()).collect();
            let problems = problem.iter().chain(&unreadable).map(output::describe).chain(quotes).collect();
            self.screen.show(Frame { problems, trees });
            sleep(TICK).await;
        }
    }

    /// If the project does not load, its last good version keeps running.
    async fn reload(&mut self, saved: &Path, edits: &mut Edits) -> Result<()> {
        self.screen.say(&format!("Reloading: {} changed", saved.display()));
        self.project = self.args.load(edits)?;
        self.project.warnings.iter().for_each(|warning| self.screen.warn(warning));
        self.deploy().await
    }

    async fn deploy(&mut self) -> Result<()> {
        let (client, discovery, namespace) = (&self.client, &self.discovery, &self.namespace);
        let claim = self.claim.as_ref();
        if claim.is_some() {
            Preflight { client, discovery, namespace }.check(&self.project).await?;
        }
        // Were it left running, it would render a new sample with the old chart.
        self.operator.stop();
        let mut installer = Installer { client, discovery, namespace, claim, warnings: Vec::new() };
        installer.install_crds(&self.project.crds).await?;
        let installed = installer.install_samples(&self.project).await;
        installer.warnings.iter().for_each(|warning| self.screen.warn(warning));
        if self.args.once {
            for sample in installed.iter().flatten() {
                sample.forget_verdict(client).await?;
            }
        }

        launch::for_project(&mut self.operator, self.args, (&self.project, namespace), (self.plane, claim))?;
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

    /// The local control plane shows every namespace, so that resources made with kubectl appear too.
    async fn refresh(&mut self) -> Result<()> {
        let namespaces = if self.plane.is_some() { [""].into() } else { self.project.namespaces(&self.namespace) };
        let claim = self.claim.as_ref();
        self.view.refresh(&self.client, &self.discovery, &self.project.selections, &namespaces, claim).await
    }
}

fn has_failed(tree: &&Tree) -> bool {
    tree.health == State::Failed
}
