//! Decides what becomes of a CRD of `crds/` that the cluster has already. No I/O.
//!
//! Several resources and operators may bring different versions of one CRD. It only ever moves forward: it records the
//! chart's version, and for charts that change within one version, the specs that it has had.

use opwright_chart::{Chart, Version};
use opwright_manifest::crd::breaking_changes;
use opwright_manifest::{Fingerprint, ObjectId, items, listed, managed, text};
use serde_json::{Value as Json, json};

use crate::plan::CHART_LABEL;
use opwright_apply::{RELEASE_NAME, set_metadata};

/// The version of the chart that last wrote the CRD.
const CHART_VERSION: &str = "opwright.dev/chart-version";
/// Digests of the specs that upgrades have replaced, comma-separated, the latest first.
const SUPERSEDED: &str = "opwright.dev/superseded";
const MOST_SUPERSEDED: usize = 16;
/// Operator SDK's manager. What it made for the chart is ours once we run in its place.
const PREDECESSOR: &str = "helm-operator";

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Keep,
    /// It lacks something of the chart's CRD, but is not ours to change. Holds the notice.
    KeepOutdated(String),
    /// Holds the harm that the upgrade would do.
    Refuse(String),
    /// Holds the whole CRD as it should be.
    Update(Json),
}

/// Marks a CRD as written for this chart.
pub(super) fn mark(crd: &mut Json, chart: &Chart) {
    set_metadata(crd, "labels", CHART_LABEL, chart.name());
    set_metadata(crd, "annotations", CHART_VERSION, chart.version());
}

/// For a watch: upgrades a CRD that we made for this chart, unless it is newer or the upgrade could do harm.
pub(super) fn decide(live: &Json, wanted: &Json, chart: &Chart) -> Decision {
    let (id, annotations) = (ObjectId::of(live), &live["metadata"]["annotations"]);
    let keep = |reason: &str| match breaking_changes(wanted, live).is_empty() {
        true => Decision::Keep,
        false => {
            Decision::KeepOutdated(format!("{id} allows less than the one in crds/, and is left alone, as {reason}"))
        }
    };
    if !is_ours(live, chart) {
        return keep("somebody else manages it");
    }
    let mut next = updated(live, wanted);
    let (present, coming) = (spec_digest(live), spec_digest(&next));
    let superseded: Vec<&str> = text(&annotations[SUPERSEDED]).split(',').filter(|it| !it.is_empty()).collect();
    let written_by = Version::parse(text(&annotations[CHART_VERSION])).ok();
    let own = Version::parse(chart.version()).ok();
    if own < written_by || (own == written_by && superseded.contains(&coming.as_str())) {
        return keep("a later chart wrote it");
    }
    if present == coming && (own == written_by || has_metadata_of(live, wanted)) {
        return Decision::Keep;
    }
    let harms: Vec<String> = breaking_changes(live, &next).into_iter().map(|change| change.message).collect();
    if !harms.is_empty() {
        let help = "to accept that, apply the CRD by hand";
        return Decision::Refuse(format!("{id} of crds/ cannot be upgraded safely: {}; {help}", listed(harms)));
    }
    mark(&mut next, chart);
    let superseded: Vec<&str> = [present.as_str()].into_iter().chain(superseded).take(MOST_SUPERSEDED).collect();
    set_metadata(&mut next, "annotations", SUPERSEDED, &superseded.join(","));
    Decision::Update(next)
}

/// For a HelmRelease whose policy is `CreateReplace`, which is consent whoever made the CRD.
pub(super) fn replace(live: &Json, wanted: &Json) -> Decision {
    let next = updated(live, wanted);
    if next == *live { Decision::Keep } else { Decision::Update(next) }
}

/// Whether we changed the CRD's spec within the last moments.
pub(super) fn has_just_changed(live: &Json) -> bool {
    let is_recent = |time: jiff::Timestamp| jiff::Timestamp::now().duration_since(time).as_secs().abs() < 2;
    let mut ours = items(&live["metadata"]["managedFields"]).iter().filter(|it| it["manager"] == managed::MANAGER);
    live["metadata"]["generation"] != 1 && ours.any(|entry| text(&entry["time"]).parse().is_ok_and(is_recent))
}

