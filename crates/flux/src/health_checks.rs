//! A user's own rules of health, in CEL.

use std::sync::Arc;

use opwright_engine::Expression;
use opwright_manifest::{Health, ObjectId, split_api_version};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::dependencies::Dependency;

/// `healthCheckExprs`.
#[derive(Clone, Default, Deserialize)]
pub struct HealthChecks(Arc<Vec<HealthCheck>>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HealthCheck {
    api_version: String,
    kind: String,
    in_progress: String,
    failed: String,
    current: String,
}

/// The first expression of the spec that does not parse.
pub fn check_expressions(dependencies: &[Dependency], checks: &HealthChecks) -> Result<(), String> {
    let check = |field: String, source: &str| match source {
        "" => Ok(()),
        _ => Expression::parse(source).map(drop).map_err(|cause| format!("{field}: {cause}")),
    };
    for (index, dependency) in dependencies.iter().enumerate() {
        check(format!("spec.dependsOn[{index}].readyExpr"), &dependency.ready_expr)?;
    }
    for (index, health) in checks.0.iter().enumerate() {
        for (field, source) in health.expressions() {
            check(format!("spec.healthCheckExprs[{index}].{field}"), source)?;
        }
    }
    Ok(())
}

impl HealthCheck {
    fn expressions(&self) -> [(&str, &str); 3] {
        [("inProgress", &self.in_progress), ("failed", &self.failed), ("current", &self.current)]
    }
}

impl HealthChecks {
    /// One for the kind comes before one for its whole group.
    fn health_check(&self, id: &ObjectId) -> Option<&HealthCheck> {
        let of_group = || self.0.iter().filter(|it| split_api_version(&it.api_version).0 == id.group);
        of_group().find(|check| check.kind == id.kind).or_else(|| of_group().find(|check| check.kind.is_empty()))
    }
}

impl opwright_apply::HealthCheck for HealthChecks {
    fn judges(&self, id: &ObjectId) -> bool {
        self.health_check(id).is_some()
    }

    fn health(&self, object: &Json) -> Health {
        let (Some(check), Some(fields)) = (self.health_check(&ObjectId::of(object)), object.as_object()) else {
            return Health::Progressing("does not exist".into());
        };
        let observed = &object["status"]["observedGeneration"];
        if observed.is_number() && *observed != object["metadata"]["generation"] {
            return Health::Progressing("its controller has not seen the latest change".into());
        }
        for (field, source) in check.expressions().into_iter().filter(|(_, source)| !source.is_empty()) {
            match (Expression::parse(source).and_then(|expression| expression.holds(fields)), field) {
                (Ok(false), _) => {}
                (Ok(true), "current") => return Health::Ready,
                (Ok(true), "failed") => return Health::Failed("its health check `failed` holds".into()),
                (Ok(true), _) => return Health::Progressing("its health check `inProgress` holds".into()),
                // Its status may have yet to be written.
                (Err(cause), _) => return Health::Progressing(format!("its health check `{field}`: {cause}")),
            }
        }
        Health::Progressing("its health check `current` does not hold".into())
    }
}
