use opwright_template::{Field, Lookup, Method, Param, Struct, StructType, Tape, Value};
use serde_json::{Value as Json, json};

use crate::{render, render_files};

struct OneSecret;

impl Lookup for OneSecret {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Json>, String> {
        match (api_version, kind, namespace, name) {
            ("v1", "Secret", "here", "it") => Ok(Some(json!({"metadata": {"generation": 3}}))),
            (_, _, "forbidden", _) => Err("not allowed".into()),
            _ => Ok(None),
        }
    }
}

#[test]
fn a_lookup_gives_the_object_or_an_empty_map_and_a_failed_one_fails_the_render() {
    let look = |source| render_files(&[("a", source)], &Value::Nil, &mut OneSecret, &mut Tape::default());
    assert_eq!(look(r#"{{ (lookup "v1" "Secret" "here" "it").metadata.generation | typeOf }}"#).unwrap(), "int64");
    assert_eq!(look(r#"{{ lookup "v1" "Secret" "here" "other" }}"#).unwrap(), "map[]");
    assert_eq!(
        look(r#"{{ lookup "v1" "Secret" "forbidden" "it" }}"#).unwrap_err().to_string(),
        "a:1: error calling lookup: not allowed"
    );
}

static INNER: StructType = StructType {
    methods: &[Method { name: "Twice", params: &[Param::Text], call: |_, _, args| Ok(args.text(0).repeat(2).into()) }],
    ..StructType::plain(
        "host.Inner",
        &[Field::new("Name").json("name"), Field::new("Note").omit_empty(), Field::new("hidden")],
    )
};
static OUTER: StructType = StructType::plain("host.Outer", &[Field::new("Inner").embedded(), Field::new("IsRoot")]);

#[test]
fn a_hosts_struct_behaves_as_in_go() {
    let inner = Struct::new(&INNER, vec!["n".into(), "".into(), Value::int(1)]);
    let data = Struct::new(&OUTER, vec![inner.into(), true.into()]).pointer().into();
    let rendered =
        render(r#"{{ .Name }} {{ "a" | .Twice }} {{ typeOf . }} {{ printf "%+v" . }} {{ toJson . }}"#, &data);
    assert_eq!(
        rendered.unwrap(),
        r#"n aa *host.Outer &{Inner:{Name:n Note: hidden:1} IsRoot:true} {"name":"n","IsRoot":true}"#
    );
    assert!(render("{{ .hidden }}", &data).is_err());
}
