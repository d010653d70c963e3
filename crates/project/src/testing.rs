//! A small project on disk.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::Project;
use crate::kustomize::{self, Options};

pub const WATCH: &str = "- {group: example.com, version: v1, kind: Widget, chart: helm-charts/widget}\n";
pub const SAMPLE: &str = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {}}";
pub const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgetry.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgetry}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true}]
";

pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The project `demo`, whose chart has these files beside its `Chart.yaml`.
    pub fn with_chart(files: &[(&str, &str)]) -> Self {
        let folder = Self::empty();
        folder.write("PROJECT", "projectName: demo").write("watches.yaml", WATCH);
        folder.write("config/crd/bases/widgets.yaml", CRD).write("config/samples/one.yaml", SAMPLE);
        folder.write("helm-charts/widget/Chart.yaml", "{apiVersion: v2, name: widget, version: 1.0.0}");
        for (path, content) in files {
            folder.write(&format!("helm-charts/widget/{path}"), content);
        }
        folder
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: &str) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    pub fn load(&self) -> Project {
        self.load_with(&Options::default())
    }

    pub fn load_with(&self, options: &Options) -> Project {
        Project::load(self.0.path(), None, kustomize::load(self.0.path(), options).tree.unwrap()).unwrap()
    }
}
