//! Servers on loopback: real Git, Helm, sshd and a real registry for sources, and tunnels to the API server.

mod cosign;
mod git;
mod helm;
mod proxy;
mod registry;
mod sigstore;
mod sshd;
mod tunnel;
mod web;

use std::process::Command;

pub use cosign::Form;
pub use git::GitRepository;
pub use proxy::ForwardProxy;
pub use registry::CHART_LAYER;
pub use sigstore::{ISSUER, Sigstore};
pub use sshd::Sshd;
pub use tunnel::{Greeting, Tunnel};
pub use web::{Answer, Web};

/// Expects success, and returns what the command printed.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A gzipped tar archive. Its names are written as they are, however wrong.
pub fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}
