//! Gathers the objects of a kustomization and of its bases, and runs its generators and transformers.

use crate::config::Config;
use crate::documents::Source;
use crate::error::{At, Result};
use crate::folder::{Folder, is_inline};
use crate::generator::Generator;
use crate::kustomization::Kustomization;
use crate::object::Object;
use crate::objects::Objects;
use crate::origin::{Author, ORIGIN, Origin};
use crate::remote::{RemoteBase, is_download};
use crate::setting::Located;
use crate::transform::{Step, steps_of};
use crate::vars::Vars;
use crate::{hash, references};

/// The only version of Kubernetes whose schema Kustomize has.
const SCHEMA_VERSION: &str = "v1.21.2";

/// What a kustomization hands to the one that names it.
#[derive(Default)]
struct Gathered {
    objects: Objects,
    config: Config,
    vars: Vars,
}

/// A kustomization in its folder.
pub struct Layer<'a> {
    folder: &'a Folder<'a>,
    kustomization: &'a Kustomization,
    /// That of its file.
    origin: Option<Origin>,
}

impl<'a> Layer<'a> {
    pub fn new(folder: &'a Folder<'a>, kustomization: &'a Kustomization, file_name: &str) -> Result<Self> {
        let Located { value: openapi, location } = &kustomization.openapi;
        match (openapi.get("path"), openapi.get("version").map(String::as_str)) {
            (None, None | Some("")) => {}
            (None, Some(SCHEMA_VERSION)) => folder.context.choose_schema(None),
            (Some(path), None) => {
                folder.context.choose_schema(Some(&folder.read(path).at(location)?.source()?.to_json()?))
            }
            _ => return Err(location.error(format!("expected either a path, or the version {SCHEMA_VERSION}"))),
        }
        Ok(Self { folder, kustomization, origin: folder.origin.as_ref().map(|origin| origin.append(file_name)) })
    }

    /// Hashes, name references and vars wait for the top layer, because each layer may still change what they rest on.
    pub fn build(&self) -> Result<Objects> {
        let (mut gathered, context) = (Gathered::default(), self.folder.context);
        self.add_to(&mut gathered)?;
        let Gathered { mut objects, config, vars } = gathered;
        hash::add_suffixes(&mut objects, context)?;
        references::update(&mut objects, &config, context)?;
        vars.expand(&config, &mut objects, context)?;
        Ok(objects)
    }

    fn add_to(&self, gathered: &mut Gathered) -> Result<()> {
        let Self { folder, kustomization, origin } = self;
        let budget = &folder.context.budget;
        kustomization.resources.iter().try_for_each(|path| self.add_resource(path, gathered))?;
        gathered.config.merge(&self.own_config()?, budget).at(&kustomization.location)?;
        for generator in &kustomization.data_generators {
            let author = origin.as_ref().map(|origin| origin.built_in(&format!("{}Generator", generator.kind())));
            generator.run(&mut gathered.objects, folder, author)?;
        }
        for settings in self.plugins(&kustomization.generators)? {
            Generator::of_plugin(&settings, budget)?.run(
                &mut gathered.objects,
                folder,
                Author::of_plugin(&settings),
            )?;
        }
        kustomization.components.iter().try_for_each(|path| self.add_folder(path, true, gathered))?;
        for step in steps_of(kustomization, &gathered.config, origin.as_ref(), budget)? {
            step.run(&mut gathered.objects, folder)?;
        }
        for settings in self.plugins(&kustomization.transformers)? {
            Step::of_plugin(&settings, budget)?.run(&mut gathered.objects, folder)?;
        }
        for settings in self.plugins(&kustomization.validators)? {
            self.validate(&Step::of_plugin(&settings, budget)?, &mut gathered.objects)?;
        }
        gathered.vars.declare(&kustomization.vars, &mut gathered.objects, folder.context)
    }

