//! Runs the hooks that `helm test` runs. As with Helm, that takes the user's rights and not the operator's.

use anyhow::Result;
use opwright_apply::runs_to_completion;
use opwright_check::Rule;
use opwright_cluster::Detail;
use opwright_manifest::{ObjectId, items};
use opwright_release::preview::recorded_tests;
use serde_json::Value as Json;

use super::bench::Bench;
use super::subject::Subject;

pub async fn run(bench: &Bench<'_>, subject: &Subject<'_>, resource: &Json) -> Result<()> {
    let mut made = Vec::new();
    for test in recorded_tests(&bench.client, &bench.discovery.catalog(), resource).await? {
        let id = ObjectId::of(&test.object);
        // It may be a hook of the install too.
        let is_there = bench.find(&id, Detail::Metadata).await?.is_some();
        if is_there && !runs_to_completion(&id) {
            continue;
        }
        let wait = bench.wait();
        while is_there && bench.delete(&id).await? && wait.goes_on().await {}
        let failure = match bench.put(std::slice::from_ref(&test.object), &id.namespace).await {
            Ok(_) => outcome(bench, &id).await?,
            Err(error) => Some(error.root_cause().to_string()),
        };
        made.push(id.clone());
        let Some(cause) = failure else {
            bench.pass(&subject.sample.to_string(), &format!("passes the chart's test {} {}", id.kind, id.name));
            continue;
        };
        let message = format!("the chart's test {id} fails for {}: {cause}", subject.sample);
        bench.add(subject.finding(Rule::ChartTest, &id, message, "mend the test, which `helm test` would fail on too"));
        break;
    }
    for id in &made {
        bench.delete(id).await?;
    }
    Ok(())
}

/// Why the hook has failed, if it has.
async fn outcome(bench: &Bench<'_>, id: &ObjectId) -> Result<Option<String>> {
    let wait = bench.wait();
    while runs_to_completion(id) {
        let Some(live) = bench.find(id, Detail::Full).await? else { break };
        let has_ended_as = |phase: &str, condition: &str| {
            let holds = |it: &Json| it["type"] == condition && it["status"] == "True";
            live["status"]["phase"] == phase || items(&live["status"]["conditions"]).iter().any(holds)
        };
        if has_ended_as("Succeeded", "Complete") {
            break;
        }
        if has_ended_as("Failed", "Failed") {
            return Ok(Some("it has failed".to_owned()));
        }
        if live["spec"]["restartPolicy"] == "Always" {
            return Ok(Some("its restartPolicy is Always, so it never ends".to_owned()));
        }
        if !wait.goes_on().await {
            return Ok(Some(format!("it has not ended after {:?}", bench.timeout)));
        }
    }
    Ok(None)
}
