//! Renders a release's chart with what the cluster and the revision before have to say.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_chart::Rendered;
use opwright_cluster::{Catalog, NameParts};
use opwright_manifest::{Fingerprint, ObjectId};

use crate::capabilities::current_catalog;
use crate::draws::Draws;
use crate::lookups::{Findings, Lookups, Sight};
use crate::plan::{as_manifest, documents};
use crate::renderer::{Basis, Drawing, Outcome, Renderer};
use crate::revision::Revision;
use crate::state::{Private, State};
use crate::{ChartSource, Error, Release, Values, rotation};
use opwright_apply::Keys;

/// How often an API that is down is asked again. No watch tells when it is back.
const UNTIL_AVAILABLE: Duration = Duration::from_secs(5);

/// The fields that have no comment are those of an [`Outcome`].
pub(crate) struct Render {
    pub rendered: Rendered,
    pub private: Private,
    pub capabilities: Fingerprint,
    pub looks_up: bool,
    pub replaced: Keys,
    pub found: BTreeSet<ObjectId>,
    pub guarded: BTreeSet<ObjectId>,
    pub guarded_manifest: String,
    pub steered: Option<BTreeSet<ObjectId>>,
}

/// The revision that a render is for.
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    pub number: u32,
    pub is_install: bool,
}

impl Revision {
    pub fn numbering(&self) -> Numbering {
        Numbering { number: self.number(), is_install: self.state.is_install || self.state.renders_as_install }
    }
}

impl Render {
    pub fn output(&self) -> Fingerprint {
        output_of(&self.rendered.manifest, self.rendered.hooks.iter().map(|hook| hook.manifest.as_str()))
    }

    /// The text of each object and hook.
    pub fn documents(&self) -> impl Iterator<Item = &str> {
        let objects =
            documents(&self.rendered.manifest).map(|(_, text)| text.trim_end()).filter(|text| !text.is_empty());
        objects.chain(self.rendered.hooks.iter().map(|hook| hook.manifest.as_str()))
    }

    /// What repeats it.
    pub fn basis(&self) -> Basis {
        Basis { draws: self.private.draws(), ..Basis::default() }
    }

    /// Puts into a revision's state what later passes must know of its render.
    pub fn describe_in(&self, state: &mut State) {
        (state.output, state.capabilities, state.looks_up) = (self.output(), self.capabilities, self.looks_up);
        state.objects.guarded.clone_from(&self.guarded);
        state.steered.clone_from(&self.steered);
    }
}

pub(crate) fn output_of<'a>(manifest: &str, hooks: impl Iterator<Item = &'a str>) -> Fingerprint {
    Fingerprint::of(&(manifest, hooks.collect::<Vec<_>>()))
}

/// The chart's templates, as one release runs them.
pub(crate) struct Templates<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub source: &'r ChartSource,
    /// Whether objects that are not the release's would be adopted, and their generated values with them.
    pub may_take: bool,
}

impl<'r, 'a> Templates<'r, 'a> {
    pub fn new(release: &'r mut Release<'a>, source: &'r ChartSource) -> Self {
        Self { release, source, may_take: false }
    }

    /// Makes `render` what later renders of the revision are compared with. Its stored manifest stays.
    pub async fn count_as(&mut self, revision: &mut Revision, render: Render) -> Result<(), Error> {
        render.describe_in(&mut revision.state);
        let body = self.release.history.body(revision).await?;
        let earlier = std::mem::replace(&mut body.private, render.private);
        body.private.secrets.extend(&earlier.secrets);
        body.private.drawn_keys.extend(earlier.drawn_keys);
        (body.private.retained_keys, body.private.earlier_forms) = (earlier.retained_keys, earlier.earlier_forms);
        if let Some(body) = &revision.body {
            revision.state.renew_at = rotation::renewal_of(self.release, body, &revision.state)?;
        }
        revision.is_body_changed = true;
        self.release.publish(revision);
        Ok(())
    }

