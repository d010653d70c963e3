//! Runs the status template beside each render, as the operator would.

use opwright_chart::{Error, Reads, Request};
use serde_json::json;

use crate::trial::Cluster;
use crate::{Json, Map, Subject, Trial};

/// Why a status template gave no status.
#[derive(Debug)]
pub enum StatusFault {
    Failure(Error),
    /// What is wrong with its output.
    Output(String),
}

impl Subject<'_> {
    /// It runs before the objects exist and once they do. For a first case, it also runs on a failure and on deletion.
    pub(crate) fn run_status(&self, trial: &mut Trial, request: &Request, is_first: bool) {
        let Some(template) = &self.extras.status_template else { return };
        let report = |ready: bool, failure: &str, deleting: bool| json!({"ready": ready, "message": failure, "failure": failure, "deleting": deleting});
        let installed: Vec<Json> = trial.objects.iter().map(|object| object.json.clone()).collect();
        let mut occasions = vec![(report(false, "", false), &[][..]), (report(true, "", false), &installed[..])];
        if is_first {
            occasions.push((report(false, "a \"failure\": in\ntwo lines", false), &[]));
            occasions.push((report(false, "", true), &installed));
        }
        for (report, existing) in occasions {
            let mut cluster = Cluster::new(existing, self.extras);
            let extra = Map::from_iter([("Report".to_owned(), report)]);
            let (output, reads) = self.chart.trace_definition(template, request, &extra, &mut cluster);
            trial.lookups.extend(cluster.asked);
            add_reads(&mut trial.reads, reads);
            let fault = match output {
                Ok(output) => {
                    trial.notes += &output;
                    read(&output).map(|status| trial.statuses.push(status)).err().map(StatusFault::Output)
                }
                Err(error) => Some(StatusFault::Failure(error)),
            };
            trial.status_fault = trial.status_fault.take().or(fault);
        }
    }
}

fn read(output: &str) -> Result<Map, String> {
    match opwright_yaml::to_json(output) {
        Ok(Json::Object(status)) => Ok(status),
        Ok(Json::Null) => Ok(Map::new()),
        Ok(_) => Err("its output is not a map".to_owned()),
        Err(error) => Err(format!("line {} of its output: {}", error.line(), error.cause())),
    }
}

fn add_reads(all: &mut Reads, more: Reads) {
    for read in more.values {
        let Some(known) = all.values.iter_mut().find(|known| known.path == read.path) else {
            all.values.push(read);
            continue;
        };
        known.is_used_whole |= read.is_used_whole;
        known.is_assigned |= read.is_assigned;
        add_new(&mut known.sites, read.sites);
        add_new(&mut known.compared_with, read.compared_with);
    }
    add_new(&mut all.missing_files, more.missing_files);
    add_new(&mut all.missing_apis, more.missing_apis);
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !all.contains(item));
    all.extend(more);
}
