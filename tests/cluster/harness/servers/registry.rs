//! One real OCI registry, which each [`Web`] shows under its own address, with a part of it as its own.

use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;

use opwright_sandbox::{Program, locate};
use opwright_source::digest_of;
use serde_json::{Value as Json, json};

use super::web::Asked;
use super::{Answer, Web};
use crate::harness::operator::CLIENT;
use crate::harness::{control_plane, eventually, text};

pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

static ADDRESS: LazyLock<String> = LazyLock::new(|| {
    let group = control_plane().process_group();
    let log = group.folder().join("registry.log");
    let mut command = Command::new(locate(Program::Crane).unwrap());
    command.args(["registry", "serve", "--address=127.0.0.1:0"]).env_clear().stderr(File::create(&log).unwrap());
    // It ends with the group.
    drop(group.spawn(&mut command).unwrap());
    eventually("the registry to listen", || {
        let said = fs::read_to_string(&log).unwrap();
        let port = said.split_once("serving on port ").and_then(|(_, rest)| rest.split_once('\n'));
        port.map(|(port, _)| format!("127.0.0.1:{port}")).ok_or(said.clone())
    })
});

pub(super) fn answer(asked: &Asked) -> Answer {
    let answer = CLIENT.get(format!("http://{}{}", *ADDRESS, asked.path)).send().unwrap();
    let kept = ["content-type", "docker-content-digest"].map(|name| (name, answer.headers().get(name).cloned()));
    let answer = Answer::of(answer.status().as_u16(), answer.bytes().unwrap());
    let kept = kept.into_iter().filter_map(|(name, value)| Some((name, value?)));
    kept.fold(answer, |answer, (name, value)| answer.with(name, value.to_str().unwrap()))
}

impl Web {
    /// The URL under which what is pushed appears.
    pub fn registry(&self) -> String {
        format!("oci://{}/{}", self.address, self.address.port())
    }

    /// The name under which other programs reach what is pushed.
    pub fn image(&self, name: &str, digest: &str) -> String {
        format!("{}/{}/{name}@{digest}", *ADDRESS, self.address.port())
    }

    /// Packages a chart and pushes it with Helm. Returns the manifest's digest.
    #[track_caller]
    pub fn push_chart(&self, name: &str, version: &str, files: &[(&str, &str)]) -> String {
        let (package, port) = (self.package(name, version, files), self.address.port());
        self.helm(&["push", "--plain-http", package.to_str().unwrap(), &format!("oci://{}/{port}", *ADDRESS)]);
        let url = format!("http://{}/v2/{port}/{name}/manifests/{}", *ADDRESS, version.replace('+', "_"));
        digest_of(&CLIENT.get(url).send().unwrap().bytes().unwrap())
    }

    /// Pushes an artifact with layers of these media types and contents. Returns the manifest's digest.
    #[track_caller]
    pub fn push(&self, name: &str, tag: &str, layers: &[(&str, &[u8])]) -> String {
        let upload = |(media_type, content): &(&str, &[u8])| self.upload(name, media_type, content);
        let (config, layers) =
            (upload(&("application/vnd.oci.empty.v1+json", b"{}")), Vec::from_iter(layers.iter().map(upload)));
        let manifest = json!({
            "schemaVersion": 2, "mediaType": MANIFEST, "annotations": {"example.com/tag": tag},
            "config": config, "layers": layers,
        });
        self.push_manifest(name, tag, &manifest)
    }

    /// Returns the blob's descriptor.
    #[track_caller]
    pub fn upload(&self, name: &str, media_type: &str, content: &[u8]) -> Json {
        let digest = digest_of(content);
        let url = format!("http://{}/v2/{}/{name}/blobs/uploads/?digest={digest}", *ADDRESS, self.address.port());
        CLIENT.post(url).body(content.to_vec()).send().unwrap().error_for_status().unwrap();
        json!({"mediaType": media_type, "digest": digest, "size": content.len()})
    }

    /// Returns its digest.
    #[track_caller]
    pub fn push_manifest(&self, name: &str, tag: &str, manifest: &Json) -> String {
        let url = format!("http://{}/v2/{}/{name}/manifests/{tag}", *ADDRESS, self.address.port());
        let request = CLIENT.put(url).header("content-type", text(&manifest["mediaType"]));
        request.body(manifest.to_string()).send().unwrap().error_for_status().unwrap();
        digest_of(manifest.to_string().as_bytes())
    }
}