    pub async fn render(
        &mut self,
        values: &Values,
        numbering: Numbering,
        (basis, drawing): (Basis, Drawing),
        sight: Sight<'_>,
    ) -> Result<Render, Error> {
        let catalog = current_catalog(self.release, &self.source.chart, true).await?;
        let renderer = self.renderer(values, numbering, &catalog);
        let mut findings = Findings { secrets: values.secrets.clone(), ..Findings::default() };
        let mut lookups = Lookups { release: self.release, sight, findings: &mut findings };
        let outcome = lookups.serve(move |asker| renderer.run(asker, basis, drawing)).await;
        let Findings { subscriptions, absent, secrets } = findings;
        if let Err(Error::Waiting(_)) = outcome {
            (self.release.memo.lookups, self.release.memo.capabilities) = (None, None);
            self.release.memo.awaits_api = true;
            self.release.objects.again_in(UNTIL_AVAILABLE);
        } else if let Sight::Live = sight {
            self.release.memo.lookups = Some(subscriptions);
            self.release.memo.awaited_time = outcome.as_ref().ok().and_then(|outcome| outcome.awaited_time);
            self.release.memo.capabilities = Some(catalog.fingerprint);
        }
        let Outcome {
            rendered,
            draws,
            drawn,
            drawn_keys,
            guarded_keys,
            replaced,
            looks_up,
            found,
            guarded,
            guarded_manifest,
            steered,
            awaited_time: _,
        } = outcome?;
        let Draws { tape, substitutions } = draws;
        let (retained_keys, unavailable_apis) = (guarded_keys, catalog.unavailable().map(String::from).collect());
        let private = Private {
            tape,
            substitutions,
            absent,
            secrets,
            drawn,
            drawn_keys,
            retained_keys,
            unavailable_apis,
            earlier_forms: Vec::new(),
        };
        let capabilities = catalog.fingerprint;
        Ok(Render { rendered, private, capabilities, looks_up, replaced, found, guarded, guarded_manifest, steered })
    }

    pub fn renderer(&self, values: &Values, numbering: Numbering, catalog: &Catalog) -> Renderer {
        let NameParts { namespace, name } = self.release.target.release.clone().into_parts();
        Renderer {
            source: self.source.clone(),
            values: Arc::clone(&values.map),
            release: opwright_chart::Release {
                name,
                namespace,
                revision: numbering.number,
                is_upgrade: !numbering.is_install,
            },
            capabilities: self.release.releases.capabilities.of(catalog),
            discovery: self.release.discovery().clone(),
            rules: self.release.target.rules.clone(),
            identity: self.release.objects.identity.clone(),
            has_confined_values: self.release.target.has_confined_values(),
            may_take: self.may_take,
        }
    }

    /// What the next render of the release starts from.
    pub async fn basis_of(&mut self, revision: &mut Revision, values: &Values) -> Result<Basis, Error> {
        self.release.history.body(revision).await?;
        let Revision { state, body: Some(body), .. } = &*revision else { return Ok(Basis::default()) };
        let hooks = body.record.hooks.iter().map(|hook| (&*hook.path, &*hook.manifest));
        Ok(Basis {
            draws: body.private.draws(),
            is_their_tape: body.has_own_tape(state),
            has_only_a_new_chart: body.record.config.as_ref() == Some(&values.map)
                && state.inputs != self.source.inputs(values),
            manifest: body.record.manifest.clone(),
            hooks: as_manifest(hooks),
            namespace: body.record.namespace.clone(),
            objects: state.objects.entries().map(|entry| entry.id.clone()).collect(),
            drawn: body.private.drawn.clone(),
            replaced: state.objects.replaced.clone(),
            unavailable_apis: body.private.unavailable_apis.clone(),
        })
    }
}

/// Whether `candidate` differs from `reference` only in lines that are random, as `variant` shows them to be.
pub(crate) fn differs_only_by_chance(candidate: &str, reference: &str, variant: &str) -> bool {
    let [candidate, reference, variant] =
        [candidate, reference, variant].map(|text| text.trim().lines().collect::<Vec<_>>());
    candidate == reference
        || (candidate.len() == reference.len()
            && variant.len() == reference.len()
            && (0..reference.len()).all(|line| candidate[line] == reference[line] || variant[line] != reference[line]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_vary_between_renders_may_differ() {
        let (reference, variant) = ("a: 1\npassword: x", "a: 1\npassword: y");
        assert!(differs_only_by_chance("a: 1\npassword: z\n", reference, variant));
        assert!(!differs_only_by_chance("a: 2\npassword: x", reference, variant));
        assert!(!differs_only_by_chance("a: 1", reference, variant));
    }
}
