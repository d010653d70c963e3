//! One run for a resource, from its variables to what it found.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_apply::Owner;
use opwright_cluster::{Error, Name};
use opwright_engine::Backoff;
use opwright_manifest::Fingerprint;
use serde_json::{Value as Json, json};

use crate::children::{Children, Usage};
use crate::inputs::{self, RunOptions};
use crate::playbook::{Ended, Playbook, reason_in};
use crate::reconcile::Kind;
use crate::session::{Findings, Session};
use crate::{LogEvents, variables};

const LOOK_FOR_DELETION: Duration = Duration::from_millis(250);
const LONGEST_FAILURE: usize = 2000;

/// How the last run went.
pub(crate) struct Run {
    /// Of the resource as the run saw it.
    pub inputs: Fingerprint,
    pub generation: i64,
    pub ended: Instant,
    pub failure: Option<String>,
    pub backoff: Option<Backoff>,
    /// The `ansibleResult` of a condition.
    pub result: Option<Json>,
    pub requeue: Option<Duration>,
    pub policies: BTreeMap<String, String>,
    pub notices: Vec<String>,
    pub sets_ready: bool,
}

impl Run {
    pub fn new(inputs: Fingerprint, generation: i64) -> Self {
        Self {
            inputs,
            generation,
            ended: Instant::now(),
            failure: None,
            backoff: None,
            result: None,
            requeue: None,
            policies: BTreeMap::new(),
            notices: Vec::new(),
            sets_ready: false,
        }
    }
}

/// The operator is stopping, or the resource is being deleted.
pub(crate) struct Interrupted;

enum Cut {
    Interrupted,
    TooLong(Duration),
}

impl Kind {
    /// Runs the role or playbook for `resource`, and fills in `run`.
    pub(crate) async fn run(
        self: &Arc<Self>,
        resource: Json,
        owner: &Owner,
        options: &RunOptions,
        children: &mut Children,
        run: &mut Run,
    ) -> Result<(), Interrupted> {
        let is_finalizing = resource["metadata"]["deletionTimestamp"].is_string();
        let overrides = match inputs::overrides(&resource, &self.watch) {
            // Faulty overrides must not block a deletion.
            Err(fault) if !is_finalizing => {
                run.failure = Some(fault);
                return Ok(());
            }
            overrides => overrides.unwrap_or_default(),
        };
        let (mut variables, mut notices) = variables::of(&resource, &self.watch);
        let anchor = self.anchor(owner, is_finalizing).await.unwrap_or_else(|error| {
            notices.push(format!("a deletion with --cascade=foreground would not wait for the finalizer: {error}"));
            None
        });
        let finalizer = self.watch.finalizer.as_ref().filter(|_| is_finalizing);
        variables.extend(finalizer.into_iter().flat_map(|finalizer| finalizer.vars.clone()));
        let mut findings = Findings { notices: notices.into_iter().collect(), ..Findings::default() };
        findings.secrets.add_if_named_so("", &resource["spec"]);
        findings.secrets.add_if_named_so("", &self.watch.vars.clone().into());
        findings.secrets.add_object(&resource);
        drop(resource);
        findings.children.own = std::mem::take(children).own;
        findings.children.own.values_mut().for_each(|child| (child.left, child.usage) = (None, Usage::Unused));
        let session = Arc::new(Session {
            kind: self.clone(),
            owner: owner.clone(),
            overrides,
            is_finalizing,
            anchor,
            findings: Mutex::new(findings),
        });

        let playbook = Playbook {
            shared: &self.shared,
            content: finalizer.and_then(|finalizer| finalizer.content.as_ref()).unwrap_or(&self.watch.content),
            place: &self.watch.place,
            variables,
            verbosity: options.verbosity,
            namespace: if owner.id.namespace.is_empty() { &self.served.host.namespace } else { &owner.id.namespace },
        };
        let began = Instant::now();
        let ended =
            async { playbook.run(&self.proxy.admit(session.clone())?, self.interruption(&session)).await }.await;
        let mut failure = match &ended {
            Ok(Ended { outcome: Err(Cut::Interrupted), .. }) => {
                *children = std::mem::take(&mut session.findings().children);
                return Err(Interrupted);
            }
            Ok(ended) => failure_of(ended, &session.findings()).map(|failure| self.shared.shorten(&failure)),
            Err(error) => Some(format!("cannot run Ansible: {error}")),
        };
        self.shared.metrics.ran(&self.served.resource, began.elapsed(), failure.is_none());
        if !is_finalizing && let Err(error) = session.tidy(failure.is_none()).await {
            failure = failure.or(Some(format!("cannot bring a child up to date: {error}")));
        }

        let mut findings = std::mem::take(&mut *session.findings());
        // A Secret often holds a name too, and masking that would garble every message.
        [&owner.id]
            .into_iter()
            .chain(findings.children.own.keys())
            .for_each(|id| findings.secrets.forget_parts_of(&id.to_string()));
        if let Ok(ended) = &ended {
            self.keep_output(owner, options, &findings, ended, began);
        }
        let completion = format!("{:.6}", jiff::Timestamp::now());
        run.result = findings.totals.map(|totals| json!(totals));
        run.result.iter_mut().for_each(|result| result["completion"] = completion.as_str().into());
        run.failure = failure.map(|failure| findings.secrets.mask(&failure).chars().take(LONGEST_FAILURE).collect());
        run.notices = findings.notices.iter().map(|notice| findings.secrets.mask(notice)).collect();
        (run.requeue, run.policies, run.sets_ready) = (findings.requeue, findings.policies, findings.sets_ready);
        *children = findings.children;
        Ok(())
    }

