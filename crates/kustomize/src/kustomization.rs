//! The fields of a `kustomization.yaml`.

use crate::config::FieldSpec;
use crate::context::Context;
use crate::documents::Source;
use crate::error::{Location, Result};
use crate::generator::{Generator, GeneratorOptions, Product};
use crate::object::Strings;
use crate::output::SortOptions;
use crate::patch::Patch;
use crate::setting::{self, Fields, Located, Strictness};
use crate::transform::{Image, Replacements, Replicas};
use crate::vars::Var;

/// What the file may be called.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Old fields, with those that took their place.
const DEPRECATED: [(&str, &str); 6] = [
    ("bases", "resources"),
    ("commonLabels", "labels"),
    ("imageTags", "images"),
    ("patchesJson6902", "patches"),
    ("patchesStrategicMerge", "patches"),
    ("vars", "replacements"),
];

type Texts = Vec<Located<String>>;

pub struct Kustomization {
    pub location: Location,
    pub is_component: bool,
    pub openapi: Located<Strings>,
    pub build_metadata: Vec<String>,
    pub sort_options: Option<SortOptions>,

    pub resources: Texts,
    pub components: Texts,
    pub configurations: Texts,
    pub crds: Texts,
    pub data_generators: Vec<Generator>,
    pub generators: Texts,

    pub strategic_patches: Texts,
    pub patches: Vec<Patch>,
    pub namespace: Located<String>,
    pub name_prefix: Located<String>,
    pub name_suffix: Located<String>,
    pub labels: Vec<Labels>,
    pub common_labels: Located<Strings>,
    pub common_annotations: Located<Strings>,
    pub json_patches: Vec<Patch>,
    pub replicas: Vec<Replicas>,
    pub images: Vec<Image>,
    pub replacements: Vec<Replacements>,
    pub transformers: Texts,
    pub validators: Texts,
    pub vars: Vec<Var>,
}

pub struct Labels {
    pub location: Location,
    pub pairs: Strings,
    pub includes_selectors: bool,
    pub includes_templates: bool,
    pub fields: Vec<FieldSpec>,
}

impl Kustomization {
    pub fn read(source: &Source<'_>, context: &Context) -> Result<Self> {
        match Self::read_as(source, Strictness::Exact, context)? {
            (empty, true) => Err(empty.location.error("the kustomization is empty")),
            (kustomization, false) => Ok(kustomization),
        }
    }

    /// Also says whether it is empty.
    pub fn read_as(source: &Source<'_>, strictness: Strictness, context: &Context) -> Result<(Self, bool)> {
        setting::read(source, strictness, &context.budget, |root| {
            root.map(|fields| {
                let is_type = |name: &str| name.eq_ignore_ascii_case("kind") || name.eq_ignore_ascii_case("apiVersion");
                Ok((Self::from_fields(fields, context)?, fields.given().all(is_type)))
            })
        })
    }

    fn from_fields(fields: &Fields<'_>, context: &Context) -> Result<Self> {
        let is_component = read_type(fields)?;
        refuse_helm(fields)?;
        for (old, new) in DEPRECATED.into_iter().filter(|(old, _)| fields.get(old).is_given()) {
            context.warn(&fields.get(old).location(), format!("this field is deprecated; use {new}"));
        }
        fields.get("metadata").map(|metadata| {
            metadata.text("name").and(metadata.text("namespace"))?;
            metadata.get("labels").strings().and(metadata.get("annotations").strings())
        })?;
        let texts = |name| fields.get(name).texts();
        let strings = |name| Ok(Located { value: fields.get(name).strings()?, location: fields.get(name).location() });
        let shared_options = fields.get("generatorOptions").map(GeneratorOptions::read)?;
        let generators =
            |name, product| fields.get(name).maps(|fields| Generator::read_inline(fields, product, &shared_options));
        Ok(Self {
            location: fields.location(),
            is_component,
            openapi: strings("openapi")?,
            build_metadata: fields.get("buildMetadata").list(|item| item.text())?,
            sort_options: fields.get("sortOptions").optional_map(SortOptions::read)?,
            resources: joined(texts("resources")?, texts("bases")?),
            components: texts("components")?,
            configurations: texts("configurations")?,
            crds: texts("crds")?,
            data_generators: joined(
                generators("configMapGenerator", Product::ConfigMap)?,
                generators("secretGenerator", Product::Secret)?,
            ),
            generators: texts("generators")?,
            strategic_patches: texts("patchesStrategicMerge")?,
            patches: fields.get("patches").maps(|fields| Patch::read(fields, "patch"))?,
            namespace: fields.get("namespace").located_text()?,
            name_prefix: fields.get("namePrefix").located_text()?,
            name_suffix: fields.get("nameSuffix").located_text()?,
            labels: fields.get("labels").maps(Labels::read)?,
            common_labels: strings("commonLabels")?,
            common_annotations: strings("commonAnnotations")?,
            json_patches: fields.get("patchesJson6902").maps(|fields| Patch::read(fields, "patch"))?,
            replicas: fields.get("replicas").maps(Replicas::read)?,
            images: joined(fields.get("images").maps(Image::read)?, fields.get("imageTags").maps(Image::read)?),
            replacements: fields.get("replacements").maps(Replacements::read)?,
            transformers: texts("transformers")?,
            validators: texts("validators")?,
            vars: fields.get("vars").maps(Var::read)?,
        })
    }

    pub fn asks_for(&self, build_metadata: &str) -> bool {
        self.build_metadata.iter().any(|option| option == build_metadata)
    }
}

impl Labels {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self {
            location: fields.location(),
            pairs: fields.get("pairs").strings()?,
            includes_selectors: fields.get("includeSelectors").flag()?,
            includes_templates: fields.get("includeTemplates").flag()?,
            fields: fields.get("fields").maps(FieldSpec::read)?,
        })
    }
}

fn joined<T>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
    first.extend(second);
    first
}

/// Whether the file is a Component.
fn read_type(fields: &Fields<'_>) -> Result<bool> {
    let (is_component, api_version) = match fields.text("kind")?.as_str() {
        "" | "Kustomization" => (false, "kustomize.config.k8s.io/v1beta1"),
        "Component" => (true, "kustomize.config.k8s.io/v1alpha1"),
        _ => return Err(fields.get("kind").error("expected Kustomization or Component")),
    };
    match fields.text("apiVersion")? {
        written if written.is_empty() || written == api_version => Ok(is_component),
        _ => Err(fields.get("apiVersion").error(format!("expected {api_version}"))),
    }
}

fn refuse_helm(fields: &Fields<'_>) -> Result<()> {
    fields.get("helmGlobals").map(|globals| globals.text("chartHome").and(globals.text("configHome")))?;
    for name in ["helmCharts", "helmChartInflationGenerator"] {
        fields.get(name).list(|chart| {
            Err::<(), _>(chart.error("this generator runs Helm, and plugins that run programs are not supported"))
        })?;
    }
    Ok(())
}
