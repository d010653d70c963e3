//! Judges each trial: `missing-file`, `render-error`, `invalid-object` and `unstable-output`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use opwright_chart::{Error, ErrorClass, MissingFile};
use opwright_explore::{Case, Object, Setting, StatusFault, Subject, Trial};
use opwright_manifest::{ObjectId, PodPaths, items, text};

use super::causes::Cause;
use super::excuses::{Guessed, guesses, is_optional, is_the_charts_fault};
use super::sources::{self, Sources};
use super::{Served, Usage, steps};
use crate::object::{self, Fault, Violation};
use crate::rules::probes::unknown_port_name;
use crate::{Finding, Json, Place, Report, Rule, repeats};

pub(super) struct Watcher<'a> {
    served: &'a Served<'a>,
    subject: &'a Subject<'a>,
    sources: &'a Sources<'a>,
    defaults: Json,
    /// One finding for each place where a defect shows, by a text that identifies it.
    findings: BTreeMap<String, (Cause, Finding)>,
    /// The templates that have been rendered twice because they read the revision.
    compared: HashSet<String>,
    reads_revision: bool,
    first_refusal: Option<Error>,
    is_ever_accepted: bool,
    usage: Usage,
}

fn empties_a_list(setting: &Setting) -> bool {
    setting.value.as_array().is_some_and(Vec::is_empty)
}

impl<'a> Watcher<'a> {
    pub fn new(served: &'a Served, subject: &'a Subject, sources: &'a Sources) -> Self {
        Self {
            served,
            subject,
            sources,
            defaults: subject.merged_values(&crate::Map::new()),
            findings: BTreeMap::new(),
            compared: HashSet::new(),
            reads_revision: served.chart.mentions("Release.Revision"),
            first_refusal: None,
            is_ever_accepted: false,
            usage: Usage::default(),
        }
    }

    pub fn see(&mut self, trial: &Trial, parent: Option<&Trial>) {
        // What a refused parent showed was not judged.
        let judged = parent.filter(|parent| !parent.is_refused());
        trial.new_errors(judged).for_each(|error| self.judge_error(trial, error));
        self.judge_status(trial);
        if trial.is_refused() {
            let refusal = trial.errors.iter().find(|error| error.class() == ErrorClass::Refusal);
            self.first_refusal = self.first_refusal.take().or(refusal.cloned());
            return;
        }
        self.is_ever_accepted = true;
        if self.usage.first_objects.is_empty() {
            self.usage.first_objects.clone_from(&trial.objects);
        }
        trial.reads.missing_files.iter().for_each(|file| self.judge_file(trial, file));
        let mut is_worth_comparing = trial.draws_more_than(judged);
        for object in trial.new_objects(judged) {
            self.usage.note(self.served, trial, object);
            if !object.is_crd_file {
                self.judge_object(trial, object);
            }
            is_worth_comparing |= self.reads_revision && self.compared.insert(object.template.clone());
        }
        for lookup in &trial.lookups {
            self.usage.lookups.entry(lookup.clone()).or_insert_with(|| self.served.resource(trial.case.spec.clone()));
        }
        self.judge_steps(trial);
        if is_worth_comparing {
            self.judge_stability(trial);
        }
    }

    pub fn finish(self, report: &mut Report) -> Usage {
        report.findings.extend(repeats::merged(self.findings.into_values()));
        if let Some(refusal) = self.first_refusal.filter(|_| !self.is_ever_accepted) {
            let message = format!("the chart refused every resource that was tried: {}", sources::cause(&refusal));
            report.add(Rule::Incomplete.warning(
                self.served.place.clone(),
                message,
                "add a sample that the chart accepts",
            ));
        }
        self.usage
    }

