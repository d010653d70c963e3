//! `--previous`: what the resources that the last release served still need of this one's charts and roles.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;

use opwright_chart::Chart;
use opwright_explore::{Extras, Subject};
use opwright_project::rights::{self, Needs, Rights, Target};
use opwright_project::{EXTRA_ROLE_FILE, Project};
use opwright_watches::Watch;

use crate::chart::unread_since;
use crate::input::{Layout, Unit};
use crate::rules::rbac::{Grants, mend, qualified};
use crate::rules::{upgrade, versions};
use crate::{Map, Place, Report, Rule, Settings, listed, project};

pub(crate) fn check(previous: &[Unit], current: &[Unit], settings: &Settings, report: &mut Report) {
    upgrade::check(previous, current, report);
    let mut earlier = Vec::new();
    for unit in previous.iter().filter(|unit| unit.layout == Layout::Project) {
        match project::read(unit) {
            Ok(project) => earlier.push(project),
            Err(_) => report.add(Rule::Incomplete.warning(
                Place::whole(unit.watches_file.display()),
                "the previous release's watches or charts cannot be loaded, so only its CRDs were compared",
                "run `opwright check` on it to see why",
            )),
        }
    }
    let old_crds: Vec<_> = previous.iter().flat_map(Unit::crds).collect();
    for unit in current {
        let project = (unit.layout == Layout::Project).then(|| project::read(unit).ok()).flatten();
        for crd in unit.crds() {
            let watches = project.iter().flat_map(|project| &project.watches);
            let watches = watches.filter(|watch| watch.group == crd.group() && watch.kind == crd.kind());
            let renamed: Vec<_> = watches.flat_map(|watch| watch.renamed.clone()).collect();
            versions::check(old_crds.iter().copied().find(|old| old.name() == crd.name()), crd, &renamed, report);
        }
        match (&project, unit.layout) {
            (Some(project), _) => compare_projects(&earlier, project, unit, settings, report),
            (_, Layout::Chart) => compare_charts(previous, unit, settings, report),
            _ => {}
        }
    }
}

fn compare_projects(earlier: &[Project], project: &Project, unit: &Unit, settings: &Settings, report: &mut Report) {
    let held = LazyCell::new(|| {
        let mut held = Needs::of(project).all();
        held.extend(Grants::of_manifests(unit).into_iter().flat_map(|grants| grants.anywhere));
        held
    });
    for watch in &project.watches {
        let all = earlier.iter().flat_map(|before| before.watches.iter().map(move |old| (before, old)));
        let same_kind = all.filter(|(_, old)| (&old.group, &old.kind) == (&watch.group, &watch.kind));
        // Where each version has an entry of its own, each is held against its like.
        let Some((before, old)) = same_kind.min_by_key(|(_, old)| old.version != watch.version) else { continue };
        let place = project::place_of(unit, watch);
        let (old_side, new_side) = (Side::of(before, old), Side::of(project, watch));
        for path in unread_since(&old_side.subject(), &new_side.subject(), &settings.limits, &place, report) {
            let message = format!(
                "the chart no longer reads spec.{path}, so a stored {} that sets it would silently lose that setting",
                watch.kind
            );
            let help = format!("name the field that took its place in the watch, as `renamed: {{{path}: NEW}}`");
            report.add(Rule::CrdUpgrade.error(place.clone(), message, help));
        }
        report_dropped_kinds(&rights::for_objects(before, old), &held, &place, report);
    }
}

/// A release that still has an object of a kind cannot be upgraded or deleted without the rights to that kind.
fn report_dropped_kinds(needed: &Rights, held: &Rights, place: &Place, report: &mut Report) {
    let mut gaps: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    // Only a resource that asks for `upgrade-force` makes Opwright update an object.
    for right in held.missing(needed).into_iter().filter(|right| right.verb != "update") {
        if let Target::Objects { group, resource, .. } = &right.target {
            gaps.entry((group, resource)).or_default().push(&right.verb);
        }
    }
    for ((group, resource), verbs) in gaps {
        let message = format!(
            "the operator may no longer {} {}, which the previous chart made, so upgrades and deletions would hang",
            listed(&verbs),
            qualified(group, resource)
        );
        let rule = mend(group, resource, &verbs);
        let help = format!("{rule} to a ClusterRole in {EXTRA_ROLE_FILE}, and keep it while any resource may have one");
        report.add(Rule::MissingRbac.error(place.clone(), message, help));
    }
}

fn compare_charts(previous: &[Unit], unit: &Unit, settings: &Settings, report: &mut Report) {
    let load =
        |unit: &Unit| Chart::load(if unit.root.as_os_str().is_empty() { Path::new(".") } else { &unit.root }).ok();
    let Some(chart) = load(unit) else { return };
    let mut earlier = previous.iter().filter(|unit| unit.layout == Layout::Chart).filter_map(load);
    let Some(old) = earlier.find(|old| old.name() == chart.name()) else { return };
    let (overrides, extras) = (&Map::new(), &Extras::default());
    let subject = |chart| Subject { chart, samples: &[], schema: None, overrides, extras };
    let place =
        Place::whole(if unit.root.is_file() { unit.root.clone() } else { unit.root.join("Chart.yaml") }.display());
    for path in unread_since(&subject(&old), &subject(&chart), &settings.limits, &place, report) {
        let message =
            format!("the chart no longer reads {path}, so a release that sets it would silently lose that setting");
        report.add(Rule::CrdUpgrade.error(place.clone(), message, "read it as a fallback, or `fail` where it is set"));
    }
}

/// A watch of one of the two releases, with what its exploration borrows.
struct Side<'a> {
    project: &'a Project,
    watch: &'a Watch,
    samples: Vec<Map>,
    extras: Extras,
}

impl<'a> Side<'a> {
    fn of(project: &'a Project, watch: &'a Watch) -> Self {
        let samples = project.samples_of(watch).filter_map(|sample| sample.object["spec"].as_object().cloned());
        Self { project, watch, samples: samples.collect(), extras: project.extras_of(watch) }
    }

    fn subject(&self) -> Subject<'_> {
        let Self { project, watch, samples, extras } = self;
        let schema = project.spec_schema_of(watch);
        Subject { chart: &watch.chart, samples, schema, overrides: &watch.override_values, extras }
    }
}
