//! A project: holds what it watches against its CRDs, its roles, its image and its charts or roles.

use std::path::{Path, PathBuf};

use opwright_manifest::{items, plural_of, text};
use opwright_project::rights::{Needs, Right, Rights, Target};
use opwright_project::{Document, EXTRA_ROLE_FILE, Error, Project};
use opwright_watches::{self as watches, Watch};
use opwright_yaml::Node;

use crate::chart::{self, Making, Served, Usage};
use crate::crd::Crd;
use crate::dockerfile::{Image, Runtime};
use crate::go::Code;
use crate::input::{self, Unit};
use crate::rules::rbac::{self, Grants, Need};
use crate::rules::{home, lease, placement, usage};
use crate::{Json, Place, Report, Rule, Settings, ansible, listed};

/// One entry of the watches file, read leniently and for any runtime.
pub(crate) struct Entry {
    pub fields: Json,
    node: Node,
    file: PathBuf,
    source: std::sync::Arc<str>,
}

impl Entry {
    pub fn text(&self, key: &str) -> &str {
        text(&self.fields[key])
    }

    pub fn place(&self, key: &str) -> Place {
        Place::new(self.file.display(), &self.source, self.node.get(key).unwrap_or(&self.node).span)
    }

    fn is_for(&self, crd: Crd) -> bool {
        self.text("group") == crd.group() && self.text("kind") == crd.kind()
    }

    /// Whether the project has the chart, role or playbook, which may be named by its path in the image.
    fn has_content(&self, root: &Path) -> bool {
        let named = ["chart", "role", "playbook"].map(|key| Path::new(self.text(key)));
        named.iter().filter_map(|path| Some((path, path.file_name()?))).any(|(path, name)| {
            path.is_relative() && root.join(path).exists()
                || ["", "helm-charts", "roles", "playbooks"].iter().any(|folder| root.join(folder).join(name).exists())
        })
    }

    fn is_ansible(&self) -> bool {
        !self.text("role").is_empty() || !self.text("playbook").is_empty()
    }
}

/// What the charts or roles of a project turned out to hold.
#[derive(Default)]
pub(crate) struct Content {
    /// Every file that must be in the image.
    pub files: Vec<PathBuf>,
    /// The text of its templates and tasks.
    pub text: String,
    /// On Operator SDK's runtimes.
    pub needs: Vec<Need>,
    pub is_whole: bool,
}

struct Checker<'a> {
    unit: &'a Unit,
    /// The Go code that runs beside the charts or roles.
    code: Option<&'a Code>,
    crds: Vec<Crd<'a>>,
    is_on_opwright: bool,
    settings: &'a Settings<'a>,
}

fn entries(unit: &Unit, report: &mut Report) -> Option<Vec<Entry>> {
    let file = &unit.watches_file;
    let (source, documents) = input::read_yaml(file, report)?;
    let nodes = documents.iter().find_map(Node::as_list).unwrap_or_default();
    let entry =
        |node: &Node| Entry { fields: node.to_json(), node: node.clone(), file: file.clone(), source: source.clone() };
    Some(nodes.iter().map(entry).collect())
}

pub(crate) fn read(unit: &Unit) -> Result<Project, Error> {
    let watches_file = Path::new(".").join(&unit.watches_file);
    Project::read(&unit.root.join("."), Some(&watches_file), unit.tree.clone())
}

/// Where the watch names its chart.
pub(crate) fn place_of(unit: &Unit, watch: &Watch) -> Place {
    let names = [("group", &watch.group), ("version", &watch.version), ("kind", &watch.kind)];
    let entries = entries(unit, &mut Report::default()).unwrap_or_default();
    let entry = entries.iter().find(|entry| names.iter().all(|(key, name)| entry.text(key) == *name));
    entry.map_or_else(|| Place::whole(unit.watches_file.display()), |entry| entry.place("chart"))
}

