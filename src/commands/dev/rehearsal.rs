//! The loop for a Flux repository: start its first Kustomization, show them all, and fetch the tree after each save.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail};
use opwright_apply::Marks;
use opwright_cluster::{ApplyOptions, Client, Detail, Discovery, Name};
use opwright_flux::{FLUX_SYSTEM, Repository, Settings, WorkingTree};
use opwright_manifest::{ObjectId, normalize, text};
use opwright_project::{Project as Files, documents};
use opwright_sandbox::ControlPlane;
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::edits::Edits;
use super::screen::{Frame, Screen};
use super::session::TICK;
use super::standing::Standing;
use super::{Args, launch};
use crate::connection::everywhere;
use crate::local::install::Installer;
use crate::local::operator::Operator;
use crate::repository::as_given;
use crate::{builtins, output};

/// How long `--once` lets failures stand with nothing else under way, since a retry may cure them.
const FAILURE_GRACE: Duration = Duration::from_secs(10);

/// A cluster's folder, and what an empty cluster needs to start on it.
pub struct Rehearsal {
    tree: WorkingTree,
    folder: String,
    seeds: Vec<Json>,
}

impl Rehearsal {
    pub async fn load(args: &Args, folder: &Path, edits: &mut Edits) -> Result<Self> {
        let (tree, folder) = args.working_tree.locate(folder, args.decrypt)?;
        edits.follow_working_tree(&tree.root);
        edits.follow(args.working_tree.files().iter().chain(&args.source.apply).cloned());
        let mut rehearsal = Self { tree, folder, seeds: Vec::new() };
        rehearsal.seeds = rehearsal.read_seeds(args).await?;
        Ok(rehearsal)
    }

    async fn open(&self, args: &Args, given: &[Json]) -> Result<Repository> {
        let settings = Settings {
            working_tree: Some(self.tree.clone()),
            no_remote_bases: args.source.no_remote_bases,
            ..Settings::default()
        };
        Repository::open(&self.folder, (settings, Vec::new()), given, None).await.map_err(anyhow::Error::msg)
    }

    async fn read_seeds(&self, args: &Args) -> Result<Vec<Json>> {
        let mut given = args.working_tree.given()?;
        for path in &args.source.apply {
            for document in documents::read(path)? {
                given.push(as_given(document.object).context("--apply")?);
            }
        }
        let seeds = self.open(args, &given).await?.seeds().await.map_err(anyhow::Error::msg)?;
        Ok([given, seeds].concat())
    }
}

pub struct Session<'a> {
    args: &'a Args,
    rehearsal: Rehearsal,
    plane: &'a ControlPlane,
    client: Client,
    discovery: Discovery,
    operator: Operator,
    screen: Screen,
}

impl<'a> Session<'a> {
    pub async fn start(
        args: &'a Args,
        rehearsal: Rehearsal,
        plane: &'a ControlPlane,
        client: Client,
        screen: Screen,
    ) -> Result<Self> {
        let (discovery, operator) = (Discovery::start(client.clone()).await?, Operator::new(args.logs)?);
        let mut session = Self { args, rehearsal, plane, client, discovery, operator, screen };
        session.installer().install_crds(&Files::with_builtins(None, &[builtins::flux()?])?.crds).await?;
        session.seed().await?;
        launch::for_repository(&mut session.operator, args, &session.rehearsal.tree, plane)?;
        if let Some(log) = session.operator.log_file() {
            session.screen.say(&format!("The operator's log is {}", log.display()));
        }
        Ok(session)
    }

    pub async fn run(mut self, edits: Edits) -> Result<()> {
        if self.args.once { self.run_once().await } else { self.follow(edits).await }
    }

