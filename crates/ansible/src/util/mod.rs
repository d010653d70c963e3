//! What our plugins ask of us: the callback's reports, and the work of the modules of `operator_sdk.util`.

mod event;
mod status;

use std::sync::Arc;

use opwright_cluster::{Error, Name, Resource};
use opwright_manifest::parse_duration;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::LogEvents;
use crate::session::{Session, refusal};

#[derive(Deserialize)]
struct Task {
    task: String,
    /// `file:line`
    place: String,
    state: String,
    message: String,
}

pub(crate) async fn serve(session: &Session, subject: &str, body: &[u8]) -> Result<Json, Error> {
    match subject {
        "task" => task_ended(session, parse(body)?),
        "totals" => session.findings().totals = Some(parse(body)?),
        "k8s_status" => return status::set(session, parse(body)?).await,
        "k8s_event" => return event::publish(session, parse(body)?).await,
        "osdk_metric" => {
            session.kind.shared.metrics.of_role(&parse(body)?).map_err(|cause| refusal(400, cause))?;
            return Ok(json!({"changed": true}));
        }
        "requeue_after" => {
            let time = parse::<Json>(body)?["time"].take();
            let after = parse_duration(opwright_manifest::text(&time)).map_err(|cause| refusal(400, cause))?;
            session.findings().requeue = Some(after);
            return Ok(json!({"changed": false, "period": time}));
        }
        _ => return Err(refusal(404, "there is no such request")),
    }
    Ok(json!({}))
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| refusal(400, error))
}

fn task_ended(session: &Session, Task { task, place, state, message }: Task) {
    let shared = &session.kind.shared;
    let (mut findings, place) = (session.findings(), shared.shorten(&place));
    if state == "failed" {
        findings.failed_task = Some(format!("the task {task:?} at {place} failed: {}", shared.shorten(&message)));
    }
    let level = shared.settings.log_events;
    if level == LogEvents::Everything || (level == LogEvents::Tasks && state != "skipped") {
        let [task, output] = [task, message].map(|text| findings.secrets.mask(&text));
        let (id, output) = (&session.owner.id, Some(output).filter(|output| !output.is_empty()));
        tracing::info!(kind = id.kind, namespace = id.namespace, name = id.name, task, place, output, "task {state}");
    }
}

/// Finds an object's kind, which these modules let a role name in the plural or in lower case too.
async fn locate(session: &Session, api_version: &str, kind: &str, name: Name) -> Result<(Arc<Resource>, Name), Error> {
    let discovery = &session.kind.served.host.discovery;
    let is_meant = |resource: &&Arc<Resource>| {
        (resource.kind.eq_ignore_ascii_case(kind) || resource.plural == kind) && resource.api_version() == api_version
    };
    let known = discovery.catalog().resources().find(is_meant).cloned();
    let resource = match known {
        Some(resource) => resource,
        None => discovery.resolve(api_version, kind).await?,
    };
    let name = if resource.namespaced { name } else { Name::new("", &name.name) };
    if resource.namespaced && name.namespace.is_empty() {
        return Err(refusal(400, format!("a {kind} needs `namespace`")));
    }
    if resource.kind != session.owner.id.kind
        || resource.group != session.owner.id.group
        || name != (&session.owner.id).into()
    {
        session.check_reach(&name.namespace)?;
    }
    Ok((resource, name))
}

/// Ansible fills in null for each argument that a task leaves out.
fn without_nulls(mut map: Json) -> Json {
    map.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    map
}