pub fn check(unit: &Unit, image: Option<&Image>, settings: &Settings, report: &mut Report) {
    let file = &unit.watches_file;
    let Some(entries) = entries(unit, report) else { return };

    let code = unit.code.as_deref().filter(|code| code.is_operator());
    let mut crds = unit.crds();
    let is_wanted =
        |stray: &Crd| entries.iter().any(|entry| entry.is_for(*stray) && !crds.iter().any(|crd| entry.is_for(*crd)));
    crds.extend(Vec::from_iter(unit.strays.iter().rev().filter_map(Crd::of).filter(is_wanted)));
    let is_on_opwright =
        image.map_or_else(|| !unit.root.join("config/manager").exists(), |image| image.runtime == Runtime::Opwright);
    let checker = Checker { unit, code, crds, is_on_opwright, settings };

    // A program in Go may have taken the place of the watches file. It surely has if what that names is gone.
    let is_replaced = |image: &&Image| code.is_some() && image.runtime == Runtime::Unknown && image.leaves_out(file);
    let left_out = image.filter(is_replaced).map(|image| {
        let message =
            "the image is built from Go and leaves out the watches file, so its files and rights are unchecked";
        let help = "COPY the watches file and what it names, or delete them if they are no longer used";
        Rule::Incomplete.warning(image.copy_place.clone(), message, help)
    });
    if left_out.is_some() && !entries.iter().any(|entry| entry.has_content(&unit.root)) {
        return report.findings.extend(left_out);
    }

    let mut content = Content { files: vec![file.clone()], is_whole: true, ..Content::default() };
    let is_ansible = entries.iter().any(Entry::is_ansible);
    let has_charts = !is_ansible || !entries.iter().all(Entry::is_ansible);
    let project = if has_charts { checker.charts(&entries, &mut content, report) } else { None };
    let has_own_home = unit.tree.as_ref().is_some_and(|tree| tree.manager().is_some());
    // Operator SDK's runtime for Ansible sets no finalizer unless the watch names one.
    let is_finalized = |kind: &str| {
        let has_one = |entry: &Entry| is_on_opwright || !entry.is_ansible() || entry.fields["finalizer"].is_object();
        entries.iter().any(|entry| entry.text("kind") == kind && has_one(entry))
            || code.is_some_and(|code| code.finalizes(kind))
    };
    home::check(
        unit,
        (is_on_opwright && !has_own_home).then(|| Project::default_namespace_of(&unit.root.join("."))),
        &is_finalized,
        report,
    );
    // `opwright manifests` derives every right but those that tasks need.
    let derives_rights = is_ansible && is_on_opwright && unit.of_kind("Deployment").next().is_none();
    content.needs.retain(|_| !derives_rights);
    for entry in &entries {
        let crd = checker.crd_of(entry, report);
        report.findings.extend(crd.and_then(|crd| unit.unlisted(crd)));
        content.needs.extend(needs_for_watching(entry, crd).into_iter().filter(|_| !derives_rights));
        if entry.is_ansible() {
            let is_read_elsewhere = |key: &str| {
                is_on_opwright && key == opwright_manifest::POD_OVERRIDES_FIELD
                    || code.is_some_and(|code| code.reads(key))
            };
            ansible::check(&unit.root, entry, crd, is_on_opwright, &is_read_elsewhere, &mut content, report);
        }
    }
    // A task names a kind, whose plural only its CRD knows.
    for need in &mut content.needs {
        let is_meant = |crd: &&Crd| crd.group() == need.group && plural_of(crd.kind()) == need.resource;
        if let Some(crd) = checker.crds.iter().find(is_meant) {
            crd.plural().clone_into(&mut need.resource);
        }
    }
    if let Some(finding) = left_out {
        return report.add(finding);
    }
    // A program in Go may watch any CRD.
    content.is_whole &= code.is_none();
    checker.unused_crds(&entries, &content, report);
    checker.rights(content.needs, project.as_ref().filter(|_| !is_ansible), image, report);
    if let Some(image) = image {
        check_image(image, &content.files, &unit.root, report);
    }
}

/// Whether every watch names a role or playbook, for which Opwright takes ansible-operator's ports.
pub(crate) fn is_ansible_alone(unit: &Unit) -> bool {
    let Some((_, documents)) = input::read_yaml(&unit.watches_file, &mut Report::default()) else { return false };
    documents
        .iter()
        .find_map(Node::as_list)
        .is_some_and(|entries| entries.iter().all(|entry| entry.get("chart").is_none()))
}

