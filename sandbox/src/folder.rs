//! Reads and writes files that a sandbox could have arranged, without being led out of their folder.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, mkdirat, openat2};
use rustix::io::Errno;

use crate::sources::walk_sources;

/// Paths are relative to it, and the kernel refuses any that leads out, by `..` or by a link.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn open(&self, path: &Path) -> io::Result<File> {
        regular(self.resolve(path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty())?)
    }

    pub fn read(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is over {} MB", most >> 20)));
        }
        Ok(bytes)
    }

    /// Makes the folders above it too. A file that exists keeps its mode.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut above = PathBuf::from(".");
        for name in path.parent().into_iter().flatten() {
            match mkdirat(self.resolve(&above, OFlags::PATH, Mode::empty())?, name, Mode::from(0o755)) {
                Ok(()) | Err(Errno::EXIST) => above.push(name),
                Err(error) => return Err(error.into()),
            }
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NONBLOCK;
        regular(self.resolve(path, flags, Mode::from(0o644))?)?.write_all(bytes)
    }

    /// The files at or beneath a path, in order, but for those of git and of build tools.
    pub fn list(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let start = File::from(self.resolve(path, OFlags::PATH, Mode::empty())?);
        if !start.metadata()?.is_dir() {
            return Ok(vec![path.into()]);
        }
        let (root, mut files) = (PathBuf::from(format!("/proc/self/fd/{}", start.as_raw_fd())), Vec::new());
        walk_sources(&root, &mut |found, metadata| {
            files.extend(metadata.is_file().then(|| path.join(found).components().collect()));
            Ok(metadata.is_dir() && !found.ends_with(".git"))
        })?;
        files.sort();
        Ok(files)
    }

    fn resolve(&self, path: &Path, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        let confined = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        let path = Path::new(".").join(path);
        openat2(File::open(&self.0)?, path, flags | OFlags::CLOEXEC, mode, confined).map_err(|error| {
            match error {
                Errno::XDEV => io::Error::other("it leads out of the workspace"),
                other => other.into(),
            }
        })
    }
}

fn regular(file: OwnedFd) -> io::Result<File> {
    let file = File::from(file);
    match file.metadata()? {
        it if it.is_file() => Ok(file),
        it if it.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Shows `visit` all that is beneath `root`, by its path from there, and enters the folders for which it says
/// so. It follows no link, and goes on past what it cannot read before it fails with that.
pub(crate) fn walk(
    root: &Path,
    visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<bool>,
) -> io::Result<()> {
    let (mut folders, mut outcome) = (vec![PathBuf::new()], Ok(()));
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(root.join(&folder)).map_err(|error| outcome = Err(error));
        for entry in entries.into_iter().flatten() {
            let entered = entry.and_then(|entry| {
                let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
                Ok((visit(&path, &metadata)? && metadata.is_dir()).then_some(path))
            });
            folders.extend(entered.map_err(|error| outcome = Err(error)).into_iter().flatten());
        }
    }
    outcome
}

/// Lets the owner into everything, which a command may have prevented. Nothing may be running there.
pub(crate) fn reclaim(root: &Path) -> io::Result<()> {
    let open_up = |path: &Path, metadata: &Metadata| {
        let (mode, needed) = (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
        if mode & needed != needed && !metadata.is_symlink() {
            fs::set_permissions(path, Permissions::from_mode(mode | needed))?;
        }
        Ok(true)
    };
    open_up(root, &root.symlink_metadata()?)?;
    walk(root, &mut |path, metadata| open_up(&root.join(path), metadata))
}

/// Deletes a folder that sandboxes have written to, if it is there.
pub fn remove(folder: &Path) -> io::Result<()> {
    // What cannot be opened up may still be removable.
    let _ = reclaim(folder);
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
