//! Git's protocol over HTTP.

use std::io::Read;

use reqwest::blocking::RequestBuilder;
use reqwest::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use reqwest::{Method, Url};

use super::protocol::Transport;
use crate::http::{Http, accepted, below};
use crate::{Access, Error, Fault};

pub(super) struct SmartHttp {
    http: Http,
    /// Where the repository is, once redirects have been followed.
    base: Url,
}

impl SmartHttp {
    pub fn new(url: &Url, access: &Access) -> Self {
        let http = Http::new(url, access);
        Self { base: http.home.clone(), http }
    }

    pub fn access(&self) -> &Access {
        &self.http.access
    }
}

/// Some hosts serve a web page to an agent whose name does not start with `git/`.
fn as_git(request: RequestBuilder) -> RequestBuilder {
    request
        .header("git-protocol", "version=2")
        .header(USER_AGENT, concat!("git/2.0 (opwright ", env!("CARGO_PKG_VERSION"), ")"))
}

impl Transport for SmartHttp {
    fn greeting(&mut self) -> Result<Box<dyn Read + '_>, Error> {
        let mut url = below(&self.base, "info/refs");
        url.set_query(Some("service=git-upload-pack"));
        let answer = accepted(self.http.send(Method::GET, &url, as_git)?)?;
        let media_type = answer.headers().get(CONTENT_TYPE).map(|value| value.as_bytes()).unwrap_or_default();
        if !media_type.starts_with(b"application/x-git-upload-pack-advertisement") {
            return Err(Fault::Content.because("the server does not speak Git's smart HTTP protocol"));
        }
        self.base = answer.url().clone();
        self.base.set_query(None);
        self.base.set_path(answer.url().path().trim_end_matches("/info/refs"));
        Ok(Box::new(answer))
    }

    fn ask(&mut self, question: String) -> Result<Box<dyn Read + '_>, Error> {
        let fill = |request| {
            as_git(request)
                .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
                .header(ACCEPT, "application/x-git-upload-pack-result")
                .body(question.clone())
        };
        Ok(Box::new(accepted(self.http.send(Method::POST, &below(&self.base, "git-upload-pack"), fill)?)?))
    }
}