impl<'a> Checker<'a> {
    fn crd_of(&self, entry: &Entry, report: &mut Report) -> Option<Crd<'a>> {
        let (group, version, kind) = (entry.text("group"), entry.text("version"), entry.text("kind"));
        let crd = self.crds.iter().copied().find(|crd| entry.is_for(*crd));
        let is_foreign = !group.contains('.')
            || group.ends_with(".k8s.io")
            || group.ends_with(".openshift.io")
            || self.is_required(group, kind);
        let (key, lack) = match (crd, self.crds.iter().find(|crd| crd.kind() == kind)) {
            (Some(crd), _) if crd.version(version).is_some_and(|version| version.is_served) => return Some(crd),
            (Some(_), _) => ("version", format!("its CRD serves no version {version}")),
            (None, Some(other)) => ("group", format!("the CRD of that kind is in the group {}", other.group())),
            (None, None) if is_foreign || kind.is_empty() => return None,
            (None, None) => ("kind", "the project ships no CRD for it".to_owned()),
        };
        let message = format!("the operator watches {kind} in {group}/{version}, but {lack}");
        report.add(Rule::WatchWithoutCrd.error(
            entry.place(key),
            message,
            "make the watch and the CRD agree, or the operator will not start",
        ));
        crd
    }

    /// Whether a bundle asks another operator for the kind.
    fn is_required(&self, group: &str, kind: &str) -> bool {
        let bundles = self.unit.of_kind("ClusterServiceVersion");
        let mut required =
            bundles.flat_map(|bundle| items(&bundle.object["spec"]["customresourcedefinitions"]["required"]));
        required.any(|crd| crd["kind"] == kind && text(&crd["name"]).ends_with(group))
    }

    fn unused_crds(&self, entries: &[Entry], content: &Content, report: &mut Report) {
        let is_watched = |crd: Crd| entries.iter().any(|entry| entry.is_for(crd));
        for &crd in self.crds.iter().filter(|crd| !is_watched(**crd) && !usage::is_named_in(**crd, &content.text)) {
            let twin = self.crds.iter().find(|other| is_watched(**other) && usage::are_twins(**other, crd));
            // What could not be read may use any other CRD.
            if twin.is_some() || content.is_whole {
                let message = format!("the project ships {}, but no watch, template or task names it", crd.name());
                let finding =
                    Rule::UnusedCrd.warning(crd.place(), message, format!("watch it, or {}", usage::REMOVE_IT));
                report.add(finding.error_if(twin.is_some_and(|twin| twin.is_namespaced() != crd.is_namespaced())));
            }
        }
    }

    fn charts(&self, entries: &[Entry], content: &mut Content, report: &mut Report) -> Option<Project> {
        let project = read(self.unit).map_err(|error| report.add(self.load_failure(&error))).ok();
        content.is_whole = project.is_some();
        let watches = project.iter().flat_map(|project| project.watches.iter().map(|w| (w, project.extras_of(w))));
        for ((watch, extras), entry) in watches.zip(entries.iter().filter(|entry| !entry.is_ansible())) {
            let crd = self.crds.iter().copied().find(|crd| entry.is_for(*crd));
            let is_sample = |document: &&Document| {
                document.kind() == watch.kind && !self.unit.is_patch(document) && !self.unit.is_template(document)
            };
            let served = Served {
                chart: &watch.chart,
                overrides: &watch.override_values,
                extras,
                rules: &watch.rules,
                kind: Some((format!("{}/{}", watch.group, watch.version), &watch.kind)),
                crd: crd.and_then(|crd| Some((crd, crd.version(&watch.version)?))),
                samples: self.unit.documents.iter().filter(is_sample).collect(),
                is_on_opwright: self.is_on_opwright,
                code: self.code,
                place: entry.place("chart"),
            };
            let usage = chart::check(&served, self.settings, report);
            self.placement(&served, &usage, report);
            content.needs.extend(self.needs_for_chart(watch, usage));
            add_chart_files(watch, content);
        }
        project
    }

    fn load_failure(&self, error: &Error) -> crate::Finding {
        let file = &self.unit.watches_file;
        match error {
            Error::Watches(watches::Error::Chart { path, source, .. }) => {
                chart::load_failure(path, source, Place::whole(path.display()))
            }
            Error::Watches(watches::Error::Invalid(mistake)) => {
                let place = Place::of_line(
                    file.display(),
                    &input::read_text(file, &mut Report::default()).unwrap_or_default(),
                    mistake.line,
                );
                let rule =
                    if mistake.message.starts_with("there is no chart") { Rule::MissingFile } else { Rule::Unreadable };
                rule.error(
                    place,
                    &mistake.message,
                    mistake.help.as_deref().unwrap_or("no chart is explored until that is mended"),
                )
            }
            other => Rule::Unreadable.error(
                Place::whole(file.display()),
                other.to_string(),
                "no chart is explored until that is mended",
            ),
        }
    }

    /// On Opwright, a CRD that keeps unknown fields keeps `podOverrides` too.
    fn placement(&self, served: &Served, usage: &Usage, report: &mut Report) {
        let Some((crd, version)) = served.crd.as_ref().filter(|_| usage.makes_pods && !usage.places_pods) else {
            return;
        };
        let schema = version.spec_schema();
        let is_open = !crd.prunes() || schema.is_null() || placement::can_place(schema);
        let has_overrides = schema["properties"].get(opwright_manifest::POD_OVERRIDES_FIELD).is_some()
            || served.extras.patch_fields.iter().any(|field| schema["properties"].get(field).is_some());
        let is_passed_on =
            ["olerations", ".affinity", "nodeAffinity", "AntiAffinity"].iter().any(|word| served.chart.mentions(word));
        if !has_overrides && !(is_open && (is_passed_on || self.is_on_opwright)) {
            report.add(placement::finding(*crd, "renders them"));
        }
    }

    /// What Operator SDK's Helm runtime asks of the API server for one chart.
    fn needs_for_chart(&self, watch: &Watch, usage: Usage) -> Vec<Need> {
        let plural = |group: &str, kind: &str| {
            let shipped = self
                .crds
                .iter()
                .find(|crd| crd.group() == group && crd.kind() == kind)
                .map(|crd| crd.plural().to_owned());
            shipped
                .or_else(|| usage.plurals.get(&(group.to_owned(), kind.to_owned())).cloned())
                .unwrap_or_else(|| plural_of(kind))
        };
        let mut needs = vec![Need::new(
            "",
            "secrets",
            &["create", "delete", "get", "list", "update"],
            "for Helm's release records",
        )];
        for ((group, kind, making), trigger) in &usage.kinds {
            let verbs: &[&str] = match making {
                Making::Template if watch.watch_dependent_resources => {
                    &["create", "delete", "get", "list", "patch", "watch"]
                }
                Making::Template => &["create", "delete", "get", "patch"],
                Making::Hook => &["create", "delete"],
                Making::CrdFolder => &["create"],
            };
            let need = Need::new(group, &plural(group, kind), verbs, format!("for the {kind} that its chart makes"));
            needs.push(Need { trigger: Some(trigger.clone()), ..need });
        }
        for ((api_version, kind), trigger) in
            usage.lookups.iter().filter(|((api_version, kind), _)| crate::object::is_served(api_version, kind))
        {
            let group = opwright_manifest::split_api_version(api_version).0;
            let need = Need::new(group, &plural(group, kind), &["get"], format!("to look up a {kind}"));
            needs.push(Need { trigger: Some(trigger.clone()), ..need });
        }
        for (role, trigger) in usage.roles.values() {
            let reason = format!("to grant it in the {} that its chart makes", text(&role["kind"]));
            let rights = Rights::from_rules(items(&role["rules"]));
            let granted = needs_of(&rights, &reason);
            // Making a role takes `escalate`, and binding it `bind`.
            let is_bound = usage.kinds.keys().any(|(_, kind, _)| kind.ends_with("RoleBinding"));
            let instead = (plural_of(text(&role["kind"])), &["escalate", "bind"][..1 + usize::from(is_bound)]);
            needs.extend(granted.map(|need| Need {
                trigger: Some(trigger.clone()),
                instead: Some(instead.clone()),
                ..need
            }));
        }
        needs
    }

    fn rights(&self, on_sdk: Vec<Need>, project: Option<&Project>, image: Option<&Image>, report: &mut Report) {
        let bundles: Vec<_> = self
            .unit
            .of_kind("ClusterServiceVersion")
            .filter(|bundle| usage::is_installable(bundle, self.unit))
            .collect();
        // Beside charts, the extra role only adds to the one that `opwright manifests` derives.
        let is_whole_role = |role: &Document| role.kind().ends_with("Role") && !role.file.ends_with(EXTRA_ROLE_FILE);
        let has_roles = project.is_none() || self.unit.documents.iter().any(is_whole_role);
        let of_bundles: Vec<_> = bundles.iter().filter_map(|bundle| Grants::of_bundle(bundle)).collect();
        // Beside a tree that does not build, the bundle is what people install.
        let are_installed = has_roles && (!self.unit.has_broken_tree || of_bundles.is_empty());
        let all: Vec<_> =
            Grants::of_manifests(self.unit).filter(|_| are_installed).into_iter().chain(of_bundles).collect();
        let mut needs = match project.filter(|_| self.is_on_opwright && !all.is_empty()) {
            Some(project) => needs_on_opwright(project, on_sdk),
            None => on_sdk,
        };
        needs.extend(lease::need(self.unit, image).filter(|_| self.is_on_opwright));
        // A bundle is made from the other manifests, so it is told only of what they have right.
        let mut told = Report::default();
        all.iter().for_each(|grants| grants.report_lacking(&needs, &mut told));
        let mut seen = std::collections::HashSet::new();
        report.findings.extend(told.findings.into_iter().filter(|finding| seen.insert(finding.message.clone())));
    }
}