    async fn run_once(&mut self) -> Result<()> {
        let began = Instant::now();
        let (mut last, mut changed) = (Standing::default(), began);
        loop {
            self.plane.check()?;
            self.operator.check()?;
            let standing = Standing::read(&self.client, &self.discovery).await?;
            // The kinds are listed in turn, so one list may lack what the other's objects have just made.
            if standing != last {
                changed = Instant::now();
            } else if standing.unready.is_empty() {
                return Ok(self.screen.finish(&standing.trees)?);
            }
            // The pauses between retries double, so the next is no further away than all before it took.
            let has_failed = standing.is_stuck && changed.elapsed() > FAILURE_GRACE.max(changed - began);
            if has_failed || began.elapsed() > self.args.timeout {
                self.screen.finish(&standing.trees)?;
                let when = if has_failed { String::new() } else { format!(" after {:?}", self.args.timeout) };
                bail!("these are not Ready{when}:\n  {}", standing.unready.join("\n  "));
            }
            self.screen.show(Frame { problems: Vec::new(), trees: standing.trees.clone() });
            last = standing;
            sleep(TICK).await;
        }
    }

    /// Ends only if the local control plane does. Any other trouble is shown until it has passed.
    async fn follow(&mut self, mut edits: Edits) -> Result<()> {
        let mut problem = None;
        self.screen.say("Save a file to apply it. Ctrl-C stops.");
        loop {
            self.plane.check()?;
            if let Some(file) = edits.poll() {
                problem = self.reload(&file).await.err();
            }
            problem = self.operator.check().err().or(problem);
            let standing = Standing::read(&self.client, &self.discovery).await;
            let problems = problem.iter().chain(standing.as_ref().err()).map(output::describe).collect();
            self.screen.show(Frame { problems, trees: standing.unwrap_or_default().trees });
            sleep(TICK).await;
        }
    }

    async fn reload(&mut self, saved: &Path) -> Result<()> {
        let saved = saved.strip_prefix(&self.rehearsal.tree.root).unwrap_or(saved);
        self.screen.say(&format!("Applying: {} changed", saved.display()));
        self.request_fetches().await?;
        // The first Kustomization cannot mend itself once it is broken.
        let seeds = self.rehearsal.read_seeds(self.args).await?;
        if seeds != self.rehearsal.seeds {
            self.rehearsal.seeds = seeds;
            self.seed().await?;
        }
        Ok(())
    }

    /// As `flux reconcile source` does, for each source that the working tree stands in for.
    async fn request_fetches(&self) -> Result<()> {
        let (repository, catalog) =
            (self.rehearsal.open(self.args, &[]).await?, self.discovery.no_older_than(TICK).await?);
        let token = UNIX_EPOCH.elapsed()?.as_nanos().to_string();
        let annotations = BTreeMap::from([("reconcile.fluxcd.io/requestedAt", token)]);
        let patch = json!({"metadata": {"annotations": annotations}});
        let kinds = ["GitRepository", "OCIRepository"].into_iter();
        for resource in kinds.filter_map(|kind| catalog.preferred("source.toolkit.fluxcd.io", kind)) {
            let sources = self.client.list(&everywhere((**resource).clone(), Detail::Full)).await?;
            for source in sources.iter().filter(|source| repository.is_working_tree(source)) {
                self.client.merge(&resource.path(&Name::of(source)), &patch, Detail::Metadata).await?;
            }
        }
        Ok(())
    }

    fn installer(&self) -> Installer<'_> {
        let (client, discovery) = (&self.client, &self.discovery);
        Installer { client, discovery, namespace: FLUX_SYSTEM, claim: None, warnings: Vec::new() }
    }

    /// Under the Kustomization's field manager, so that what leaves the repository leaves the objects too.
    async fn seed(&self) -> Result<()> {
        let client = self.client.as_manager(Marks::Kustomization.manager());
        for mut object in self.rehearsal.seeds.iter().cloned() {
            normalize(&mut object);
            let id = ObjectId::of(&object);
            if !id.namespace.is_empty() {
                self.installer().create_namespace(&id.namespace).await?;
            }
            let applied = async {
                let resource = self.discovery.resolve(text(&object["apiVersion"]), &id.kind).await?;
                client.apply(&resource, object.clone(), ApplyOptions::new(Detail::Metadata)).await
            };
            let mut secrets = opwright_manifest::Secrets::default();
            self.rehearsal.seeds.iter().for_each(|seed| secrets.add_object(seed));
            let applied = applied.await.map_err(|error| anyhow!(secrets.mask(&error.to_string())));
            applied.with_context(|| format!("cannot apply {id}"))?;
        }
        Ok(())
    }
}
