//! `missing-file`: follows a playbook or role through everything that it includes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opwright_manifest::{items, plural_of, split_api_version, text};
use opwright_yaml::{Node, Span};

use super::names;
use crate::input::{files_under, read_text, read_yaml};
use crate::project::Entry;
use crate::rules::rbac::{Need, OPENSHIFT_GROUPS};
use crate::{Json, Place, Report, Rule};

/// The working folder of an operator's image.
const IMAGE_FOLDER: &str = "/opt/ansible";
const LOOPS: [&str; 3] = ["loop", "with_items", "with_list"];
const NESTED_TASKS: [&str; 7] = ["block", "rescue", "always", "tasks", "pre_tasks", "post_tasks", "handlers"];

/// All that one watch can run or read.
pub(super) struct Reached {
    pub texts: BTreeMap<PathBuf, String>,
    /// The other files of its roles, which may be reached in ways that are not followed.
    pub other_texts: Vec<String>,
    pub needs: Vec<Need>,
    /// False if part of it is missing, or lies in a collection.
    pub is_whole: bool,
}

/// A file of tasks, and the role that it runs in.
#[derive(Clone)]
struct Scope {
    file: PathBuf,
    source: Arc<str>,
    role: Option<PathBuf>,
}

impl Scope {
    fn place(&self, span: Span) -> Place {
        Place::new(self.file.display(), &self.source, span)
    }
}

struct Walker<'a> {
    root: &'a Path,
    /// Files of tasks that are still to be read, each with its role.
    pending: Vec<(PathBuf, Option<PathBuf>)>,
    visited: HashSet<PathBuf>,
    roles: Vec<PathBuf>,
    reached: Reached,
    report: &'a mut Report,
}

pub(super) fn follow(root: &Path, entry: &Entry, report: &mut Report) -> Reached {
    let reached = Reached { texts: BTreeMap::new(), other_texts: Vec::new(), needs: Vec::new(), is_whole: true };
    let mut walker = Walker { root, pending: Vec::new(), visited: HashSet::new(), roles: Vec::new(), reached, report };
    for (content, key) in [(&entry.fields, None), (&entry.fields["finalizer"], Some("finalizer"))] {
        let (playbook, role) = (text(&content["playbook"]), text(&content["role"]));
        let file = walker.in_project(playbook);
        if file.is_file() {
            walker.pending.push((file, None));
        } else if !playbook.is_empty() {
            walker.missing("playbook", playbook, entry.place(key.unwrap_or("playbook")));
        } else if !role.is_empty() {
            walker.role(role, "main", root, entry.place(key.unwrap_or("role")));
        }
    }
    while let Some((file, role)) = walker.pending.pop() {
        if walker.visited.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
            walker.read_tasks(file, role);
        }
    }
    for file in walker.roles.iter().flat_map(|role| files_under(role, &mut Report::default())) {
        if !walker.reached.texts.contains_key(&file) && file.extension().is_none_or(|ending| ending != "md") {
            walker.reached.other_texts.extend(read_text(&file, walker.report));
        }
    }
    // Another role, run in a pod perhaps, may read the resource back from the cluster.
    let reads_spec = |line: &&str| [".spec.", "spec'][", "spec\"]["].iter().any(|way| line.contains(way));
    for file in files_under(&root.join("roles"), &mut Report::default()) {
        if file.iter().any(|part| part == "tasks") && !walker.roles.iter().any(|role| file.starts_with(role)) {
            let text = read_text(&file, &mut Report::default()).unwrap_or_default();
            walker.reached.other_texts.extend(text.lines().filter(reads_spec).map(str::to_owned));
        }
    }
    walker.reached
}

fn yaml_file(stem: &Path) -> Option<PathBuf> {
    ["", ".yml", ".yaml"]
        .into_iter()
        .map(|ending| PathBuf::from(format!("{}{ending}", stem.display())))
        .find(|file| file.is_file())
}