/// What a chart's roles grant is needed in the same way on every runtime, so that part is taken from `on_sdk`.
fn needs_on_opwright(project: &Project, on_sdk: Vec<Need>) -> Vec<Need> {
    let Needs { essential, passed_on, .. } = Needs::of(project);
    let mut own = Rights::default();
    // Only a resource that asks for `upgrade-force` makes Opwright update an object.
    let is_own = |right: &&Right| right.verb != "update" && passed_on.iter().all(|other| other != *right);
    own.extend(essential.iter().filter(is_own).cloned());
    let is_granted = |need: &Need| {
        need.instead.is_some() && rbac::lacking(&essential, &need.group, &need.resource, &[&need.verbs[0]]).is_empty()
    };
    needs_of(&own, "on Opwright").chain(on_sdk.into_iter().filter(is_granted)).collect()
}

fn needs_of(rights: &Rights, reason: &str) -> impl Iterator<Item = Need> {
    rights.iter().filter_map(move |right| match &right.target {
        Target::Objects { group, resource, name: None } => Some(Need::new(group, resource, &[&right.verb], reason)),
        _ => None,
    })
}

/// What both of Operator SDK's runtimes do with a watched kind.
fn needs_for_watching(entry: &Entry, crd: Option<Crd>) -> Vec<Need> {
    let Some(crd) = crd else { return Vec::new() };
    let mut needs = vec![Need::new(crd.group(), crd.plural(), &["get", "list", "watch"], "to watch them")];
    if !entry.is_ansible() || entry.fields["finalizer"].is_object() {
        needs.push(Need::new(crd.group(), crd.plural(), &["update"], "to set its finalizer"));
    }
    if entry.fields["manageStatus"] != false {
        needs.push(Need::new(crd.group(), &format!("{}/status", crd.plural()), &["update"], "to report on them"));
    }
    needs
}

