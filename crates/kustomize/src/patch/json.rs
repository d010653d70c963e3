//! RFC 6902 as Kustomize's library has it, which is looser than the standard.
//!
//! `replace` adds a missing field, a missing field tests equal to null, and a negative index counts from the end.

use serde_json::Value as Json;

use crate::error::Unlocated;
use crate::limits::{Budget, NODE_BYTES, check_levels};

pub struct Operations(Vec<Json>);

impl Operations {
    pub fn new(written: Vec<Json>) -> Self {
        Self(written)
    }

    pub fn apply(&self, mut object: Json, budget: &Budget) -> Unlocated<Json> {
        for (index, operation) in self.0.iter().enumerate() {
            budget.work(16 * NODE_BYTES)?;
            apply(operation, &mut object, budget).map_err(|cause| format!("operation {}: {cause}", index + 1))?;
        }
        if object.is_object() { Ok(object) } else { Err("the patch leaves no object".into()) }
    }
}

fn apply(operation: &Json, object: &mut Json, budget: &Budget) -> Unlocated {
    let text = |key: &str| operation[key].as_str().ok_or_else(|| format!("it needs a string as its {key}"));
    let (name, path) = (text("op")?, text("path")?);
    let admit = |value: Json| budget.grow(size_at(&value, path.matches('/').count())?).map(|()| value);
    let given = &operation["value"];
    match name {
        "add" => Place::of(object, path)?.add(admit(given.clone())?),
        "remove" => Place::of(object, path)?.remove().map(drop),
        "replace" if path.is_empty() => admit(given.clone()).map(|value| *object = value),
        "replace" => Place::of(object, path)?.replace(admit(given.clone())?),
        "move" => {
            let value = admit(Place::of(object, text("from")?)?.remove()?)?;
            Place::of(object, path)?.add(value)
        }
        "copy" => {
            let value = admit(Place::of(object, text("from")?)?.get()?.clone())?;
            Place::of(object, path)?.add(value)
        }
        "test" => {
            let is_equal = if path.is_empty() { object == given } else { Place::of(object, path)?.get()? == given };
            if is_equal { Ok(()) } else { Err(format!("the test of {path} fails")) }
        }
        _ => Err("its op is none of add, remove, replace, move, copy and test".into()),
    }
}

/// What a value counts for in the budget, if it may lie below `levels` others.
fn size_at(value: &Json, levels: usize) -> Unlocated<usize> {
    check_levels(levels)?;
    let inner: Unlocated<usize> = match value {
        Json::Array(items) => items.iter().map(|item| size_at(item, levels + 1)).sum(),
        Json::Object(fields) => fields.iter().map(|(key, field)| Ok(key.len() + size_at(field, levels + 1)?)).sum(),
        _ => Ok(value.as_str().map_or(0, str::len)),
    };
    Ok(NODE_BYTES + inner?)
}

/// The last step of a path, in the map or list that the other steps lead to.
struct Place<'a> {
    parent: &'a mut Json,
    key: String,
    path: &'a str,
}

impl<'a> Place<'a> {
    fn of(object: &'a mut Json, path: &'a str) -> Unlocated<Self> {
        let mut steps: Vec<_> =
            path.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        let key = steps.pop().ok_or_else(|| format!("the path {path:?} does not start with a slash"))?;
        let parent = steps.iter().try_fold(object, |value, step| match value {
            Json::Array(items) => index(step, items.len()).map(|index| &mut items[index]),
            _ => value.get_mut(step),
        });
        let parent = parent.filter(|parent| parent.is_object() || parent.is_array());
        Ok(Self { parent: parent.ok_or_else(|| format!("there is no map or list to hold {path}"))?, key, path })
    }

    fn missing(&self) -> String {
        format!("there is no {}", self.path)
    }

    fn get(&self) -> Unlocated<&Json> {
        match &*self.parent {
            Json::Array(items) => {
                index(&self.key, items.len()).map(|index| &items[index]).ok_or_else(|| self.missing())
            }
            map => Ok(&map[&self.key]),
        }
    }

    fn add(self, value: Json) -> Unlocated {
        let missing = self.missing();
        match self.parent {
            Json::Array(items) if self.key == "-" => items.push(value),
            Json::Array(items) => items.insert(index(&self.key, items.len() + 1).ok_or(missing)?, value),
            map => map[self.key] = value,
        }
        Ok(())
    }

    fn replace(self, value: Json) -> Unlocated {
        let missing = self.missing();
        match self.parent {
            Json::Array(items) => index(&self.key, items.len()).map(|index| items[index] = value).ok_or(missing),
            _ => self.add(value),
        }
    }

    fn remove(self) -> Unlocated<Json> {
        let missing = self.missing();
        let removed = match self.parent {
            Json::Array(items) => index(&self.key, items.len()).map(|index| items.remove(index)),
            map => map.as_object_mut().and_then(|fields| fields.remove(&self.key)),
        };
        removed.ok_or(missing)
    }
}

fn index(step: &str, length: usize) -> Option<usize> {
    let written: isize = step.parse().ok()?;
    usize::try_from(written).ok().or_else(|| length.checked_add_signed(written)).filter(|&index| index < length)
}
