//! Signatures made by real cosign.

use std::fs;
use std::process::Command;

use opwright_sandbox::{Program, locate};

use super::{Web, run};

/// How a signature is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Cosign 2's.
    Simple,
    /// Cosign 3's.
    Bundle,
}

impl Web {
    /// Runs cosign in the root folder. Its proxy is this server, so it could reach none of Sigstore's services.
    #[track_caller]
    pub fn cosign(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(locate(Program::Cosign).unwrap());
        command.args(arguments).current_dir(self.folder()).env_clear().env("HOME", self.folder().join(".home"));
        run(command.env("COSIGN_PASSWORD", "").env("HTTPS_PROXY", &self.url).env("HTTP_PROXY", &self.url))
    }

    /// Makes a key pair of this name, and returns the public key.
    #[track_caller]
    pub fn new_signing_key(&self, key: &str) -> String {
        self.cosign(&["generate-key-pair", "--output-key-prefix", key]);
        fs::read_to_string(self.folder().join(format!("{key}.pub"))).unwrap()
    }

    #[track_caller]
    pub fn sign(&self, name: &str, digest: &str, key: &str, form: Form) {
        let (key, form) = (format!("--key={key}.key"), format!("--new-bundle-format={}", form == Form::Bundle));
        let offline = ["--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"];
        self.cosign(&[&["sign", "--yes", &key, &form], &offline[..], &[&self.image(name, digest)]].concat());
    }
}
