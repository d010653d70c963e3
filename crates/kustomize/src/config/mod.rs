//! Which fields each transformer changes: the defaults, and what `configurations` and `crds` add.

mod crds;
mod defaults;
mod field_spec;

use std::sync::{Arc, LazyLock};

pub use field_spec::{Create, FieldSpec, merge_specs, split_path};

use crate::documents::Source;
use crate::error::{Result, Unlocated};
use crate::id::{FIRST_KINDS, Gvk, LAST_KINDS};
use crate::limits::Budget;
use crate::setting::{self, Fields, Strictness};

static DEFAULT: LazyLock<Config> = LazyLock::new(defaults::config);

/// A list of field specs. Most builds only pass the default lists around, which then are not copied or compared.
pub type Specs = Arc<Vec<FieldSpec>>;

#[derive(Clone, Copy)]
pub enum Section {
    NamePrefix,
    NameSuffix,
    Namespace,
    CommonLabels,
    Labels,
    TemplateLabels,
    CommonAnnotations,
    VarReference,
    Images,
    Replicas,
}

/// In the order of [`Section`].
const SECTION_NAMES: [&str; 10] = [
    "namePrefix",
    "nameSuffix",
    "namespace",
    "commonLabels",
    "labels",
    "templateLabels",
    "commonAnnotations",
    "varReference",
    "images",
    "replicas",
];

#[derive(Clone, Default)]
pub struct Config {
    sections: [Specs; SECTION_NAMES.len()],
    pub name_references: Vec<NameReference>,
}

/// The fields that name an object of one kind.
#[derive(Clone)]
pub struct NameReference {
    pub target: Arc<Gvk>,
    pub referrers: Specs,
}

impl Config {
    pub fn built_in() -> Self {
        DEFAULT.clone()
    }

    pub fn read(source: &Source<'_>, budget: &Budget) -> Result<Self> {
        let read_reference = |fields: &Fields<'_>| {
            Ok(NameReference {
                target: Gvk::read(fields)?.into(),
                referrers: fields.get("fieldSpecs").maps(FieldSpec::read)?.into(),
            })
        };
        setting::read(source, Strictness::KnownFields, budget, |root| {
            root.map(|fields| {
                let mut config =
                    Self { name_references: fields.get("nameReference").maps(read_reference)?, ..Self::default() };
                for (section, name) in config.sections.iter_mut().zip(SECTION_NAMES) {
                    *section = sorted(fields.get(name).maps(FieldSpec::read)?);
                }
                Ok(config)
            })
        })
    }

    pub fn get(&self, section: Section) -> &Specs {
        &self.sections[section as usize]
    }

    /// How many specs it has. Merging takes time in the product of two such counts.
    pub fn len(&self) -> usize {
        let references = self.name_references.iter().map(|reference| &reference.referrers);
        self.sections.iter().chain(references).map(|specs| specs.len() + 1).sum()
    }

    pub fn merge(&mut self, other: &Self) -> Unlocated {
        for ((own, more), default) in self.sections.iter_mut().zip(&other.sections).zip(&DEFAULT.sections) {
            if own.is_empty() && Arc::ptr_eq(more, default) {
                *own = Arc::clone(more);
            } else if !more.is_empty() && !Arc::ptr_eq(own, more) {
                *own = sorted(merge_specs(own, more)?);
            }
        }
        let count = self.name_references.len();
        for more in &other.name_references {
            match self.name_references.iter_mut().find(|own| own.target == more.target) {
                Some(own) if Arc::ptr_eq(&own.referrers, &more.referrers) => {}
                Some(own) => own.referrers = merge_specs(&own.referrers, &more.referrers)?.into(),
                None => self.name_references.push(more.clone()),
            }
        }
        if self.name_references.len() > count {
            self.name_references.sort_by_cached_key(|reference| reference.target.sort_key(&FIRST_KINDS, &LAST_KINDS));
        }
        Ok(())
    }
}

fn sorted(mut specs: Vec<FieldSpec>) -> Specs {
    specs.sort_by_cached_key(|spec| spec.gvk.sort_key(&FIRST_KINDS, &LAST_KINDS));
    specs.into()
}

impl Gvk {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self { group: fields.text("group")?, version: fields.text("version")?, kind: fields.text("kind")? })
    }
}