/// Whether it was made from this chart's `crds/`, and nobody else has written its versions since.
fn is_ours(live: &Json, chart: &Chart) -> bool {
    let metadata = &live["metadata"];
    metadata["labels"][CHART_LABEL] == chart.name()
        && metadata["annotations"][RELEASE_NAME].is_null()
        && managers(live, "/f:spec/f:versions").all(is_us)
}

/// The managers of the field at a JSON pointer into `fieldsV1`.
fn managers<'a>(live: &'a Json, field: &'a str) -> impl Iterator<Item = &'a str> {
    let entries = items(&live["metadata"]["managedFields"]).iter();
    entries.filter(move |entry| entry["fieldsV1"].pointer(field).is_some()).map(|entry| text(&entry["manager"]))
}

fn is_us(manager: &str) -> bool {
    manager == managed::MANAGER || manager == PREDECESSOR
}

fn has_metadata_of(live: &Json, wanted: &Json) -> bool {
    ["labels", "annotations"].into_iter().all(|section| {
        let mut entries = wanted["metadata"][section].as_object().into_iter().flatten();
        entries.all(|(key, value)| live["metadata"][section][key] == *value)
    })
}

/// `live` with the chart's spec, labels and annotations. What others have added stays.
fn updated(live: &Json, wanted: &Json) -> Json {
    let is_only_ours = |field: &str| managers(live, field).next().is_some() && managers(live, field).all(is_us);
    let mut next = live.clone();
    for section in ["labels", "annotations"] {
        if let Some(entries) = next["metadata"].get_mut(section).and_then(Json::as_object_mut) {
            entries.retain(|key, _| !is_only_ours(&format!("/f:metadata/f:{section}/f:{}", key.replace('/', "~1"))));
        }
        for (key, value) in wanted["metadata"][section].as_object().into_iter().flatten() {
            set_metadata(&mut next, section, key, text(value));
        }
    }
    let mut spec = wanted["spec"].as_object().cloned().unwrap_or_default();
    if spec.get("conversion").is_none_or(Json::is_null) {
        let is_theirs = !is_only_ours("/f:spec/f:conversion/f:strategy");
        let theirs = live["spec"].get("conversion").filter(|_| is_theirs);
        spec.insert("conversion".into(), theirs.cloned().unwrap_or_else(|| json!({"strategy": "None"})));
    }
    next["spec"] = spec.into();
    // A controller injects the certificate, over a placeholder if the chart has one.
    const CLIENT: &str = "/spec/conversion/webhook/clientConfig";
    let is_injected = !is_only_ours("/f:spec/f:conversion/f:webhook/f:clientConfig/f:caBundle");
    let injected = live.pointer(CLIENT).and_then(|client| client.get("caBundle")).filter(|_| is_injected);
    if let Some((client, bundle)) = next.pointer_mut(CLIENT).and_then(Json::as_object_mut).zip(injected) {
        client.insert("caBundle".into(), bundle.clone());
    }
    next
}

/// The same for a spec as a chart writes it and as the API server stores it.
fn spec_digest(crd: &Json) -> String {
    let mut spec = crd["spec"].clone();
    let kind = text(&crd["spec"]["names"]["kind"]);
    let service = "/conversion/webhook/clientConfig/service";
    for (parent, key, default) in [
        ("/names", "singular", json!(kind.to_lowercase())),
        ("/names", "listKind", json!(format!("{kind}List"))),
        (service, "port", json!(443)),
    ] {
        if let Some(fields) = spec.pointer_mut(parent).and_then(Json::as_object_mut) {
            fields.entry(key).or_insert(default);
        }
    }
    drop_zero_values(&mut spec);
    Fingerprint::of(&spec).to_string()
}

