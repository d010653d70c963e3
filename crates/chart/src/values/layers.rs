//! Lays values over the defaults of a chart and its subcharts, and hands `global` down.

use opwright_template::{Map, Str, Value};

use crate::tree::Node;
use crate::{Error, HelmVersion};

/// What a null in the upper layer does to the default below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// It stays, to delete a default further down in a later pass.
    Stay,
    Delete,
}

/// Completes `values` with the defaults of `node` and, under their names, with those of its subcharts.
pub(crate) fn lay_over_defaults(values: &Map, node: &Node<'_>, nulls: Nulls) -> Result<(), Error> {
    let is_subchart = |key: &Str| node.children.iter().any(|child| child.name.as_bytes() == key.as_bytes());
    let drops_own_nulls = node.helm == HelmVersion::V4 && nulls == Nulls::Delete;
    for (key, default) in node.defaults()?.entries().iter() {
        let given = values.get(key);
        // A null for a subchart has to survive until that subchart's own defaults are reached.
        let nulls_below = if given.is_some() && is_subchart(key) { Nulls::Stay } else { nulls };
        if let (Value::Map(default), Nulls::Delete, true) = (default, nulls_below, drops_own_nulls) {
            drop_nulls(default);
        }
        match (given, default) {
            (None, Value::Nil) if drops_own_nulls => {}
            (None, _) => drop(values.insert(key.clone(), default.clone())),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(values.remove(key)),
            (Some(Value::Map(given)), Value::Map(default)) => fill_in(&given, default, nulls_below),
            (Some(_), _) => {}
        }
    }
    for child in &node.children {
        let own = table_or_new(values, child.name)
            .ok_or_else(|| Error::new(&child.path, format_args!("the value `{}` must be a map", child.name)))?;
        hand_down_globals(values, &own);
        lay_over_defaults(&own, child, nulls)?;
    }
    Ok(())
}

/// Gives `upper` whatever only `lower` has, at any depth.
pub(crate) fn fill_in(upper: &Map, lower: &Map, nulls: Nulls) {
    if upper.is_same(lower) {
        return;
    }
    for (key, default) in lower.entries().iter() {
        match (upper.get(key), default) {
            (None, _) => drop(upper.insert(key.clone(), default.clone())),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(upper.remove(key)),
            (Some(Value::Map(upper)), Value::Map(lower)) => fill_in(&upper, lower, nulls),
            (Some(_), _) => {}
        }
    }
}

fn drop_nulls(map: &Map) {
    let entries = map.entries().to_vec();
    for (key, value) in entries {
        match value {
            Value::Nil => drop(map.remove(key)),
            Value::Map(inner) => drop_nulls(&inner),
            _ => {}
        }
    }
}

/// The parent's globals win, unless one side has a map where the other has not.
fn hand_down_globals(parent: &Map, child: &Map) {
    let Value::Map(inherited) = parent.get("global").unwrap_or_else(|| Map::new().into()) else { return };
    let Some(own) = table_or_new(child, "global") else { return };
    for (key, value) in inherited.entries().iter() {
        match (value, own.get(key)) {
            (Value::Map(table), existing @ (None | Some(Value::Map(_)))) => {
                // Helm copies one level only, so charts share the maps below it, and can see each other's changes.
                let copy = Map::from_entries(table.entries().to_vec());
                if let Some(Value::Map(existing)) = existing {
                    fill_in(&copy, &existing, Nulls::Stay);
                }
                own.insert(key.clone(), copy);
            }
            (Value::Map(_), _) | (_, Some(Value::Map(_))) => {}
            _ => drop(own.insert(key.clone(), value.clone())),
        }
    }
}

/// The map under `key`, which is added if the key is absent.
fn table_or_new(map: &Map, key: &str) -> Option<Map> {
    if !map.contains(key) {
        map.insert(key, Map::new());
    }
    map.get(key)?.as_map().cloned()
}

/// The map at a path with dots.
pub(crate) fn table_at(map: &Map, path: &str) -> Option<Map> {
    path.split('.').try_fold(map.clone(), |map, key| map.get(key)?.as_map().cloned())
}