fn add_chart_files(watch: &Watch, content: &mut Content) {
    let is_folder = watch.chart_path.is_dir();
    let own = if is_folder {
        vec![watch.chart_path.join("Chart.yaml"), watch.chart_path.join("values.yaml")]
    } else {
        vec![watch.chart_path.clone()]
    };
    let parts = watch.chart.parts();
    let start = content.text.len();
    content
        .text
        .extend(parts.iter().filter(|part| part.is_template || part.path.starts_with("crds/")).map(|part| part.text()));
    // Other files count if a template names them or their folder.
    let is_named =
        |path: &str| content.text[start..].contains(&format!("\"{}", path.split_inclusive('/').next().unwrap_or(path)));
    let needed = parts.iter().filter(|part| part.is_template || part.path.starts_with("crds/") || is_named(part.path));
    let on_disk = needed.filter_map(|part| {
        Path::new(part.origin).join(part.path).ancestors().find(|file| file.is_file()).map(Path::to_owned)
    });
    content.files.extend(own.into_iter().filter(|file| file.is_file()).chain(on_disk));
}

fn check_image(image: &Image, files: &[PathBuf], root: &Path, report: &mut Report) {
    let mut left_out: Vec<_> = files.iter().filter(|file| image.leaves_out(file)).collect();
    left_out.sort();
    left_out.dedup();
    if !left_out.is_empty() {
        let names = left_out
            .iter()
            .map(|file| file.strip_prefix(root).unwrap_or(file))
            .map(|file| file.strip_prefix(".").unwrap_or(file).display());
        let message = format!("the image leaves out {}, which the operator needs", listed(names));
        report.add(Rule::MissingFile.error(
            image.copy_place.clone(),
            message,
            "COPY them, and see that .dockerignore does not drop them",
        ));
    }
}
