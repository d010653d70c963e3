//! Generates ConfigMaps and Secrets, and merges them into those of a base.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::context::Context;
use crate::error::{At, Location, Result, Unlocated};
use crate::files::Usage;
use crate::folder::Folder;
use crate::id::or;
use crate::limits::{Budget, NODE_BYTES};
use crate::node::{Node, Quotes, Scalar, Tag};
use crate::object::{BEHAVIOR, ENABLED, NEEDS_HASH, Object, Strings, is_build_annotation};
use crate::objects::Objects;
use crate::origin::{Author, ORIGIN};
use crate::setting::{Fields, Located};
use crate::transform::read_plugin;

/// Base64 of this length or more is broken into lines.
const BASE64_WIDTH: usize = 70;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    ConfigMap,
    Secret,
    /// It has no data, and names a service account of Google Cloud.
    ServiceAccount,
}

pub struct Generator {
    location: Location,
    product: Product,
    name: String,
    namespace: String,
    behavior: String,
    secret_type: String,
    env_files: Vec<Located<String>>,
    literals: Vec<Located<String>>,
    files: Vec<Located<String>>,
    options: GeneratorOptions,
}

#[derive(Default)]
pub struct GeneratorOptions {
    labels: Strings,
    annotations: Strings,
    omits_hash: bool,
    is_immutable: bool,
}

type Data = BTreeMap<String, Vec<u8>>;

impl GeneratorOptions {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self {
            labels: fields.get("labels").strings()?,
            annotations: fields.get("annotations").strings()?,
            omits_hash: fields.get("disableNameSuffixHash").flag()?,
            is_immutable: fields.get("immutable").flag()?,
        })
    }

    fn size(&self) -> usize {
        self.labels.iter().chain(&self.annotations).map(|(key, value)| NODE_BYTES + key.len() + value.len()).sum()
    }

    fn over(self, shared: &Self) -> Self {
        Self {
            labels: shared.labels.clone().into_iter().chain(self.labels).collect(),
            annotations: shared.annotations.clone().into_iter().chain(self.annotations).collect(),
            omits_hash: self.omits_hash || shared.omits_hash,
            is_immutable: self.is_immutable || shared.is_immutable,
        }
    }
}

impl Generator {
    fn read(fields: &Fields<'_>, product: Product) -> Result<Self> {
        Ok(Self {
            location: fields.location(),
            product,
            name: fields.text("name")?,
            namespace: fields.text("namespace")?,
            behavior: fields.text("behavior")?,
            secret_type: if product == Product::Secret { fields.text("type")? } else { String::new() },
            env_files: fields.get("envs").texts()?,
            literals: fields.get("literals").texts()?,
            files: fields.get("files").texts()?,
            options: fields.get("options").map(GeneratorOptions::read)?,
        })
    }

    /// An item of `configMapGenerator` or `secretGenerator`.
    pub fn read_inline(fields: &Fields<'_>, product: Product, shared: &GeneratorOptions) -> Result<Self> {
        let mut generator = Self::read(fields, product)?;
        fields.budget().grow(shared.size()).at(&generator.location)?;
        generator.env_files.extend(Some(fields.get("env").located_text()?).filter(|path| !path.value.is_empty()));
        Ok(Self { options: generator.options.over(shared), ..generator })
    }

    /// An object that `generators` names.
    pub fn of_plugin(settings: &Object, budget: &Budget) -> Result<Self> {
        let id = settings.id();
        read_plugin(settings, "generator", budget, |kind, fields| {
            let generator = match kind {
                "ConfigMapGenerator" => Self::read(fields, Product::ConfigMap)?,
                "SecretGenerator" => Self::read(fields, Product::Secret)?,
                "IAMPolicyGenerator" => return Self::read_iam_policy(fields).map(Some),
                _ => return Ok(None),
            };
            let (name, namespace) =
                (or(&generator.name, id.name).to_owned(), or(&generator.namespace, id.namespace).to_owned());
            Ok(Some(Self { name, namespace, ..generator }))
        })
    }

