//! Reads an operator's account of a failure: which sort it is, and which right it lacked.

use std::sync::LazyLock;

use opwright_check::Rule;
use regex::Regex;

/// Ansible passes the server's answer on as escaped JSON.
static DENIED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"cannot (\w+) resource \\*"([^"\\]+)\\*" in API group \\*"([^"\\]*)"#).expect("the pattern is valid")
});
const ESCALATING: &str = "is attempting to grant RBAC permissions not currently held";
const ESCALATION: &str = "grant rights that it does not hold";

/// A request that the operator's roles did not allow.
#[derive(Debug, PartialEq)]
pub struct Denial {
    /// Such as `create deployments.apps`.
    pub right: String,
}

impl Denial {
    pub fn is_escalation(&self) -> bool {
        self.right == ESCALATION
    }

    pub fn is_for(&self, kind: &str) -> bool {
        self.right.split([' ', '.']).nth(1) == Some(&opwright_manifest::plural_of(kind))
    }

    pub fn in_message(message: &str) -> Option<Self> {
        if message.contains(ESCALATING) {
            return Some(Self { right: ESCALATION.to_owned() });
        }
        let (_, [verb, resource, group]) = DENIED.captures(message)?.extract();
        // A subresource is never listed. The request has named no object.
        if verb == "list" && resource.contains('/') {
            return None;
        }
        Some(Self { right: format!("{verb} {resource}.{group}").trim_end_matches('.').to_owned() })
    }
}

/// Whether the API server says in so many words that a field cannot change.
pub fn is_immutable(message: &str) -> bool {
    opwright_cluster::Error::refused(422, message).is_immutable() || message.contains("can not be less than")
}

/// Whether the API server has judged an object, and would judge it the same again.
pub fn is_invalid(message: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let of_field = ": ((Required|Invalid|Unsupported|Duplicate) value|Too (long|many)|Not found|Forbidden:)";
        let of_object =
            " is invalid|cannot be handled as a|failed to (create typed patch|convert new) object|does not serve";
        Regex::new(&format!("{of_field}|{of_object}")).expect("the pattern is valid")
    });
    SIGNS.is_match(message)
}

pub fn is_render_error(message: &str) -> bool {
    message.contains("cannot render the chart") || message.contains("the chart renders ")
}

/// Whether it takes a running container, IPv6, or a kind that only the user can bring.
pub fn is_beyond_the_sandbox(message: &str) -> bool {
    ["no-pod-network", "Failed to execute on pod", "Failed to find exact match for", "not configured on this cluster"]
        .iter()
        .any(|it| message.contains(it))
}

/// The rule for a resource that does not come to be ready, and how to mend that.
pub fn rule_for(message: &str) -> (Rule, String) {
    let (rule, help) = match Denial::in_message(message) {
        Some(denial) => {
            let file = opwright_project::EXTRA_ROLE_FILE;
            let help = format!("let the operator {}: in its own role, or in {file}", denial.right);
            return (Rule::MissingRbac, help);
        }
        None if is_beyond_the_sandbox(message) => {
            (Rule::Incomplete, "no container runs in the local control plane, and other operators' CRDs need --apply")
        }
        None if is_render_error(message) => (Rule::RenderError, "`opwright render` shows it without a cluster"),
        None if is_immutable(message) => (Rule::ImmutableField, "keep that field as it was, or rename the object"),
        None if is_invalid(message) => (Rule::InvalidObject, "mend the object, or have the CRD refuse these values"),
        None => (Rule::NotReady, "`opwright dev` leaves the cluster running, to look into"),
    };
    (rule, help.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_is_read_from_the_servers_answer_however_often_it_is_escaped() {
        let plain = r#"x is forbidden: User "u" cannot patch resource "jobs" in API group "batch" in the namespace"#;
        let core = plain.replace("jobs", "pods/exec").replace("batch", "").replace('"', r#"\\""#);
        let rights = [plain, &core, "x is invalid"].map(|message| Denial::in_message(message).map(|it| it.right));
        assert_eq!(rights, [Some("patch jobs.batch".into()), Some("patch pods/exec".into()), None]);
    }
}
