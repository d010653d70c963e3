//! `dead-field` and `snake-case` for the fields of an Ansible operator's CRD.

use std::collections::HashSet;

use opwright_explore::schema::properties;
use opwright_yaml::Span;

use super::tasks::Reached;
use crate::crd::{Crd, Version};
use crate::project::Entry;
use crate::{Json, Place, Report, Rule};

/// Blocks of a pod whose keys have capitals, whatever the schema says of them.
const CAMEL_BLOCKS: [&str; 4] = ["affinity", "securitycontext", "topologyspreadconstraints", "volumemounts"];

/// A name without the differences that snake case makes.
fn folded(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

pub(super) fn check(
    crd: Crd,
    version: &Version,
    entry: &Entry,
    reached: &Reached,
    is_on_opwright: bool,
    report: &mut Report,
) {
    // A default's own name is no use of it.
    let is_defaults = |file: &std::path::Path| file.parent().is_some_and(|folder| folder.ends_with("defaults"));
    let lines = reached.texts.iter().flat_map(|(file, text)| {
        let code = text.lines().filter(|line| !line.trim_start().starts_with('#') || line.contains("{{"));
        code.map(|line| if is_defaults(file) { line.split_once(':').map_or(line, |(_, value)| value) } else { line })
    });
    let lines = lines.chain(reached.other_texts.iter().map(String::as_str));
    let words: HashSet<_> = lines
        .flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_'))
        .map(folded)
        .collect();
    // With these, tasks can reach any field without naming it.
    let whole_spec = folded(&format!("{}{}spec", crd.group().replace('.', ""), crd.kind()));
    let is_dynamic = reached.texts.values().any(|text| text.contains("vars[") || text.contains("lookup('vars'"));
    let is_judgeable = reached.is_whole && !is_dynamic && !words.contains(&whole_spec);
    for (name, schema) in properties(version.spec_schema()) {
        if is_on_opwright && name == opwright_manifest::POD_OVERRIDES_FIELD {
            continue;
        }
        if is_judgeable && !words.contains(&folded(name)) {
            let message = format!("spec.{name} of {} changes no output: no task or template names it", crd.kind());
            report.add(Rule::DeadField.warning(
                version.place(["spec", name]),
                message,
                "use it in a task, or take it out of the CRD",
            ));
        }
        let is_camel = CAMEL_BLOCKS.iter().any(|block| folded(name).ends_with(block)) && schema["type"] != "string"
            || has_capital_keys(schema);
        if let Some(place) =
            passed_whole(name, reached).filter(|_| is_camel && entry.fields["snakeCaseParameters"] != false)
        {
            let message = format!("spec.{name} is passed on whole, after its keys have been renamed to snake case");
            let help = "set `snakeCaseParameters: false` in the watch, or read the block from the variable that holds the unconverted spec";
            report.add(Rule::SnakeCase.warning(place, message, help));
        }
    }
}

fn has_capital_keys(schema: &Json) -> bool {
    let has_own = properties(schema).any(|(key, inner)| key.contains(char::is_uppercase) || has_capital_keys(inner));
    has_own || schema["items"].is_object() && has_capital_keys(&schema["items"])
}

/// An expression that prints the variable as it is, or as YAML or JSON.
fn passed_whole(name: &str, reached: &Reached) -> Option<Place> {
    // Elsewhere, it is only handed from one variable to another.
    let makes_objects = |(file, text): &(&std::path::PathBuf, &String)| {
        text.contains("apiVersion") || file.iter().any(|part| part == "templates")
    };
    reached.texts.iter().filter(makes_objects).find_map(|(file, text)| {
        let (offset, _) = text.match_indices("{{").find(|(offset, _)| {
            let mut parts = text[offset + 2..].split("}}").next().unwrap_or_default().split('|').map(str::trim);
            let key = text[..*offset].rsplit('\n').next().unwrap_or_default().trim_start_matches([' ', '-']);
            let is_variable = !key.starts_with("loop")
                && !key.starts_with("with_")
                && parts.next().is_some_and(|variable| !variable.starts_with('_') && folded(variable) == folded(name));
            is_variable
                && parts
                    .all(|filter| ["to_", "default", "indent", "trim"].iter().any(|known| filter.starts_with(known)))
        })?;
        Some(Place::new(file.display(), text, Span::new(offset, text.len())))
    })
}
