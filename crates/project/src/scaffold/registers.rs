//! Adds a kind to the two files that list all of them, keeping what a person wrote there.

use std::path::Path;

use opwright_manifest::items;
use serde_json::json;

use super::{Api, Plugin};
use crate::files::parse_yaml;
use crate::{Error, Json};

pub(super) const EMPTY_WATCHES: &str =
    "# Says which chart or role serves which kind. `opwright create api` adds an entry.\n";
/// Operator SDK puts new entries above this comment.
const MARKER: &str = "+kubebuilder:scaffold:watch";

pub(super) fn new_project(name: &str, domain: &str, plugin: Plugin) -> String {
    let layout = [plugin.layout()];
    opwright_yaml::from_json(&json!({"domain": domain, "layout": layout, "projectName": name, "version": "3"}))
}

/// Comments at the top stay. Operator SDK rewrites the rest of this file too.
pub(super) fn project_with(file: &Path, text: &str, api: &Api) -> Result<String, Error> {
    let mut project = parse_yaml(file, text)?;
    if !project.is_object() {
        return Err(Error::unusable(file, "expected a map with the key `domain`"));
    }
    let resource = json!({
        "api": {"crdVersion": "v1", "namespaced": true},
        "domain": api.domain, "group": api.group, "version": api.version, "kind": api.kind,
    });
    let known = items(&project["resources"]);
    if known.iter().any(|other| ["group", "version", "kind"].iter().all(|key| other[key] == resource[key])) {
        return Ok(text.to_owned());
    }
    project["resources"] = known.iter().cloned().chain([resource]).collect();
    let heading: String = text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    Ok(heading + &opwright_yaml::from_json(&project))
}

/// `outside` names what the chart touches beyond the resource's namespace, if anything.
pub(super) fn watches_with(
    file: &Path,
    text: &str,
    api: &Api,
    (key, content): (&str, &str),
    outside: Option<&str>,
) -> Result<String, Error> {
    let old = parse_yaml(file, text)?;
    if !old.is_array() && !old.is_null() {
        return Err(Error::unusable(file, "expected a list of watches"));
    }
    let (group, kind) = (api.full_group(), &api.kind);
    let (reach, reason) = match outside {
        None => ("namespace", format!("Whoever may create a {kind} gets objects in its namespace, and nowhere else.")),
        Some(what) => {
            ("cluster", format!("The chart needs {what}, so whoever may create a {kind} reaches the whole cluster."))
        }
    };
    let fields =
        [("group", group.as_str()), ("version", &api.version), ("kind", kind), (key, content), ("reach", reach)];
    let [group, version, kind, content, reach] =
        fields.map(|(key, value)| opwright_yaml::from_json(&json!({key: value})));
    let reason = reason.replace(char::is_control, " ");
    let entry = format!("- {group}  {version}  {kind}  {content}  # {reason}\n  {reach}");

    let expected: Json = items(&old).iter().cloned().chain([Json::from_iter(fields)]).collect();
    let edited = inserted(text, &entry);
    match parse_yaml(file, &edited) {
        Ok(new) if new == expected => Ok(edited),
        // Such as JSON. With no comments, writing it afresh loses nothing.
        _ if !text.contains('#') => Ok(opwright_yaml::from_json(&expected)),
        _ => Err(Error::unusable(file, "cannot add to it: write it as one list whose entries each start with `- `")),
    }
}

fn inserted(text: &str, entry: &str) -> String {
    let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<_> = text.lines().filter(|line| line.trim() != "[]").map(str::to_owned).collect();
    let first_entry = lines.iter().find(|line| line.trim_start().starts_with("- "));
    let indent = first_entry.and_then(|line| line.split('-').next()).unwrap_or_default().to_owned();
    let place = lines.iter().position(|line| line.contains(MARKER)).unwrap_or(lines.len());
    lines.splice(place..place, entry.lines().map(|line| [&indent, line].concat()));
    lines.join(line_break) + line_break
}
