//! `Chart.yaml`, `requirements.yaml` and their lock files. They serialize as in a Helm release record.

use std::collections::{BTreeMap, HashSet};

use opwright_template::semver::Version;
use serde::Serialize;

use crate::Json;
use crate::fields::{Field, Mistake};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tags: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// Without the key, Helm takes the subcharts as they are and does not look at their own dependencies either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Vec<Dependency>>,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub kind: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct Maintainer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Dependency {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<Import>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

/// A table of a subchart's values, and where it goes in the parent's. A `parent` of `.` is the top.
#[derive(Debug, Serialize)]
pub(crate) struct Import {
    pub child: String,
    pub parent: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct Lock {
    generated: String,
    digest: String,
    pub dependencies: Vec<Dependency>,
}

impl Metadata {
    pub fn read(map: Field<'_>) -> Result<Self, Mistake> {
        let metadata = Self {
            name: one_line(map.get("name"))?,
            home: one_line(map.get("home"))?,
            sources: map.get("sources").list(one_line)?,
            version: map.get("version").text()?,
            description: one_line(map.get("description"))?,
            keywords: map.get("keywords").list(one_line)?,
            maintainers: map.get("maintainers").list(Maintainer::read)?,
            icon: one_line(map.get("icon"))?,
            api_version: Some(map.get("apiVersion").text()?).filter(|text| !text.is_empty()).unwrap_or("v1".into()),
            condition: one_line(map.get("condition"))?,
            tags: one_line(map.get("tags"))?,
            app_version: one_line(map.get("appVersion"))?,
            deprecated: map.get("deprecated").flag()?,
            annotations: map.get("annotations").text_map()?,
            kube_version: one_line(map.get("kubeVersion"))?,
            dependencies: read_dependencies(map)?,
            kind: map.get("type").text()?,
        };
        if matches!(metadata.name.as_str(), "" | "." | "..") || metadata.name.contains('/') {
            return Err(map.get("name").must("be given, and cannot be a path"));
        }
        if Version::parse(&metadata.version).is_err() {
            return Err(map.get("version").must("be a semantic version, such as 1.2.3"));
        }
        if !matches!(metadata.kind.as_str(), "" | "application" | "library") {
            return Err(map.get("type").must("be application or library"));
        }
        Ok(metadata)
    }

    pub fn is_library(&self) -> bool {
        self.kind == "library"
    }

    pub fn dependencies(&self) -> &[Dependency] {
        self.dependencies.as_deref().unwrap_or_default()
    }
}

/// Reads the `dependencies` of `Chart.yaml` or `requirements.yaml`.
pub(crate) fn read_dependencies(map: Field<'_>) -> Result<Option<Vec<Dependency>>, Mistake> {
    let (field, mut names) = (map.get("dependencies"), HashSet::new());
    let dependencies = field.list(|item| {
        let dependency = Dependency::read(item)?;
        match names.insert(dependency.local_name().to_owned()) {
            true => Ok(dependency),
            false => Err(item.must("each have a name or alias of their own")),
        }
    })?;
    Ok(field.node.map(|_| dependencies))
}

impl Maintainer {
    fn read(item: Field<'_>) -> Result<Self, Mistake> {
        let map = list_entry(item)?;
        Ok(Self {
            name: one_line(map.get("name"))?,
            email: one_line(map.get("email"))?,
            url: one_line(map.get("url"))?,
        })
    }
}

impl Dependency {
    fn read(item: Field<'_>) -> Result<Self, Mistake> {
        let map = list_entry(item)?;
        let alias = map.get("alias").text()?;
        if !alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
            return Err(map.get("alias").must("hold only letters, digits, `-` and `_`"));
        }
        // Helm overwrites this field, but only after it has checked its type.
        map.get("enabled").flag()?;
        Ok(Self {
            name: one_line(map.get("name"))?,
            version: one_line(map.get("version"))?,
            repository: one_line(map.get("repository"))?,
            condition: one_line(map.get("condition"))?,
            tags: map.get("tags").list(one_line)?,
            import_values: map
                .get("import-values")
                .list(|item| Ok(Import::read(item)))?
                .into_iter()
                .flatten()
                .collect(),
            alias,
        })
    }

    /// The name under which the parent knows the subchart.
    pub fn local_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    pub fn is_optional(&self) -> bool {
        !self.condition.is_empty() || !self.tags.is_empty()
    }
}

impl Import {
    /// Helm passes over an item that is neither a name nor a map.
    fn read(item: Field<'_>) -> Option<Self> {
        match item.node?.build() {
            Json::String(name) => Some(Self { child: format!("exports.{name}"), parent: ".".into() }),
            Json::Object(map) => {
                let [child, parent] = ["child", "parent"].map(|key| match map.get(key) {
                    Some(Json::String(path)) => path.clone(),
                    Some(Json::Null) | None => "<nil>".into(),
                    Some(other) => other.to_string(),
                });
                Some(Self { child, parent })
            }
            _ => None,
        }
    }
}

impl Lock {
    pub fn read(map: Field<'_>) -> Result<Self, Mistake> {
        // Helm could not read a release record with anything but a time here.
        let generated = match map.get("generated").text()?.as_str() {
            "" => "0001-01-01T00:00:00Z".to_owned(),
            text => text.parse::<jiff::Timestamp>().map_err(|_| map.get("generated").must("be a time"))?.to_string(),
        };
        let dependencies = map.get("dependencies").list(Dependency::read)?;
        Ok(Self { generated, digest: map.get("digest").text()?, dependencies })
    }
}

fn list_entry(item: Field<'_>) -> Result<Field<'_>, Mistake> {
    if item.node.is_some_and(|node| node.is_map()) { Ok(item) } else { Err(item.must("be a list of maps")) }
}

/// The text with a space for each kind of white space, and without invisible characters.
fn one_line(field: Field<'_>) -> Result<String, Mistake> {
    let text = field.text()?;
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Ok(text);
    }
    let is_invisible = |character: &char| {
        character.is_control()
            || matches!(character, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}')
            || matches!(character, '\u{2060}'..='\u{206F}' | '\u{E000}'..='\u{F8FF}' | '\u{FEFF}')
    };
    let spaced = text.chars().map(|character| if character.is_whitespace() { ' ' } else { character });
    Ok(spaced.filter(|character| !is_invisible(character)).collect())
}
