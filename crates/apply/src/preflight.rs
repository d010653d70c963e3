//! Tells which refusals of a dry run will stand. A dry run sees the cluster without the writes that go before it, so
//! some only mean that an object's turn has not come. No I/O.

use opwright_manifest::{ObjectId, items, plural_of, text};
use serde_json::Value as Json;

use crate::{Cause, Failure};

const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// What takes effect before or beside an object.
#[derive(Default)]
pub struct Prerequisites<'a> {
    /// The objects that are created or changed along with it.
    pub changing: Vec<&'a Json>,
    /// Those that stay as they are.
    pub unchanged: Vec<&'a Json>,
    /// A Job or Pod runs before the objects are applied, and may do whatever the roles among them allow.
    pub runs_pods_first: bool,
}

impl Prerequisites<'_> {
    /// Whether the object may well be accepted when its turn comes, although its dry run failed.
    pub fn may_mend(&self, id: &ObjectId, failure: &Failure) -> bool {
        let others = || self.changing.iter().copied().filter(|other| ObjectId::of(other) != *id);
        let changes = |is_it: &dyn Fn(&ObjectId) -> bool| others().any(|other| is_it(&ObjectId::of(other)));
        let defines_it = |crd: &Json| crd["spec"]["group"] == *id.group && crd["spec"]["names"]["kind"] == *id.kind;
        let has_new_schema = others().any(|other| ObjectId::of(other).is_crd() && defines_it(other))
            || (id.group.contains('.') && self.pods_may(&["patch", "update"], "customresourcedefinitions"));
        // The server names what stands in the way, after the object itself.
        let said = failure.answer.replacen(&format!("\"{}\"", id.name), "", 1);
        match failure.cause {
            Cause::NotOurs => false,
            _ if has_new_schema => true,
            Cause::Immutable => self.pods_may(&["delete"], &plural_of(&id.kind)),
            // Another Service may be about to give up a port or an address.
            Cause::Invalid => said.contains("already allocated") && changes(&|other| other.is("", "Service")),
            Cause::Missing => self.runs_pods_first || changes(&|other| names(&failure.answer, &other.name)),
            Cause::OverQuota => {
                changes(&|other| other.is("", "ResourceQuota")) || self.pods_may(&["delete"], &plural_of(&id.kind))
            }
            Cause::Denied => {
                let governs = |other: &ObjectId| match (other.group.as_str(), other.kind.as_str()) {
                    (ADMISSION, _) => true,
                    (RBAC, _) => id.group == RBAC || said.contains(" cannot "),
                    ("", "Namespace") => other.name == id.namespace,
                    ("", "LimitRange") => other.namespace == id.namespace,
                    _ => false,
                };
                changes(&|other| governs(other) || names(&said, &other.name))
                    || (self.runs_pods_first && said.contains("not found"))
            }
            // The change may be what mends the server of a webhook or an API that comes with these objects.
            Cause::Transient => self.all().map(ObjectId::of).any(|it| it.group == ADMISSION || it.kind == "APIService"),
        }
    }

    /// Whether the pods that run first may have one of these rights, as far as the roles among the objects tell.
    fn pods_may(&self, verbs: &[&str], resource: &str) -> bool {
        let has = |list: &Json, wanted: &str| items(list).iter().any(|it| it == wanted || it == "*");
        let allows = |rule: &Json| has(&rule["resources"], resource) && verbs.iter().any(|it| has(&rule["verbs"], it));
        let is_broad = |role: &Json| ["cluster-admin", "admin", "edit"].contains(&text(&role["name"]));
        self.runs_pods_first && self.all().any(|it| items(&it["rules"]).iter().any(allows) || is_broad(&it["roleRef"]))
    }

    fn all(&self) -> impl Iterator<Item = &Json> {
        self.changing.iter().chain(&self.unchanged).copied()
    }
}

/// Whether the name stands in the text as a whole word.
fn names(text: &str, name: &str) -> bool {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || "-.:".contains(character);
    text.split(|character| !is_in_name(character)).any(|word| word.trim_end_matches(['.', ':']) == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn may_mend(kind: &str, cause: Cause, said: &str, changing: &[Json], runs_pods_first: bool) -> bool {
        let id = ObjectId::of(&object(kind, json!({})));
        let prerequisites =
            Prerequisites { changing: changing.iter().collect(), runs_pods_first, ..Default::default() };
        prerequisites.may_mend(&id, &Failure { cause, message: String::new(), answer: said.to_owned() })
    }

    #[test]
    fn a_pod_may_wait_for_its_service_account_but_not_for_a_namesake() {
        let account = |name| [object("ServiceAccount", json!({"metadata": {"name": name}}))];
        let lacks_account = r#"pods "web" is forbidden: serviceaccount "runner" not found"#;
        assert!(may_mend("Pod", Cause::Denied, lacks_account, &account("runner"), false));
        assert!(!may_mend("Pod", Cause::Denied, lacks_account, &account("web"), false));
        assert!(!may_mend("Pod", Cause::Denied, lacks_account, &account("run"), false));
    }

    #[test]
    fn an_instance_may_wait_for_its_own_crd() {
        let crd = |kind| {
            [object("CustomResourceDefinition", json!({"spec": {"group": "example.com", "names": {"kind": kind}}}))]
        };
        assert!(may_mend("Widget", Cause::Invalid, "spec.size: Unsupported value", &crd("Widget"), false));
        assert!(!may_mend("Widget", Cause::Invalid, "spec.size: Unsupported value", &crd("Gadget"), false));
    }

    #[test]
    fn an_immutable_field_is_excused_only_by_a_hook_that_may_delete_the_object() {
        let role = |verb| [object("Role", json!({"rules": [{"resources": ["statefulsets"], "verbs": [verb]}]}))];
        assert!(may_mend("StatefulSet", Cause::Immutable, "", &role("delete"), true));
        assert!(!may_mend("StatefulSet", Cause::Immutable, "", &role("delete"), false));
        assert!(!may_mend("StatefulSet", Cause::Immutable, "", &role("get"), true));
        assert!(!may_mend("Job", Cause::Immutable, "", &role("delete"), true));
    }
}
