//! `semver`, `semverCompare`, and the methods of a version.

use std::cmp::Ordering;

use super::{Function, Outcome, function};
use crate::Param::Text;
use crate::semver::{self, Constraints, Version};
use crate::{Args, Budget, Fault, Field, IntType, Method, Param, Str, Stringer, Struct, StructType, Value};

/// The most memory that one byte of a constraint takes.
const BYTES_PER_CONSTRAINT_BYTE: usize = 128;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["semver"], &[Text], |cx, args| {
        Ok(to_struct(parse(&mut cx.budget, args.str(0))?, args.str(0).clone()).pointer().into())
    }),
    function(&["semverCompare"], &[Text, Text], |cx, args| {
        cx.budget.check_memory(args.text(0).len() * BYTES_PER_CONSTRAINT_BYTE)?;
        cx.budget.spend(8 + 4 * args.text(0).len())?;
        let constraints = Constraints::parse(&args.str(0).to_string_lossy()).map_err(invalid)?;
        Ok(constraints.allows(&parse(&mut cx.budget, args.str(1))?).into())
    }),
];

fn invalid(error: semver::Error) -> Fault {
    Fault::invalid(error.to_string())
}

fn parse(budget: &mut Budget, text: &Str) -> Result<Version, Fault> {
    budget.spend(4 + text.len())?;
    Version::parse(&text.to_string_lossy()).map_err(invalid)
}

const ORIGINAL: usize = 5;
static OTHER: [Param; 1] = [Param::Struct(&VERSION)];

static VERSION: StructType = StructType {
    name: "semver.Version",
    fields: &[
        Field::new("major"),
        Field::new("minor"),
        Field::new("patch"),
        Field::new("pre"),
        Field::new("metadata"),
        Field::new("original"),
    ],
    methods: &[
        Method { name: "Major", params: &[], call: |_, this, _| Ok(fields(this)[0].clone()) },
        Method { name: "Minor", params: &[], call: |_, this, _| Ok(fields(this)[1].clone()) },
        Method { name: "Patch", params: &[], call: |_, this, _| Ok(fields(this)[2].clone()) },
        Method { name: "Prerelease", params: &[], call: |_, this, _| Ok(fields(this)[3].clone()) },
        Method { name: "Metadata", params: &[], call: |_, this, _| Ok(fields(this)[4].clone()) },
        Method { name: "Original", params: &[], call: |_, this, _| Ok(fields(this)[ORIGINAL].clone()) },
        Method { name: "String", params: &[], call: |budget, this, _| Ok(version(budget, this)?.to_string().into()) },
        Method {
            name: "Compare",
            params: &OTHER,
            call: |budget, this, args| Ok(Value::int(compare(budget, this, args)? as i64)),
        },
        Method {
            name: "Equal",
            params: &OTHER,
            call: |budget, this, args| Ok(compare(budget, this, args)?.is_eq().into()),
        },
        Method {
            name: "LessThan",
            params: &OTHER,
            call: |budget, this, args| Ok(compare(budget, this, args)?.is_lt().into()),
        },
        Method {
            name: "LessThanEqual",
            params: &OTHER,
            call: |budget, this, args| Ok(compare(budget, this, args)?.is_le().into()),
        },
        Method {
            name: "GreaterThan",
            params: &OTHER,
            call: |budget, this, args| Ok(compare(budget, this, args)?.is_gt().into()),
        },
        Method {
            name: "GreaterThanEqual",
            params: &OTHER,
            call: |budget, this, args| Ok(compare(budget, this, args)?.is_ge().into()),
        },
        Method {
            name: "IncMajor",
            params: &[],
            call: |budget, this, _| {
                derive(budget, this, |old| Version { major: old.major.wrapping_add(1), ..Version::default() })
            },
        },
        Method {
            name: "IncMinor",
            params: &[],
            call: |budget, this, _| {
                derive(budget, this, |old| Version {
                    major: old.major,
                    minor: old.minor.wrapping_add(1),
                    ..Version::default()
                })
            },
        },
        Method { name: "IncPatch", params: &[], call: |budget, this, _| derive(budget, this, next_patch) },
        Method {
            name: "SetPrerelease",
            params: &[Text],
            call: |budget, this, args| {
                let prerelease = label(budget, args, semver::is_prerelease)?;
                derive(budget, this, |old| Version { prerelease, ..old })
            },
        },
        Method {
            name: "SetMetadata",
            params: &[Text],
            call: |budget, this, args| {
                let metadata = label(budget, args, semver::is_metadata)?;
                derive(budget, this, |old| Version { metadata, ..old })
            },
        },
    ],
    stringer: Stringer::Value(to_text),
    json_text: Some(to_text),
};

fn to_struct(version: Version, original: Str) -> Struct {
    let [major, minor, patch] =
        [version.major, version.minor, version.patch].map(|number| Value::Int(number.cast_signed(), IntType::Uint64));
    Struct::new(
        &VERSION,
        vec![major, minor, patch, version.prerelease.into(), version.metadata.into(), original.into()],
    )
}

fn fields(this: &Value) -> &[Value] {
    this.as_struct().map_or(&[], Struct::values)
}

fn from_fields(fields: &[Value]) -> Version {
    let [major, minor, patch] = [0, 1, 2].map(|index| Args(fields).int(index).cast_unsigned());
    Version {
        major,
        minor,
        patch,
        prerelease: Args(fields).str(3).to_string(),
        metadata: Args(fields).str(4).to_string(),
    }
}

fn version(budget: &mut Budget, this: &Value) -> Result<Version, Fault> {
    budget.spend(8 + Args(fields(this)).text(ORIGINAL).len())?;
    Ok(from_fields(fields(this)))
}

fn to_text(this: &Struct) -> Str {
    from_fields(this.values()).to_string().into()
}

fn compare(budget: &mut Budget, this: &Value, args: Args) -> Result<Ordering, Fault> {
    Ok(version(budget, this)?.cmp(&version(budget, args.value(0))?))
}

/// A changed version, which keeps the original's `v`.
fn derive(budget: &mut Budget, this: &Value, change: impl FnOnce(Version) -> Version) -> Outcome {
    let changed = change(version(budget, this)?);
    let prefix = if Args(fields(this)).text(ORIGINAL).starts_with(b"v") { "v" } else { "" };
    let original = format!("{prefix}{changed}");
    Ok(to_struct(changed, original.into()).into())
}

/// After a pre-release comes its own release.
fn next_patch(old: Version) -> Version {
    let patch = old.patch.wrapping_add(old.prerelease.is_empty().into());
    Version { major: old.major, minor: old.minor, patch, ..Version::default() }
}

fn label(budget: &mut Budget, args: Args, is_valid: fn(&str) -> bool) -> Result<String, Fault> {
    budget.spend(args.text(0).len())?;
    Some(args.str(0).to_string())
        .filter(|text| text.is_empty() || is_valid(text))
        .ok_or_else(|| invalid(semver::Error::Version))
}
