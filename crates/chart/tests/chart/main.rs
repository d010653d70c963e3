//! What the library promises beyond matching Helm, which the root package's `tests/helm` compare it with.

mod archives;
mod loading;
mod lookups;
mod messages;
mod rendering;
mod schemas;

use std::path::Path;

use opwright_chart::{Capabilities, Chart, Error, HelmVersion, Lookup, Offline, Release, Rendered, Request, Tape};
use serde_json::Value as Json;
use tempfile::TempDir;

const CHART_YAML: &str = "apiVersion: v2\nname: demo\nversion: 1.0.0\n";

fn write(file: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, content).unwrap();
}

/// A chart named `demo` with these files.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, text) in [("Chart.yaml", CHART_YAML)].iter().chain(files) {
        write(&folder.path().join(path), text);
    }
    folder
}

fn load(files: &[(&str, &str)]) -> Result<Chart, Error> {
    Chart::load(folder(files).path())
}

fn render_with(chart: &Chart, values: &Json, tape: &mut Tape) -> Result<Rendered, Error> {
    render_among(chart, values, &mut Offline, tape)
}

fn render_among(chart: &Chart, values: &Json, lookup: &mut dyn Lookup, tape: &mut Tape) -> Result<Rendered, Error> {
    let request = Request {
        values: values.as_object().unwrap(),
        release: Release { name: "rel".into(), namespace: "ns".into(), revision: 1, is_upgrade: false },
        capabilities: &Capabilities::offline(HelmVersion::V3),
        helm_version: HelmVersion::V3,
    };
    chart.render(&request, lookup, tape)
}

fn render(chart: &Chart, values: Json) -> Result<Rendered, Error> {
    render_with(chart, &values, &mut Tape::default())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}
