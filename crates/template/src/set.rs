//! The templates that one render can call by name.

use foldhash::HashMap;

use crate::Template;

/// Compiled files under their names, and the templates that they define.
#[derive(Default)]
pub struct Templates<'a> {
    by_name: HashMap<&'a [u8], Definition<'a>>,
    /// The first file that calls a function which only Helm 4 has.
    needs_helm_4: Option<(&'a str, &'a Template)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    pub(crate) file_name: &'a str,
    pub(crate) file: &'a Template,
    pub(crate) body: &'a crate::syntax::Body,
}

impl<'a> Templates<'a> {
    /// Adds a file and what it defines. As in Go, the definition added last wins, unless its body is blank.
    ///
    /// One file can be added under several names, as an aliased subchart's are.
    pub fn add(&mut self, file_name: &'a str, file: &'a Template) {
        let defines = file.defines.iter().map(|(name, body)| (name.as_bytes(), body));
        for (name, body) in [(file_name.as_bytes(), &file.main)].into_iter().chain(defines) {
            let definition = Definition { file_name, file, body };
            let held = self.by_name.entry(name).or_insert(definition);
            if !body.is_blank {
                *held = definition;
            }
        }
        if file.helm_4_call.is_some() {
            self.needs_helm_4.get_or_insert((file_name, file));
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name.as_bytes()).is_some()
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<Definition<'a>> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn needs_helm_4(&self) -> Option<(&'a str, &'a Template)> {
        self.needs_helm_4
    }
}
