//! `dead-field` and `snake-case` for the fields of an Ansible operator's CRD.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::fmt;

use opwright_explore::schema::{keeps_unknown, properties};

use super::tasks::Reached;
use super::uses::{Chain, Filters, Use, Uses, folded};
use crate::crd::{Crd, Version};
use crate::project::Entry;
use crate::{Json, Place, Report, Rule, listed};

/// Blocks of a pod whose keys have capitals, whatever the schema says of them.
const CAMEL_BLOCKS: [&str; 4] = ["affinity", "securitycontext", "topologyspreadconstraints", "volumemounts"];

/// How many keys below `spec` a field may lie and still be judged.
const MAX_DEPTH: usize = 8;

pub(super) fn check(
    crd: Crd,
    version: &Version,
    entry: &Entry,
    reached: &Reached,
    is_read_elsewhere: &dyn Fn(&str) -> bool,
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
    let is_judgeable = reached.is_whole && !is_dynamic;
    let whole_resource = whole_spec.strip_suffix("spec").unwrap_or_default().to_owned();
    let unconverted = [vec![whole_spec.clone()], vec![whole_resource, "spec".to_owned()]];
    let uses = Uses::of(reached, Filters::Plain);
    let is_taken_whole = uses.names(unconverted.clone().into()).is_none_or(|names| is_used_whole(&uses, &names));
    let spec = Field {
        keys: Vec::new(),
        schema: version.spec_schema(),
        converted: [Chain::new()].into(),
        unconverted: unconverted.into_iter().chain([vec!["spec".to_owned()]]).collect(),
    };
    let mut dead = Vec::new();
    for field in spec.members(&uses).into_iter().filter(|_| is_judgeable) {
        if !words.contains(&whole_spec) && !words.contains(&folded(&field.keys[0])) {
            dead.push((field, false));
        } else if !is_taken_whole && is_named(&uses, &field.names()) {
            field.find_dead(&uses, &mut dead);
        }
    }
    dead.retain(|(field, _)| !field.schema.is_null() && !field.keys.iter().any(|key| is_read_elsewhere(key)));
    for (field, is_hollow) in dead {
        let message = match is_hollow {
            true => format!("the fields in {field} of {} change no output: no task or template names them", crd.kind()),
            false => format!("{field} of {} changes no output: no task or template names it", crd.kind()),
        };
        let place = version.place(["spec"].into_iter().chain(field.keys.iter().map(String::as_str)));
        report.add(Rule::DeadField.warning(place, message, "use it in a task, or take it out of the CRD"));
    }
    if entry.fields["snakeCaseParameters"] != false {
        check_case(&spec, reached, report);
    }
}

/// One finding covers the blocks of one name, such as the affinity of each component.
fn check_case(spec: &Field, reached: &Reached, report: &mut Report) {
    // A project's own filter may be there to restore the keys.
    let uses = Uses::of(reached, Filters::Merging);
    let mut blocks: BTreeMap<String, (Place, Vec<String>)> = BTreeMap::new();
    let mut pending = VecDeque::from(spec.members(&uses));
    while let Some(field) = pending.pop_front() {
        let name = field.keys.last().map(|key| folded(key)).unwrap_or_default();
        let is_camel = CAMEL_BLOCKS.iter().any(|block| name.ends_with(block)) && field.schema["type"] != "string"
            || has_capital_keys(field.schema);
        let mut whole = uses.all.iter().filter(|used| is_camel && field.converted.contains(&used.chain));
        // A role that also reads the block from the resource has most likely put it right.
        match whole.find_map(Use::printed_at).filter(|_| !is_named(&uses, &field.unconverted)) {
            Some(place) => blocks.entry(name).or_insert((place, Vec::new())).1.push(field.to_string()),
            None if is_named(&uses, &field.converted) => pending.extend(field.members(&uses)),
            None => {}
        }
    }
    for (place, paths) in blocks.into_values() {
        let (verb, whose) = if paths.len() == 1 { ("is", "its") } else { ("are", "their") };
        let message =
            format!("{} {verb} passed on whole, after {whose} keys have been renamed to snake case", listed(&paths));
        let help = "set `snakeCaseParameters: false` in the watch, or read the block from the variable that holds the unconverted spec";
        report.add(Rule::SnakeCase.warning(place, message, help));
    }
}

