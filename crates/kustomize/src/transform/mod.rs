//! The transformers, and the order in which a kustomization's fields run them.

mod images;
mod metadata;
mod namespace;
mod plugin;
mod replacements;
mod value_add;

pub use self::images::Image;
pub use self::metadata::Replicas;
use self::metadata::{Affix, Side};
use self::namespace::Namespace;
pub use self::plugin::read_plugin;
pub use self::replacements::Replacements;
use self::value_add::ValueAdd;
use crate::config::{Config, FieldSpec, Section, Specs, merge_specs};
use crate::error::{At, Location, Result, Unlocated};
use crate::folder::Folder;
use crate::kustomization::{Kustomization, Labels};
use crate::limits::Budget;
use crate::object::Strings;
use crate::objects::Objects;
use crate::origin::{Author, Origin};
use crate::patch::{Patch, apply_strategic};
use crate::setting::Located;

pub enum Transformer {
    StrategicPatches(Vec<Located<String>>),
    Patch(Box<Patch>),
    JsonPatch(Box<Patch>),
    Namespace(Namespace),
    Affixes(Vec<Affix>),
    /// Labels or annotations.
    Pairs(Strings, Specs),
    Replicas(Replicas, Specs),
    Images(Vec<Image>, Specs),
    Replacements(Vec<Replacements>),
    ValueAdd(ValueAdd),
    Hash,
}

pub struct Step {
    transformer: Transformer,
    pub location: Location,
    author: Option<Author>,
}

impl Step {
    pub fn run(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        self.apply(objects, folder)?;
        let Some(author) = &self.author else { return Ok(()) };
        // Kustomize runs a transformer of its own for each image.
        let runs = if let Transformer::Images(images, _) = &self.transformer { images.len() } else { 1 };
        let sign = |object: &mut _| folder.context.budget.grow(author.size()).and_then(|()| author.sign(object));
        (0..runs).try_for_each(|_| objects.edit_all(folder.context, sign)).at(&self.location)
    }

    pub fn apply(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        let (context, location) = (folder.context, &self.location);
        match &self.transformer {
            Transformer::StrategicPatches(items) => apply_strategic(items, objects, folder),
            Transformer::Patch(patch) => patch.apply(objects, folder),
            Transformer::JsonPatch(patch) => patch.apply_json(objects, folder),
            Transformer::Namespace(namespace) => namespace.apply(objects, context).at(location),
            Transformer::Affixes(affixes) => {
                affixes.iter().try_for_each(|affix| affix.apply(objects, context)).at(location)
            }
            Transformer::Pairs(pairs, specs) => metadata::add_pairs(pairs, specs, objects, context).at(location),
            Transformer::Replicas(replicas, specs) => replicas.apply(specs, objects, context).at(location),
            Transformer::Images(images, specs) => images::apply(images, specs, objects, context),
            Transformer::Replacements(all) => {
                all.iter().try_for_each(|replacements| replacements.apply(objects, folder))
            }
            Transformer::ValueAdd(value_add) => value_add.apply(objects, folder),
            Transformer::Hash => crate::hash::add_suffixes(objects, context),
        }
    }

    /// The label that `managedByLabel` asks for.
    pub fn label(key: &str, value: &str, location: &Location) -> Self {
        let specs = vec![FieldSpec::everywhere("metadata/labels")].into();
        Self {
            transformer: Transformer::Pairs([(key.into(), value.into())].into(), specs),
            location: location.clone(),
            author: None,
        }
    }
}

/// The steps that a kustomization's own fields ask for. `origin` is that of its file.
pub fn steps_of(
    kustomization: &Kustomization,
    config: &Config,
    origin: Option<&Origin>,
    budget: &Budget,
) -> Result<Vec<Step>> {
    let Kustomization { namespace, name_prefix, name_suffix, common_labels, common_annotations, .. } = kustomization;
    let specs = |section| Specs::clone(config.get(section));
    let mut steps = Vec::new();
    let mut add = |plugin: &str, location: &Location, transformer| {
        steps.push(Step {
            transformer,
            location: location.clone(),
            author: origin.map(|origin| origin.built_in(plugin)),
        });
    };
    if let Some(first) = kustomization.strategic_patches.first() {
        add(
            "PatchStrategicMergeTransformer",
            &first.location,
            Transformer::StrategicPatches(kustomization.strategic_patches.clone()),
        );
    }
    for patch in &kustomization.patches {
        add("PatchTransformer", &patch.location, Transformer::Patch(patch.clone().into()));
    }
    if !namespace.value.is_empty() {
        add(
            "NamespaceTransformer",
            &namespace.location,
            Transformer::Namespace(Namespace::new(&namespace.value, &specs(Section::Namespace))),
        );
    }
    for (plugin, text, side, section) in [
        ("PrefixTransformer", name_prefix, Side::Prefix, Section::NamePrefix),
        ("SuffixTransformer", name_suffix, Side::Suffix, Section::NameSuffix),
    ] {
        if !text.value.is_empty() {
            add(
                plugin,
                &text.location,
                Transformer::Affixes(vec![Affix { side, text: text.value.clone(), specs: specs(section) }]),
            );
        }
    }
    for labels in &kustomization.labels {
        add(
            "LabelTransformer",
            &labels.location,
            Transformer::Pairs(labels.pairs.clone(), label_specs(labels, config, budget).at(&labels.location)?),
        );
    }
    if !kustomization.labels.is_empty() || !common_labels.value.is_empty() {
        add(
            "LabelTransformer",
            &common_labels.location,
            Transformer::Pairs(common_labels.value.clone(), specs(Section::CommonLabels)),
        );
    }
    if !common_annotations.value.is_empty() {
        let transformer = Transformer::Pairs(common_annotations.value.clone(), specs(Section::CommonAnnotations));
        add("AnnotationsTransformer", &common_annotations.location, transformer);
    }
    for patch in &kustomization.json_patches {
        add("PatchJson6902Transformer", &patch.location, Transformer::JsonPatch(patch.clone().into()));
    }
    for replicas in &kustomization.replicas {
        add(
            "ReplicaCountTransformer",
            &replicas.location,
            Transformer::Replicas(replicas.clone(), specs(Section::Replicas)),
        );
    }
    if !kustomization.images.is_empty() {
        add(
            "ImageTagTransformer",
            &kustomization.location,
            Transformer::Images(kustomization.images.clone(), specs(Section::Images)),
        );
    }
    if !kustomization.replacements.is_empty() {
        add(
            "ReplacementTransformer",
            &kustomization.location,
            Transformer::Replacements(kustomization.replacements.clone()),
        );
    }
    Ok(steps)
}

fn label_specs(labels: &Labels, config: &Config, budget: &Budget) -> Unlocated<Specs> {
    let mut specs = merge_specs(&labels.fields, config.get(Section::Labels), budget)?;
    if labels.includes_selectors {
        return merge_specs(&specs, config.get(Section::CommonLabels), budget).map(Specs::from);
    }
    if labels.includes_templates {
        specs = merge_specs(&specs, config.get(Section::TemplateLabels), budget)?;
    }
    merge_specs(&specs, &[FieldSpec::everywhere("metadata/labels")], budget).map(Specs::from)
}
