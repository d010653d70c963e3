//! `.Capabilities`. Charts print it and match on the text, so its fields are in Go's order.

use opwright_template::{Args, Budget, Element, Fault, Field, List, Method, Param, Str};
use opwright_template::{Stringer, Struct, StructType, Type, Value};

use crate::{Capabilities, HelmVersion};

const FIELDS: &[Field] = &[Field::new("KubeVersion"), Field::new("APIVersions"), Field::new("HelmVersion")];
const METHODS: &[Method] = &[Method { name: "Copy", params: &[], call: |_, receiver, _| Ok(receiver.clone()) }];
static CAPABILITIES_3: StructType =
    StructType { methods: METHODS, ..StructType::plain("chartutil.Capabilities", FIELDS) };
static CAPABILITIES_4: StructType = StructType { methods: METHODS, ..StructType::plain("common.Capabilities", FIELDS) };

const KUBE_VERSION_METHODS: &[Method] = &[
    Method {
        name: "GitVersion",
        params: &[],
        call: |_, receiver, _| Ok(receiver.as_struct().map(git_version).unwrap_or_default().into()),
    },
    Method {
        name: "String",
        params: &[],
        call: |_, receiver, _| Ok(receiver.as_struct().map(printed_version).unwrap_or_default().into()),
    },
];
static KUBE_VERSION_3: StructType =
    kube_version_type("chartutil.KubeVersion", &[Field::new("Version"), Field::new("Major"), Field::new("Minor")]);
static KUBE_VERSION_4: StructType = kube_version_type(
    "common.KubeVersion",
    &[Field::new("Version"), Field::new("normalizedVersion"), Field::new("Major"), Field::new("Minor")],
);

const VERSION_SET_METHODS: &[Method] = &[Method { name: "Has", params: &[Param::Text], call: has }];
static VERSION_SET_3: Type =
    Type { name: "chartutil.VersionSet", element: Element::Text, methods: VERSION_SET_METHODS };
static VERSION_SET_4: Type = Type { name: "common.VersionSet", element: Element::Text, methods: VERSION_SET_METHODS };

const BUILD_FIELDS: &[Field] = &[
    Field::new("Version").json("version").omit_empty(),
    Field::new("GitCommit").json("git_commit").omit_empty(),
    Field::new("GitTreeState").json("git_tree_state").omit_empty(),
    Field::new("GoVersion").json("go_version").omit_empty(),
    Field::new("KubeClientVersion").json("kube_client_version").omit_empty(),
];
static BUILD_3: StructType = StructType::plain("version.BuildInfo", BUILD_FIELDS.split_at(4).0);
static BUILD_4: StructType = StructType::plain("version.BuildInfo", BUILD_FIELDS);

pub(super) fn object(capabilities: &Capabilities, helm: HelmVersion) -> Value {
    let Capabilities { git_version, plain_version, major, minor, api_versions } = capabilities;
    let texts =
        |go_type, texts: &[&str]| Value::from(Struct::new(go_type, texts.iter().map(|&text| text.into()).collect()));
    let list = |go_type| Value::from(List::typed(go_type, api_versions.iter().cloned().map(Value::Str).collect()));
    let (go_type, fields) = match helm {
        HelmVersion::V3 => (
            &CAPABILITIES_3,
            vec![
                texts(&KUBE_VERSION_3, &[git_version, major, minor]),
                list(&VERSION_SET_3),
                texts(&BUILD_3, &["v3.19.0", "3d8990f0836691f0229297773f3524598f46bda6", "clean", "go1.25.1"]),
            ],
        ),
        HelmVersion::V4 => (
            &CAPABILITIES_4,
            vec![
                texts(&KUBE_VERSION_4, &[git_version, plain_version.as_deref().unwrap_or_default(), major, minor]),
                list(&VERSION_SET_4),
                texts(&BUILD_4, &["v4.2.0", "06468084e85c244c712834933d25ea232a4c2093", "clean", "go1.26.3", "v1.36"]),
            ],
        ),
    };
    Struct::new(go_type, fields).pointer().into()
}

const fn kube_version_type(name: &'static str, fields: &'static [Field]) -> StructType {
    let stringer = Stringer::Pointer(printed_version);
    StructType { methods: KUBE_VERSION_METHODS, stringer, ..StructType::plain(name, fields) }
}

fn git_version(version: &Struct) -> Str {
    version.values().first().and_then(Value::as_str).cloned().unwrap_or_default()
}

fn printed_version(version: &Struct) -> Str {
    match version.values() {
        [_, Value::Str(plain), _, _] if !plain.is_empty() => plain.clone(),
        _ => git_version(version),
    }
}

fn has(budget: &mut Budget, receiver: &Value, args: Args) -> Result<Value, Fault> {
    let versions = receiver.as_list().map_or(&[][..], |list| list);
    budget.spend(versions.len() / 8)?;
    Ok(versions.iter().any(|version| version.as_str() == Some(args.str(0))).into())
}
