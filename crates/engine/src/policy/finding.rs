//! What an operator has found out about a policy, and when it may say so in a status that all operators share.

use serde_json::Value as Json;

use crate::Condition;

/// The field of a condition that names the operator which wrote it.
const REPORTED_BY: &str = "reportedBy";
/// The reason of a condition that any operator may replace.
pub(super) const PENDING: &str = "Pending";

/// The content of one condition.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Finding {
    /// `violations` is null but for the condition that counts pods.
    Known { holds: bool, reason: &'static str, message: String, violations: Json },
    /// This operator cannot tell, though another may.
    Unknown { reason: &'static str, message: String },
    /// The condition does not apply to the policy.
    Moot,
}

impl Finding {
    pub fn known(holds: bool, reason: &'static str, message: impl Into<String>) -> Self {
        Self::Known { holds, reason, message: message.into(), violations: Json::Null }
    }

    pub fn violations(&self) -> &Json {
        match self {
            Self::Known { violations, .. } => violations,
            _ => &Json::Null,
        }
    }

    pub fn condition(&self, kind: &str, generation: Option<i64>, reporter: &str) -> Option<Condition> {
        let condition = match self {
            Self::Known { holds, reason, message, .. } => Condition::new(kind, *holds, reason, message, generation),
            Self::Unknown { reason, message } => {
                let mut condition = Condition::new(kind, false, reason, message, generation);
                condition.status = "Unknown".to_owned();
                condition
            }
            Self::Moot => return None,
        };
        Some(condition.with(REPORTED_BY, reporter.into()))
    }

    /// Whether it may replace a stored condition of the policy's present generation that says something else.
    ///
    /// Operators differ in their rights and versions. So that two never take turns without end, one overrules another
    /// only with knowledge that the other lacks, or when its own finding has changed since `told`.
    pub fn overrules(&self, stored: &Condition, reporter: &str, told: Option<&Self>) -> bool {
        if stored.reason == PENDING || stored.field(REPORTED_BY).is_some_and(|name| name == reporter) {
            return true;
        }
        match self {
            Self::Unknown { .. } => matches!(told, Some(Self::Known { .. })),
            _ => stored.status == "Unknown" || told != Some(self),
        }
    }
}
