//! Puts the outcome of one edit's round into words, with the smallest resource that shows it.

use opwright_chart::ValuePath;
use opwright_check::{Finding, Place, Rule};
use opwright_explore::schema::{Slot, slot};
use opwright_explore::{Case, RELEASE_NAME, Trial};
use opwright_manifest::{ObjectId, text};
use serde_json::json;

use super::Run;
use super::edits::{Edit, changes_between, with};
use super::plan::Batch;
use super::round::{Fault, Outcome};
use crate::commands::test::faults::{Denial, is_beyond_the_sandbox, is_invalid, is_render_error, rule_for};
use crate::commands::test::objects::Field;
use crate::commands::test::subject::field_named_in;

/// The words that CEL keeps for itself, and that Kubernetes has fields spell otherwise.
const RESERVED: &str = "true false null in as break const continue else for function if import let loop package \
                        namespace return var void while";

/// A finding, with the edit that has shown it, and what tells it from others of its rule.
pub struct Found<'a> {
    identity: String,
    edit: &'a Edit,
    finding: Finding,
}

impl<'a> Run<'a> {
    pub(super) fn conclude(&self, edit: &'a Edit, batch: &Batch, outcome: Outcome) {
        let faults = match outcome {
            Outcome::Faults(faults) => faults,
            Outcome::Guarded => return self.pass(edit),
            Outcome::NoStart(cause) => {
                return self.skip(edit, format!("what it takes effect under does not install: {cause}"));
            }
            Outcome::Stuck(cause) => {
                return self.skip(edit, format!("it needs something that the cluster lacks: {cause}"));
            }
            Outcome::TimedOut(cause) => {
                let message = format!("what a change of spec.{} does is not known: {cause}", edit.path);
                self.bench.add(Rule::Incomplete.error(
                    Place::of(self.subject.sample, "kind"),
                    message,
                    "raise --timeout",
                ));
                return self.bench.progress.inc(1);
            }
        };
        // A value that the chart passes on under its own name is its user's to get right.
        let is_passed_on =
            edit.changes.iter().all(|(_, keys)| keys.last().map(String::as_str) == edit.path.keys().next_back());
        let is_excused = |cause: &str| match Denial::in_message(cause) {
            // A resource is not meant to get rights for itself.
            Some(denial) => denial.is_escalation() && edit.is_guess,
            None => edit.is_guess || is_passed_on || !is_invalid(cause) || is_beyond_the_sandbox(cause),
        };
        if let [Fault::Fails(cause)] = &faults[..]
            && is_excused(cause)
        {
            return self.skip(edit, format!("a fresh install fails too: {cause}"));
        }
        let key = edit.path.keys().next_back().unwrap_or_default().to_ascii_lowercase();
        if let [Fault::Refused(cause)] = &faults[..]
            && edit.is_guess
            && is_render_error(cause)
            && (key.starts_with("existing") || key.ends_with("secret") || key.ends_with("secretname"))
        {
            return self.skip(edit, format!("it names something that the cluster lacks: {cause}"));
        }
        for fault in faults {
            let (identity, finding) = self.describe(edit, batch, fault);
            self.tell(edit, identity, finding);
        }
        self.bench.progress.inc(1);
    }

    pub(super) fn tell_of_refusal(&self, edit: &'a Edit, batch: &Batch, cause: String) {
        let message =
            format!("the chart installs this {}, and refuses every edit of it: {cause}", self.subject.sample.kind());
        let place = self.subject.place_of_failure(Some(&batch.to), &cause);
        self.tell(edit, cause, Rule::RenderError.error(place, message, "have an upgrade take what an install takes"));
    }

    fn tell(&self, edit: &'a Edit, identity: String, finding: Finding) {
        self.found.borrow_mut().push(Found { identity, edit, finding });
    }

