//! Go's `path`: lexical work on names parted by slashes.

fn last_slash(path: &[u8]) -> Option<usize> {
    memchr::memrchr(b'/', path)
}

pub(crate) fn base(path: &[u8]) -> &[u8] {
    match path.rsplit(|byte| *byte == b'/').find(|name| !name.is_empty()) {
        Some(name) => name,
        None if path.is_empty() => b".",
        None => b"/",
    }
}

pub(crate) fn dir(path: &[u8]) -> Vec<u8> {
    clean(&path[..last_slash(path).map_or(0, |at| at + 1)])
}

pub(crate) fn ext(path: &[u8]) -> &[u8] {
    let name = &path[last_slash(path).map_or(0, |at| at + 1)..];
    memchr::memrchr(b'.', name).map_or(&[], |at| &name[at..])
}

pub(crate) fn clean(path: &[u8]) -> Vec<u8> {
    let root = usize::from(path.starts_with(b"/"));
    let mut cleaned = path[..root].to_vec();
    let mut removable_names = 0;
    for name in path.split(|byte| *byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." if removable_names > 0 => {
                cleaned.truncate(last_slash(&cleaned).unwrap_or(0).max(root));
                removable_names -= 1;
            }
            b".." if root == 1 => {}
            _ => {
                if cleaned.len() > root {
                    cleaned.push(b'/');
                }
                cleaned.extend_from_slice(name);
                removable_names += usize::from(name != b"..");
            }
        }
    }
    if cleaned.is_empty() { b".".to_vec() } else { cleaned }
}
