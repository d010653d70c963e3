//! Renders a revision.

use opwright_chart::{HelmVersion, Release, Rendered, Request, Tape};
use opwright_cluster::Name;
use opwright_manifest::Fingerprint;

use crate::lookups::{Findings, Sight};
use crate::state::Private;
use crate::{Error, Front, Pass, Values};

pub(crate) struct Render {
    pub rendered: Rendered,
    pub private: Private,
    pub capabilities: Fingerprint,
    pub looks_up: bool,
}

impl Render {
    pub fn output(&self) -> Fingerprint {
        let hooks: Vec<&str> = self.rendered.hooks.iter().map(|hook| hook.manifest.as_str()).collect();
        Fingerprint::of(&(&self.rendered.manifest, hooks))
    }

    /// The manifest and the hooks.
    pub fn text(&self) -> String {
        self.rendered.hooks.iter().fold(self.rendered.manifest.clone(), |text, hook| text + &hook.manifest + "\n")
    }
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn render(
        &mut self,
        values: &Values,
        revision: u32,
        is_install: bool,
        mut tape: Tape,
        sight: Sight<'_>,
    ) -> Result<Render, Error> {
        let catalog = self.current_catalog(true).await?;
        let capabilities = self.releases.capabilities.of(&catalog);
        let Name { namespace, name } = self.target.release.clone();
        let release = Release { name, namespace, revision, is_upgrade: !is_install };
        let (chart, map) = (self.target.chart.clone(), values.map.clone());
        let supervisor = self.target.supervision.as_ref().map(|terms| terms.supervisor.clone());
        let helm_version = if supervisor.is_some() { HelmVersion::V4 } else { HelmVersion::V3 };
        let mut findings = Findings { secrets: values.secrets.clone(), ..Findings::default() };
        let rendering = self.with_lookups(sight, &mut findings, move |lookup| {
            let request = Request { values: &map, release, capabilities: &capabilities, helm_version };
            let mut rendered = chart.render(&request, lookup, &mut tape)?;
            let post_rendered = supervisor.map_or(Ok(()), |supervisor| supervisor.post_render(&mut rendered));
            Ok(post_rendered.map(|()| (rendered, tape)))
        });
        let outcome = rendering.await;
        let Findings { answers, subscriptions, absent, secrets } = findings;
        if let Sight::Live = sight {
            self.memo.lookups = Some(subscriptions);
            self.memo.capabilities = Some(catalog.fingerprint);
        }
        let (rendered, tape) = outcome?.map_err(Error::Input)?;
        let private = Private { tape, absent, secrets };
        Ok(Render { rendered, private, capabilities: catalog.fingerprint, looks_up: !answers.is_empty() })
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
