//! From a commit's objects to its files.

use opwright_chart::limits::MAX_PATH_BYTES;

use super::damaged;
use super::pack::{Id, Objects, parse_id};
use crate::digest::hex;
use crate::limits::Limited;
use crate::{Error, Fault, Tree};

/// Where a submodule belongs, and its commit.
pub(super) struct Link {
    pub path: String,
    pub commit: String,
}

/// `root` is empty or ends in a slash.
pub(super) fn add_commit(objects: &Objects, id: &str, root: &str, tree: &mut Tree) -> Result<Vec<Link>, Error> {
    let commit = objects.commit(id)?.record("a commit")?;
    let top =
        commit.strip_prefix(b"tree ").and_then(|rest| parse_id(rest.get(..40)?)).ok_or_else(|| damaged("commit"))?;
    let object = |id: &Id, kind| {
        let lacking =
            || Fault::Content.because(format_args!("the server left out the object {}, or damaged it", hex(id)));
        objects.get(id, kind).ok_or_else(lacking)
    };
    let (mut folders, mut links) = (vec![(root.to_owned(), top)], Vec::new());
    while let Some((folder, id)) = folders.pop() {
        let listing = object(&id, "tree")?.record("a folder's listing")?;
        let mut rest = &listing[..];
        while !rest.is_empty() {
            let (mode, name, id) = next_entry(&mut rest).ok_or_else(|| damaged("folder"))?;
            let path = format!("{folder}{name}");
            let file = if mode >> 12 == 0o10 { Some(object(&id, "blob")?) } else { None };
            tree.meet(&path, file.map_or(0, |content| content.length))?;
            if matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
                return Err(Fault::Content.because(format_args!("the entry {path:?} lies outside its folder")));
            }
            match (file, mode >> 12) {
                (Some(content), _) => tree.insert(path, content.clone(), mode & 0o100 != 0),
                (None, 0o04) => folders.push((path + "/", id)),
                (None, 0o12) => {
                    let target = Limited::new(object(&id, "blob")?.clone(), "a link", MAX_PATH_BYTES as u64).whole()?;
                    tree.links.add(path, &String::from_utf8_lossy(&target))?;
                }
                (None, 0o16) => links.push(Link { path, commit: hex(&id) }),
                _ => {}
            }
        }
    }
    Ok(links)
}

/// When a commit was made, in seconds since 1970; none if it does not say.
pub(super) fn commit_time(objects: &Objects, id: &str) -> Result<Option<i64>, Error> {
    let commit = objects.commit(id)?.record("a commit")?;
    let commit = String::from_utf8_lossy(&commit);
    let committer = commit.lines().take_while(|line| !line.is_empty()).find(|line| line.starts_with("committer "));
    Ok(committer.and_then(|line| line.rsplit(' ').nth(1)?.parse().ok()))
}

/// An octal mode, a space, a name, a zero byte and an object's name.
fn next_entry(rest: &mut &[u8]) -> Option<(u32, String, Id)> {
    let (head, tail) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
    let (id, tail) = tail[1..].split_first_chunk()?;
    *rest = tail;
    let head = String::from_utf8_lossy(head);
    let (mode, name) = head.split_once(' ')?;
    Some((u32::from_str_radix(mode, 8).ok()?, name.to_owned(), *id))
}
