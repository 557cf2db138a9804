//! An environment's files as layers: one that is whole, and then one for each change.
//!
//! A layer is gzip of a text that names the folders left out, the paths that went away and an empty one, each
//! ended by NUL, and then a tar of what came.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::Environment;
use crate::sources::walk_sources;

pub struct Layer {
    pub bytes: Vec<u8>,
    /// It needs no layer beneath it.
    pub is_whole: bool,
}

/// Each path, with a stamp that changes whenever its content does. That of the empty path names the folders
/// that are left out.
type Index = BTreeMap<PathBuf, String>;

impl Environment {
    /// Takes the snapshot `name`: what has changed since the one named `since`, if that was the last one taken
    /// here, or else everything. It leaves out what tools can build again, and refuses more than `most` bytes.
    pub fn snapshot(&self, name: &str, since: Option<&str>, most: u64) -> io::Result<Option<Layer>> {
        let (root, index_file) = (self.files().0, self.private("index"));
        let now = survey(&root, most)?;
        let before = since.and_then(|since| read_index(&index_file, since));
        if before.as_ref() == Some(&now) {
            return Ok(None);
        }
        let (is_whole, before) = (before.is_none(), before.unwrap_or_default());
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(&[now[Path::new("")].as_bytes(), b"\0"].concat())?;
        for path in differing(&before, &now).chain([Path::new("")]) {
            packed.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat())?;
        }
        let mut archive = tar::Builder::new(packed);
        archive.follow_symlinks(false);
        for path in differing(&now, &before) {
            archive.append_path_with_name(root.join(path), path)?;
        }
        let bytes = archive.into_inner()?.finish()?;
        write_index(&index_file, name, &now)?;
        Ok(Some(Layer { bytes, is_whole }))
    }

    /// Lays the next layer over a new environment, and names the folders that its snapshot left out.
    pub fn restore(&self, layer: &[u8]) -> io::Result<String> {
        let (root, mut layer) = (self.files().0, BufReader::new(GzDecoder::new(layer)));
        let left_out = layer.by_ref().split(0).next().transpose()?.unwrap_or_default();
        let gone = layer.by_ref().split(0).take_while(|path| !path.as_ref().is_ok_and(Vec::is_empty));
        // What is in a folder comes after it, and so goes before it.
        for path in gone.collect::<io::Result<Vec<_>>>()?.iter().rev() {
            let path = root.join(OsStr::from_bytes(path));
            if path.symlink_metadata()?.is_dir() { fs::remove_dir(path)? } else { fs::remove_file(path)? }
        }
        tar::Archive::new(layer).unpack(root)?;
        Ok(String::from_utf8_lossy(&left_out).into())
    }
}

fn survey(root: &Path, most: u64) -> io::Result<Index> {
    let (mut index, mut size) = (Index::new(), 0_u64);
    let left_out = walk_sources(root, &mut |path, it| {
        let stamp = match it.file_type() {
            kind if kind.is_dir() => String::new(),
            kind if kind.is_file() || kind.is_symlink() => {
                format!("{} {} {}.{}", it.ino(), it.len(), it.ctime(), it.ctime_nsec())
            }
            _ => return Ok(false),
        };
        size = size.saturating_add(it.len());
        index.insert(path.into(), stamp);
        Ok(true)
    })?;
    if size > most {
        return Err(io::Error::other(format!("its files come to more than {} MB", most >> 20)));
    }
    let left_out: Vec<_> = left_out.iter().map(|folder| folder.to_string_lossy()).collect();
    index.insert(PathBuf::new(), left_out.join(", "));
    Ok(index)
}

/// The paths in `ours` that `theirs` lacks, or has with other content.
fn differing<'a>(ours: &'a Index, theirs: &'a Index) -> impl Iterator<Item = &'a Path> {
    let changed = ours.iter().filter(|(path, stamp)| theirs.get(*path) != Some(stamp));
    changed.map(|(path, _)| path.as_path()).filter(|path| !path.as_os_str().is_empty())
}

fn write_index(file: &Path, name: &str, index: &Index) -> io::Result<()> {
    let fields = index.iter().flat_map(|(path, stamp)| [path.as_os_str().as_bytes(), stamp.as_bytes()]);
    // The name comes last, so that half an index is none.
    fs::write(file, fields.chain([name.as_bytes()]).collect::<Vec<_>>().join(&0))
}

fn read_index(file: &Path, name: &str) -> Option<Index> {
    let bytes = fs::read(file).ok()?;
    let fields: Vec<_> = bytes.split(|byte| *byte == 0).collect();
    let (entries, last) = fields.as_chunks();
    let entry = |[path, stamp]: &[&[u8]; 2]| {
        (PathBuf::from(OsStr::from_bytes(path)), String::from_utf8_lossy(stamp).into_owned())
    };
    (last == [name.as_bytes()]).then(|| entries.iter().map(entry).collect())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn layers_rebuild_the_files_whatever_became_of_each() {
        let dir = tempfile::tempdir().unwrap();
        let [here, there] =
            ["here", "there"].map(|name| Environment::create(&dir.path().join(name)).unwrap());
        let (files, root) = (here.files(), here.files().0);
        for path in ["kept", "changed", "gone", "to-folder", "to-link/inner", "target/CACHEDIR.TAG"] {
            files.write(Path::new(path), b"old").unwrap();
        }
        let first = here.snapshot("1", None, 1 << 20).unwrap().unwrap();
        assert!(here.snapshot("2", Some("1"), 1 << 20).unwrap().is_none());

        fs::remove_file(root.join("gone")).unwrap();
        fs::remove_file(root.join("to-folder")).unwrap();
        fs::remove_dir_all(root.join("to-link")).unwrap();
        symlink(dir.path(), root.join("to-link")).unwrap();
        files.write(Path::new("to-folder/inner"), b"newer").unwrap();
        files.write(Path::new("changed"), b"newer").unwrap();
        fs::set_permissions(root.join("changed"), fs::Permissions::from_mode(0o755)).unwrap();
        let second = here.snapshot("2", Some("1"), 1 << 20).unwrap().unwrap();
        assert_eq!((first.is_whole, second.is_whole), (true, false));

        there.restore(&first.bytes).unwrap();
        there.restore(&second.bytes).unwrap();
        let restored = there.files();
        assert_eq!(
            restored.list(Path::new("")).unwrap(),
            ["changed", "kept", "to-folder/inner"].map(Path::new)
        );
        assert_eq!(restored.read(Path::new("changed"), 99).unwrap(), b"newer");
        assert_eq!(restored.0.join("changed").metadata().unwrap().mode() & 0o777, 0o755);
        assert_eq!(fs::read_link(restored.0.join("to-link")).unwrap(), dir.path());
        assert!(!restored.0.join("target").exists());
        // A snapshot that was taken and never stored is no base for the next.
        assert!(here.snapshot("3", Some("1"), 1 << 20).unwrap().unwrap().is_whole);
    }
}
