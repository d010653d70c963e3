//! `.Chart`: a struct in Helm 3, and a map with the same names in Helm 4.

use opwright_template::{Element, Field, List, Map, Struct, StructType, Type, Value, types};

use crate::HelmVersion;
use crate::metadata::{Dependency, Import, Maintainer};
use crate::tree::Node;

const fn optional(name: &'static str, json_name: &'static str) -> Field {
    Field::new(name).json(json_name).omit_empty()
}

static CHART: StructType = StructType::plain(
    "struct { chart.Metadata; IsRoot bool }",
    &[Field::new("Metadata").embedded(), Field::new("IsRoot")],
);
static METADATA: StructType = StructType::plain(
    "chart.Metadata",
    &[
        optional("Name", "name"),
        optional("Home", "home"),
        optional("Sources", "sources"),
        optional("Version", "version"),
        optional("Description", "description"),
        optional("Keywords", "keywords"),
        optional("Maintainers", "maintainers"),
        optional("Icon", "icon"),
        optional("APIVersion", "apiVersion"),
        optional("Condition", "condition"),
        optional("Tags", "tags"),
        optional("AppVersion", "appVersion"),
        optional("Deprecated", "deprecated"),
        optional("Annotations", "annotations"),
        optional("KubeVersion", "kubeVersion"),
        optional("Dependencies", "dependencies"),
        optional("Type", "type"),
    ],
);
static MAINTAINER: StructType = StructType::plain(
    "chart.Maintainer",
    &[optional("Name", "name"), optional("Email", "email"), optional("URL", "url")],
);
static DEPENDENCY: StructType = StructType::plain(
    "chart.Dependency",
    &[
        Field::new("Name").json("name"),
        optional("Version", "version"),
        Field::new("Repository").json("repository"),
        optional("Condition", "condition"),
        optional("Tags", "tags"),
        optional("Enabled", "enabled"),
        optional("ImportValues", "import-values"),
        optional("Alias", "alias"),
    ],
);
static MAINTAINERS: Type = Type::plain("[]*chart.Maintainer", Element::Other);
static DEPENDENCIES: Type = Type::plain("[]*chart.Dependency", Element::Other);

pub(super) fn object(node: &Node<'_>, is_root: bool) -> Value {
    let (metadata, shape) = (&node.chart.metadata, Shape(node.helm));
    let annotations = metadata.annotations.iter().map(|(key, value)| (key.as_str(), text(value)));
    let annotations =
        if metadata.annotations.is_empty() { Map::nil(&types::STRING_MAP) } else { annotations.collect() };
    let fields = vec![
        node.name.into(),
        text(&metadata.home),
        shape.texts(&metadata.sources),
        text(&metadata.version),
        text(&metadata.description),
        shape.texts(&metadata.keywords),
        shape.list(&MAINTAINERS, metadata.maintainers.iter().map(|maintainer| shape.maintainer(maintainer))),
        text(&metadata.icon),
        text(&metadata.api_version),
        text(&metadata.condition),
        text(&metadata.tags),
        text(&metadata.app_version),
        metadata.deprecated.into(),
        annotations.with_type(&types::STRING_MAP).into(),
        text(&metadata.kube_version),
        shape.list(&DEPENDENCIES, node.dependencies.iter().map(|dependency| shape.dependency(dependency))),
        text(&metadata.kind),
    ];
    match node.helm {
        HelmVersion::V3 => Struct::new(&CHART, vec![Struct::new(&METADATA, fields).into(), is_root.into()]).into(),
        HelmVersion::V4 => Map::from_iter(named(&METADATA, fields).chain([("IsRoot", is_root.into())])).into(),
    }
}

fn text(text: &str) -> Value {
    text.into()
}

fn named(go_type: &'static StructType, values: Vec<Value>) -> impl Iterator<Item = (&'static str, Value)> {
    go_type.fields.iter().map(|field| field.name).zip(values)
}

/// Builds structs and typed lists for Helm 3, and plain maps and lists for Helm 4.
#[derive(Clone, Copy)]
struct Shape(HelmVersion);

impl Shape {
    fn record(self, go_type: &'static StructType, values: Vec<Value>) -> Value {
        match self.0 {
            HelmVersion::V3 => Struct::new(go_type, values).pointer().into(),
            HelmVersion::V4 => Map::from_iter(named(go_type, values)).into(),
        }
    }

    fn list(self, go_type: &'static Type, items: impl ExactSizeIterator<Item = Value>) -> Value {
        Value::List(match self.0 {
            HelmVersion::V3 if items.len() == 0 => List::nil(go_type),
            HelmVersion::V3 => List::typed(go_type, items.collect()),
            HelmVersion::V4 => items.collect(),
        })
    }

    fn texts(self, texts: &[String]) -> Value {
        self.list(&types::STRING_LIST, texts.iter().map(|item| text(item)))
    }

    fn maintainer(self, Maintainer { name, email, url }: &Maintainer) -> Value {
        self.record(&MAINTAINER, vec![text(name), text(email), text(url)])
    }

    fn dependency(self, dependency: &Dependency) -> Value {
        let import = |Import { child, parent }: &Import| {
            Map::from_iter([("child", text(child)), ("parent", text(parent))]).with_type(&types::STRING_MAP).into()
        };
        let fields = vec![
            text(dependency.local_name()),
            text(&dependency.version),
            text(&dependency.repository),
            text(&dependency.condition),
            self.texts(&dependency.tags),
            true.into(),
            self.list(&types::LIST, dependency.import_values.iter().map(import)),
            text(&dependency.alias),
        ];
        self.record(&DEPENDENCY, fields)
    }
}