    /// The owner reference that holds children back for the watch's finalizer, if it has one.
    async fn anchor(&self, owner: &Owner, is_finalizing: bool) -> Result<Option<Json>, Error> {
        let helpers = self.helpers(Name::from(&owner.id), &owner.uid);
        match self.watch.finalizer {
            Some(_) if is_finalizing => helpers.anchor().await,
            Some(_) if self.shared.settings.injects_owner => helpers.ensure_anchor().await,
            _ => Ok(None),
        }
    }

    async fn interruption(&self, session: &Session) -> Cut {
        let name = Name::from(&session.owner.id);
        let deletion = async {
            let is_unchanged = || {
                let now = self.served.subject(&name);
                now.is_some_and(|now| now.uid == session.owner.uid && now.is_deleting == session.is_finalizing)
            };
            while is_unchanged() {
                tokio::time::sleep(LOOK_FOR_DELETION).await;
            }
        };
        let limit = self.watch.run_timeout.unwrap_or(self.shared.settings.run_timeout);
        tokio::select! {
            () = deletion => Cut::Interrupted,
            () = self.served.host.stop.asked() => Cut::Interrupted,
            () = tokio::time::sleep(limit), if !limit.is_zero() => Cut::TooLong(limit),
        }
    }

    fn keep_output(
        &self,
        owner: &Owner,
        options: &RunOptions,
        findings: &Findings,
        ended: &Ended<Cut>,
        began: Instant,
    ) {
        let output = findings.secrets.mask(&[ended.output.as_str(), &ended.errors].concat());
        let is_asked =
            std::env::var("ANSIBLE_DEBUG_LOGS").is_ok_and(|set| ["1", "t", "true"].contains(&&*set.to_lowercase()));
        if is_asked || self.shared.settings.log_events == LogEvents::Everything {
            tracing::info!("{output}");
        }
        let file = match self.shared.workspace.keep_output(owner, &output, options.artifacts) {
            Ok(file) => file.display().to_string(),
            Err(error) => format!("not kept: {error}"),
        };
        let (totals, seconds) = (findings.totals.unwrap_or_default(), format!("{:.1}", began.elapsed().as_secs_f64()));
        tracing::info!(
            ok = totals.ok,
            changed = totals.changed,
            failures = totals.failures,
            seconds,
            output = file,
            "ran"
        );
    }
}

/// The exit code decides, since it alone knows which failures a `rescue` has handled.
fn failure_of(ended: &Ended<Cut>, findings: &Findings) -> Option<String> {
    let has_failed_task = findings.totals.is_some_and(|totals| totals.failures > 0);
    Some(match ended.outcome {
        Ok(0) => return None,
        Ok(code) => (findings.failed_task.clone().filter(|_| has_failed_task))
            .or_else(|| reason_in(&ended.errors))
            .unwrap_or_else(|| match code {
                137 => "Ansible was killed, perhaps for want of memory".to_owned(),
                _ => format!(
                    "Ansible ended with code {code}: {}",
                    ended.errors.trim().lines().last().unwrap_or_default()
                ),
            }),
        Err(Cut::TooLong(limit)) => {
            let task = ended.output.rsplit_once("\nTASK [").and_then(|(_, rest)| rest.lines().next()?.rsplit_once(']'));
            let task = task.map(|(task, _)| format!(", in the task {task:?}")).unwrap_or_default();
            format!("the run was stopped after {limit:?}{task}; the watch's runTimeout sets the limit")
        }
        Err(Cut::Interrupted) => "the run was interrupted".to_owned(),
    })
}
