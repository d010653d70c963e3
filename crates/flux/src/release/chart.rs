//! Finds a HelmRelease's chart, and keeps the HelmChart that its template describes.

use opwright_cluster::{ApplyOptions, Detail, Error, Name};
use opwright_manifest::{Fingerprint, managed, text};
use serde_json::{Value as Json, json};

use super::ledger::Ledger;
use super::spec::{ChartTemplate, Spec};
use super::{Controller, Halt};
use crate::Settings;
use crate::common::namespace_or;
use crate::interval::duration;
use crate::sources::{SourceKind, SourceRef};

const RECORDED_IN: &str = "helmChart";

/// The source with the chart that the spec leads to.
pub(super) fn source_of(settings: &Settings, own: &Name, spec: &Spec) -> Result<SourceRef, Halt> {
    let source = match (&spec.chart, &spec.chart_ref) {
        (Some(template), None) => {
            let namespace = namespace_or(template.spec.get("sourceRef").map_or("", |it| text(&it["namespace"])), own);
            let name = Name::new(namespace, &format!("{}-{}", own.namespace, own.name));
            SourceRef { kind: SourceKind::HelmChart, name }
        }
        (None, Some(named)) => {
            let kind = SourceKind::of_reference(&named.kind, settings);
            let kind = kind.filter(|kind| !matches!(kind, SourceKind::GitRepository | SourceKind::HelmRepository));
            let unsupported = || format!("spec.chartRef.kind {} is not supported, so nothing is done", named.kind);
            let kind = kind.ok_or_else(|| Halt::Stall("Unsupported", unsupported()))?;
            SourceRef { kind, name: Name::new(namespace_or(&named.namespace, own), &named.name) }
        }
        _ => return Err(Halt::invalid("exactly one of spec.chart and spec.chartRef must be set")),
    };
    settings.check_reference(&source, own).map_err(|cause| Halt::Stall("AccessDenied", cause))?;
    Ok(source)
}

impl Controller {
    /// Makes, changes or removes the HelmChart of the spec's template. `applied` remembers what is known to stand.
    pub(super) async fn keep_helm_chart(
        &self,
        wanted: Option<(&Name, &Spec)>,
        ledger: &mut Ledger,
        applied: &mut Fingerprint,
    ) -> Result<(), Error> {
        let (charts, client) = (self.sources.kind(SourceKind::HelmChart), &self.kind.host.client);
        let wanted = wanted.and_then(|(name, spec)| Some((name, spec, spec.chart.as_ref()?)));
        let recorded =
            text(ledger.status.get(RECORDED_IN)).split_once('/').map(|(namespace, name)| Name::new(namespace, name));
        if let Some(old) = recorded.filter(|old| wanted.is_none_or(|(name, ..)| name != old))
            && let Some(live) = client.get(&charts.resource, &old, Detail::Metadata).await?
        {
            client.delete(&charts.resource, &old, text(&live["metadata"]["uid"])).await?;
        }
        ledger.status.set(RECORDED_IN, wanted.map(|(name, ..)| name.to_string()));
        let Some((name, spec, template)) = wanted else { return Ok(()) };

        let mut chart = helm_chart(name, spec, template);
        chart["apiVersion"] = charts.resource.api_version().into();
        let known =
            |chart: &Json| Fingerprint::of(&(chart, charts.subject(name).map(|it| (it.uid.clone(), it.generation))));
        if *applied == known(&chart) && charts.subject(name).is_some() {
            return Ok(());
        }
        let live = client.get(&charts.resource, name, Detail::Full).await?;
        if !applied.is_unknown() || live.as_ref().is_none_or(|live| !already_says(live, &chart)) {
            if live.as_ref().is_some_and(|live| managed::needs_folding(live, managed::MANAGER)) {
                client.fold_managers(&charts.resource, name, &[], Detail::Metadata).await?;
            }
            let options = ApplyOptions::new(Detail::Full);
            charts.observe(&client.apply(&charts.resource, chart.clone(), options).await?.object);
        }
        *applied = known(&chart);
        Ok(())
    }
}

pub(super) fn helm_chart(name: &Name, spec: &Spec, template: &ChartTemplate) -> Json {
    let mut chart = json!({"kind": "HelmChart", "metadata": template.metadata, "spec": template.spec});
    (chart["metadata"]["namespace"], chart["metadata"]["name"]) = (json!(name.namespace), json!(name.name));
    let source = &chart["spec"]["sourceRef"];
    chart["spec"]["sourceRef"] = json!({"kind": source["kind"], "name": source["name"]});
    if chart["spec"]["interval"].is_null() {
        chart["spec"]["interval"] = json!(spec.interval);
    }
    // The beta versions' one file comes before the others.
    if let Some(first) = chart["spec"].as_object_mut().and_then(|spec| spec.remove("valuesFile")).filter(|it| it != "")
    {
        let others = opwright_manifest::items(&chart["spec"]["valuesFiles"]).iter().cloned();
        chart["spec"]["valuesFiles"] = [first].into_iter().chain(others).collect();
    }
    chart
}

/// So that a restart, or a take-over from Flux, writes nothing.
pub(super) fn already_says(live: &Json, wanted: &Json) -> bool {
    let settled = |chart: &Json| {
        let mut spec = chart["spec"].as_object().cloned().unwrap_or_default();
        let interval = duration("", spec.remove("interval").as_ref().and_then(Json::as_str), Default::default());
        let defaults = [json!(false), json!([]), json!(""), json!("*"), json!("ChartVersion")];
        spec.retain(|_, value| !defaults.contains(value));
        (interval, spec)
    };
    let has_all = |section: &&str| {
        let mut entries = wanted["metadata"][section].as_object().into_iter().flatten();
        entries.all(|(key, value)| live["metadata"][section][key] == *value)
    };
    settled(live) == settled(wanted) && ["labels", "annotations"].iter().all(has_all)
}
