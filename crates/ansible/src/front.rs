//! Starts a controller for each entry that names a role or playbook.

use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use opwright_apply::OPERATOR_LABEL;
use opwright_cluster::Caches;
use opwright_engine::{
    FrontEnd, Host, RunError, ServeOptions, Served, Starting, Workers, assign, drive, operator_label,
};
use opwright_watches::{AnsibleWatch, Content};
use tokio::task::JoinSet;

use crate::children::Summaries;
use crate::finished::Endings;
use crate::installation::{Installation, StartError};
use crate::metrics::RunMetrics;
use crate::prepared::Prepared;
use crate::proxy::Proxy;
use crate::reconcile::{Kind, Runner};
use crate::settings::{HIGHEST_VERBOSITY, Settings, number_for};
use crate::workspace::Workspace;
use crate::{inputs, record};

pub struct Ansible {
    watches: Vec<AnsibleWatch>,
    shared: Arc<Shared>,
}

/// What the runs of all kinds have in common.
pub(crate) struct Shared {
    pub settings: Settings,
    pub arguments: Vec<String>,
    pub installation: Installation,
    pub workspace: Workspace,
    pub prepared: Option<Prepared>,
    pub metrics: RunMetrics,
    pub endings: Arc<Endings>,
    /// The folder of the watches file.
    project: PathBuf,
}

impl Shared {
    /// Gives the project's files by their paths within it.
    pub fn shorten(&self, message: &str) -> String {
        let folder = format!("{}/", self.project.display());
        if self.project.parent().is_some() { message.replace(&folder, "") } else { message.to_owned() }
    }
}

impl Ansible {
    /// Fails if Ansible is not installed.
    pub fn new(watches: Vec<AnsibleWatch>, watches_file: &Path, settings: Settings) -> Result<Self, StartError> {
        let arguments = shlex::split(&settings.arguments).ok_or(StartError::Arguments)?;
        let workspace = Workspace::create()?;
        let mut installation = Installation::find(workspace.scratch()?.path())?;
        let project = path::absolute(watches_file)?.parent().map(Path::to_owned).unwrap_or_default();

        // Runs have a working folder of their own, so these must not be relative.
        let absolute = |folders: &[PathBuf]| folders.iter().map(path::absolute).collect::<Result<Vec<_>, _>>();
        let beside = |name: &str| Ok::<_, StartError>([env::current_dir()?.join(name), project.join(name)]);
        let named_by_path = watches.iter().flat_map(AnsibleWatch::contents).filter_map(Content::roles_folder);
        let configured = &mut installation.configured;
        configured
            .roles
            .splice(..0, absolute(&settings.roles_path)?.into_iter().chain(beside("roles")?).chain(named_by_path));
        // Ours comes first: the published operator_sdk.util looks for ansible-operator on a fixed port.
        let collections = [workspace.collections()].into_iter().chain(absolute(&settings.collections_path)?);
        configured.collections.splice(..0, collections.chain(beside("collections")?));
        configured.callbacks.push(workspace.callbacks());
        configured.roles.dedup();
        configured.collections.dedup();

        let is_wanted = !settings.keep_warm.is_zero();
        let obstacle = installation.obstacle_to_forking().filter(|_| is_wanted);
        obstacle.iter().for_each(|why| tracing::info!("Ansible starts afresh for each run and task, as {why}"));
        let prepared =
            (is_wanted && obstacle.is_none()).then(|| Prepared::new(&installation, &workspace, settings.keep_warm));

        let shared = Shared {
            settings,
            arguments,
            installation,
            workspace,
            prepared,
            metrics: RunMetrics::new(),
            endings: Arc::default(),
            project,
        };
        Ok(Self { watches, shared: Arc::new(shared) })
    }

    async fn serve(self, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Result<(), RunError> {
        let Self { watches, shared } = self;
        let entries = assign(watches, |watch| watch.selection.clone(), &host.discovery.catalog(), &host.serving)?;
        let port = shared.settings.proxy_port;
        let unbound = |error| RunError::FrontEnd(format!("cannot listen on port {port} for Ansible: {error}"));
        let proxy = Proxy::start(port).await.map_err(unbound)?;
        let measured = shared.clone();
        host.metrics.add_page(Box::new(move |page| measured.metrics.encode(page)));
        let operators: Vec<_> =
            entries.iter().map(|(_, resource, _)| operator_label(&resource.group, &resource.kind)).collect();
        let children = Arc::new(Caches::new(
            host.client.clone(),
            host.serving.scope(),
            format!("{OPERATOR_LABEL} in ({})", operators.join(",")),
            Summaries { wakers: host.informers.wakers.clone(), endings: shared.endings.clone() },
        ));
        let mut own = JoinSet::new();
        for (watch, resource, shard) in entries {
            let number = |prefix| number_for(prefix, &watch.selection);
            let workers = number("MAX_CONCURRENT_RECONCILES").or_else(|| number("WORKER")).filter(|count| *count > 0);
            let workers = workers.unwrap_or(shared.settings.workers);
            let verbosity = number("ANSIBLE_VERBOSITY").unwrap_or(shared.settings.verbosity).min(HIGHEST_VERBOSITY);
            let finalizers = watch.finalizer.iter().map(|finalizer| finalizer.name.clone());
            let options = ServeOptions {
                workers: Workers::Total(workers),
                finalizers: finalizers.chain([record::FINALIZER.to_owned()]).collect(),
                cluster_operator: watch.cluster_operator.clone(),
                ..ServeOptions::new(&host, resource, shard, inputs::Content::reader_for(&watch))
            };
            let served = Served::start(&host, options).await?;
            opwright_engine::migrate_storage(&host, &served.resource, &mut own);
            let (kind, api_version) = (&served.resource.kind, served.resource.api_version());
            tracing::info!(
                kind,
                apiVersion = api_version,
                runs = shared.shorten(&watch.content.to_string()),
                "watching"
            );
            let kind = Arc::new(Kind {
                served: served.clone(),
                watch,
                verbosity,
                shared: shared.clone(),
                proxy: proxy.clone(),
                children: children.clone(),
            });
            drive(served, Runner(kind), &mut own);
        }
        controllers.spawn(async move {
            own.join_all().await;
            shared.workspace.remove();
        });
        Ok(())
    }
}

impl FrontEnd for Ansible {
    /// It makes no releases.
    fn operators(&self) -> Vec<String> {
        Vec::new()
    }

    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_> {
        Box::pin(self.serve(host, controllers))
    }
}
