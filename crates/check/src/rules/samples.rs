//! Holds samples, and a bundle's examples, against their CRDs.

use opwright_explore::schema;
use opwright_manifest::{items, split_api_version, text};
use opwright_project::Document;

use crate::crd::Crd;
use crate::input::Unit;
use crate::object::{Violation, custom};
use crate::{Finding, Json, Place, Report, Rule, listed};

pub fn check(unit: &Unit, report: &mut Report) {
    let crds = unit.crds();
    for document in unit.documents.iter().filter(|document| !unit.is_patch(document)) {
        let has_placeholders = || document.source.contains("{{") || document.source.contains("${");
        let mut findings = against_crd(&document.object, &crds, &|field| Place::of(document, field));
        findings.retain(|finding| finding.rule == Rule::DeadField || !has_placeholders());
        report.findings.extend(findings);
        if document.kind() == "ClusterServiceVersion" {
            check_examples(document, unit, report);
        }
    }
}

/// An example is a form to fill in, so its faults are warnings, and a blank one has none.
fn check_examples(bundle: &Document, unit: &Unit, report: &mut Report) {
    let crds: Vec<_> = unit.all_crds().filter(|crd| crd.document.file.parent() == bundle.file.parent()).collect();
    let written = text(&bundle.object["metadata"]["annotations"]["alm-examples"]);
    let place = |_: &str| Place::of(bundle, "metadata.annotations.alm-examples");
    match serde_json::from_str::<Json>(written) {
        Ok(examples) => {
            let is_filled = |example: &&Json| example["spec"].as_object().is_some_and(|spec| !spec.is_empty());
            let findings =
                items(&examples).iter().filter(is_filled).flat_map(|example| against_crd(example, &crds, &place));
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

fn against_crd(object: &Json, crds: &[Crd], place: &dyn Fn(&str) -> Place) -> Vec<Finding> {
    let (group, version) = split_api_version(text(&object["apiVersion"]));
    let Some(crd) = crds.iter().find(|crd| crd.group() == group && object["kind"] == crd.kind()) else {
        return Vec::new();
    };
    let sample = format!("the sample {} {}", crd.kind(), text(&object["metadata"]["name"]));
    let Some(version) = crd.version(version).filter(|version| version.is_served) else {
        let message = format!("{sample} is in version {version}, which its CRD does not serve");
        return vec![Rule::InvalidObject.error(place("apiVersion"), message, "use a version that is served")];
    };
    let mut findings = Vec::new();
    let (mut stored, mut dropped) = (object.clone(), Vec::new());
    if crd.prunes() && version.schema.is_object() {
        schema::store(version.schema, &mut stored);
        pruned(&object["spec"], &stored["spec"], "spec", &mut dropped);
    }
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
    };
    if let Some(violation) = custom::violations(version.schema, &stored).into_iter().find(is_judged) {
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