/// The API server omits most fields that have their zero value. It keeps those that hold a user's value or a bound.
fn drop_zero_values(value: &mut Json) {
    const VERBATIM: [&str; 4] = ["default", "enum", "example", "additionalProperties"];
    match value {
        Json::Array(members) => members.iter_mut().for_each(drop_zero_values),
        Json::Object(fields) => fields.retain(|key, field| {
            drop_zero_values(field);
            let is_zero = *field == false || *field == "" || *field == json!([]) || (key == "priority" && *field == 0);
            !field.is_null() && (!is_zero || VERBATIM.contains(&key.as_str()))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(version: &str) -> Chart {
        let metadata = format!("{{apiVersion: v2, name: app, version: {version}}}");
        Chart::from_files("app", [("Chart.yaml", metadata.as_bytes())].into_iter()).unwrap()
    }

    /// As a chart has it, with these fields.
    fn crd(fields: &[&str]) -> Json {
        let properties: Json = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties, "required": []}});
        let version = json!({"name": "v1", "served": true, "storage": true, "deprecated": false, "schema": schema});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "disks.a.io"},
            "spec": {"group": "a.io", "names": {"kind": "Disk"}, "versions": [version]},
        })
    }

    /// As the API server has it, with the chart's label and no record of a version.
    fn stored(fields: &[&str], manager: &str) -> Json {
        let mut live = crd(fields);
        drop_zero_values(&mut live);
        live["spec"]["names"] = json!({"kind": "Disk", "singular": "disk", "listKind": "DiskList"});
        live["spec"]["conversion"] = json!({"strategy": "None"});
        live["metadata"]["labels"] = json!({CHART_LABEL: "app"});
        live["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:versions": {}}}}]);
        live
    }

    #[track_caller]
    fn upgraded(live: &Json, wanted: &Json, version: &str) -> Json {
        match decide(live, wanted, &chart(version)) {
            Decision::Update(next) => next,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_servers_defaults_are_no_reason_to_write() {
        assert_eq!(decide(&stored(&["a"], "opwright"), &crd(&["a"]), &chart("1.0.0")), Decision::Keep);
    }

    #[test]
    fn only_a_crd_that_was_made_for_the_chart_is_upgraded() {
        let wanted = crd(&["a", "b"]);
        for manager in ["opwright", "helm-operator"] {
            assert_eq!(
                upgraded(&stored(&["a"], manager), &wanted, "1.0.0")["spec"]["versions"],
                wanted["spec"]["versions"]
            );
        }
        let (mut other_charts, mut templated) = (stored(&["a"], "opwright"), stored(&["a"], "opwright"));
        set_metadata(&mut other_charts, "labels", CHART_LABEL, "other");
        set_metadata(&mut templated, "annotations", RELEASE_NAME, "web");
        for live in [stored(&["a"], "kubectl"), other_charts, templated] {
            assert!(matches!(decide(&live, &wanted, &chart("2.0.0")), Decision::KeepOutdated(_)));
            assert_eq!(decide(&live, &crd(&[]), &chart("2.0.0")), Decision::Keep);
        }
    }

    #[test]
    fn an_earlier_chart_never_undoes_an_upgrade() {
        let (old, new) = (crd(&["a"]), crd(&["a", "b"]));
        let live = upgraded(&stored(&["a"], "opwright"), &new, "1.10.0");
        for version in ["1.9.0", "1.10.0"] {
            assert_eq!(decide(&live, &old, &chart(version)), Decision::Keep);
        }
        assert!(
            matches!(decide(&live, &old, &chart("2.0.0")), Decision::Refuse(harm) if harm.contains("b is removed"))
        );
    }

    #[test]
    fn an_injected_certificate_and_others_labels_outlast_an_upgrade() {
        let conversion = |bundle| json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": bundle}}});
        let (mut live, mut wanted) = (stored(&["a"], "opwright"), crd(&["a", "b"]));
        (live["spec"]["conversion"], wanted["spec"]["conversion"]) = (conversion("real"), conversion("Cg=="));
        set_metadata(&mut live, "labels", "team", "a");
        let next = upgraded(&live, &wanted, "2.0.0");
        assert_eq!(
            (&next["spec"]["conversion"], text(&next["metadata"]["labels"]["team"])),
            (&conversion("real"), "a")
        );
    }
}