/// A field of the spec, and every name by which tasks can reach it.
struct Field<'a> {
    keys: Vec<String>,
    /// Null where the CRD keeps the field without describing it.
    schema: &'a Json,
    /// From the variables, whose keys are in snake case.
    converted: BTreeSet<Chain>,
    /// From the resource as it was written.
    unconverted: BTreeSet<Chain>,
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "spec.{}", self.keys.join("."))
    }
}

impl Field<'_> {
    fn names(&self) -> BTreeSet<Chain> {
        &self.converted | &self.unconverted
    }

    /// The fields of a map, or of a list's items. One with too many names to follow is left out.
    fn members(&self, uses: &Uses) -> Vec<Self> {
        let holder = self.schema.get("items").unwrap_or(self.schema);
        let mut members: Vec<_> = properties(holder).map(|(key, schema)| (key.clone(), schema)).collect();
        if holder.is_null() || keeps_unknown(holder) {
            let chains = uses.all.iter().map(|used| &used.chain);
            let rests = chains.flat_map(|chain| self.converted.iter().filter_map(|it| chain.strip_prefix(&it[..])));
            let mut unknown: BTreeSet<_> = rests.filter_map(<[String]>::first).collect();
            // Of the variables that tasks name, most are their own.
            unknown.retain(|key| !self.keys.is_empty() && members.iter().all(|(known, _)| folded(known) != **key));
            members.extend(unknown.into_iter().map(|key| (key.clone(), &Json::Null)));
        }
        let member = |(key, schema): (String, _)| {
            let [converted, unconverted] = [&self.converted, &self.unconverted]
                .map(|names| uses.names(names.iter().map(|name| [&name[..], &[folded(&key)]].concat()).collect()));
            let keys = [&self.keys[..], &[key]].concat();
            Some(Self { keys, schema, converted: converted?, unconverted: unconverted? })
        };
        members.into_iter().filter(|_| self.keys.len() < MAX_DEPTH).filter_map(member).collect()
    }

    /// Looks inside a field that is named, unless it is used whole. The flag says that only its members are dead, all of them.
    fn find_dead(self, uses: &Uses, dead: &mut Vec<(Self, bool)>) {
        let names = self.names();
        if is_used_whole(uses, &names) || self.schema["type"] != "array" && uses.is_looped_over(&names) {
            return;
        }
        let (named, unnamed): (Vec<_>, Vec<_>) =
            self.members(uses).into_iter().partition(|member| is_named(uses, &member.names()));
        if named.is_empty() && unnamed.len() > 1 {
            return dead.push((self, true));
        }
        dead.extend(unnamed.into_iter().map(|member| (member, false)));
        named.into_iter().for_each(|member| member.find_dead(uses, dead));
    }
}

fn is_named(uses: &Uses, names: &BTreeSet<Chain>) -> bool {
    uses.all.iter().any(|used| names.iter().any(|name| used.chain.starts_with(name)))
}

fn is_used_whole(uses: &Uses, names: &BTreeSet<Chain>) -> bool {
    // Tasks read the `spec` of many objects, so that word alone is no use of a field.
    let mut whole = uses.all.iter().filter(|used| used.is_whole && used.chain != ["spec"]);
    whole.any(|used| names.iter().any(|name| name.starts_with(&used.chain)))
}

fn has_capital_keys(schema: &Json) -> bool {
    let has_own = properties(schema).any(|(key, inner)| key.contains(char::is_uppercase) || has_capital_keys(inner));
    has_own || schema["items"].is_object() && has_capital_keys(&schema["items"])
}
