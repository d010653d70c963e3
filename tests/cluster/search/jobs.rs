//! The invariants of steps, and of Jobs with a rule for when they run.

use std::collections::BTreeSet;

use opwright_manifest::items;
use serde_json::Value as Json;

use super::history::Part;
use super::world::World;
use crate::harness::{control_plane, text};
use crate::steps::Started;

const RUNS: &str = "opwright.dev/runs";

/// The Jobs that have been started in one history.
#[derive(Default)]
pub struct Runs {
    started: Started,
    /// The images of the migrations that were seen to succeed.
    migrated: BTreeSet<String>,
    /// So many of the first were of an earlier resource, or have been wiped from every record.
    forgiven: usize,
    /// Since the release last settled, the resource may have been without its list of runs.
    may_lack_list: bool,
    /// The fresh install for comparison has runs of its own.
    is_over: bool,
}

impl Runs {
    pub fn end(&mut self) {
        self.is_over = true;
    }

    pub fn mend(&mut self) {
        self.may_lack_list = false;
    }
}

impl World {
    pub fn check_runs(&mut self) {
        let Some(operator) = self.operator.as_ref().filter(|_| !self.runs.is_over) else { return };
        let runs = self.runs.started.note(operator).images();
        // With both of its records gone, nothing can know of a run.
        if self.runs.may_lack_list && self.trail.has_lost_records {
            self.runs.forgiven = runs.len();
        }
        let mut seen = BTreeSet::new();
        for image in &runs[self.runs.forgiven..] {
            let run = if image.starts_with("restore") { "restore" } else { image };
            assert!(seen.insert(run), "once: {run} has run twice in {runs:?}");
        }
        if self.parts.contains(&Part::Steps) {
            self.check_order();
        }
    }

    fn check_order(&mut self) {
        let Some(app) = self.case().object("Deployment", "web-app").get() else { return };
        let migration = text(&app["spec"]["template"]["spec"]["containers"][0]["image"]).replace("app", "migrate");
        // An operator that was killed may not have had the answer to its last start, but the Job has the image.
        let job = self.case().object("Job", "web-migrate").get().unwrap_or_default();
        let has_ended = job["status"]["succeeded"] == 1;
        if job["spec"]["template"]["spec"]["containers"][0]["image"] == migration.as_str() && has_ended {
            return self.runs.migrated.extend([migration]);
        }
        if let Some(operator) = &self.operator {
            self.runs.started.note(operator);
        }
        let has_run = self.runs.migrated.contains(&migration) || self.runs.started.images().contains(&&*migration);
        assert!(has_run, "order: the application came before {migration}");
    }

    /// For a resource that is made anew. Only its predecessor's records, if they were left, tell what has run.
    pub fn begin_life(&mut self, has_records: bool) {
        self.check_runs();
        self.runs.may_lack_list = true;
        if !has_records {
            self.runs.forgiven = self.runs.started.images().len();
        }
    }

    pub fn strip_runs(&mut self) {
        self.runs.may_lack_list = true;
        self.resource().annotate(RUNS, Json::Null);
    }

    /// One that is deleted earlier has failed for good, and the release could never settle.
    pub fn delete_jobs(&mut self) {
        self.settle();
        let listed =
            self.resource().at("/metadata/annotations")[RUNS].as_str().map(|list| list.parse::<Json>().unwrap());
        for run in items(&listed.unwrap_or_default()["jobs"]).iter().filter(|run| !run["end"].is_null()) {
            let job = self.case().object("Job", text(&run["name"]));
            control_plane().api().delete(&format!("{}?propagationPolicy=Background", job.path())).ok();
        }
    }
}
