//! `operator_sdk.util.k8s_event`

use opwright_cluster::{Detail, Error, Name, Resource};
use opwright_manifest::text;
use serde_json::{Value as Json, json};

use super::{locate, without_nulls};
use crate::session::Session;

/// An Event with the name and reason of an earlier one is counted on that one.
pub async fn publish(session: &Session, request: Json) -> Result<Json, Error> {
    let (client, events, now) = (session.client(), Resource::built_in("v1", "Event", true), jiff::Timestamp::now());
    let mut name = Name::new(text(&request["namespace"]), text(&request["name"]));
    session.check_reach(&name.namespace)?;
    let is_unique = request["appendTimestamp"] == true;
    if is_unique {
        name = Name::new(&name.namespace, &format!("{}.{:x}", name.name, now.as_nanosecond()));
    }
    let mut about = without_nulls(request["involvedObject"].clone());
    if about.is_object() {
        let named = Name::new(text(&about["namespace"]), text(&about["name"]));
        let (resource, named) = locate(session, text(&about["apiVersion"]), text(&about["kind"]), named).await?;
        if let Some(object) = client.get(&resource, &named, Detail::Metadata).await? {
            about["uid"] = object["metadata"]["uid"].clone();
        }
    }
    let earlier = if is_unique { None } else { client.get(&events, &name, Detail::Full).await? };
    let repeated = earlier.as_ref().filter(|earlier| earlier["reason"] == request["reason"]);
    let now = json!(format!("{now:.0}"));
    let message = session.findings().secrets.mask(text(&request["message"]));
    let event = without_nulls(json!({
        "metadata": {"name": name.name, "namespace": name.namespace},
        "involvedObject": about, "reason": request["reason"], "message": message, "type": request["type"],
        "reportingComponent": request["reportingComponent"], "source": request["source"],
        "count": repeated.and_then(|earlier| earlier["count"].as_i64()).unwrap_or(0) + 1,
        "firstTimestamp": repeated.map_or(&now, |earlier| &earlier["firstTimestamp"]), "lastTimestamp": now,
    }));
    let result = match earlier {
        Some(_) => client.merge(&events.path(&name), &event, Detail::Full).await?,
        None => client.create(&events, &event, Detail::Full).await?,
    };
    Ok(json!({"changed": true, "result": result}))
}
