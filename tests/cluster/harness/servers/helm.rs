//! Charts packaged and indexed by real Helm.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use opwright_sandbox::{Program, locate};

use super::{Web, run};

impl Web {
    /// Runs Helm in the root folder.
    #[track_caller]
    pub fn helm(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(locate(Program::Helm).unwrap());
        run(command.args(arguments).current_dir(self.folder()).env_clear().env("HOME", self.folder().join(".home")))
    }

    /// Packages a chart into the root folder. `files` may hold a `Chart.yaml` of their own.
    #[track_caller]
    pub fn package(&self, name: &str, version: &str, files: &[(&str, &str)]) -> PathBuf {
        let folder = format!(".charts/{name}-{version}");
        fs::remove_dir_all(self.folder().join(&folder)).ok();
        self.write(&format!("{folder}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: {version}\n"));
        files.iter().for_each(|(path, content)| self.write(&format!("{folder}/{path}"), content));
        self.helm(&["package", &folder]);
        self.folder().join(format!("{name}-{version}.tgz"))
    }

    /// Packages a chart, and lists it in `index.yaml`.
    #[track_caller]
    pub fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        self.package(name, version, files);
        self.helm(&["repo", "index", "."]);
    }
}
