//! What goes into an operator's image, laid out as in helm-operator's.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_chart::Shipped;
use opwright_manifest::items;
use opwright_watches::Watch;
use serde_json::json;

use super::layer::{Entry, Layer};
use super::program::Program;
use crate::files::{parse_yaml, read_text, within};
use crate::project::{PROJECT_FILE, WATCHES_FILE};
use crate::{Error, Json, Project, install, trial};

const HOME: &str = "/opt/helm";
pub(super) const USER: &str = "1001";
/// Some Deployments name the program in their `command`.
const ENTRY_POINT: [&str; 3] = ["/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"];
pub(super) const PROGRAM: &str = "/usr/local/bin/opwright";
const LIBRARIES: &str = "/usr/local/lib/opwright";

/// The layer with the program, and the configuration that starts it.
pub(super) fn runtime(program: Program) -> Result<(Layer, Json), Error> {
    let mut layer = Layer::default();
    let mut variables = vec!["PATH=/usr/local/bin:/usr/bin:/bin".to_owned(), format!("HOME={HOME}")];
    let read = |file: &Path| fs::read(file).map(Entry::Program).map_err(Error::reading(file));
    if let Some(loader) = &program.loader {
        layer.add(loader, read(loader)?)?;
        variables.push(format!("LD_LIBRARY_PATH={LIBRARIES}"));
    }
    for library in &program.libraries {
        layer.add(Path::new(LIBRARIES).join(library.file_name().unwrap_or_default()), read(library)?)?;
    }
    layer.add(PROGRAM, Entry::Program(program.content))?;
    layer.add(ENTRY_POINT[0], Entry::Link("opwright"))?;
    layer.add(HOME, Entry::Folder { mode: 0o755 })?;
    layer.add("/tmp", Entry::Folder { mode: 0o1777 })?;
    for (path, content) in [
        ("/etc/group", "root:x:0:\n".to_owned()),
        ("/etc/nsswitch.conf", "hosts: files dns\n".to_owned()),
        ("/etc/passwd", format!("root:x:0:0::/:/sbin/nologin\nhelm:x:{USER}:0::{HOME}:/sbin/nologin\n")),
        ("/etc/ssl/certs/ca-certificates.crt", certificate_roots()),
    ] {
        layer.add(path, Entry::File(content.into()))?;
    }
    let start = json!({"Entrypoint": ENTRY_POINT, "Env": variables, "User": USER, "WorkingDir": HOME});
    Ok((layer, json!({"architecture": program.architecture, "os": "linux", "config": start})))
}

/// Mozilla's roots. The building machine's would make the image differ from one machine to the next.
fn certificate_roots() -> String {
    let pem = |certificate: &[u8]| {
        let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|certificate| pem(certificate)).collect()
}

/// The charts' files are those that the loader reads, without the private ones, which the warnings name.
/// Nothing else is taken by pattern: a project's folder often holds credentials and build output too.
/// `start` is the part of the image's configuration that says how it runs.
pub(super) fn project(project: &Project, start: &Json) -> Result<(Layer, Vec<String>), Error> {
    let working_folder = start["WorkingDir"].as_str().filter(|folder| !folder.is_empty());
    let (mut layer, home) = (Layer::default(), Path::new(working_folder.unwrap_or(HOME)));
    // The layer's folder takes the place of the base's, which in ansible-operator's image is a home that roles write to.
    if !project.ansible.is_empty() {
        let user = start["User"].as_str().and_then(|user| user.split(':').next()?.parse().ok());
        layer.add(home, Entry::Home { user: user.unwrap_or(0) })?;
    }
    let mut warnings = Vec::new();
    let watches = read_text(&project.watches_file)?;
    let entries = parse_yaml(&project.watches_file, &watches)?;
    let fields = items(&entries).iter().filter_map(Json::as_object).flatten();
    for ((_, written), watch) in fields.filter(|(key, _)| key.eq_ignore_ascii_case("chart")).zip(&project.watches) {
        let place = written.as_str().map(|path| home.join(path));
        let place = place.ok_or_else(|| Error::unusable(&project.watches_file, "a chart's path must be text"))?;
        // Watches that share a chart share its files.
        let users = project.watches.iter().filter(|other| other.chart_path == watch.chart_path);
        let values: Vec<_> = users.flat_map(|user| authors_values(project, user)).collect();
        warnings.extend(add_chart(&mut layer, &watch.chart_path, &values, &place)?);
    }
    warnings.extend(super::roles::add_sources(&mut layer, project, home)?);
    layer.add(home.join(WATCHES_FILE), Entry::File(watches.into()))?;
    let crds: Vec<_> = project.crds.iter().map(|crd| crd.object.clone()).collect();
    layer.add(home.join("config/crd/bases/crds.yaml"), Entry::File(install::to_yaml(&crds).into()))?;
    for (name, place) in [(PROJECT_FILE, home), ("LICENSE", Path::new("/licenses"))] {
        let file = within(&project.folder, name);
        if file.is_file() {
            layer.add(place.join(name), Entry::File(fs::read(&file).map_err(Error::reading(&file))?))?;
        }
    }
    warnings.sort();
    warnings.dedup();
    Ok((layer, warnings))
}

/// The watch's overrides, alone and with each sample.
fn authors_values<'a>(project: &'a Project, watch: &'a Watch) -> impl Iterator<Item = Json> {
    let samples = project.samples_of(watch).map(Some).chain([None]);
    samples.map(|sample| trial::values_of(watch, sample).into())
}

fn add_chart(layer: &mut Layer, chart: &Path, values: &[Json], place: &Path) -> Result<Vec<String>, Error> {
    let shipped = Shipped::read(chart, values)?;
    if chart.is_dir() {
        for (path, content) in shipped.files {
            layer.add(place.join(path), Entry::File(content))?;
        }
    } else {
        let archive = shipped.repacked().and_then(|repacked| repacked.map_or_else(|| fs::read(chart), Ok));
        layer.add(place, Entry::File(archive.map_err(Error::reading(chart))?))?;
    }
    Ok(shipped.warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_images_dockerfile_starts_the_program_in_the_same_way() {
        let dockerfile = include_str!("../../../../Dockerfile");
        let entry_point = format!("ENTRYPOINT {ENTRY_POINT:?}");
        for line in [format!("WORKDIR {HOME}"), format!("USER {USER}"), entry_point] {
            assert!(dockerfile.lines().any(|written| written == line), "{line}");
        }
    }
}
