//! Policies given with `--policy`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use opwright_manifest::{Policy, Step};
use opwright_yaml::{Diagnostic, Node, Span};

use super::PolicyError;

/// Every document of every file must be a sound policy.
pub fn read_policies(files: &[PathBuf]) -> Result<Vec<Arc<Policy>>, PolicyError> {
    let mut policies = Vec::new();
    for file in files {
        let bytes = std::fs::read(file).map_err(|source| PolicyError::Read { file: file.clone(), source })?;
        policies.extend(parse(file, &bytes)?.into_iter().map(Arc::new));
    }
    Ok(policies)
}

fn parse(file: &Path, bytes: &[u8]) -> Result<Vec<Policy>, Diagnostic> {
    let file = file.display().to_string();
    let text = opwright_yaml::decode(bytes).map_err(|bad| bad.diagnostic(&file, &String::from_utf8_lossy(bytes)))?;
    let documents = opwright_yaml::parse(&text).map_err(|bad| bad.diagnostic(&file, &text))?;
    let mut policies = Vec::new();
    for document in documents.iter().filter(|document| !document.is_null()) {
        // `kubectl get -o yaml` prints a list.
        for node in document.get("items").and_then(Node::as_list).unwrap_or(std::slice::from_ref(document)) {
            let policy = Policy::from_json(&node.to_json());
            policies
                .push(policy.map_err(|bad| {
                    Diagnostic::error(&file, &text, span_of(node, bad.path.steps()), bad.to_string())
                })?);
        }
    }
    if policies.is_empty() {
        return Err(Diagnostic::error(file, &text, Span::default(), "the file holds no WorkloadPolicy"));
    }
    Ok(policies)
}

/// As far along the path as the document goes.
fn span_of(mut node: &Node, steps: &[Step]) -> Span {
    let mut span = node.span;
    for step in steps {
        let inner = match step {
            Step::Key(key) => {
                node.as_map().and_then(|map| map.iter().find(|e| e.key == *key)).map(|e| (&e.value, e.key_span))
            }
            Step::Index(index) => node.as_list().and_then(|list| list.get(*index)).map(|item| (item, item.span)),
        };
        let Some(inner) = inner else { break };
        (node, span) = inner;
    }
    span
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: &str =
        "apiVersion: opwright.dev/v1alpha1\nkind: WorkloadPolicy\nmetadata: {name: p}\nspec:\n  namespaces: [a]\n";

    fn read(text: &str) -> Result<usize, String> {
        parse(Path::new("p.yaml"), text.as_bytes()).map(|policies| policies.len()).map_err(|error| error.summary())
    }

    #[test]
    fn a_file_may_hold_several_policies_but_not_none() {
        assert_eq!(read(&format!("---\n{POLICY}---\n{POLICY}---\n")), Ok(2));
        assert_eq!(read("# lost\n"), Err("p.yaml:1: the file holds no WorkloadPolicy".into()));
    }

    #[test]
    fn a_mistake_is_named_by_line_and_path() {
        let error = read(&format!("{POLICY}  set:\n    resources:\n      limits: {{cpu: lots}}\n")).unwrap_err();
        assert!(
            error.starts_with("p.yaml:8: WorkloadPolicy p, spec.set.resources.limits.cpu: expected a quantity"),
            "{error}"
        );
    }
}
