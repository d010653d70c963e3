//! Anchors, aliases and tags.

use std::borrow::Cow;

use base64::Engine;

use super::scalars::Text;
use super::{Parsed, Parser};
use crate::document::{Content, Id, NodeRef};
use crate::error::Cause;
use crate::scalar::resolve;
use crate::{MAX_ALIAS_NODES, MAX_DEPTH, Scalar, Span};

const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

#[derive(Clone, Copy, Default)]
pub(super) struct Properties<'a> {
    anchor: Option<&'a str>,
    tag: Option<Tag>,
}

#[derive(Clone, Copy)]
enum Tag {
    Null,
    Bool,
    Int,
    Float,
    Binary,
    Merge,
    /// `!!str`, and every tag that means nothing to Kubernetes.
    Text,
}

impl Properties<'_> {
    pub fn is_empty(&self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

fn is_uri_byte(byte: u8) -> bool {
    is_name_byte(byte) || b";/?:@&=+$,.!~*'()[]%".contains(&byte)
}

fn has_valid_escapes(uri: &str) -> bool {
    uri.split('%').skip(1).all(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2)
}

impl<'a> Parser<'a> {
    /// Reads the anchor and the tag that stand here on this line, if any.
    #[inline]
    pub(super) fn properties(&mut self) -> Parsed<Properties<'a>> {
        let mut properties = Properties::default();
        loop {
            match self.cursor.peek(0) {
                b'&' if properties.anchor.is_none() => {
                    let name = self.anchor_name()?;
                    self.anchors.insert(name, None);
                    properties.anchor = Some(name);
                }
                b'!' if properties.tag.is_none() => properties.tag = Some(self.tag()?),
                _ => return Ok(properties),
            }
            self.cursor.may_open_block = false;
            self.cursor.skip_blanks();
        }
    }

    pub(super) fn combine(&self, first: Properties<'a>, second: Properties<'a>) -> Parsed<Properties<'a>> {
        if first.anchor.and(second.anchor).is_some() || first.tag.and(second.tag).is_some() {
            return Err(self.cursor.error(Cause::ExpectedValue));
        }
        Ok(Properties { anchor: first.anchor.or(second.anchor), tag: first.tag.or(second.tag) })
    }

    fn anchor_name(&mut self) -> Parsed<&'a str> {
        self.cursor.position += 1;
        let name = self.cursor.take_while(is_name_byte);
        let ends_well = self.cursor.is_gap(0) || b"?:,]}%@`".contains(&self.cursor.peek(0));
        if name.is_empty() || !ends_well { Err(self.cursor.error(Cause::BadAnchor)) } else { Ok(name) }
    }

    fn tag(&mut self) -> Parsed<Tag> {
        let start = self.cursor.position;
        let name = if self.cursor.peek(1) == b'<' {
            self.cursor.position += 2;
            let name = self.cursor.take_while(is_uri_byte);
            let is_closed = self.cursor.peek(0) == b'>';
            self.cursor.position += usize::from(is_closed);
            (is_closed && !name.is_empty()).then(|| name.to_owned())
        } else {
            let written = self.cursor.take_while(is_uri_byte);
            self.expand_tag(written)
        };
        let name = name.filter(|name| self.cursor.is_gap(0) && has_valid_escapes(name));
        let name = name.ok_or_else(|| self.cursor.error_at(start, Cause::BadTag))?;
        Ok(match name.strip_prefix(STANDARD_TAGS) {
            Some("null") => Tag::Null,
            Some("bool") => Tag::Bool,
            Some("int") => Tag::Int,
            Some("float") => Tag::Float,
            Some("binary") => Tag::Binary,
            Some("merge") => Tag::Merge,
            _ => Tag::Text,
        })
    }

    fn expand_tag(&self, written: &str) -> Option<String> {
        let name_end = 1 + written[1..].bytes().take_while(|&byte| is_name_byte(byte)).count();
        let (handle, suffix) = written.split_at(if written[name_end..].starts_with('!') { name_end + 1 } else { 1 });
        let defaults = [("!", "!"), ("!!", STANDARD_TAGS)];
        let (_, prefix) = self.tag_handles.iter().chain(&defaults).find(|(known, _)| *known == handle)?;
        (handle == "!" || !suffix.is_empty()).then(|| format!("{prefix}{suffix}"))
    }

    pub(super) fn define_anchor(&mut self, properties: Properties<'a>, id: Id) -> Id {
        if let Some(name) = properties.anchor {
            // An anchor of the same name inside this node came later, so it stays.
            self.anchors.entry(name).or_default().get_or_insert(id);
        }
        id
    }

    pub(super) fn alias(&mut self) -> Parsed<Id> {
        let start = self.cursor.position;
        let name = self.anchor_name()?;
        let target = self.anchors.get(name).copied().flatten();
        let target = target.ok_or_else(|| self.cursor.error_at(start, Cause::UnknownAnchor))?;
        let mut spent = self.alias_nodes;
        charge(self.node(target), self.depth, &mut spent).map_err(|cause| self.cursor.error_at(start, cause))?;
        self.alias_nodes = spent;
        Ok(self.add(Content::Alias(target), Span::new(start, self.cursor.position)))
    }

    pub(super) fn add_empty(&mut self, properties: Properties<'a>, at: usize) -> Parsed<Id> {
        self.add_scalar(properties, Text::empty(at))
    }

    #[inline]
    pub(super) fn add_scalar(&mut self, properties: Properties<'a>, text: Text<'a>) -> Parsed<Id> {
        let Text { value, span, is_plain } = text;
        let content = match properties.tag {
            None if !is_plain => Content::Scalar(Scalar::Str(value)),
            None | Some(Tag::Merge) if value == "<<" => Content::MergeKey,
            None => Content::Scalar(resolve(&value).unwrap_or(Scalar::Str(value))),
            Some(tag) => {
                Content::Scalar(tagged(tag, value).ok_or_else(|| self.cursor.error_at(span.start, Cause::TagMismatch))?)
            }
        };
        let id = self.add(content, span);
        Ok(self.define_anchor(properties, id))
    }
}

fn tagged(tag: Tag, text: Cow<'_, str>) -> Option<Scalar<'_>> {
    match (tag, resolve(&text)) {
        (Tag::Text | Tag::Merge, _) => Some(Scalar::Str(text)),
        (Tag::Binary, _) => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
            Some(Scalar::Str(Cow::Owned(String::from_utf8_lossy(&bytes).into_owned())))
        }
        (Tag::Float, Some(Scalar::Int(value))) => Some(Scalar::Float(value as f64)),
        (Tag::Null, value @ Some(Scalar::Null))
        | (Tag::Bool, value @ Some(Scalar::Bool(_)))
        | (Tag::Int, value @ Some(Scalar::Int(_) | Scalar::Uint(_)))
        | (Tag::Float, value @ Some(Scalar::Float(_))) => value,
        _ => None,
    }
}

/// Counts what an alias will cost to build, and stops at the limits, so that a bomb is refused before it is expanded.
fn charge(node: NodeRef<'_>, depth: usize, spent: &mut usize) -> Result<(), Cause> {
    *spent += match node.scalar() {
        Some(Scalar::Str(text)) => 1 + text.len() / 64,
        None if depth >= MAX_DEPTH => return Err(Cause::TooDeep),
        _ => 1,
    };
    if *spent > MAX_ALIAS_NODES {
        return Err(Cause::TooManyAliases);
    }
    node.children().try_for_each(|child| charge(child, depth + 1, spent))
}
