//! Serves artifacts to Flux's other controllers. A request's path is looked up, and never reaches the file system.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::Frame;
use opwright_cluster::Name;
use opwright_engine::{ProcessError, RunError, serve_downloads};

use super::board::Board;
use super::{Artifact, SourceKind, SourceRef};
use crate::Settings;

const CHUNK_BYTES: u64 = 64 << 10;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// Returns what the URLs of artifacts start with.
pub(super) async fn start(board: Arc<Board>, settings: &Settings) -> Result<String, RunError> {
    let respond = move |request| std::future::ready(answer(&board, &request));
    let bound = serve_downloads("artifacts", &settings.storage_address, respond).await.map_err(ProcessError::from)?;
    let host = match (&settings.advertised_address, bound) {
        (Some(host), _) => host.trim_end_matches('/').to_owned(),
        (None, Some(bound)) if bound.ip().is_unspecified() => format!("localhost:{}", bound.port()),
        (None, bound) => bound.map_or("localhost".to_owned(), |bound| bound.to_string()),
    };
    Ok(if host.contains("://") { host } else { format!("http://{host}") })
}

/// Where a source's files are, below the server's root.
pub(super) fn folder_of(source: &SourceRef) -> String {
    format!("{}/{}", source.kind.name().to_ascii_lowercase(), source.name)
}

/// The name that always stands for a source's current artifact.
pub(super) fn alias_of(kind: SourceKind) -> Option<&'static str> {
    match kind {
        SourceKind::GitRepository | SourceKind::ExternalArtifact => None,
        SourceKind::HelmRepository => Some("index.yaml"),
        SourceKind::OciRepository | SourceKind::HelmChart => Some("latest.tar.gz"),
    }
}

fn find(board: &Board, path: &str) -> Option<Arc<Artifact>> {
    let [_, kind, namespace, name, file] = path.split('/').collect::<Vec<_>>().try_into().ok()?;
    let kind = SourceKind::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(kind))?;
    let source = SourceRef { kind, name: Name::new(namespace, name) };
    let file = [("%2B", "+"), ("%2b", "+"), ("%3A", ":"), ("%3a", ":")]
        .iter()
        .fold(file.to_owned(), |file, (code, mark)| file.replace(code, mark));
    let is_meant = |artifact: &Arc<Artifact>| artifact.file_name == file || alias_of(kind) == Some(&file);
    board.artifact(&source).into_iter().chain(board.superseded(&source)).find(is_meant)
}

fn answer(board: &Board, request: &Parts) -> Response<Body> {
    let mut response = Response::new(StreamBody::new(stream::empty().boxed()));
    let found =
        find(board, request.uri.path()).and_then(|artifact| Some((artifact.blob.open().ok()?, artifact.blob.size)));
    let mut length = 0;
    match found {
        _ if ![Method::GET, Method::HEAD].contains(&request.method) => {
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED
        }
        Some((file, size)) => {
            length = size;
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
            *response.body_mut() = StreamBody::new(stream::try_unfold(file, next_chunk).boxed());
        }
        // The readiness probe.
        None if request.uri.path() == "/" => {}
        None => *response.status_mut() = StatusCode::NOT_FOUND,
    }
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    response
}

async fn next_chunk(file: File) -> io::Result<Option<(Frame<Bytes>, File)>> {
    let read = move || {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        let count = (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
        Ok((count > 0).then(|| (Frame::data(chunk.into()), file)))
    };
    tokio::task::spawn_blocking(read).await?
}
