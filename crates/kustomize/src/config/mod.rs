//! Which fields each transformer changes: the defaults, and what `configurations` and `crds` add.

mod crds;
mod defaults;
mod field_spec;

use std::sync::Arc;

pub use field_spec::{Create, FieldSpec, merge_specs, split_path};

use crate::documents::Source;
use crate::error::{Result, Unlocated};
use crate::id::{FIRST_KINDS, Gvk, LAST_KINDS};
use crate::limits::{Budget, NODE_BYTES};
use crate::setting::{self, Fields, Strictness};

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

/// Each section with its name in a file, in the order of [`Section`].
const SECTIONS: [(Section, &str); 10] = [
    (Section::NamePrefix, "namePrefix"),
    (Section::NameSuffix, "nameSuffix"),
    (Section::Namespace, "namespace"),
    (Section::CommonLabels, "commonLabels"),
    (Section::Labels, "labels"),
    (Section::TemplateLabels, "templateLabels"),
    (Section::CommonAnnotations, "commonAnnotations"),
    (Section::VarReference, "varReference"),
    (Section::Images, "images"),
    (Section::Replicas, "replicas"),
];

#[derive(Clone, Default)]
pub struct Config {
    sections: [Specs; SECTIONS.len()],
    name_references: Vec<NameReference>,
    /// The defaults stand in for the lists above. Most builds only pass them on, which then costs nothing.
    is_built_in: bool,
}

/// The fields that name an object of one kind.
#[derive(Clone)]
pub struct NameReference {
    pub target: Arc<Gvk>,
    pub referrers: Specs,
}

impl Config {
    pub fn built_in() -> Self {
        Self { is_built_in: true, ..Self::default() }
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
                for (section, (_, name)) in config.sections.iter_mut().zip(SECTIONS) {
                    *section = sorted(fields.get(name).maps(FieldSpec::read)?);
                }
                Ok(config)
            })
        })
    }

    pub fn get(&self, section: Section) -> &Specs {
        if self.is_built_in { defaults::section(section) } else { &self.sections[section as usize] }
    }

    pub fn name_references(&self) -> &[NameReference] {
        if self.is_built_in { &defaults::NAME_REFERENCES } else { &self.name_references }
    }

    /// How many specs and references it has.
    fn len(&self) -> usize {
        let sections = SECTIONS.iter().map(|&(section, _)| self.get(section).len());
        sections.chain(self.name_references().iter().map(|reference| reference.referrers.len() + 1)).sum()
    }

    fn is_empty(&self) -> bool {
        !self.is_built_in && self.len() == 0
    }

    pub fn merge(&mut self, other: &Self, budget: &Budget) -> Unlocated {
        if other.is_built_in && (self.is_built_in || self.is_empty()) {
            self.is_built_in = true;
            return Ok(());
        }
        if other.is_empty() {
            return Ok(());
        }
        let (own, more) = (self.name_references().len(), other.name_references().len());
        budget.work((own + more).saturating_mul(more).saturating_mul(NODE_BYTES / 16))?;
        if self.is_built_in {
            let sections = SECTIONS.map(|(section, _)| self.get(section).clone());
            *self = Self { sections, name_references: self.name_references().into(), is_built_in: false };
        }
        for (own, (section, _)) in self.sections.iter_mut().zip(SECTIONS) {
            let more = other.get(section);
            if own.is_empty() && Arc::ptr_eq(more, defaults::section(section)) {
                *own = Arc::clone(more);
            } else if !more.is_empty() && !Arc::ptr_eq(own, more) {
                *own = sorted(merge_specs(own, more, budget)?);
            }
        }
        let count = self.name_references.len();
        for more in other.name_references() {
            match self.name_references.iter_mut().find(|own| own.target == more.target) {
                Some(own) if Arc::ptr_eq(&own.referrers, &more.referrers) => {}
                Some(own) => own.referrers = merge_specs(&own.referrers, &more.referrers, budget)?.into(),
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
