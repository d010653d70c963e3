//! What an Ansible operator adds to a base that has Ansible, laid out as in ansible-operator's image.

use std::path::Path;

use opwright_watches::ANSIBLE_HOME;
use serde_json::json;

use super::layer::{Entry, Layer};
use super::program::Program;
use super::{Image, contents};
use crate::Error;

/// The hidden command that starts the operator and collects the container's orphans.
pub const REAPER: &str = "reap";
/// Some Deployments name the program in their `command`.
const OPERATOR: &str = "/usr/local/bin/ansible-operator";
const ENTRY_POINT: [&str; 6] = [contents::PROGRAM, REAPER, "--", OPERATOR, "run", "--watches-file=./watches.yaml"];

impl Image {
    /// Adds the program to a base that has Ansible, and makes it the entry point. Returns a warning if it may not start.
    pub fn with_program_for_ansible(mut self, file: &Path) -> Result<(Self, Option<String>), Error> {
        let (program, mut layer) = (Program::read(file)?, Layer::default());
        if self.config["architecture"].as_str().is_some_and(|architecture| architecture != program.architecture) {
            return Err(Error::unusable(file, format!("it is for {}, and the base is not", program.architecture)));
        }
        // Our own loader would take the place of the one that the base's Python needs.
        let warning = program.loader.as_ref().map(|_| {
            format!("{} is dynamically linked, and needs a base with the same C library or a later one", file.display())
        });
        layer.add(contents::PROGRAM, Entry::Program(program.content))?;
        layer.add(OPERATOR, Entry::Link("opwright"))?;
        if !self.config["config"].is_object() {
            self.config["config"] = json!({});
        }
        let start = &mut self.config["config"];
        (start["Entrypoint"], start["Cmd"], start["WorkingDir"]) = (json!(ENTRY_POINT), json!([]), json!(ANSIBLE_HOME));
        if ["", "0", "root"].contains(&start["User"].as_str().unwrap_or_default()) {
            start["User"] = contents::USER.into();
        }
        Ok((self.with(&layer, "the program")?, warning))
    }
}