    fn guessed<'t>(&self, trial: &'t Trial) -> Guessed<'t>
    where
        'a: 't,
    {
        Guessed::in_case(&trial.case, self.subject, &self.defaults)
    }

    /// Keeps the first sighting of a defect, unless a later one is graver.
    fn keep(
        &mut self,
        identity: String,
        cause: Cause,
        finding: Finding,
        trial: &Trial,
        shows: &dyn Fn(&Trial) -> bool,
    ) {
        let is_graver =
            |known: &Finding| known.severity != finding.severity && finding.severity == crate::Severity::Error;
        if self.findings.get(&identity).is_some_and(|(_, known)| !is_graver(known)) {
            return;
        }
        let spec = self.subject.shrink(trial, &|smaller| !smaller.is_refused() && shows(smaller));
        let cluster = trial.case.apis.last().map(|api| format!(", on a cluster that serves {api}"));
        let occasion = cluster.or(trial.case.is_upgrade.then(|| ", on an upgrade".to_owned())).unwrap_or_default();
        let message = format!("{}{}{occasion}", finding.message, self.trigger(&trial.case, &spec));
        let finding = Finding { message, resource: Some(self.served.resource(spec)), ..finding };
        self.findings.insert(identity, (cause, finding));
    }

    /// Names the last setting, if the smallest resource still has it.
    fn trigger(&self, case: &Case, spec: &crate::Map) -> String {
        let spec = Json::from(spec.clone());
        let is_kept = |setting: &&Setting| {
            !setting.path.0.is_empty() && opwright_explore::values::get(&spec, &setting.path.0).is_some()
        };
        match case.settings.iter().rfind(is_kept) {
            Some(setting) if empties_a_list(setting) => format!(" (when {} is empty)", setting.path),
            Some(Setting { path, is_guess: true, .. }) => format!(" (when {path} is set)"),
            Some(Setting { path, value, .. }) => format!(" (when {path} is {value})"),
            None => String::new(),
        }
    }

    fn judge_error(&mut self, trial: &Trial, error: &Error) {
        let (case, cause) = (&trial.case, sources::cause(error));
        let in_chart = error.location().and_then(|(file, line)| self.sources.line(file, line));
        let sample =
            case.sample.filter(|_| case.settings.is_empty()).map(|index| Place::of(self.served.samples[index], "spec"));
        let place = in_chart.or(sample.clone()).unwrap_or_else(|| self.served.place.clone());
        let finding = match error.class() {
            // The dependency that is absent may define it, and is a finding already.
            ErrorClass::MissingTemplate if self.served.lacks_dependencies() => return,
            ErrorClass::MissingTemplate if !self.guessed(trial).shows_in(&cause) => {
                Rule::MissingFile.error(place, cause, "define the template, or ship the file or subchart that does")
            }
            // The chart's schema, not one of its templates, refuses the project's own sample.
            ErrorClass::Refusal if error.location().is_none() && sample.is_some() => {
                let finding = Rule::RenderError.error(
                    place,
                    format!("the sample does not render: {cause}"),
                    "make the sample and the chart's schema agree",
                );
                return drop(
                    self.findings.insert(format!("sample {:?}", case.sample), (Cause::at(&finding.place), finding)),
                );
            }
            ErrorClass::InvalidOutput | ErrorClass::Other
                if !trial.is_refused() && is_the_charts_fault(trial, error, self.sources, &self.guessed(trial)) =>
            {
                let help = match error.class() {
                    ErrorClass::InvalidOutput => "check the indentation and the quotes of what this line writes",
                    _ => "give the value a default, guard its use, or ask for it with `required`",
                };
                let is_far_fetched = case.settings.last().is_some_and(empties_a_list);
                Rule::RenderError
                    .error(place, format!("the chart fails to render: {cause}"), help)
                    .error_if(!is_far_fetched)
            }
            _ => return,
        };
        let shows = |other: &Trial| {
            other.errors.iter().any(|again| {
                again.to_string() == error.to_string()
                    || again.class() == ErrorClass::InvalidOutput && again.location() == error.location()
            })
        };
        self.keep(
            format!("error {:?}", error.location()),
            Cause::of_error(error, case, &finding.place, self.sources),
            finding,
            trial,
            &shows,
        );
    }

    /// Unlike a chart, a status template has no right to refuse anything: it must explain the refusal.
    fn judge_status(&mut self, trial: &Trial) {
        let Some(fault) = trial.status_fault.as_ref().filter(|_| guesses(&trial.case).next().is_none()) else { return };
        let (location, cause, help) = match fault {
            StatusFault::Failure(error) => {
                (error.location(), sources::cause(error), "it runs before its objects exist too: read them with `dig`")
            }
            StatusFault::Output(cause) => (None, cause.clone(), "print a YAML map, and `quote` each text"),
        };
        let place = location.and_then(|(file, line)| self.sources.line(file, line));
        let place = place.unwrap_or_else(|| self.served.place.clone());
        let finding = Rule::RenderError.error(place, format!("the status template fails: {cause}"), help);
        self.keep(format!("status {location:?}"), Cause::at(&finding.place), finding, trial, &|other| {
            other.status_fault.is_some()
        });
    }

    fn judge_file(&mut self, trial: &Trial, file: &MissingFile) {
        let identity = format!("file {} {:?}", file.name, file.site);
        let Some(part) = self.sources.part(&file.site.file).filter(|_| !self.findings.contains_key(&identity)) else {
            return;
        };
        if file.name.is_empty() || self.guessed(trial).shows_in(&file.name) || is_optional(file, &part.text()) {
            return;
        }
        let Some(place) = self.sources.site(&file.site) else { return };
        let help = "add it to the chart, and see that .helmignore does not drop it";
        let message = match file.is_pattern {
            true => format!("no file of the chart matches {}", file.name),
            false => format!("the chart has no file {}, so it reads as empty", file.name),
        };
        // A folder that is always read may be there for users to fill, but one behind a switch is what it turns on.
        let finding = Rule::MissingFile.error(place, message, help);
        let finding = finding.error_if(!file.is_pattern || !trial.case.settings.is_empty());
        self.keep(identity, Cause::Absence(format!("{}/{}", part.origin, file.name)), finding, trial, &|other| {
            other.reads.missing_files.contains(file)
        });
    }

    fn judge_object(&mut self, trial: &Trial, object: &Object) {
        let (kind, case) = (text(&object.json["kind"]), &trial.case);
        let is_sample = case.settings.is_empty() && case.sample.is_some();
        let is_guessed = guesses(case).next().is_some();
        for violation in object::violations(&object.json) {
            if self.guessed(trial).explains(&violation, &object.json) {
                continue;
            }
            let place = self.place_of(trial, object, &violation);
            let help = match violation.fault {
                Fault::Missing => "give the value a default, or ask for it with `required`",
                Fault::WrongType => "write it in that type: `quote` makes a string, and `toYaml` a list or a map",
                Fault::Unserved => "move to a version that is served, or guard it with `.Capabilities.APIVersions.Has`",
                Fault::Unknown => "check its spelling and its indentation",
                Fault::WrongValue | Fault::Inconsistent => "mend the template, or refuse the setting with `fail`",
            };
            let subject = if kind.is_empty() { "document" } else { kind };
            let is_dropped = violation.fault == Fault::Unknown;
            let fate = if is_dropped { "drop part of" } else { "refuse" };
            let finding =
                Rule::InvalidObject.error(place, format!("Kubernetes would {fate} the {subject}: {violation}"), help);
            // A switch or an emptied list may need a second value, or be meant for older clusters.
            let is_excusable = matches!(violation.fault, Fault::Missing | Fault::Unserved)
                || case.settings.last().is_some_and(empties_a_list);
            let finding = finding.error_if(!is_dropped && (is_sample || !is_excusable));
            let keys: Vec<_> = violation.keys().collect();
            let is_alike = |other: &Violation| other.fault == violation.fault && other.keys().eq(violation.keys());
            let shows = |other: &Trial| {
                other.objects.iter().any(|again| {
                    again.template == object.template && object::violations(&again.json).iter().any(is_alike)
                })
            };
            self.keep(
                format!("object {} {keys:?} {:?}", object.template, violation.fault),
                Cause::of_violation(&violation, case),
                finding,
                trial,
                &shows,
            );
        }
        if !is_guessed {
            self.judge_probes(trial, object);
        }
    }

    /// An unknown key that the template does not spell out came with the block that was set last.
    fn place_of(&self, trial: &Trial, object: &Object, violation: &Violation) -> Place {
        let by_keys = self.sources.field(object, violation.keys());
        let is_spelt = |place: &Place| violation.keys().next_back().is_some_and(|key| place.excerpt.contains(key));
        let by_setting = || {
            let setting = trial.case.settings.last()?;
            let read = trial.reads.values.iter().find(|read| read.path == setting.path)?;
            self.sources.site(read.sites.iter().rfind(|site| *site.file == object.template)?)
        };
        let has_spilt = violation.fault == Fault::Unknown && !by_keys.as_ref().is_some_and(is_spelt);
        has_spilt.then(by_setting).flatten().or(by_keys).unwrap_or_else(|| self.served.place.clone())
    }

    fn judge_probes(&mut self, trial: &Trial, object: &Object) {
        let faults = |object: &Json| {
            let containers =
                PodPaths::default().templates(object).into_iter().flat_map(|pod| items(&pod["spec"]["containers"]));
            let probes = containers.flat_map(|container| {
                ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| (probe, container))
            });
            Vec::from_iter(probes.filter_map(|(probe, container)| Some((probe, unknown_port_name(container, probe)?))))
        };
        for fault @ (probe, message) in &faults(&object.json) {
            let Some(place) = self.sources.field(object, [*probe].into_iter()) else {
                continue;
            };
            let finding = Rule::ProbeMismatch
                .error(place, message, "declare the port, or probe one that is declared")
                .error_if(trial.case.settings.is_empty());
            let shows = |other: &Trial| other.objects.iter().any(|again| faults(&again.json).contains(fault));
            self.keep(
                format!("probe {} {probe}", object.template),
                Cause::of_probe(&object.template, &trial.case),
                finding,
                trial,
                &shows,
            );
        }
    }

    fn judge_steps(&mut self, trial: &Trial) {
        let (rules, place) = (self.served.rules, &self.served.place);
        let Some(circle) = steps::circle_in(trial, rules) else { return };
        let names = Vec::from_iter(circle.iter().chain(circle.first()).map(ToString::to_string)).join(" after ");
        let message = format!("the watch's `after` makes objects wait for each other: {names}");
        let finding = Rule::RenderError.error(place.clone(), message, "narrow a `match` or an `after` of the watch");
        self.keep("steps".to_owned(), Cause::Circle, finding, trial, &|other| steps::circle_in(other, rules).is_some());
    }

    /// Whether the watch's rules make this file draw the same values in every revision.
    fn keeps_draws(&self, trial: &Trial, template: &str) -> bool {
        trial
            .objects
            .iter()
            .filter(|object| object.template == template)
            .any(|object| self.served.rules.handling(&ObjectId::of(&object.json), template).keeps_draws())
    }

    fn judge_stability(&mut self, trial: &Trial) {
        let unstable = self.subject.unstable_objects(trial);
        let has_secret = unstable.iter().any(|(object, _)| object.json["kind"] == "Secret");
        // A pod's checksum of an unstable object is the same defect, so the object comes first.
        let holds_data = |object: &&Arc<Object>| ["Secret", "ConfigMap"].contains(&text(&object.json["kind"]));
        let summed = unstable.iter().map(|(object, _)| object).find(holds_data);
        for (object, again) in &unstable {
            let (kind, keys) = (text(&object.json["kind"]), first_difference(&object.json, again));
            // Opwright keeps what is drawn for a Secret, and with it all that is derived from that. An annotation that
            // is drawn afresh is there to restart the pods at each edit.
            let is_harmless = self.served.is_on_opwright && (has_secret || keys.contains(&"annotations"));
            if is_harmless || self.keeps_draws(trial, &object.template) {
                continue;
            }
            let place = self.sources.field(object, keys.iter().copied()).unwrap_or_else(|| self.served.place.clone());
            let message = format!("{} of the {kind} differs each time one resource is rendered", keys.join("."));
            let help = match self.served.is_on_opwright {
                true => "each edit changes it: put it in a Secret, name it in `generateOnce`, or take it from the spec",
                false => {
                    "keep the first value with `lookup`, or take it from the spec; Opwright keeps what is drawn for a Secret, but other runtimes upgrade without end"
                }
            };
            let source = summed.filter(|_| keys.contains(&"annotations")).unwrap_or(object);
            // Comparing costs too many keys and hashes to shrink by it.
            let shows = |other: &Trial| {
                !trial.draws_more_than(Some(other)) && other.objects.iter().any(|same| same.template == object.template)
            };
            self.keep(
                format!(
                    "unstable {} {}",
                    source.template,
                    if Arc::ptr_eq(source, object) { "" } else { &object.template }
                ),
                Cause::Draw(source.template.clone()),
                Rule::UnstableOutput.warning(place, message, help),
                trial,
                &shows,
            );
        }
    }
}

/// The keys that lead to the first place where two objects differ.
fn first_difference<'j>(one: &'j Json, other: &Json) -> Vec<&'j str> {
    match one {
        Json::Object(fields) => {
            fields.iter().find(|(key, inner)| other[key] != **inner).map_or_else(Vec::new, |(key, inner)| {
                [key.as_str()].into_iter().chain(first_difference(inner, &other[key])).collect()
            })
        }
        Json::Array(list) => list
            .iter()
            .zip(items(other))
            .find(|(left, right)| left != right)
            .map_or_else(Vec::new, |(left, right)| first_difference(left, right)),
        _ => Vec::new(),
    }
}
