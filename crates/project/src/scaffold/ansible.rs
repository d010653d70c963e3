//! Adds a kind that an Ansible role serves.

use serde_json::json;

use super::{Api, Draft, Entry, NewApi, crd, registers};
use crate::Error;
use crate::files::within;
use crate::project::{EXTRA_ROLE_FILE, PROJECT_FILE, WATCHES_FILE};

impl Draft<'_> {
    pub(super) fn add_role(&mut self, request: &NewApi, domain: &str) -> Result<(), Error> {
        let group = request.group.clone().or_else(|| Some("roles".to_owned()));
        let api = Api::new(&NewApi { group, ..request.clone() }, domain, None)?;
        let role = api.kind.to_lowercase();
        let playbook = format!("playbooks/{role}.yml");
        let content = if request.with_playbook { ("playbook", playbook.as_str()) } else { ("role", role.as_str()) };
        let [project_file, watches_file] = [PROJECT_FILE, WATCHES_FILE].map(|name| within(self.folder, name));
        self.watches = registers::watches_with(&watches_file, &self.watches, &api, content, None)?;
        self.project = registers::project_with(&project_file, &self.project, &api)?;

        self.create(&format!("roles/{role}/tasks/main.yml"), include_str!("role/tasks.yml").to_owned());
        self.create(&format!("roles/{role}/defaults/main.yml"), include_str!("role/defaults.yml").to_owned());
        if request.with_playbook {
            let play = json!([{"hosts": "localhost", "gather_facts": false, "roles": [role]}]);
            self.create(&playbook, opwright_yaml::from_json(&play));
        }
        if !within(self.folder, EXTRA_ROLE_FILE).exists() {
            self.create(EXTRA_ROLE_FILE, include_str!("role/rights.yaml").to_owned());
        }
        let sample = json!({
            "apiVersion": api.api_version(),
            "kind": api.kind,
            "metadata": {"name": format!("{role:.46}-sample")},
            "spec": {"replicas": 1},
        });
        self.create(&api.sample_file(), opwright_yaml::from_json(&sample));
        self.define_for_role(&api, &Entry::default())
    }

    /// A role's CRD is not made from the role, so one that exists only gets the API's version.
    pub(super) fn define_for_role(&mut self, api: &Api, entry: &Entry) -> Result<(), Error> {
        if let Some(written) = self.find_crd(api, entry)? {
            return self.update_crd(&written, api, entry, None);
        }
        let definition = crd::define_for_role(api, &api.kind.to_lowercase());
        self.create(&api.crd_file(), opwright_yaml::from_json(&definition));
        Ok(())
    }
}
