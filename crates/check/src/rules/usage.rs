//! `unused-crd` and `watch-without-crd` for bundles and plain manifests, which do not say what they watch.

use opwright_manifest::{items, text};
use opwright_project::Document;
use opwright_project::rights::Rights;

use super::rbac::{self, Grants};
use crate::crd::Crd;
use crate::input::{Unit, is_bundle_base};
use crate::{Json, Place, Report, Rule};

pub(crate) const REMOVE_IT: &str =
    "stop shipping it; a cluster that has it keeps it, with any objects, until someone deletes it";

pub fn check(unit: &Unit, report: &mut Report) {
    let crds = unit.crds();
    let bundles: Vec<_> = unit.of_kind("ClusterServiceVersion").filter(|bundle| is_installable(bundle, unit)).collect();
    let grants = Grants::of_manifests(unit);
    let has_pods = !unit.pods().is_empty();
    for &crd in &crds {
        if let Some(twin) = crds.iter().find(|other| is_live_twin(**other, crd, unit)) {
            let message = format!(
                "nothing mentions the group of {}, which looks like a dead twin of {}",
                crd.name(),
                twin.name()
            );
            report.add(
                Rule::UnusedCrd
                    .error(crd.place(), message, REMOVE_IT)
                    .error_if(crd.is_namespaced() != twin.is_namespaced()),
            );
        } else if !bundles.is_empty() && !is_mentioned(crd, unit) {
            let message = format!("the bundle ships {}, but neither owns nor mentions it", crd.name());
            report.add(Rule::UnusedCrd.warning(crd.place(), message, REMOVE_IT));
        } else if has_pods
            && !unit.is_template(crd.document)
            && grants.as_ref().is_some_and(|grants| !can_read(&grants.anywhere, crd) && !grants.can_escalate())
            && !is_mentioned(crd, unit)
            && !unit.code.as_ref().is_some_and(|code| code.mentions(crd.kind()))
        {
            let message = format!("nothing mentions {}, and no role lets a pod read it", crd.name());
            report.add(Rule::UnusedCrd.warning(crd.place(), message, REMOVE_IT));
        }
    }
    bundles.into_iter().for_each(|bundle| check_owned(bundle, unit, &crds, report));
}

/// What a base in `bases` says of deployments and rights is replaced when the bundle is made.
pub(crate) fn is_installable(bundle: &Document, unit: &Unit) -> bool {
    // Beside source code, one without any CRD is what a bundle is made from too.
    let is_ingredient = unit.code.is_some() && unit.all_crds().next().is_none();
    !is_ingredient
        && !unit.is_template(bundle)
        && !unit.is_patch(bundle)
        && !is_bundle_base(bundle)
        && !items(&bundle.object["spec"]["install"]["spec"]["deployments"]).is_empty()
}

fn can_read(rights: &Rights, crd: Crd) -> bool {
    rbac::lacking(rights, crd.group(), crd.plural(), &["get", "list", "watch"]).len() < 3
}

/// Whether `twin` has the names of `crd`, and only the group of `twin` is in use.
fn is_live_twin(twin: Crd, crd: Crd, unit: &Unit) -> bool {
    let is_in_use = |crd: Crd| {
        let others =
            unit.documents.iter().filter(|other| Crd::of(other).is_none_or(|other| other.name() != crd.name()));
        others.into_iter().any(|other| match Crd::of(other) {
            Some(other) => other.group() == crd.group(),
            None => has_text(&other.object, &|text| names_group(text, crd)),
        })
    };
    let is_in_code = || unit.code.as_ref().is_some_and(|code| code.mentions(crd.group()));
    are_twins(twin, crd) && !is_in_use(crd) && is_in_use(twin) && !is_in_code()
}

pub(crate) fn are_twins(one: Crd, other: Crd) -> bool {
    one.kind() == other.kind() && one.plural() == other.plural() && one.group() != other.group()
}

/// Whether templates or tasks name the CRD, or both its group and its kind or plural.
pub(crate) fn is_named_in(crd: Crd, text: &str) -> bool {
    let words = || {
        text.split(|letter: char| !letter.is_alphanumeric() && !".-".contains(letter))
            .map(|word| word.trim_matches('.'))
    };
    words().any(|word| word == crd.name())
        || words().any(|word| word == crd.group()) && words().any(|word| word == crd.kind() || word == crd.plural())
}

fn names_group(text: &str, crd: Crd) -> bool {
    text == crd.name() || text.split('/').next() == Some(crd.group()) || text.contains(&format!("\"{}/", crd.group()))
}

/// Whether one other object names both its group and its kind or plural.
fn is_mentioned(crd: Crd, unit: &Unit) -> bool {
    let names_kind = |text: &str| {
        text == crd.kind()
            || text == crd.name()
            || text.split('/').next() == Some(crd.plural())
            || text.contains(&format!("\"{}\"", crd.kind()))
    };
    let mut others = unit.documents.iter().filter(|other| !other.is_crd());
    others.any(|other| has_text(&other.object, &|text| names_group(text, crd)) && has_text(&other.object, &names_kind))
}

fn has_text(value: &Json, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Json::String(text) => test(text),
        Json::Array(list) => list.iter().any(|item| has_text(item, test)),
        Json::Object(fields) => fields.values().any(|inner| has_text(inner, test)),
        _ => false,
    }
}

/// OLM refuses to install a bundle that owns what it does not ship.
fn check_owned(bundle: &Document, unit: &Unit, crds: &[Crd], report: &mut Report) {
    let grants = Grants::of_bundle(bundle);
    for (index, owned) in items(&bundle.object["spec"]["customresourcedefinitions"]["owned"]).iter().enumerate() {
        let (name, version) = (text(&owned["name"]), text(&owned["version"]));
        let place = || Place::of(bundle, &format!("spec.customresourcedefinitions.owned[{index}].name"));
        let Some(&crd) = crds.iter().find(|crd| crd.name() == name) else {
            // One file on its own says nothing of what lies beside it.
            if unit.is_folder || !crds.is_empty() {
                report.add(Rule::WatchWithoutCrd.error(
                    place(),
                    format!("the bundle owns {name}, but does not ship it"),
                    "add the CRD to the bundle",
                ));
            }
            continue;
        };
        if crd.version(version).is_none() {
            let message = format!("the bundle owns version {version} of {name}, which the CRD does not have");
            report.add(Rule::WatchWithoutCrd.error(place(), message, "name a version of the CRD"));
        } else if let Some(grants) = grants.as_ref().filter(|grants| !grants.can_escalate()) {
            let lacking = rbac::lacking(&grants.anywhere, crd.group(), crd.plural(), &["list", "watch"]);
            let is_touched = rbac::lacking(&grants.anywhere, crd.group(), crd.plural(), &["get", "create"]).len() < 2;
            // A template is there for another operator to read.
            if lacking.len() == 2 && !is_touched && !crd.kind().ends_with("Template") {
                let message = format!("the bundle owns {name}, but none of its service accounts may list or watch it");
                report.add(Rule::MissingRbac.warning(
                    place(),
                    message,
                    rbac::mend(crd.group(), crd.plural(), &lacking),
                ));
            }
        }
    }
}
