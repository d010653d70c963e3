//! A small blocking JSON client for the API server.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::{Certificate, Method, header};
use serde_json::Value as Json;

use crate::error::{Error, root_cause};

/// Longer than the API server's own limit of a minute, so that its explanation arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const WATCH_SECONDS: u64 = 60;
const JSON: &str = "application/json";

/// Requests take a path such as `/api/v1/namespaces/default/pods`, with a query if needed.
#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: String,
}

/// One change seen by [`Api::watch`].
#[derive(Debug)]
pub enum WatchEvent {
    /// The object existed when the watch began, or has been created or changed since.
    Present(Json),
    Deleted(Json),
}

impl Api {
    pub(crate) fn new(url: &str, ca_pem: &str, token: &str) -> Result<Self, Error> {
        let client = Certificate::from_pem(ca_pem.as_bytes())
            .and_then(|ca| {
                let builder = Client::builder().user_agent("opwright-sandbox").timeout(REQUEST_TIMEOUT);
                builder.tls_certs_only([ca]).no_proxy().build()
            })
            .map_err(|error| Error::Transport { request: format!("connect to {url}"), cause: root_cause(&error) })?;
        Ok(Self { client, url: url.to_owned(), token: token.to_owned() })
    }

    /// The same server, as another user.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Result<Json, Error> {
        self.request(Method::GET, path, None)
    }

    /// Like [`Api::get`], with `None` for an object that does not exist.
    pub fn find(&self, path: &str) -> Result<Option<Json>, Error> {
        match self.get(path) {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The items of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Json>, Error> {
        match self.get(path)?.get_mut("items").map(Json::take) {
            Some(Json::Array(items)) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    pub fn create(&self, collection: &str, object: &Json) -> Result<Json, Error> {
        self.request(Method::POST, collection, Some((JSON, object)))
    }

    pub fn replace(&self, path: &str, object: &Json) -> Result<Json, Error> {
        self.request(Method::PUT, path, Some((JSON, object)))
    }

    pub fn merge_patch(&self, path: &str, patch: &Json) -> Result<Json, Error> {
        self.request(Method::PATCH, path, Some(("application/merge-patch+json", patch)))
    }

    pub fn strategic_patch(&self, path: &str, patch: &Json) -> Result<Json, Error> {
        self.request(Method::PATCH, path, Some(("application/strategic-merge-patch+json", patch)))
    }

    /// A forced server-side apply.
    pub fn apply(&self, path: &str, manager: &str, object: &Json) -> Result<Json, Error> {
        let path = with_query(path, &format!("fieldManager={manager}&force=true"));
        self.request(Method::PATCH, &path, Some(("application/apply-patch+yaml", object)))
    }

    pub fn delete(&self, path: &str) -> Result<Json, Error> {
        self.request(Method::DELETE, path, None)
    }

    /// Any request. `body` is a content type and a document. An answer that is not JSON comes back as a string.
    pub fn request(&self, method: Method, path: &str, body: Option<(&str, &Json)>) -> Result<Json, Error> {
        let text = self.send(&method, path, body)?.text().map_err(|error| transport(&method, path, &error))?;
        Ok(serde_json::from_str(&text).unwrap_or(Json::String(text)))
    }

    /// Every object of a collection, then its changes. The stream ends after a minute, or with the connection.
    pub fn watch(&self, collection: &str) -> Result<impl Iterator<Item = WatchEvent> + use<>, Error> {
        let path = with_query(collection, &format!("watch=true&resourceVersion=0&timeoutSeconds={WATCH_SECONDS}"));
        let lines = BufReader::new(self.send(&Method::GET, &path, None)?).lines();
        Ok(lines.map_while(|line| {
            let mut event: Json = serde_json::from_str(&line.ok()?).ok()?;
            let object = event.get_mut("object")?.take();
            match event["type"].as_str()? {
                "ADDED" | "MODIFIED" => Some(WatchEvent::Present(object)),
                "DELETED" => Some(WatchEvent::Deleted(object)),
                _ => None,
            }
        }))
    }

    /// Gives up soon: the port may belong to another process, which need not ever answer.
    pub(crate) fn is_ready(&self) -> bool {
        let request = self.client.get(format!("{}/readyz", self.url)).bearer_auth(&self.token);
        request.timeout(Duration::from_secs(2)).send().is_ok_and(|response| response.status().is_success())
    }

    fn send(&self, method: &Method, path: &str, body: Option<(&str, &Json)>) -> Result<Response, Error> {
        let mut request = self.client.request(method.clone(), format!("{}{path}", self.url)).bearer_auth(&self.token);
        if let Some((content_type, document)) = body {
            request = request.header(header::CONTENT_TYPE, content_type).body(document.to_string());
        }
        let response = request.send().map_err(|error| transport(method, path, &error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let text = response.text().unwrap_or_default();
        let status: Json = serde_json::from_str(&text).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or(text.trim()).to_owned();
        Err(Error::Refused { request: format!("{method} {path}"), code, message })
    }
}

fn transport(method: &Method, path: &str, error: &reqwest::Error) -> Error {
    Error::Transport { request: format!("{method} {path}"), cause: root_cause(error) }
}

fn with_query(path: &str, query: &str) -> String {
    format!("{path}{}{query}", if path.contains('?') { '&' } else { '?' })
}
