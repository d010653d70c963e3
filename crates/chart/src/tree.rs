//! The charts that take part in one render, after aliases, conditions, tags and `import-values`.

use opwright_template::semver::{Constraints, Version};
use opwright_template::{Map, Value};

use crate::limits::{Limit, MAX_TREE_ITEMS};
use crate::metadata::{Dependency, Import};
use crate::values::{Nulls, fill_in, lay_over_defaults, table_at};
use crate::{Chart, Error, HelmVersion, JsonMap};

pub(crate) struct Node<'c> {
    pub chart: &'c Chart,
    pub helm: HelmVersion,
    /// The chart's name or its alias.
    pub name: &'c str,
    /// Such as `parent/charts/child`.
    pub path: String,
    /// The entries of `dependencies` that are not switched off.
    pub dependencies: Vec<&'c Dependency>,
    pub children: Vec<Node<'c>>,
    /// For a chart with dependencies: its defaults together with theirs, and with what it imports from them.
    combined_defaults: Option<Map>,
}

impl<'c> Node<'c> {
    /// The tree for the user's values, and those values laid over the defaults of all its charts.
    pub fn with_values(chart: &'c Chart, helm: HelmVersion, given: &JsonMap) -> Result<(Self, Map), Error> {
        let (values, mut items) = (Map::from_json(given), 0);
        let mut root = Self::new(chart, helm, chart.name(), chart.name().to_owned(), &mut items)?;
        root.select(&values, "", &mut items)?;
        root.combine_defaults()?;
        lay_over_defaults(&values, &root, Nulls::Delete)?;
        Ok((root, values))
    }

    /// A chart with every subchart under its own name.
    fn new(chart: &'c Chart, helm: HelmVersion, name: &'c str, path: String, items: &mut usize) -> Result<Self, Error> {
        *items += 8 + chart.defaults.count() + chart.templates.len() + chart.files.len();
        if *items > MAX_TREE_ITEMS {
            return Err(Error::new(path, Limit::TreeItems));
        }
        let dependencies = chart.metadata.dependencies().iter().collect();
        let mut node = Self { chart, helm, name, path, dependencies, children: Vec::new(), combined_defaults: None };
        for subchart in &chart.subcharts {
            node.add_child(subchart, subchart.name(), items)?;
        }
        Ok(node)
    }

    fn add_child(&mut self, chart: &'c Chart, name: &'c str, items: &mut usize) -> Result<(), Error> {
        self.children.push(Self::new(chart, self.helm, name, format!("{}/charts/{name}", self.path), items)?);
        Ok(())
    }

    /// A copy that the caller may change.
    pub fn defaults(&self) -> Result<Map, Error> {
        match &self.combined_defaults {
            Some(combined) => self.copy(combined),
            None => self.chart.defaults.thaw(self.helm),
        }
    }

    fn copy(&self, map: &Map) -> Result<Map, Error> {
        let copy = Value::Map(map.clone()).deep_copy().map_err(|fault| Error::new(&self.path, fault))?;
        Ok(copy.as_map().cloned().unwrap_or_default())
    }

    /// Gives subcharts their aliases, and drops those that `values` switch off. `prefix` leads to this chart's values.
    fn select(&mut self, values: &Map, prefix: &str, items: &mut usize) -> Result<(), Error> {
        let Some(declared) = &self.chart.metadata.dependencies else { return Ok(()) };
        // A subchart that no entry asks for, by name and version, stays as it is.
        self.children.retain(|child| !declared.iter().any(|wanted| satisfies(child.chart, wanted)));
        for wanted in declared {
            if let Some(subchart) = self.chart.subcharts.iter().find(|subchart| satisfies(subchart, wanted)) {
                self.add_child(subchart, wanted.local_name(), items)?;
            }
        }

        let mut values = values.clone();
        if has_switches(self.chart) {
            values = self.copy(&values)?;
            lay_over_defaults(&values, self, Nulls::Delete)?;
        }
        for wanted in declared.iter().filter(|wanted| !is_enabled(wanted, &values, prefix)) {
            self.children.retain(|child| child.name != wanted.local_name());
            self.dependencies.retain(|kept| kept.local_name() != wanted.local_name());
        }
        self.children.iter_mut().try_for_each(|child| child.select(&values, &format!("{prefix}{}.", child.name), items))
    }

    /// Helm does this for every chart with dependencies, even if it imports nothing, and nulls behave differently for it.
    fn combine_defaults(&mut self) -> Result<(), Error> {
        self.children.iter_mut().try_for_each(Self::combine_defaults)?;
        if self.dependencies.is_empty() {
            return Ok(());
        }
        let (combined, imported) = (Map::new(), Map::new());
        lay_over_defaults(&combined, self, Nulls::Stay)?;
        for dependency in &self.dependencies {
            for Import { child, parent } in &dependency.import_values {
                if let Some(table) = table_at(&combined, &format!("{}.{child}", dependency.local_name())) {
                    fill_in(&imported, &self.copy(&nested_under(parent, table))?, Nulls::Stay);
                }
            }
        }
        let combined = if imported.is_empty() { combined } else { self.copy(&combined)? };
        fill_in(&combined, &imported, Nulls::Stay);
        self.combined_defaults = Some(combined);
        Ok(())
    }

    /// Visits this chart and then its subcharts, each with its own part of `values`.
    pub fn walk<E>(&self, values: &Map, visit: &mut impl FnMut(&Self, &Map) -> Result<(), E>) -> Result<(), E> {
        visit(self, values)?;
        self.children.iter().try_for_each(|child| {
            let own = values.get(child.name).and_then(|own| own.as_map().cloned());
            child.walk(&own.unwrap_or_default(), visit)
        })
    }
}

pub(crate) fn is_in_range(version: &str, range: &str) -> bool {
    matches!((Version::parse(version), Constraints::parse(range)), (Ok(version), Ok(range)) if range.allows(&version))
}

fn satisfies(subchart: &Chart, wanted: &Dependency) -> bool {
    subchart.name() == wanted.name && is_in_range(subchart.version(), &wanted.version)
}

fn has_switches(chart: &Chart) -> bool {
    chart.metadata.dependencies().iter().any(Dependency::is_optional) || chart.subcharts.iter().any(has_switches)
}

/// The first condition that leads to a boolean decides. Failing that, one true tag is enough.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let flag_at = |path: String| match path.rsplit_once('.') {
        Some((table, key)) => table_at(values, table)?.get(key)?.as_bool(),
        None => values.get(path)?.as_bool(),
    };
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    let tags = dependency.tags.iter().filter_map(|tag| table_at(values, "tags")?.get(tag)?.as_bool());
    conditions.find_map(|path| flag_at([prefix, path].concat())).or_else(|| tags.max()).unwrap_or(true)
}

fn nested_under(path: &str, table: Map) -> Map {
    if path == "." {
        return table;
    }
    path.rsplit('.').fold(table, |inner, key| Map::from_iter([(key, Value::Map(inner))]))
}