impl Walker<'_> {
    fn in_project(&self, written: &str) -> PathBuf {
        self.root.join(Path::new(written).strip_prefix(IMAGE_FOLDER).unwrap_or(Path::new(written)))
    }

    fn missing(&mut self, what: &str, name: &str, place: Place) {
        self.reached.is_whole = false;
        self.report.add(Rule::MissingFile.error(
            place,
            format!("there is no {what} {name}"),
            "add it to the project, or mend its name",
        ));
    }

    fn keep(&mut self, file: &Path) -> bool {
        let is_new = !self.reached.texts.contains_key(file);
        if is_new {
            let text = read_text(file, self.report).unwrap_or_default();
            self.reached.texts.insert(file.to_owned(), text);
        }
        is_new
    }

    fn role(&mut self, name: &str, first_tasks: &str, near: &Path, place: Place) {
        if name.contains("{{") {
            self.reached.is_whole = false;
            return self.roles_like(name).iter().for_each(|role| self.role(role, first_tasks, near, place.clone()));
        }
        let places =
            [self.root.join("roles").join(name), near.join("roles").join(name), near.join(name), self.in_project(name)];
        let Some(role) =
            places.into_iter().find(|role| role.is_dir() && (role.is_relative() || role.starts_with(self.root)))
        else {
            // A dotted name, or one that the requirements list, is installed when the image is built.
            let requirements = std::fs::read_to_string(self.root.join("requirements.yml")).unwrap_or_default();
            if name.contains(['.', '{']) && !name.contains('/') || requirements.contains("roles:") {
                self.reached.is_whole = false;
                return;
            }
            return self.missing("role", name, place);
        };
        match yaml_file(&role.join("tasks").join(first_tasks)) {
            Some(file) => self.pending.push((file, Some(role.clone()))),
            None if first_tasks.contains("{{") => self.everything_in(&role, "tasks"),
            None if first_tasks != "main" => self.missing("file of tasks", first_tasks, place.clone()),
            None => {}
        }
        if self.roles.contains(&role) {
            return;
        }
        self.roles.push(role.clone());
        ["defaults", "vars", "handlers"].into_iter().for_each(|folder| self.everything_in(&role, folder));
        if let Some(meta) = yaml_file(&role.join("meta/main")) {
            self.pending.push((meta, Some(role)));
        }
    }

    /// The roles whose names end as a name does that is only partly known.
    fn roles_like(&self, name: &str) -> Vec<String> {
        let (folder, end) = (self.root.join("roles"), name.rsplit("}}").next().unwrap_or_default());
        let files = files_under(&folder, &mut Report::default());
        let firsts = files.iter().filter(|file| file.with_extension("").ends_with("tasks/main"));
        let roles = firsts.filter_map(|file| file.ancestors().nth(2)?.strip_prefix(&folder).ok()?.to_str());
        roles.filter(|role| !end.is_empty() && role.ends_with(end) && !role.contains("{{")).map(str::to_owned).collect()
    }

    /// For a name that is only known at run time.
    fn everything_in(&mut self, role: &Path, folder: &str) {
        for file in files_under(&role.join(folder), self.report) {
            let is_yaml = file.extension().is_some_and(|ending| ending == "yml" || ending == "yaml");
            match folder {
                "tasks" | "handlers" if is_yaml => self.pending.push((file, Some(role.to_owned()))),
                _ => drop(self.keep(&file)),
            }
        }
    }

    fn read_tasks(&mut self, file: PathBuf, role: Option<PathBuf>) {
        let Some((source, documents)) = read_yaml(&file, self.report) else {
            self.reached.is_whole = false;
            return;
        };
        self.reached.texts.insert(file.clone(), source.to_string());
        let scope = Scope { file, source, role };
        for document in &documents {
            document
                .as_list()
                .unwrap_or(std::slice::from_ref(document))
                .iter()
                .for_each(|task| self.task(&scope, task));
        }
    }

    /// Also takes a play, and a role's metadata.
    fn task(&mut self, scope: &Scope, task: &Node) {
        let looped = LOOPS.iter().find_map(|key| task.get(key)).map(Node::to_json).unwrap_or_default();
        let variable = task.get("loop_control").and_then(|control| control.get("loop_var")?.as_str());
        let with_item = |text: &str| variable.map_or_else(|| text.to_owned(), |name| names::with_item_for(name, text));
        let near = scope.file.parent().unwrap_or(self.root);
        for entry in task.as_map().unwrap_or_default() {
            let (module, arguments) = (entry.key.rsplit('.').next().unwrap_or_default(), &entry.value);
            let argument = |key: &str| {
                arguments.get(key).or_else(|| task.get("args")?.get(key)).filter(|node| node.as_str().is_some())
            };
            let mut files = Vec::new();
            match module {
                _ if NESTED_TASKS.contains(&module) => {
                    arguments.as_list().unwrap_or_default().iter().for_each(|inner| self.task(scope, inner));
                    continue;
                }
                "roles" | "dependencies" => {
                    for listed in arguments.as_list().unwrap_or_default() {
                        let name = listed.get("role").or(listed.get("name")).unwrap_or(listed);
                        name.as_str()
                            .into_iter()
                            .for_each(|role| self.role(role, "main", near, scope.place(name.span)));
                    }
                }
                "include_role" | "import_role" => {
                    let first_tasks = argument("tasks_from").and_then(Node::as_str).unwrap_or("main");
                    let place = scope.place(argument("tasks_from").or(argument("name")).unwrap_or(arguments).span);
                    argument("name")
                        .and_then(Node::as_str)
                        .into_iter()
                        .for_each(|name| self.role(name, first_tasks, near, place.clone()));
                }
                "include" | "include_tasks" | "import_tasks" | "import_playbook" => {
                    files.push(("tasks", argument("file").unwrap_or(arguments)))
                }
                "include_vars" => files.push(("vars", argument("file").unwrap_or(arguments))),
                "with_template" | "with_file" => {
                    let folder = if module == "with_file" { "files" } else { "templates" };
                    let listed = arguments.as_list().unwrap_or(std::slice::from_ref(arguments));
                    files.extend(listed.iter().map(|name| (folder, name)));
                }
                "template" => {
                    let in_one_line =
                        Some(arguments).filter(|line| line.as_str().is_some_and(|line| line.contains("src=")));
                    files.extend(argument("src").or(in_one_line).map(|name| ("templates", name)));
                }
                "copy" if arguments.get("remote_src").is_none() => {
                    files.extend(argument("src").map(|name| ("files", name)))
                }
                "k8s" => {
                    let templates = arguments
                        .get("template")
                        .map_or(&[][..], |node| node.as_list().unwrap_or(std::slice::from_ref(node)));
                    files.extend(templates.iter().map(|node| ("templates", node.get("path").unwrap_or(node))));
                    files.extend(argument("src").map(|name| ("files", name)));
                }
                _ => {}
            }
            let mut wanted = Vec::new();
            for (folder, node) in files {
                let written = node.as_str().map(|line| with_item(names::in_line(line)));
                let found = written.iter().flat_map(|written| names::of_text(written, items(&looped)));
                wanted.extend(found.map(|name| (folder, name, node.span)));
            }
            for node in strings(arguments) {
                let found = names::looked_up(&with_item(node.as_str().unwrap_or_default()), items(&looped));
                wanted.extend(found.into_iter().map(|(folder, name)| (folder, name, node.span)));
            }
            let read: Vec<_> =
                wanted.into_iter().filter_map(|(folder, name, span)| self.file(scope, folder, name, span)).collect();
            if module == "k8s" {
                self.note_needs(&arguments.to_json(), &read);
            }
        }
    }

    /// Looks where Ansible does, and in the other roles, which may have included this one.
    fn file(&mut self, scope: &Scope, folder: &str, name: Option<String>, span: Span) -> Option<PathBuf> {
        let near = scope.file.parent().unwrap_or(self.root);
        let Some(name) = name else {
            self.everything_in(scope.role.as_deref().unwrap_or(near), folder);
            return None;
        };
        // Tasks may make files, and a pod has some of its own.
        if name.starts_with('/') && !name.starts_with(IMAGE_FOLDER) || name.contains("://") || name.starts_with('~') {
            return None;
        }
        let homes = scope
            .role
            .iter()
            .cloned()
            .chain([near.to_owned()])
            .chain(self.roles.clone())
            .chain([self.root.join("playbooks"), self.root.to_owned()]);
        let places = homes.flat_map(|home| [home.join(folder).join(&name), home.join(&name)]);
        let Some(file) = places.chain([self.in_project(&name)]).find(|file| file.exists()) else {
            if !self.is_written_by_a_task(&name) {
                self.missing(if folder == "templates" { "template" } else { "file" }, &name, scope.place(span));
            }
            return None;
        };
        if folder == "tasks" {
            self.pending.push((file, scope.role.clone()));
            return None;
        }
        if file.is_file() && self.keep(&file) && folder == "templates" {
            let inner = Scope {
                source: self.reached.texts[&file].as_str().into(),
                file: file.clone(),
                role: scope.role.clone(),
            };
            for (offset, name) in names::included(&inner.source) {
                self.file(&inner, "templates", Some(name.to_owned()), Span::new(offset, offset + name.len()));
            }
        }
        Some(file)
    }

    fn is_written_by_a_task(&self, name: &str) -> bool {
        let last = name.rsplit('/').next().unwrap_or(name);
        let lines = self.reached.texts.values().flat_map(|text| text.lines());
        let mut targets = lines.filter_map(|line| line.split_once("dest:").or(line.split_once("dest=")));
        targets.any(|(_, target)| target.split([' ', '/', '"', '\'']).any(|word| word == last))
    }

    /// The module reads an object before it writes it.
    fn note_needs(&mut self, arguments: &Json, files: &[PathBuf]) {
        let definition = arguments
            .get("definition")
            .or(arguments.get("resource_definition"))
            .filter(|given| given.is_object())
            .unwrap_or(arguments);
        let written =
            definition["apiVersion"].as_str().or(arguments["api_version"].as_str()).zip(definition["kind"].as_str());
        let texts = files.iter().filter_map(|file| self.reached.texts.get(file));
        let of_files = texts.flat_map(|text| text.split("\n---")).filter_map(|document| {
            let value = |key: &str| {
                Some(document.lines().find_map(|line| line.strip_prefix(key))?.trim().trim_matches(['"', '\'']))
            };
            value("apiVersion:").zip(value("kind:"))
        });
        for (api_version, kind) in written.into_iter().chain(of_files) {
            if kind.chars().all(char::is_alphanumeric)
                && kind != "List"
                // A review is a question to the API server, and is never read back.
                && !kind.ends_with("Review")
                && !api_version.contains('{')
                && crate::object::is_served(api_version, kind)
            {
                let reason = format!("for the {kind} in one of its tasks");
                let is_made = arguments["state"].as_str().is_none_or(|state| state == "present") && !files.is_empty();
                let verbs = &["get", "create"][..1 + usize::from(is_made)];
                let need = Need::new(split_api_version(api_version).0, &plural_of(kind), verbs, reason);
                self.reached.needs.push(Need { is_for_openshift_only: need.group.ends_with(OPENSHIFT_GROUPS), ..need });
            }
        }
    }
}

fn strings(node: &Node) -> Vec<&Node> {
    let inner = node
        .as_list()
        .unwrap_or_default()
        .iter()
        .chain(node.as_map().unwrap_or_default().iter().map(|entry| &entry.value));
    inner.flat_map(strings).chain(node.as_str().map(|_| node)).collect()
}