    /// One fault is one finding, whichever round came first. That of a setting stands for those within it.
    pub(super) fn report(&self, edits: &'a [Edit]) {
        for denial in self.bench.take_missed_rights() {
            let has = |trial: &Trial| trial.objects.iter().any(|object| denial.is_for(text(&object.json["kind"])));
            let edit = edits
                .iter()
                .filter(|it| has(&it.to) && !has(&it.from))
                .min_by_key(|it| (it.before.len(), it.to_string()));
            let setting = edit.map_or("a setting".to_owned(), |edit| format!("spec.{}", edit.path));
            let finding = self.bench.withheld_right(
                &denial,
                &format!("{setting} of {}", self.subject.sample.kind()),
                self.subject,
            );
            match edit {
                Some(edit) => self.tell(edit, denial.right, finding),
                None => self.bench.add(finding),
            }
        }
        let mut found = self.found.take();
        found.sort_by_cached_key(|it| (it.identity.len(), it.edit.before.len(), it.edit.to_string()));
        let mut told = Vec::<(Rule, String)>::new();
        for Found { identity, edit, finding } in found {
            let covers =
                |other: &str| identity.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            if !told.iter().any(|(rule, other)| *rule == finding.rule && covers(other)) {
                told.push((finding.rule, identity));
                let resource = Some(self.subject.shown(RELEASE_NAME, &self.smallest(edit)));
                self.bench.add(Finding { resource, edit: Some(json!({"spec": edit.patch})), ..finding });
            }
        }
    }

    /// The finding, after what tells it from others of its rule.
    fn describe(&self, edit: &Edit, batch: &Batch, fault: Fault) -> (String, Finding) {
        let (path, kind) = (format!("spec.{}", edit.path), self.subject.sample.kind());
        let at = |(id, keys): &Field| {
            let trial =
                [&batch.to, &batch.from].into_iter().find(|it| it.objects.iter().any(|it| it.json["kind"] == *id.kind));
            self.subject.place(trial, id, keys)
        };
        let of_failure = |cause: &str| self.subject.place_of_failure(Some(&batch.to), cause);
        let is_described = self.chart.schema.is_some_and(|it| matches!(slot(it, &edit.path), Slot::Described(_)));
        let first = if is_described { "" } else { "describe the field in the CRD, and " };
        let forbid =
            format!("{first}have the CRD refuse the change, with this rule on spec: {}", rule_against(&edit.path));
        let finding = match fault {
            Fault::Fails(cause) | Fault::NoWayBack(cause) if Denial::in_message(&cause).is_some() => {
                let (rule, help) = rule_for(&cause);
                let right = Denial::in_message(&cause).map(|denial| denial.right).unwrap_or_default();
                let message = format!("a change of {path} of {kind} needs a right that the operator lacks: {cause}");
                return (right, rule.error(of_failure(&cause), message, help));
            }
            Fault::Fails(cause) => {
                let message = format!("{kind} allows {edit}, and the API server refuses the result: {cause}");
                let help = "mend the object, or have the chart or the CRD refuse these values";
                let finding = Rule::InvalidObject.error(of_failure(&cause), message, help);
                // A switch often needs a second value, which its user is expected to bring.
                let signs = [
                    "Required value",
                    "Invalid value: 0:",
                    "Invalid value: null",
                    "Invalid value: \"\"",
                    "does not serve",
                ];
                finding.error_if(!signs.iter().any(|sign| cause.contains(sign)))
            }
            Fault::Refused(cause) => {
                let changed =
                    batch.changes.iter().filter(|(id, _)| cause.contains(&format!("{} {}", id.kind, id.name)));
                let named = field_named_in(&cause);
                let field = changed
                    .filter(|(_, keys)| keys.starts_with(&named))
                    .max_by_key(|(_, keys)| super::plan::is_fixed_key(keys));
                let message = format!("{path} of {kind} cannot be changed after creation: {}", shortened(&cause));
                Rule::ImmutableField.error(field.map_or_else(|| of_failure(&cause), at), message, forbid)
            }
            Fault::NoWayBack(cause) => {
                let message = format!("a change of {path} of {kind} cannot be taken back: {}", shortened(&cause));
                let grow =
                    "let it only grow, with this rule on the field: `!quantity(self).isLessThan(quantity(oldSelf))`";
                let help = if cause.contains("can not be less than") { grow.to_owned() } else { forbid };
                Rule::Irreversible.error(of_failure(&cause), message, help)
            }
            Fault::Lost(field) | Fault::Remains(field) if !batch.changes.iter().any(|it| it.0 == field.0) => {
                self.noise.borrow_mut().insert(field.clone());
                let message = format!("after an edit of a {kind}, {} is not as in a fresh install", named(&field));
                let help = "have the chart render the same for an upgrade as for an install";
                return (named(&field), Rule::LostChange.error(at(&field), message, help));
            }
            Fault::Lost(field) => {
                let message = format!(
                    "a change of {path} of {kind} does not arrive: {} is not as in a fresh install",
                    named(&field)
                );
                Rule::LostChange.error(at(&field), message, format!("render it at every upgrade, or {forbid}"))
            }
            Fault::Remains(field) => {
                let message = format!(
                    "a change of {path} of {kind} cannot be taken back: {} does not return to what it was",
                    named(&field)
                );
                Rule::Irreversible.warning(at(&field), message, format!("render it from the spec alone, or {forbid}"))
            }
            Fault::Stale(workload, source) => {
                let message = format!(
                    "a change of {path} of {kind} reaches {source}, and the pods of {workload} keep the old value"
                );
                let help = "put a checksum of it into an annotation of the pods, so that they are restarted";
                let place = at(&(workload.clone(), vec!["spec".to_owned(), "template".to_owned()]));
                return (format!("{workload} {source}"), Rule::LostChange.warning(place, message, help));
            }
            Fault::Data(loss) => {
                let instead = loss.successor.as_ref().map(|claim| format!(", and gives them the empty {claim}"));
                let message = format!(
                    "a change of {path} of {kind} takes the claim {} from the pods{}",
                    loss.claim,
                    instead.unwrap_or_default()
                );
                let place =
                    self.subject.place(Some(&batch.from), &loss.maker, &["metadata".to_owned(), "name".to_owned()]);
                Rule::DataLoss.error(place, message, forbid).error_if(loss.successor.is_some())
            }
        };
        (path, finding)
    }

