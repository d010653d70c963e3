//! Puts objects straight into the control plane's etcd, as the restore of a snapshot does. Only so can they keep their
//! UIDs, which the API server would choose anew.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value as Json;
use tokio::net::UnixStream;

use super::{Object, control_plane, text};

impl Object {
    /// Stores a whole object as it once was, with its UID, generation, field managers and status.
    #[track_caller]
    pub fn restore(recorded: &Json) -> Self {
        let (api_version, kind) = (text(&recorded["apiVersion"]), text(&recorded["kind"]));
        let metadata = &recorded["metadata"];
        let (namespace, name) = (metadata["namespace"].as_str(), text(&metadata["name"]));
        let plural = match kind.to_lowercase() {
            lower if lower.ends_with('y') => format!("{}ies", lower.trim_end_matches('y')),
            lower => format!("{lower}s"),
        };
        let folder = match api_version.split_once('/') {
            Some((group, _)) if group.contains('.') && !group.ends_with(".k8s.io") => format!("{group}/{plural}"),
            _ if kind == "Service" => "services/specs".to_owned(),
            _ => plural.clone(),
        };
        let key = ["/registry", &folder].into_iter().chain(namespace).chain([name]).collect::<Vec<_>>().join("/");
        put(&key, &recorded.to_string());
        let object = Self::new(api_version, kind, &plural, namespace, name);
        object.wait_for("/metadata/uid", metadata["uid"].clone());
        object
    }
}

/// etcd speaks only gRPC here. Its `PutRequest` has the key in field 1 and the value in field 2.
fn put(key: &str, value: &str) {
    let message = [field(1, key), field(2, value)].concat();
    let length = u32::try_from(message.len()).unwrap().to_be_bytes();
    let frame = Bytes::from([&[0][..], &length, &message].concat());
    let request = http::Request::post("http://etcd/etcdserverpb.KV/Put").header("content-type", "application/grpc");
    let request = request.body(Full::new(frame)).unwrap();
    let socket = control_plane().process_group().folder().join("etcd:2379");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let stream = TokioIo::new(UnixStream::connect(socket).await.unwrap());
        let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream);
        let (mut sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        let answer = sender.send_request(request).await.unwrap().collect().await.unwrap();
        assert_eq!(answer.trailers().expect("etcd takes the request")["grpc-status"], "0");
    });
}

/// A field of bytes in Protocol Buffers' encoding.
fn field(number: u8, content: &str) -> Vec<u8> {
    let mut encoded = vec![number << 3 | 2];
    let mut length = content.len();
    while length >= 0x80 {
        encoded.push(length as u8 | 0x80);
        length >>= 7;
    }
    encoded.push(length as u8);
    encoded.extend(content.bytes());
    encoded
}
