//! Passes a request on to the API server, and learns from the answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Method, Request, StatusCode};
use http_body_util::Either;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use opwright_cluster::{Body, Error, Resource, read_body};
use opwright_manifest::items;
use serde_json::Value as Json;

use super::route::{self, Route};
use super::{Response, jobs, writes};
use crate::children::Usage;
use crate::session::{Session, refusal};

/// These describe the connection to us, or ask for an answer that we could not read.
const OWN_HEADERS: [header::HeaderName; 6] = [
    header::ACCEPT_ENCODING,
    header::AUTHORIZATION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::HOST,
    header::TRANSFER_ENCODING,
];

pub async fn relay(session: &Session, mut request: Request<Bytes>) -> Result<Response, Error> {
    OWN_HEADERS.iter().for_each(|name| drop(request.headers_mut().remove(name)));
    if route::is_indirect(request.uri().path()) {
        return Err(refusal(400, "a path may not hold `.` or `..`"));
    }
    let Some(route) = Route::of(request.uri().path()) else { return stream(session, request).await };
    session.check_reach(&route.name.namespace)?;
    let Some(resource) = resource_of(session, &route, request.method()).await? else {
        return stream(session, request).await;
    };
    let method = request.method().clone();
    let is_read = method == Method::GET;
    let is_whole = route.subresource.is_empty();
    if is_whole && let Some(answer) = jobs::answer(session, &resource, &route.name, &request).await? {
        return Ok(answer);
    }
    if is_whole && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
        return writes::write(session, &resource, &route.name, request).await;
    }
    if is_whole
        && is_read
        && !has_parameter(&request, "watch")
        && (!route.name.name.is_empty() || resource.kind == "Secret")
    {
        return learn(session, &resource, session.client().relay(request).await?, Usage::Read).await;
    }
    let is_change = !is_read && !has_parameter(&request, "dryRun");
    let response = stream(session, request).await?;
    if is_change && response.status().is_success() {
        let deletes = method == Method::DELETE || route.subresource == "eviction";
        session.lost_sight(&resource, &route.name, if deletes { Usage::Deleted } else { Usage::Read });
    }
    Ok(response)
}

pub fn has_parameter(request: &Request<Bytes>, name: &str) -> bool {
    let mut pairs = request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    pairs.any(|(key, value)| key == name && !["", "0", "false", "False"].contains(&value))
}

/// A role may have installed the kind's CRD a moment ago, and its objects must be marked all the same.
async fn resource_of(session: &Session, route: &Route, method: &Method) -> Result<Option<Arc<Resource>>, Error> {
    let discovery = &session.kind.served.host.discovery;
    let is_meant = |resource: &&Arc<Resource>| {
        (&resource.group, &resource.version, &resource.plural) == (&route.group, &route.version, &route.plural)
    };
    let known = discovery.catalog().resources().find(is_meant).cloned();
    if known.is_some() {
        return Ok(known);
    }
    let age = if method == Method::GET { Duration::from_secs(5) } else { Duration::ZERO };
    Ok(discovery.no_older_than(age).await?.resources().find(is_meant).cloned())
}

/// For logs, watches and exec, and whatever else we need not read.
async fn stream(session: &Session, mut request: Request<Bytes>) -> Result<Response, Error> {
    let downstream = request.extensions_mut().remove::<OnUpgrade>();
    let mut response = session.client().relay(request).await?;
    if let Some(downstream) = downstream.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        let upstream = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((near, far)) = tokio::try_join!(downstream, upstream) {
                tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await.ok();
            }
        });
    }
    Ok(response.map(Either::Right))
}

/// Reads an answer that may hold a child or secrets. `Usage::Unused` is for one that shows nothing real.
pub async fn learn(
    session: &Session,
    resource: &Arc<Resource>,
    response: http::Response<Body>,
    usage: Usage,
) -> Result<Response, Error> {
    let (head, body) = response.into_parts();
    let body = read_body(body).await?;
    let mut response = Response::from_parts(head, Either::Left(body.clone().into()));
    let object: Json = serde_json::from_slice(&body).unwrap_or_default();
    if resource.kind == "Secret" {
        let secrets = &mut session.findings().secrets;
        secrets.add_object(&object);
        // A list's items do not say their kind.
        items(&object["items"])
            .iter()
            .for_each(|item| secrets.add_object(&serde_json::json!({"kind": "Secret", "data": item["data"]})));
    }
    if response.status().is_success()
        && usage != Usage::Unused
        && object["kind"] == *resource.kind
        && let Some(labelled) = session.saw(resource, &object, usage).await
    {
        let body = labelled.to_string();
        response.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from(body.len()));
        *response.body_mut() = Either::Left(body.into());
    }
    Ok(response)
}
