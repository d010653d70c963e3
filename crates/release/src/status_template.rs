//! Runs the template with which a chart makes its resource's own status.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::Subscription;
use opwright_manifest::{Fingerprint, Secrets};
use serde_json::{Map, Value as Json};

use crate::capabilities::current_catalog;
use crate::lookups::{Findings, Lookups, Sight};
use crate::render::{Numbering, Templates};
use crate::{Error, Values};

const RETRY: Duration = Duration::from_secs(5);
const LARGEST_OUTPUT: usize = 256 << 10;

type Fields = Arc<Map<String, Json>>;

/// The template's last run.
pub(crate) struct StatusRun {
    inputs: Fingerprint,
    lookups: Vec<Subscription>,
    outcome: Result<Fields, String>,
}

/// The fields that the named template prints, with secrets masked. `report` is its `.Report`.
pub(crate) async fn run(
    templates: Templates<'_, '_>,
    template: &str,
    values: &Values,
    report: Json,
) -> Result<Fields, String> {
    let catalog = current_catalog(templates.release, &templates.source.chart, false).await;
    let catalog = catalog.map_err(|error| templates.release.describe(&error))?;
    let inputs = Fingerprint::of(&(templates.source.inputs(values), catalog.fingerprint, &report));
    let is_stale = |watch: &Subscription| watch.has_changed() || watch.is_blind();
    if let Some(run) = &templates.release.memo.status_run
        && run.inputs == inputs
        && !run.lookups.iter().any(is_stale)
    {
        return run.outcome.clone();
    }

    let renderer = templates.renderer(values, Numbering { number: 0, is_install: true }, &catalog);
    let (template, extra) = (template.to_owned(), Map::from_iter([("Report".to_owned(), report)]));
    let (release, mut findings) =
        (templates.release, Findings { secrets: values.secrets.clone(), ..Findings::default() });
    let mut lookups = Lookups { release, sight: Sight::Live, findings: &mut findings };
    let output = lookups.serve(move |asker| renderer.run_definition(asker, &template, &extra)).await;
    let is_retryable = output.as_ref().is_err_and(Error::is_retryable);
    findings.secrets.forget_parts_of(&release.target.release.to_string());
    let outcome = match output {
        Ok(output) => read_fields(&output, &findings.secrets),
        Err(Error::Render(cause) | Error::Lookup(cause)) => Err(cause),
        Err(other) => Err(other.to_string()),
    };
    let outcome = outcome.map_err(|cause| release.describe(&cause));
    let lookups = findings.subscriptions.into_iter().map(|(_, watch)| watch).collect();
    release.memo.status_run =
        (!is_retryable).then(|| Box::new(StatusRun { inputs, lookups, outcome: outcome.clone() }));
    if is_retryable {
        release.objects.again_in(RETRY);
    }
    outcome
}

fn read_fields(output: &str, secrets: &Secrets) -> Result<Fields, String> {
    if output.len() > LARGEST_OUTPUT {
        return Err(format!("its output is over the limit of {} KiB", LARGEST_OUTPUT >> 10));
    }
    let parsed = opwright_yaml::to_json(output);
    let mut fields = parsed.map_err(|error| format!("line {} of its output: {}", error.line(), error.cause()))?;
    mask(&mut fields, secrets);
    match fields {
        Json::Object(fields) => Ok(Arc::new(fields)),
        Json::Null => Ok(Fields::default()),
        _ => Err("its output is not a map".into()),
    }
}

fn mask(value: &mut Json, secrets: &Secrets) {
    match value {
        Json::String(text) => *text = secrets.mask(text),
        Json::Array(members) => members.iter_mut().for_each(|member| mask(member, secrets)),
        Json::Object(fields) => fields.values_mut().for_each(|field| mask(field, secrets)),
        _ => {}
    }
}
