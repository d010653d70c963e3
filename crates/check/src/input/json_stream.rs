//! Reads JSON objects that follow one another, as kubectl does. That is no YAML, which wants `---` between them.

use opwright_yaml::Node;
use serde::de::IgnoredAny;

use super::templates::parse_section;

/// `None` unless the whole text is such objects.
pub(super) fn parse(source: &str) -> Option<Vec<Node>> {
    let (mut values, mut nodes) = (serde_json::Deserializer::from_str(source).into_iter::<IgnoredAny>(), Vec::new());
    let mut start = 0;
    while let Some(value) = values.next() {
        value.ok()?;
        start = source.len() - source[start..].trim_start().len();
        let node = parse_section(source, start..values.byte_offset()).ok()?.pop()?;
        node.as_map()?;
        nodes.push(node);
        start = values.byte_offset();
    }
    Some(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_object_keeps_its_place_in_the_text() {
        let source = "{\"a\": 1}\n\n{\n  \"b\": [true]\n}\n";
        let nodes = parse(source).unwrap();
        assert_eq!((nodes.len(), nodes[1].get("b").unwrap().span.line(source)), (2, 4));
        assert!(parse("{\"a\": 1} 2").is_none() && parse("{\"a\": 1} {").is_none());
    }
}
