//! Holds samples, and a bundle's examples, against their CRDs.

use opwright_explore::schema;
use opwright_manifest::{items, split_api_version, text};
use opwright_project::Document;

use crate::crd::Crd;
use crate::input::{Unit, has_placeholder, is_bundle_base, is_masked};
use crate::object::{Fault, Violation, custom};
use crate::{Finding, Json, Place, Report, Rule, listed};

pub fn check(unit: &Unit, report: &mut Report) {
    let crds: Vec<_> = unit.all_crds().filter(|crd| !unit.is_template(crd.document)).collect();
    for document in unit.documents.iter().filter(|document| !unit.is_template(document)) {
        if document.kind() == "ClusterServiceVersion" && !unit.is_patch(document) {
            // Making a bundle replaces the examples of its base with the samples.
            if !is_bundle_base(document) {
                check_examples(document, unit, report);
            }
        } else if unit.is_sample(document) {
            report.findings.extend(check_sample(document, &crds, unit));
        }
    }
}

/// A folder may hold stale copies of a CRD. Unless one is built, a sample passes if any of them takes it.
fn check_sample(sample: &Document, crds: &[Crd], unit: &Unit) -> Vec<Finding> {
    let mut copies: Vec<_> = crds.iter().copied().filter(|crd| is_of(&sample.object, *crd)).collect();
    let is_built = |crd: &Crd| unit.tree.iter().flat_map(|tree| &tree.objects).any(|built| built.name() == crd.name());
    match copies.first() {
        None => return Vec::new(),
        Some(first) if is_built(first) => copies.truncate(1),
        Some(_) => {}
    }
    let (has_placeholders, is_completed) =
        (sample.source.contains("{{") || sample.source.contains("${"), is_completed(sample, copies[0], unit));
    let is_excused = |violation: &Violation| has_placeholders || is_completed && violation.fault == Fault::Missing;
    let verdicts =
        copies.iter().map(|crd| against_crd(&sample.object, *crd, &is_excused, &|field| Place::of(sample, field)));
    verdicts.min_by_key(|findings| !findings.is_empty()).unwrap_or_default()
}

fn is_of(object: &Json, crd: Crd) -> bool {
    object["kind"] == crd.kind() && split_api_version(text(&object["apiVersion"])).0 == crd.group()
}

/// Whether a patch or a webhook may add fields before the API server validates the sample.
fn is_completed(sample: &Document, crd: Crd, unit: &Unit) -> bool {
    let mut patches = unit.of_kind(sample.kind()).filter(|other| unit.is_patch(other));
    let webhooks = unit.of_kind("MutatingWebhookConfiguration").flat_map(|all| items(&all.object["webhooks"]));
    let mut resources =
        webhooks.flat_map(|webhook| items(&webhook["rules"])).flat_map(|rule| items(&rule["resources"]));
    patches.any(|patch| patch.name() == sample.name()) || resources.any(|resource| resource == crd.plural())
}

/// An example is a form to fill in, so its faults are warnings, and a blank one has none.
fn check_examples(bundle: &Document, unit: &Unit, report: &mut Report) {
    let crds: Vec<_> = unit.all_crds().filter(|crd| crd.document.file.parent() == bundle.file.parent()).collect();
    let written = text(&bundle.object["metadata"]["annotations"]["alm-examples"]);
    let place = |_: &str| Place::of(bundle, "metadata.annotations.alm-examples");
    match serde_json::from_str::<Json>(written) {
        Ok(examples) => {
            let is_filled = |example: &&Json| example["spec"].as_object().is_some_and(|spec| !spec.is_empty());
            let filled = items(&examples).iter().filter(is_filled);
            let pairs = filled.filter_map(|example| Some((example, *crds.iter().find(|crd| is_of(example, **crd))?)));
            let findings = pairs.flat_map(|(example, crd)| against_crd(example, crd, &|_| false, &place));
            report.findings.extend(findings.map(|finding| finding.error_if(false)));
        }
        Err(_) if written.trim().is_empty() => {}
        Err(error) => report.add(Rule::Unreadable.warning(
            place(""),
            format!("alm-examples is not JSON: {error}"),
            "mend the JSON",
        )),
    }
}

fn against_crd(
    object: &Json,
    crd: Crd,
    is_excused: &dyn Fn(&Violation) -> bool,
    place: &dyn Fn(&str) -> Place,
) -> Vec<Finding> {
    let version = split_api_version(text(&object["apiVersion"])).1;
    let sample = format!("the sample {} {}", crd.kind(), text(&object["metadata"]["name"]));
    let Some(version) = crd.version(version).filter(|version| version.is_served) else {
        if has_placeholder(version) {
            return Vec::new();
        }
        let message = format!("{sample} is in version {version}, which its CRD does not serve");
        return vec![Rule::InvalidObject.error(place("apiVersion"), message, "use a version that is served")];
    };
    let mut findings = Vec::new();
    let (mut stored, mut dropped) = (object.clone(), Vec::new());
    if crd.prunes() && version.schema.is_object() {
        schema::store(version.schema, &mut stored);
        pruned(&object["spec"], &stored["spec"], "spec", &mut dropped);
    }
    let violations = custom::violations(version.schema, &stored);
    // A map in the place of a list is refused, not pruned.
    let mistyped: Vec<_> =
        violations.iter().filter(|it| it.fault == Fault::WrongType).map(|it| it.field() + ".").collect();
    dropped.retain(|path| !is_masked(path) && !mistyped.iter().any(|holder| path.starts_with(holder)));
    if let Some(first) = dropped.first() {
        let message = format!("{sample} sets {}, which its CRD prunes", listed(&dropped));
        findings.push(Rule::DeadField.warning(
            place(first),
            message,
            "add the field to the CRD's schema, or take it out of the sample",
        ));
    }
    // The server keeps the first three whatever the schema says, and takes no status from a new object.
    let is_judged = |violation: &Violation| {
        violation.keys().next().is_none_or(|key| !["apiVersion", "kind", "metadata", "status"].contains(&key))
            && !has_placeholder(text(&violation.value))
            && !is_excused(violation)
    };
    if let Some(violation) = violations.into_iter().find(is_judged) {
        let message = format!("{sample} would be refused: {violation}");
        findings.push(Rule::InvalidObject.error(
            place(&violation.field()),
            message,
            "make the sample and the CRD's schema agree",
        ));
    }
    findings
}

/// The paths that `given` has, with a value that is not empty, and `stored` lacks.
fn pruned(given: &Json, stored: &Json, path: &str, found: &mut Vec<String>) {
    match given {
        Json::Null => {}
        Json::Object(fields) if stored.is_object() || fields.is_empty() => {
            fields.iter().for_each(|(key, inner)| pruned(inner, &stored[key], &format!("{path}.{key}"), found));
        }
        _ if stored.is_null() => found.push(path.to_owned()),
        Json::Array(list) => {
            list.iter()
                .enumerate()
                .for_each(|(index, item)| pruned(item, &stored[index], &format!("{path}[{index}]"), found));
        }
        _ => {}
    }
}