    fn read_iam_policy(fields: &Fields<'_>) -> Result<Self> {
        if fields.text("cloud")? != "gke" {
            return Err(fields.get("cloud").error("expected gke"));
        }
        let (name, namespace) =
            fields.get("kubernetesService").map(|own| Ok((own.text("name")?, own.text("namespace")?)))?;
        let account = fields.get("serviceAccount").map(|account| {
            Ok(format!("{}@{}.iam.gserviceaccount.com", account.text("name")?, account.text("projectId")?))
        })?;
        let annotations = [("iam.gke.io/gcp-service-account".to_owned(), account)].into();
        let options = GeneratorOptions { annotations, omits_hash: true, ..GeneratorOptions::default() };
        Ok(Self { name, namespace, options, ..Self::read(fields, Product::ServiceAccount)? })
    }

    pub fn kind(&self) -> &'static str {
        match self.product {
            Product::ConfigMap => "ConfigMap",
            Product::Secret => "Secret",
            Product::ServiceAccount => "ServiceAccount",
        }
    }

    pub fn run(&self, objects: &mut Objects, folder: &Folder<'_>, author: Option<Author>) -> Result<()> {
        let (context, location) = (folder.context, &self.location);
        let mut object = self.make(self.data(folder)?, context).at(location)?;
        author.map_or(Ok(()), |author| author.sign(&mut object)).at(location)?;
        let id = object.id().to_string();
        match (&objects.known_as(object.id())[..], self.behavior.as_str()) {
            ([], "merge" | "replace") => Err(format!("there is no {id} to {}", self.behavior)),
            ([], _) => return objects.push(object),
            (&[slot], "merge" | "replace") => objects.edit(slot, context, |old| self.absorb(object, old, context)),
            ([_], _) => Err(format!("{id} is already there; set behavior to merge or replace")),
            _ => Err(format!("several objects have been {id}")),
        }
        .at(location)
    }

    fn data(&self, folder: &Folder<'_>) -> Result<Data> {
        let mut data = Data::new();
        let mut add = |key: &str, value: &[u8], location: &Location| match data.insert(key.to_owned(), value.to_vec()) {
            None => Ok(()),
            // A line without `=` is all key, and may be a piece of a secret.
            Some(_) if value.is_empty() => Err(location.error("this key is given twice")),
            Some(_) => Err(location.error(format!("the key {key} is given twice"))),
        };
        // Anybody may be allowed to read a ConfigMap, so nothing is decrypted for one.
        let open = |file, usage, name: &str| match self.product {
            Product::Secret => folder.decrypted(file, usage, name),
            _ => Ok(file),
        };
        for path in &self.env_files {
            let file = open(folder.load(path)?, Usage::SecretEnv, &path.value)?;
            for (index, line) in file.source()?.text.split('\n').enumerate() {
                let line = line.strip_suffix('\r').unwrap_or(line).trim_start();
                let (key, value) = line.split_once('=').unwrap_or((line, ""));
                if !key.is_empty() && !key.starts_with('#') {
                    add(key, value.as_bytes(), &file.at_line(index + 1))?;
                }
            }
        }
        for Located { value: literal, location } in &self.literals {
            let pair = literal.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) = pair.ok_or_else(|| location.error("expected key=value"))?;
            let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            add(key, unquoted.unwrap_or(value).as_bytes(), location)?;
        }
        for Located { value: source, location } in &self.files {
            let (key, path) = match source.split('=').collect::<Vec<_>>()[..] {
                [path] => (path.rsplit('/').next().unwrap_or(path), path),
                [key, path] if !key.is_empty() && !path.is_empty() => (key, path),
                _ => return Err(location.error("expected a path, or key=path")),
            };
            add(key, &open(folder.read(path).at(location)?, Usage::SecretFile, key)?.content, location)?;
        }
        Ok(data)
    }

    fn make(&self, data: Data, context: &Context) -> Unlocated<Object> {
        if self.name.is_empty() {
            return Err("the generator needs a name".into());
        }
        let names =
            [("name", &self.name), ("namespace", &self.namespace)].into_iter().filter(|(_, text)| !text.is_empty());
        let mut metadata = Node::map_of(names.map(|(key, text)| (key, Node::string(text))));
        if !self.options.labels.is_empty() {
            // In quotes, a label stays a string whatever a patch puts in its place.
            let quoted = |value: &String| Scalar { quotes: Quotes::Single, ..Scalar::new(value, Tag::Str) }.into();
            let labels = self.options.labels.iter().map(|(key, value)| (key.as_str(), quoted(value)));
            metadata.set("labels", Node::map_of(labels))?;
        }
        let mut node = Node::map_of([
            ("apiVersion", Node::string("v1")),
            ("kind", Node::string(self.kind())),
            ("metadata", metadata),
        ]);
        if self.product == Product::Secret {
            node.set("type", Node::string(or(&self.secret_type, "Opaque")))?;
            node.set(
                "data",
                Node::map_of(data.iter().map(|(key, value)| (key.as_str(), Node::string(base64_lines(value))))),
            )?;
        } else {
            let (mut texts, mut binaries) = (Strings::new(), Strings::new());
            for (key, value) in data {
                match String::from_utf8(value) {
                    Ok(text) => texts.insert(key, text),
                    Err(binary) => binaries.insert(key, base64_lines(binary.as_bytes())),
                };
            }
            set_data(&mut node, "data", &texts)?;
            set_data(&mut node, "binaryData", &binaries)?;
        }
        if self.options.is_immutable {
            node.set("immutable", Scalar::new("true", Tag::Bool).into())?;
        }
        let mut object = Object::new(node, self.location.clone(), context)?;
        let marks = [BEHAVIOR].into_iter().chain((!self.options.omits_hash).then_some(NEEDS_HASH));
        object.set_strings(
            "annotations",
            self.options.annotations.clone().into_iter().chain(marks.map(|key| (key.into(), ENABLED.into()))).collect(),
        )?;
        Ok(object)
    }

    /// The new object takes the old one's place, name and history. Its name gets a hash only if both ask for one.
    fn absorb(&self, mut new: Object, old: &mut Object, context: &Context) -> Unlocated {
        context.budget.work(old.node.size())?;
        let is_merge = self.behavior == "merge";
        let mut annotations = old.strings("annotations");
        if self.options.omits_hash {
            annotations.remove(NEEDS_HASH);
        }
        let keeps_origin = is_merge && annotations.contains_key(ORIGIN);
        let is_new = |(key, _): &(String, String)| !(is_build_annotation(key) || key == ORIGIN && keeps_origin);
        annotations.extend(new.strings("annotations").into_iter().filter(is_new));
        new.set_strings("annotations", annotations)?;
        new.set_strings("labels", old.strings("labels").into_iter().chain(new.strings("labels")).collect())?;
        new.set_name(old.id().name)?;
        new.set_namespace(old.id().namespace)?;
        for section in ["data", "binaryData"].into_iter().filter(|_| is_merge) {
            let entries =
                [&old.node, &new.node].into_iter().filter_map(|node| node.get(section)).flat_map(Node::entries);
            let merged = entries.map(|entry| (entry.key.clone(), entry.value.text_unless_null().to_owned())).collect();
            set_data(&mut new.node, section, &merged)?;
        }
        old.node = new.node;
        Ok(())
    }
}

fn set_data(node: &mut Node, section: &str, data: &Strings) -> Unlocated {
    node.remove(section);
    if data.is_empty() {
        return Ok(());
    }
    node.set(section, Node::map_of(data.iter().map(|(key, value)| (key.as_str(), Node::string(value)))))
}

fn base64_lines(bytes: &[u8]) -> String {
    let encoded = BASE64_STANDARD.encode(bytes);
    if encoded.len() < BASE64_WIDTH {
        return encoded;
    }
    encoded
        .as_bytes()
        .chunks(BASE64_WIDTH)
        .flat_map(|line| line.iter().chain(b"\n"))
        .map(|&byte| char::from(byte))
        .collect()
}
