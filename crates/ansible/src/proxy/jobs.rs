//! Answers for a finished Job that is gone as if it were still there, so that the role does not make it again.

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use opwright_cluster::{Detail, Error, Name, Resource};
use opwright_manifest::text;
use serde_json::{Value as Json, json};

use super::relay::has_parameter;
use super::{Response, reply};
use crate::children::Usage;
use crate::finished::is_job;
use crate::session::Session;

/// `None` for a request that the API server is to answer.
pub async fn answer(
    session: &Session,
    resource: &Resource,
    name: &Name,
    request: &Request<Bytes>,
) -> Result<Option<Response>, Error> {
    let mut id = resource.id(name);
    if !is_job(&id) || has_parameter(request, "watch") {
        return Ok(None);
    }
    if request.method() == Method::POST {
        let job: Json = serde_json::from_slice(request.body()).unwrap_or_default();
        id.name = text(&job["metadata"]["name"]).to_owned();
    }
    let Some(ending) = session.findings().children.own.get(&id).and_then(|job| job.ending().cloned()) else {
        return Ok(None);
    };
    if session.client().get(resource, &(&id).into(), Detail::Metadata).await?.is_some() {
        return Ok(None);
    }
    let deletes = request.method() == Method::DELETE && !has_parameter(request, "dryRun");
    session.lost_sight(resource, &(&id).into(), if deletes { Usage::Deleted } else { Usage::Read });
    if request.method() != Method::POST {
        return Ok(Some(reply(StatusCode::OK, &ending.stand_in(&id))));
    }
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 409, "reason": "AlreadyExists",
        "message": format!("{id} has already finished; delete it to run it again"),
    });
    Ok(Some(reply(StatusCode::CONFLICT, &status)))
}
