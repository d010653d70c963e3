//! Scalars that change together.
//!
//! When Kustomize adds a label or an annotation to several places of an object, it puts one node in all of them. So an
//! overlay that changes the label in `metadata` also changes the selector, which keeps a workload valid.

use foldhash::HashMap;

use super::{Node, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    group: u32,
    is_written: bool,
}

impl Link {
    /// `group` must be new in the object.
    pub fn new(group: u32) -> Self {
        Self { group, is_written: false }
    }

    pub(super) fn written(self) -> Self {
        Self { is_written: true, ..self }
    }
}

impl Node {
    /// Gives each group of linked scalars the value that was written to one of them.
    pub fn sync_links(&mut self) {
        let mut written = HashMap::default();
        self.find_written(&mut written);
        if !written.is_empty() {
            self.for_each_scalar(&mut |scalar| {
                if let Some(value) = scalar.link.and_then(|link| written.get(&link.group)) {
                    scalar.clone_from(value);
                }
            });
        }
    }

    /// A patch goes through keys in sorted order, so the last in that order wins.
    fn find_written(&mut self, written: &mut HashMap<u32, Scalar>) {
        match self {
            Self::Scalar(scalar) => {
                if let Some(Link { group, is_written: true }) = scalar.link {
                    written.insert(group, Scalar { link: Some(Link::new(group)), ..scalar.clone() });
                }
            }
            Self::List(list) => list.items.iter_mut().for_each(|item| item.find_written(written)),
            Self::Map(map) => {
                map.entries.sort_by(|left, right| left.key.cmp(&right.key));
                map.entries.iter_mut().for_each(|entry| entry.value.find_written(written));
            }
        }
    }

    pub fn unlinked(mut self) -> Self {
        self.for_each_scalar(&mut |scalar| scalar.link = None);
        self
    }

    fn for_each_scalar(&mut self, visit: &mut impl FnMut(&mut Scalar)) {
        match self {
            Self::Scalar(scalar) => visit(scalar),
            _ => self.children_mut().for_each(|child| child.for_each_scalar(visit)),
        }
    }
}
