//! Serves the ArtifactGenerators of the local control plane of `dev`.

use std::sync::Arc;

use opwright_cluster::Name;
use opwright_engine::{Failure, Host, Progress, Reconcile, drive};
use tokio::task::JoinSet;

use super::spec::Generator;
use super::{API_VERSION, FAILED, GROUP, KIND, Made};
use crate::Settings;
use crate::events::metadata::of_source;
use crate::sources::{Artifact, Following, SourceRef, SourceState, Sources};
use crate::status::READY;
use crate::subject::{Content, Context, await_kind, watch};

/// It does nothing without a working tree.
pub fn start(host: &Arc<Host>, settings: Arc<Settings>, sources: Arc<Sources>, controllers: &mut JoinSet<()>) {
    if settings.working_tree.is_none() {
        return;
    }
    let host = host.clone();
    controllers.spawn(async move {
        tokio::select! {
            () = host.stop.asked() => return,
            () = await_kind(&host, API_VERSION, KIND) => {}
        }
        let mut driver = JoinSet::new();
        match watch(&host, &settings, (GROUP, KIND), of_source).await {
            Ok(kind) => drive(kind, Controller(sources), &mut driver),
            Err(error) => tracing::error!("{error}"),
        }
        host.stop.asked().await;
        driver.join_all().await;
    });
}

struct Controller(Arc<Sources>);

impl Reconcile for Controller {
    type Content = Content;
    type Memo = Vec<Following>;

    async fn apply(&self, context: &mut Context, followed: &mut Vec<Following>) -> Result<Progress, Failure> {
        let (sources, name, subject) = (&self.0, context.name.clone(), context.subject.clone());
        let spec = subject.spec::<Generator>().map(Arc::new);
        let inputs = spec.clone().and_then(|spec| spec.inputs(&name));
        *followed = inputs.iter().flatten().map(|input| sources.follow(input, context.served.waker(&name))).collect();
        let artifacts = inputs.and_then(|inputs| inputs.iter().map(|input| self.artifact_of(input)).collect());
        let made = match (spec.clone(), artifacts) {
            (Ok(spec), Ok(Some(artifacts))) => sources.generate(spec, artifacts).await,
            (Err(fault), _) | (_, Err(fault)) => Made::nothing(fault),
            (_, Ok(None)) => return Ok(Progress::Waiting),
        };
        let (mut status, has_failed) = (subject.status(), made.fault.is_some());
        match &made.fault {
            Some(fault) => status.mark(READY, false, FAILED, fault),
            None => status.mark(READY, true, "Succeeded", &format!("generated {} artifact(s)", made.artifacts.len())),
        }
        sources.post_outputs(&name, spec.as_deref().ok(), made);
        status.write(context).await.map_err(Failure::of_status)?;
        if has_failed { Err(Failure::Persistent) } else { Ok(Progress::Done) }
    }

    async fn forget(&self, name: &Name, _: Vec<Following>) {
        self.0.withdraw_outputs(name);
    }
}

impl Controller {
    /// None while the source has yet to be looked at. It will wake us.
    fn artifact_of(&self, source: &SourceRef) -> Result<Option<Arc<Artifact>>, String> {
        match self.0.state(source) {
            SourceState::Ready(artifact) => Ok(Some(artifact)),
            SourceState::Pending => Ok(None),
            SourceState::NotReady { message, .. } => Err(format!("{source} is not ready: {message}")),
            SourceState::Absent => Err(format!("{source} does not exist")),
        }
    }
}
