//! The commands that run once, such as `render` and `status`.

use std::fs::{self, File};
use std::process::Command;

use super::{Case, control_plane};

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Expects exit code 0, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Expects exit code 1 and no data, and returns stderr.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        self.stderr
    }
}

impl Case {
    /// `KIND/NAME` for an `App`. Every case has a kind of that name, so the group is needed.
    pub fn qualified(&self, name: &str) -> String {
        format!("app.{}/{name}", self.group)
    }

    /// In the project folder, as the administrator, with this case's namespace as the context's.
    pub fn opwright_command(&self, arguments: &[&str]) -> Command {
        let mut settings = opwright_yaml::to_json(&control_plane().kubeconfig_for(control_plane().token())).unwrap();
        settings["contexts"][0]["context"]["namespace"] = self.namespace.as_str().into();
        let kubeconfig = self.folder().join("kubeconfig.json");
        fs::write(&kubeconfig, settings.to_string()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
        command.args(arguments).current_dir(self.folder()).env_clear().env("KUBECONFIG", kubeconfig);
        command
    }

    pub fn opwright(&self, arguments: &[&str]) -> Outcome {
        self.opwright_with_input(arguments, "")
    }

    pub fn opwright_with_input(&self, arguments: &[&str], input: &str) -> Outcome {
        let stdin = File::open(self.write("stdin", input)).unwrap();
        let output = self.opwright_command(arguments).stdin(stdin).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code(), stdout, stderr }
    }
}
