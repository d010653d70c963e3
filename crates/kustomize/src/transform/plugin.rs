//! Transformers that an object configures, as `transformers` and `validators` name them.

use super::{Affix, Image, Namespace, Replacements, Replicas, Side, Step, Transformer, ValueAdd};
use crate::config::{FieldSpec, Specs};
use crate::documents::Source;
use crate::error::{At, Result};
use crate::limits::Budget;
use crate::object::Object;
use crate::origin::Author;
use crate::patch::Patch;
use crate::setting::{self, Fields, Strictness};

/// Reads the settings of a plugin. Any that is not built into Kustomize is a program, and is refused.
pub fn read_plugin<T>(
    settings: &Object,
    role: &str,
    budget: &Budget,
    read: impl FnOnce(&str, &Fields<'_>) -> Result<Option<T>>,
) -> Result<T> {
    let (kind, api_version) = (&settings.gvk.kind, settings.gvk.api_version());
    if api_version != "builtin" || kind == "HelmChartInflationGenerator" {
        let refusal =
            format!("{kind} of {api_version} runs a program, and plugins that run programs are not supported");
        return Err(settings.location.error(refusal));
    }
    let text = opwright_yaml::from_json(&settings.node.to_json().at(&settings.location)?);
    let source = Source::inline(&text, &settings.location);
    let plugin = setting::read(&source, Strictness::Lenient, budget, |root| root.map(|fields| read(kind, fields)))?;
    plugin.ok_or_else(|| settings.location.error(format!("there is no built-in {role} of the kind {kind}")))
}

impl Step {
    pub fn of_plugin(settings: &Object, budget: &Budget) -> Result<Self> {
        let transformer = read_plugin(settings, "transformer", budget, read_transformer)?;
        Ok(Self { transformer, location: settings.location.clone(), author: Author::of_plugin(settings) })
    }
}

fn read_transformer(kind: &str, fields: &Fields<'_>) -> Result<Option<Transformer>> {
    let specs = || fields.get("fieldSpecs").maps(FieldSpec::read).map(Specs::from);
    let affix = |side, name| match fields.get("fieldSpecs") {
        setting if setting.is_given() => Ok(Affix { side, text: fields.text(name)?, specs: specs()? }),
        missing => Err(missing.error("it is required")),
    };
    Ok(Some(match kind {
        "AnnotationsTransformer" => Transformer::Pairs(fields.get("annotations").strings()?, specs()?),
        "LabelTransformer" => Transformer::Pairs(fields.get("labels").strings()?, specs()?),
        "HashTransformer" => Transformer::Hash,
        "ImageTagTransformer" => Transformer::Images(vec![fields.get("imageTag").map(Image::read)?], specs()?),
        "NamespaceTransformer" => Transformer::Namespace(Namespace::read(fields, &specs()?)?),
        "PatchTransformer" => Transformer::Patch(Patch::read(fields, "patch")?.into()),
        "PatchJson6902Transformer" => Transformer::JsonPatch(Patch::read(fields, "jsonOp")?.into()),
        "PatchStrategicMergeTransformer" => Transformer::StrategicPatches(
            [fields.get("paths").texts()?, vec![fields.get("patches").located_text()?]].concat(),
        ),
        "PrefixTransformer" => Transformer::Affixes(vec![affix(Side::Prefix, "prefix")?]),
        "SuffixTransformer" => Transformer::Affixes(vec![affix(Side::Suffix, "suffix")?]),
        "PrefixSuffixTransformer" => {
            Transformer::Affixes(vec![affix(Side::Prefix, "prefix")?, affix(Side::Suffix, "suffix")?])
        }
        "ReplacementTransformer" => Transformer::Replacements(fields.get("replacements").maps(Replacements::read)?),
        "ReplicaCountTransformer" => Transformer::Replicas(fields.get("replica").map(Replicas::read)?, specs()?),
        "ValueAddTransformer" => Transformer::ValueAdd(ValueAdd::read(fields)?),
        _ => return Ok(None),
    }))
}
