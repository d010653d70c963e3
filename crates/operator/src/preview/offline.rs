//! The objects that a resource would get, with no cluster.

use std::collections::BTreeSet;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use opwright_chart::Capabilities;
use opwright_cluster::Name;
use opwright_engine::annotations::VALUES_FROM;
use opwright_engine::policy::{governing, labels_of};
use opwright_engine::preview::notices_of_dropped_fields;
use opwright_engine::values_from::{Reference, Referenced};
use opwright_manifest::{ObjectId, POD_OVERRIDES_ANNOTATION, Policy};
use opwright_release::ChartSource;
use opwright_release::preview::{Draft, Sketch};
use opwright_watches::Watch;
use serde_json::Value as Json;

use super::PreviewError;
use crate::annotations;
use crate::inputs::{Spec, needs_of};
use crate::schema::Schema;
use crate::subject::{Subject, subject_of};
use crate::unread::Vocabulary;

pub struct Renderer<'a> {
    pub policies: &'a [Arc<Policy>],
    pub capabilities: &'a Capabilities,
    /// Decides the chart's random values and keys, and stops its clock.
    pub seed: Option<u64>,
    /// What stands in for the cluster: CRDs, Namespaces, and what lookups and references find.
    pub surroundings: &'a [Json],
}

impl Renderer<'_> {
    /// `resource` must name its namespace. The calling thread needs [`opwright_chart::RENDER_STACK_BYTES`] of stack.
    pub async fn render(&self, watch: &Watch, resource: &Json) -> Result<Sketch, PreviewError> {
        let (release, subject) = (Name::of(resource), subject_of(resource));
        let (_, mut notices) = annotations::read(&subject, watch, Duration::ZERO);
        let schema = Schema::among(self.surroundings, resource);
        let stored = schema.stored(resource["spec"].clone());
        schema
            .validate_new(&resource["spec"])
            .map_err(|cause| PreviewError::Input(format!("its CRD refuses {cause}")))?;
        notices.extend(notices_of_dropped_fields(&resource["spec"], &stored));

        let mut spec = Spec::new(stored, subject.annotation(POD_OVERRIDES_ANNOTATION), &schema, watch);
        let own = spec.own();
        let referenced = self.referenced(&subject, &release.namespace).map_err(PreviewError::Input)?;
        let values = spec.take_values(&referenced, &schema, watch).map_err(PreviewError::Input)?;
        notices.extend(spec.notices.into_iter().chain(Vocabulary::of(watch).notices(own, &values.map).await));
        needs_of(&ObjectId::of(resource), &release.namespace, &values, watch).map_err(PreviewError::Input)?;
        let overrides = spec.overrides.map_err(PreviewError::Input)?;
        let draft = Draft::render(
            (&ChartSource::new(watch.chart.clone()), &watch.rules),
            &ObjectId::of(resource),
            &values,
            (self.capabilities, self.seed),
            self.surroundings,
        )?;

        let namespaces = draft.namespaces();
        notices.extend(self.unknown_labels(&namespaces));
        let labels = |name: String| ready(Ok(labels_of(&name, self.find("Namespace", "", &name))));
        let policies = governing(self.policies, &namespaces, labels).await.map_err(PreviewError::Input)?;
        let mut sketch = draft.finish(&overrides.shape(watch, policies), &watch.rules)?;
        sketch.notices.extend(notices);
        Ok(sketch)
    }

    fn referenced(&self, subject: &Subject, namespace: &str) -> Result<Referenced, String> {
        let mut referenced = Referenced::default();
        for reference in Reference::list(subject.annotation(VALUES_FROM).unwrap_or_default())? {
            let (kind, name) = (&reference.resource().kind, reference.name(namespace));
            let mut object = self.find(kind, namespace, &name.name).cloned();
            object.iter_mut().for_each(opwright_manifest::normalize);
            let hint = if object.is_none() { "; add it to the input" } else { "" };
            referenced
                .add(&reference, object.as_ref())
                .map_err(|why| format!("cannot read values from {kind} {name}: {why}{hint}"))?;
        }
        Ok(referenced)
    }

    fn unknown_labels<'a>(&'a self, namespaces: &'a BTreeSet<String>) -> impl Iterator<Item = String> {
        let matters = self.policies.iter().any(|policy| policy.needs_namespace_labels());
        let unknown = namespaces.iter().filter(move |name| matters && self.find("Namespace", "", name).is_none());
        unknown.map(|name| {
            format!("a policy selects by labels, and those of {name} are unknown; add the Namespace to the input")
        })
    }

    fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&Json> {
        self.surroundings.iter().find(|object| {
            let id = ObjectId::of(object);
            id.is("", kind) && id.name == name && (id.namespace.is_empty() || id.namespace == namespace)
        })
    }
}
