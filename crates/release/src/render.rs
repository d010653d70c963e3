//! Renders a release's chart with what the cluster and the revision before have to say.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_chart::{Release, Rendered};
use opwright_cluster::{Catalog, Name};
use opwright_manifest::{Fingerprint, ObjectId};

use crate::draws::{Draws, Keys};
use crate::lookups::{Findings, Sight};
use crate::plan::{as_manifest, documents};
use crate::renderer::{Basis, Drawing, Outcome, Renderer};
use crate::revision::Revision;
use crate::state::{Private, State};
use crate::{Error, Front, Pass, Values};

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
        state.guarded.clone_from(&self.guarded);
        state.steered.clone_from(&self.steered);
    }
}

pub(crate) fn output_of<'a>(manifest: &str, hooks: impl Iterator<Item = &'a str>) -> Fingerprint {
    Fingerprint::of(&(manifest, hooks.collect::<Vec<_>>()))
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn render(
        &mut self,
        values: &Values,
        numbering: Numbering,
        (basis, drawing): (Basis, Drawing),
        sight: Sight<'_>,
    ) -> Result<Render, Error> {
        let catalog = self.current_catalog(true).await?;
        let renderer = self.renderer(values, numbering, &catalog);
        let mut findings = Findings { secrets: values.secrets.clone(), ..Findings::default() };
        let outcome = self.with_lookups(sight, &mut findings, move |asker| renderer.run(asker, basis, drawing)).await;
        let Findings { subscriptions, absent, secrets } = findings;
        if let Err(Error::Waiting(_)) = outcome {
            (self.memo.lookups, self.memo.capabilities) = (None, None);
            self.memo.awaits_api = true;
            self.again_in(UNTIL_AVAILABLE);
        } else if let Sight::Live = sight {
            self.memo.lookups = Some(subscriptions);
            self.memo.capabilities = Some(catalog.fingerprint);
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
        } = outcome?;
        let Draws { tape, substitutions } = draws;
        let (retained_keys, unavailable_apis) = (guarded_keys, catalog.unavailable().map(String::from).collect());
        let private =
            Private { tape, substitutions, absent, secrets, drawn, drawn_keys, retained_keys, unavailable_apis };
        let capabilities = catalog.fingerprint;
        Ok(Render { rendered, private, capabilities, looks_up, replaced, found, guarded, guarded_manifest, steered })
    }

    pub(crate) fn renderer(&self, values: &Values, numbering: Numbering, catalog: &Catalog) -> Renderer {
        let Name { namespace, name } = self.target.release.clone();
        Renderer {
            chart: self.target.chart.clone(),
            values: Arc::clone(&values.map),
            release: Release { name, namespace, revision: numbering.number, is_upgrade: !numbering.is_install },
            capabilities: self.releases.capabilities.of(catalog),
            supervisor: self.target.supervision.as_ref().map(|terms| terms.supervisor.clone()),
            discovery: self.releases.discovery.clone(),
            rules: self.target.rules.clone(),
            claimant: self.claimant.clone(),
            may_take: self.may_take,
        }
    }

    /// What the next render of the release starts from.
    pub(crate) async fn basis_of(&mut self, revision: &mut Revision, values: &Values) -> Result<Basis, Error> {
        self.body(revision).await?;
        let Revision { state, body: Some(body), .. } = &*revision else { return Ok(Basis::default()) };
        let hooks = body.record.hooks.iter().map(|hook| (&*hook.path, &*hook.manifest));
        Ok(Basis {
            draws: body.private.draws(),
            is_their_tape: body.has_own_tape(state),
            has_only_a_new_chart: body.record.config.as_ref() == Some(&values.map)
                && state.inputs != self.inputs(values),
            manifest: body.record.manifest.clone(),
            hooks: as_manifest(hooks),
            namespace: body.record.namespace.clone(),
            objects: state.entries().map(|entry| entry.id.clone()).collect(),
            drawn: body.private.drawn.clone(),
            replaced: state.replaced.clone(),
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