    fn add_resource(&self, path: &Located<String>, gathered: &mut Gathered) -> Result<()> {
        if !is_download(&path.value) && !self.folder.has_file(&path.value) {
            return self.add_folder(path, false, gathered);
        }
        let objects = self.folder.load(path).and_then(|file| file.source()?.objects(self.folder.context));
        match objects {
            Ok(objects) => gathered.objects.extend(
                self.with_origin(objects, self.folder.origin.as_ref().map(|origin| origin.append(&path.value)))?,
            ),
            // A repository's address gives a web page or an error. The error of a file's address says more than Git's.
            Err(error) if is_download(&path.value) && RemoteBase::parse(&path.value).is_some() => {
                let is_file = [".yaml", ".yml", ".json"].iter().any(|ending| path.value.ends_with(ending));
                self.add_folder(path, false, gathered).map_err(|other| if is_file { error } else { other })
            }
            Err(error) => Err(error),
        }
    }

    fn with_origin(&self, mut objects: Vec<Object>, origin: Option<Origin>) -> Result<Vec<Object>> {
        if let Some(annotation) = origin.map(|origin| origin.annotation()) {
            objects.iter_mut().try_for_each(|object| object.annotate(ORIGIN, &annotation).at(&object.location))?;
        }
        Ok(objects)
    }

    /// A base is built by itself. A component works on all that has been gathered before it.
    fn add_folder(
        &self,
        Located { value: path, location }: &Located<String>,
        is_component: bool,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let folder = self.folder.enter(path).at(location)?;
        let (kustomization, file_name) = folder.kustomization(location, None)?;
        let layer = Layer::new(&folder, &kustomization, file_name)?;
        match (is_component, kustomization.is_component) {
            (true, false) => Err(location.error("this is a Kustomization, which belongs in resources")),
            (false, true) => Err(location.error("this is a Component, which belongs in components")),
            (true, true) => layer.add_to(gathered).and_then(|()| gathered.objects.check_unique().at(location)),
            (false, false) => {
                let mut base = Gathered::default();
                layer.add_to(&mut base)?;
                gathered.objects.extend(base.objects.into_vec())?;
                gathered.config.merge(&base.config, &folder.context.budget).at(location)?;
                gathered.vars.extend(base.vars)
            }
        }
    }

    fn own_config(&self) -> Result<Config> {
        let (mut config, mut added, budget) = (Config::built_in(), Config::default(), &self.folder.context.budget);
        for path in &self.kustomization.configurations {
            let more = Config::read(&self.folder.load(path)?.source()?, budget)?;
            added.merge(&more, budget).at(&path.location)?;
        }
        for path in &self.kustomization.crds {
            let definitions = self.folder.load(path)?.source()?.to_json()?;
            let more = Config::from_definitions(&definitions, budget).at(&path.location)?;
            added.merge(&more, budget).at(&path.location)?;
        }
        config.merge(&added, budget).map(|()| config).at(&self.kustomization.location)
    }

    /// The objects that configure plugins. Those that are written inline come first.
    fn plugins(&self, items: &[Located<String>]) -> Result<Vec<Object>> {
        let mut gathered = Gathered::default();
        let (inline, paths): (Vec<_>, Vec<_>) = items.iter().partition(|item| is_inline(&item.value));
        for Located { value: text, location } in inline {
            let objects = Source::inline(text, location).objects(self.folder.context)?;
            gathered.objects.extend(self.with_origin(objects, self.origin.clone())?)?;
        }
        paths.into_iter().try_for_each(|path| self.add_resource(path, &mut gathered))?;
        Ok(gathered.objects.into_vec())
    }

    /// A validator is a transformer that may change nothing but the label `validated-by`.
    fn validate(&self, validator: &Step, objects: &mut Objects) -> Result<()> {
        let contents = |objects: &Objects| {
            let content = |(_, object): (_, &Object)| {
                self.folder.context.budget.work(object.node.size())?;
                let mut object = object.clone();
                object.edit_strings("labels", |labels| _ = labels.remove("validated-by"))?;
                object.node.into_json()
            };
            objects.iter().map(content).collect::<Result<Vec<_>, String>>().at(&validator.location)
        };
        let before = contents(objects)?;
        validator.apply(objects, self.folder)?;
        if contents(objects)? == before {
            Ok(())
        } else {
            Err(validator.location.error("a validator must not change objects"))
        }
    }
}
