//! Tells the files that somebody wrote from those that a tool can make again.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Folder;
use crate::folder::walk;

const MARKS_OF_NODE: [&str; 3] = [".package-lock.json", ".modules.yaml", ".yarn-integrity"];
const PARTS_OF_VENV: [&str; 4] = ["bin", "include", "lib", "lib64"];
const LARGEST_INDEX: u64 = 64 << 20;

/// Walks all but the folders that tools make, and gives those. What git tracks in them is still shown.
pub(crate) fn walk_sources(
    root: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<bool>,
) -> io::Result<BTreeSet<PathBuf>> {
    let (mut tracked, mut rebuilt) = (Tracked::default(), BTreeSet::new());
    tracked.learn(root, Path::new(""));
    walk(root, &mut |path, metadata| {
        let mut is_generated = path.ancestors().any(|above| rebuilt.contains(above));
        if metadata.is_dir() {
            tracked.learn(root, path);
            if !is_generated && !tracked.is_unknown(path) && is_rebuilt(&root.join(path)) {
                is_generated = rebuilt.insert(path.to_owned());
            }
        }
        if is_generated && !tracked.needs(path) { Ok(false) } else { visit(path, metadata) }
    })?;
    Ok(rebuilt)
}

fn is_rebuilt(folder: &Path) -> bool {
    let holds = |name: &str| folder.join(name).symlink_metadata().is_ok();
    // A Python environment can share its folder with a project.
    let is_shared = holds("pyvenv.cfg") || holds(".git");
    holds("CACHEDIR.TAG") && !is_shared
        || folder.ends_with("node_modules") && MARKS_OF_NODE.into_iter().any(holds)
        || PARTS_OF_VENV.iter().any(|part| folder.ends_with(part)) && holds("../pyvenv.cfg")
}

/// What the checkouts that have been met track. Their indexes are read here, since git may not run on them.
#[derive(Default)]
struct Tracked {
    files: BTreeSet<PathBuf>,
    /// Checkouts whose index cannot be read, so that any of their files may be tracked.
    unknown: BTreeSet<PathBuf>,
}

impl Tracked {
    fn learn(&mut self, root: &Path, folder: &Path) {
        if root.join(folder).join(".git").symlink_metadata().is_err() {
            return;
        }
        match Folder(root.into()).read(&folder.join(".git/index"), LARGEST_INDEX).map(|it| paths_in(&it)) {
            Ok(Some(paths)) => self.files.extend(paths.iter().map(|path| folder.join(path))),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            _ => self.unknown.extend([folder.to_owned()]),
        }
    }

    fn is_unknown(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.unknown.contains(above))
    }

    /// Whether it is a tracked file, or a folder above one.
    fn needs(&self, path: &Path) -> bool {
        self.files.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path))
    }
}

/// The paths in a git index of the usual kind: version 2 or 3, with SHA-1, and not split.
fn paths_in(index: &[u8]) -> Option<Vec<PathBuf>> {
    let (&[2 | 3], rest) = index.strip_prefix(b"DIRC\0\0\0")?.split_first_chunk::<1>()? else { return None };
    let (count, mut rest) = rest.split_first_chunk()?;
    let mut paths = Vec::new();
    for _ in 0..u32::from_be_bytes(*count) {
        // Its times, mode and id come first, then flags that end with the length of its path.
        let flags = u16::from_be_bytes(*rest.get(60..)?.first_chunk()?);
        let start = if flags & 0x4000 == 0 { 62 } else { 64 };
        let path = rest.get(start..)?.split(|byte| *byte == 0).next()?;
        if path.is_empty() || path.len() != usize::from(flags & 0xfff) {
            return None;
        }
        paths.push(OsStr::from_bytes(path).into());
        rest = rest.get((start + path.len() + 1).next_multiple_of(8)..)?;
    }
    (!rest.starts_with(b"link")).then_some(paths)
}
