//! What a HelmRelease would install, with no cluster.

use std::sync::Arc;

use opwright_chart::Capabilities;
use opwright_cluster::{Name, NameParts};
use opwright_engine::values_from::Referenced;
use opwright_manifest::{ObjectId, POD_OVERRIDES_ANNOTATION, PodOverrides, Rules};
use opwright_release::preview::{Draft, Sketch};
use serde_json::Value as Json;

use super::chart::{helm_chart, source_of};
use super::spec::{Spec, ValuesReference};
use super::{check, options, values_of};
use crate::repository::{Site, Trouble};
use crate::sources::{SourceKind, SourceRef};
use crate::subject::Content;

fn spec_of(site: &Site, written: &Json) -> Result<Spec, String> {
    let spec = Content::of(written).spec::<Spec>()?.with_defaults(site.settings.feature_gates);
    check(&spec)?;
    Ok(spec)
}

/// The HelmChart or OCIRepository with its chart.
pub fn chart_of(site: &Site, written: &Json) -> Result<SourceRef, String> {
    let (name, spec) = (Name::of(written), spec_of(site, written)?);
    let source = source_of(&site.settings, &name, &spec)?;
    if let Some(template) = &spec.chart {
        let mut chart = helm_chart(&source.name, &spec, template);
        chart["metadata"]["generation"] = 1.into();
        site.sources.assume(SourceKind::HelmChart, &chart);
    }
    Ok(source)
}

/// Lookups find what is `known`. The calling thread needs [`opwright_chart::RENDER_STACK_BYTES`] of stack.
pub async fn sketch(
    site: &Site,
    written: &Json,
    (capabilities, seed): (&Capabilities, Option<u64>),
    known: &[Json],
) -> Result<Sketch, Trouble> {
    let (name, spec) = (Name::of(written), Arc::new(spec_of(site, written)?));
    let artifact = site.fetch(&chart_of(site, written)?, &name).await?;
    let (mut referenced, mut notices) = (Referenced::default(), Vec::from_iter(spec.notices()));
    for reference in spec.values_from.iter().map(ValuesReference::reference) {
        let id = reference.resource().id(&reference.name(&name.namespace));
        match site.objects().written(&id) {
            None if reference.optional => {}
            None => notices.push(format!("the repository has no {id} with values; give it with --with")),
            Some(object) => {
                let added = referenced.add(&reference, Some(&object));
                added.map_err(|cause| format!("cannot read values from {id}: {cause}"))?;
            }
        }
    }
    let values = values_of(&spec, &referenced)?;
    let chart = site.sources.chart(&artifact, spec.install.disable_schema_validation, None).await?;
    let (source, rules) = (options::chart_source(chart, &name, &spec), Rules::default());
    let NameParts { namespace, name } = spec.place(&name).release.into_parts();
    let release = ObjectId { namespace, name, ..ObjectId::of(written) };
    let failed = |error: opwright_release::Error| values.secrets.mask(&error.to_string());
    let draft = Draft::render((&source, &rules), &release, &values, (capabilities, seed), known).map_err(failed)?;
    let overrides = written["metadata"]["annotations"][POD_OVERRIDES_ANNOTATION].as_str();
    let overrides = PodOverrides::of_resource(None, overrides).map_err(|fault| fault.to_string())?;
    let shape = site.shape(overrides, &draft.namespaces()).await?;
    let mut sketch = draft.finish(&shape, &rules).map_err(failed)?;
    sketch.notices.append(&mut notices);
    if spec.install.crds == "Skip" || (spec.install.crds.is_empty() && spec.install.skip_crds) {
        sketch.crds.clear();
    }
    Ok(sketch)
}
