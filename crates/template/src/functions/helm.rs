//! What Helm adds to reach other templates and the cluster, and the methods of `.Values`.

use super::{Action, Context, Function, Outcome, function, special, yaml};
use crate::Param::{Any, Text};
use crate::error::excerpt;
use crate::{Args, Budget, Element, Fault, Map, Method, Value, types};

/// A lookup may be a request to the API server, so a render gets some ten thousand of them.
const STEPS_PER_LOOKUP: usize = 2000;

pub(super) static FUNCTIONS: &[Function] = &[
    special(&["include"], &[Text, Any], Action::Include),
    special(&["tpl"], &[Text, Any], Action::Tpl),
    function(&["fail"], &[Text], |_, args| Err(raised(args))),
    function(&["required"], &[Text, Any], |_, args| match args.value(1) {
        Value::Nil => Err(raised(args)),
        Value::Str(text) if text.is_empty() => Err(raised(args)),
        value => Ok(value.clone()),
    }),
    function(&["lookup"], &[Text, Text, Text, Text], lookup),
    // Helm resolves names only when told to, and templates here never reach the network.
    function(&["getHostByName"], &[Text], |_, _| Ok("".into())),
];

fn raised(args: Args) -> Fault {
    Fault::Raised(excerpt(args.text(0)).into())
}

fn lookup(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(STEPS_PER_LOOKUP)?;
    let [api_version, kind, namespace, name] = [0, 1, 2, 3].map(|index| excerpt(args.text(index)));
    cx.lookup.set_tpl_text(cx.tpl_text.as_ref().map(|text| text.as_bytes()));
    let found = cx.lookup.lookup(&api_version, &kind, &namespace, &name).map_err(Fault::invalid)?;
    let Some(found) = found else { return Ok(Map::new().into()) };
    let log = cx.lookup.field_log();
    Ok(cx.budget.pay_for_made(|| log.map_or_else(|| Value::from_json(&found), |log| log.follow(&found)))?)
}

pub(crate) static VALUES_METHODS: &[Method] = &[
    Method { name: "AsMap", params: &[], call: |_, values, _| Ok(as_map(values).into()) },
    Method { name: "YAML", params: &[], call: |budget, values, _| Ok(yaml::document(budget, values)?.into()) },
    Method { name: "Table", params: &[Text], call: table },
    Method { name: "PathValue", params: &[Text], call: path_value },
];

/// An empty `.Values` gives a new map, which shares nothing with it.
fn as_map(values: &Value) -> Map {
    values.as_map().filter(|map| !map.is_empty()).map_or_else(Map::new, |map| map.with_type(&types::DICT))
}

fn follow(budget: &mut Budget, values: &Value, path: &[u8]) -> Result<Option<Value>, Fault> {
    budget.spend(path.len())?;
    Ok(path.split(|byte| *byte == b'.').try_fold(values.clone(), |value, key| value.as_map()?.get(key)))
}

fn table(budget: &mut Budget, values: &Value, args: Args) -> Outcome {
    match (follow(budget, values, args.text(0))?, values) {
        (Some(Value::Map(table)), Value::Map(values)) if table.go_type().element == Element::Any => {
            Ok(table.with_type(values.go_type()).into())
        }
        _ => Err(Fault::invalid("there is no table at this path")),
    }
}

fn path_value(budget: &mut Budget, values: &Value, args: Args) -> Outcome {
    let is_table = |value: &Value| value.as_map().is_some_and(|map| std::ptr::eq(map.go_type(), &types::DICT));
    let found = follow(budget, values, args.text(0))?.filter(|value| !is_table(value) && !args.text(0).is_empty());
    found.ok_or_else(|| Fault::invalid("there is no value at this path"))
}