    /// The least of the spec under which the edit changes the same fields.
    fn smallest(&self, edit: &Edit) -> super::edits::Spec {
        self.chart.shrink(&edit.from, &|smaller| {
            let edited = Case { spec: with(smaller.case.spec.clone(), &edit.patch), ..Case::default() };
            let edited = self.chart.run(edited, Some(smaller));
            smaller.errors.is_empty() && edited.errors.is_empty() && changes_between(smaller, &edited) == edit.changes
        })
    }
}

fn named((id, keys): &(ObjectId, Vec<String>)) -> String {
    if keys.is_empty() { id.to_string() } else { format!("{} of {id}", keys.join(".")) }
}

/// The API server adds the whole value that it will not change, a diff or a list, which may be a page long.
fn shortened(cause: &str) -> String {
    let cause = cause.lines().next().unwrap_or_default();
    if let Some((start, _)) = cause.split_once(": spec: Forbidden: updates to statefulset spec") {
        return format!("{start}: only a few fields of a StatefulSet can change");
    }
    match (cause.split_once(": Invalid value: "), cause.rsplit_once(": ")) {
        (Some((start, _)), Some((_, end))) => format!("{start}: {end}"),
        _ => cause.to_owned(),
    }
}

/// A rule on the field itself would let it be added and removed, so this one is for `spec`.
fn rule_against(path: &ValuePath) -> String {
    let spelt = |key: &str| match RESERVED.split(' ').any(|word| word == key) {
        true => format!(".__{key}__"),
        false => format!(
            ".{}",
            key.replace("__", "__underscores__")
                .replace('.', "__dot__")
                .replace('-', "__dash__")
                .replace('/', "__slash__")
        ),
    };
    let steps: Vec<_> = path.keys().map(spelt).collect();
    let has = |root: &str| {
        Vec::from_iter((1..=steps.len()).map(|depth| format!("has({root}{})", steps[..depth].concat()))).join(" && ")
    };
    let (field, new, old) = (steps.concat(), has("self"), has("oldSelf"));
    format!("`{new} ? {old} && self{field} == oldSelf{field} : !({old})`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_spells_fields_as_kubernetes_does() {
        let rule = rule_against(&ValuePath::of_keys("node-exporter.namespace"));
        assert!(
            rule.starts_with("`has(self.node__dash__exporter) && has(self.node__dash__exporter.__namespace__) ? "),
            "{rule}"
        );
    }
}
