//! What a set's writes would do. Each is a dry run.

use opwright_manifest::PodPaths;
use serde_json::Value as Json;

use super::{Member, SetPass, Wanted, explained, revision_of};
use crate::child::Child;
use crate::preview::Comparison;
use crate::{Error, Removal};

impl SetPass<'_> {
    pub async fn rehearse(&mut self, member: &Member, wanted: Wanted, comparison: &mut Comparison) {
        let id = member.id();
        let rehearsed = async {
            let planned = self.set.plan(wanted)?;
            self.pass.secrets.add_object(&planned.json);
            self.pass.target = self.set.target_for(id);
            if member.is_create_only() && self.pass.read(id).await?.is_some() {
                return Ok((Json::Null, Json::Null));
            }
            self.pass.rehearse(Some(&revision_of(&member.0)), &planned, &mut comparison.notices).await
        };
        match rehearsed.await {
            Ok((before, after)) => comparison.add(id, before, after, &PodPaths::default()),
            Err(error) => comparison.refusals.push(explained(id, error.to_string())),
        }
    }

    /// As [`Self::remove`]. Instances whose removal was rehearsed before do not keep a CRD.
    pub async fn rehearse_removal(
        &mut self,
        member: &Member,
        is_named: bool,
        comparison: &mut Comparison,
    ) -> Result<Removal, Error> {
        let id = member.id();
        let (entry, data) = member.to_remove(is_named);
        let live = self.pass.read_whole(id, "").await?;
        let child = Child::of(&live);
        if live.is_null() || entry.keep || child.is_kept || !self.pass.is_ours(&entry, &child) {
            return Ok(Removal::Done);
        }
        let leaving = comparison.differences.iter().filter(|difference| difference.after.is_null());
        let leaving: Vec<_> = leaving.map(|difference| difference.id.clone()).collect();
        if data.spares(&entry, &child) || (id.is_crd() && self.pass.has_instances(id, &leaving).await?) {
            return Ok(Removal::InUse);
        }
        comparison.add(id, live, Json::Null, &PodPaths::default());
        Ok(Removal::Deleting)
    }

    /// Hides the secrets that the rehearsals have met.
    pub fn mask(&self, comparison: &mut Comparison) {
        self.pass.mask(comparison);
    }
}
