//! What an Ansible operator adds to a base that has Ansible, laid out as in ansible-operator's image.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};

use opwright_operator::watches::ANSIBLE_HOME;
use serde_json::json;

use super::layer::{Entry, Layer};
use super::program::Program;
use super::{Image, contents};
use crate::{Error, Project};

/// Some Deployments name the program in their `command`.
const ENTRY_POINT: [&str; 3] = ["/usr/local/bin/ansible-operator", "run", "--watches-file=./watches.yaml"];
/// Past this, links are taken to lead in a circle.
const DEEPEST: usize = 24;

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
        layer.add(ENTRY_POINT[0], Entry::Link("opwright"))?;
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

/// Adds the roles, playbooks and collections, each where it is in the project.
pub(super) fn add_sources(layer: &mut Layer, project: &Project, home: &Path) -> Result<(), Error> {
    let file = path::absolute(&project.watches_file).map_err(Error::reading(&project.watches_file))?;
    let folder = file.parent().unwrap_or(&file);
    let collections = Some(folder.join("collections")).filter(|path| !project.ansible.is_empty() && path.is_dir());
    let mut sources: Vec<_> = project.ansible.iter().flat_map(|watch| &watch.sources).chain(&collections).collect();
    sources.sort();
    sources.dedup();
    for source in sources {
        let outside =
            |_| Error::unusable(source, "it is outside the folder of the watches file, so it cannot be packed");
        add_tree(layer, source, &home.join(source.strip_prefix(folder).map_err(outside)?), DEEPEST)?;
    }
    Ok(())
}

fn add_tree(layer: &mut Layer, source: &Path, place: &Path, depth: usize) -> Result<(), Error> {
    let about = fs::metadata(source).map_err(Error::reading(source))?;
    if about.is_file() {
        let entry = if about.permissions().mode() & 0o111 == 0 { Entry::File } else { Entry::Program };
        return layer.add(place, entry(fs::read(source).map_err(Error::reading(source))?));
    }
    let depth = depth.checked_sub(1).ok_or_else(|| Error::unusable(source, "its folders are nested too deeply"))?;
    for entry in fs::read_dir(source).map_err(Error::reading(source))? {
        let name = entry.map_err(Error::reading(source))?.file_name();
        // Hidden files are often credentials, or a repository.
        if !name.as_encoded_bytes().starts_with(b".") && name != "__pycache__" {
            add_tree(layer, &source.join(&name), &place.join(&name), depth)?;
        }
    }
    Ok(())
}
