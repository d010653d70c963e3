//! Lets only those scrape whom the cluster's RBAC allows to `get` the path `/metrics`.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

pub const METRICS_PATH: &str = "/metrics";

const REMEMBER_ADMISSION: Duration = Duration::from_secs(60);
const REMEMBER_REFUSAL: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 256;

/// The API server's answer, or why there is none.
pub type Review<'a> = Pin<Box<dyn Future<Output = Result<Json, String>> + Send + 'a>>;

pub trait Reviewer: Send + Sync {
    /// Posts `body` to a path of the API server.
    fn post<'a>(&'a self, path: &'a str, body: Json) -> Review<'a>;
}

type Verdict = Result<(), StatusCode>;

pub(super) struct Gate {
    reviewer: Arc<dyn Reviewer>,
    /// By the token's digest, with the end of the verdict's life.
    remembered: Mutex<HashMap<[u8; 32], (Verdict, Instant)>>,
}

impl Gate {
    pub(super) fn new(reviewer: Arc<dyn Reviewer>) -> Self {
        Self { reviewer, remembered: Mutex::default() }
    }

    pub(super) async fn admit(&self, authorization: Option<&HeaderValue>) -> Verdict {
        let token = authorization.and_then(bearer_token).ok_or(StatusCode::UNAUTHORIZED)?;
        let digest = Sha256::digest(token).into();
        if let Some((verdict, until)) = self.remembered.lock().await.get(&digest)
            && Instant::now() < *until
        {
            return *verdict;
        }
        let verdict = self.review(token).await.map_err(|error| {
            tracing::error!(%error, "cannot review a request for metrics");
            StatusCode::INTERNAL_SERVER_ERROR
        })?;
        let (mut remembered, now) = (self.remembered.lock().await, Instant::now());
        remembered.retain(|_, (_, until)| now < *until);
        if remembered.len() < MAX_REMEMBERED {
            let life = if verdict.is_ok() { REMEMBER_ADMISSION } else { REMEMBER_REFUSAL };
            remembered.insert(digest, (verdict, now + life));
        }
        verdict
    }

    async fn review(&self, token: &str) -> Result<Verdict, String> {
        let identity = self.ask("authentication.k8s.io/v1", "TokenReview", json!({"token": token})).await?;
        if identity["authenticated"] != true {
            return Ok(Err(StatusCode::UNAUTHORIZED));
        }
        let user = &identity["user"];
        let question = json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "nonResourceAttributes": {"path": METRICS_PATH, "verb": "get"},
        });
        let access = self.ask("authorization.k8s.io/v1", "SubjectAccessReview", question).await?;
        Ok(if access["allowed"] == true { Ok(()) } else { Err(StatusCode::FORBIDDEN) })
    }

    async fn ask(&self, api_version: &str, kind: &str, spec: Json) -> Result<Json, String> {
        let path = format!("/apis/{api_version}/{}s", kind.to_lowercase());
        let answer = self.reviewer.post(&path, json!({"apiVersion": api_version, "kind": kind, "spec": spec})).await?;
        Ok(answer["status"].clone())
    }
}

fn bearer_token(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, token) = authorization.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
