//! `.Files`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use opwright_template::{Args, Budget, Element, Fault, List, Map, Method, Param, Str, Type, Value, to_yaml};

use crate::Glob;
use crate::chart::File;

static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Method { name: "Get", params: &[Param::Text], call: |_, files, args| Ok(data(files, args).into()) },
        Method { name: "GetBytes", params: &[Param::Text], call: |_, files, args| Ok(Value::Bytes(data(files, args))) },
        Method { name: "Glob", params: &[Param::Text], call: glob },
        Method { name: "Lines", params: &[Param::Text], call: lines },
        Method { name: "AsConfig", params: &[], call: |budget, files, _| by_name(budget, files, Str::clone) },
        Method {
            name: "AsSecrets",
            params: &[],
            call: |budget, files, _| by_name(budget, files, |data| BASE64_STANDARD.encode(data).into()),
        },
    ],
};

pub(super) fn object(files: &[File]) -> Value {
    let entries = files.iter().map(|file| (file.path.as_str(), Value::Bytes(file.data.clone())));
    Map::from_iter(entries).with_type(&FILES).into()
}

fn data(files: &Value, args: Args) -> Str {
    match files.as_map().and_then(|files| files.get(args.text(0))) {
        Some(Value::Bytes(data)) => data,
        _ => Str::EMPTY,
    }
}

fn glob(budget: &mut Budget, files: &Value, args: Args) -> Result<Value, Fault> {
    let pattern = args.str(0).to_string_lossy();
    budget.reserve_items(pattern.len())?;
    let (glob, mut found) = (Glob::extended(&pattern), Vec::new());
    for (path, data) in files.as_map().cloned().unwrap_or_default().entries().iter() {
        budget.copy(path.len() * pattern.len() + 64)?;
        // Helm takes an invalid pattern for `**`.
        if glob.as_ref().is_none_or(|glob| glob.matches(&path.to_string_lossy())) {
            found.push((path.clone(), data.clone()));
        }
    }
    Ok(Map::from_entries(found).with_type(&FILES).into())
}

fn lines(budget: &mut Budget, files: &Value, args: Args) -> Result<Value, Fault> {
    let text = data(files, args);
    if text.is_empty() {
        return Ok(List::of_strings::<Str>([]).into());
    }
    budget.reserve_text(text.len())?;
    budget.reserve_items(memchr::memchr_iter(b'\n', &text).count() + 1)?;
    Ok(List::of_strings(text.strip_suffix(b"\n").unwrap_or(&text).split(|&byte| byte == b'\n')).into())
}

/// YAML with each file under the last part of its path.
fn by_name(budget: &mut Budget, files: &Value, encode: fn(&Str) -> Str) -> Result<Value, Fault> {
    let mut entries = Vec::new();
    for (path, data) in files.as_map().cloned().unwrap_or_default().entries().iter() {
        if let (Some(name), Value::Bytes(data)) = (path.rsplit(|&byte| byte == b'/').next(), data) {
            budget.reserve_text(data.len())?;
            entries.push((name.into(), encode(data).into()));
        }
    }
    Ok(to_yaml(budget, &Map::from_entries(entries).into())?.into())
}
