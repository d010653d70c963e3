//! Helm's built-in objects: what `.` holds at the top of a template.

mod capabilities;
mod files;
mod metadata;

use opwright_template::{Map, Value, types};

use crate::tree::Node;
use crate::values::table_at;
use crate::{Release, Request};

/// The dot of every chart in the tree, subcharts before their parents.
pub(crate) fn dots<'t, 'c>(root: &'t Node<'c>, values: &Map, request: &Request<'_>) -> Vec<(&'t Node<'c>, Map)> {
    let mut builder = Builder {
        release: release(&request.release),
        capabilities: capabilities::object(request.capabilities, request.helm_version),
        dots: Vec::new(),
    };
    builder.add(root, values, true);
    builder.dots
}

struct Builder<'t, 'c> {
    release: Value,
    capabilities: Value,
    dots: Vec<(&'t Node<'c>, Map)>,
}

impl<'t, 'c> Builder<'t, 'c> {
    fn add(&mut self, node: &'t Node<'c>, values: &Map, is_root: bool) -> Map {
        let subcharts = node.children.iter().map(|child| {
            (child.name, self.add(child, &table_at(values, child.name).unwrap_or_default(), false).into())
        });
        let subcharts = Map::from_iter(subcharts);
        let dot = Map::from_iter([
            ("Capabilities", self.capabilities.clone()),
            ("Chart", metadata::object(node, is_root)),
            ("Files", files::object(&node.chart.files)),
            ("Release", self.release.clone()),
            ("Subcharts", subcharts.into()),
            ("Values", values.with_type(types::values(node.helm)).into()),
        ]);
        self.dots.push((node, dot.clone()));
        dot
    }
}

fn release(release: &Release) -> Value {
    Value::Map(Map::from_iter([
        ("IsInstall", (!release.is_upgrade).into()),
        ("IsUpgrade", release.is_upgrade.into()),
        ("Name", release.name.as_str().into()),
        ("Namespace", release.namespace.as_str().into()),
        ("Revision", Value::int(release.revision.into())),
        ("Service", "Helm".into()),
    ]))
}

/// `.Template`.
pub(crate) fn template(node: &Node<'_>, name: &str) -> Value {
    let fields = [("BasePath", Value::from([&node.path, "/templates"].concat())), ("Name", name.into())];
    Map::from_iter(fields).with_type(types::values(node.helm)).into()
}
