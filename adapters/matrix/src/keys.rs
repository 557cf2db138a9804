//! The device's folder, into a backup and out of one.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, OpenFlags};
use steward_api::{Fault, Keys};

use crate::config::{Login, Settings};
use crate::login::{self, DEVICE_PREFIX, LOGIN_FILE};
use crate::recovery::RECOVERY_FILE;

/// The SDK's other stores are caches.
const STORES: [&str; 2] = ["matrix-sdk-crypto.sqlite3", "matrix-sdk-state.sqlite3"];

type Files = BTreeMap<String, Vec<u8>>;
type Attempt<T> = Result<T, Box<dyn Error>>;

pub struct Folder(pub Arc<Settings>);

impl Keys for Folder {
    fn export(&self) -> Result<Files, Fault> {
        read(&self.0.folder).map_err(|why| self.unusable(&*why))
    }

    fn import(&self, mut files: Files, is_latest: bool) -> Result<String, Fault> {
        let Settings { folder, login, recovery_key, .. } = &*self.0;
        let _lock = login::lock(folder)?;
        if !devices(folder).map_err(|why| self.unusable(&*why))?.is_empty() {
            return Ok(format!("The Matrix device in {} is kept.", folder.display()));
        }
        // A device that has gone on since would use its one-time keys and its ratchets twice.
        let can_recover =
            recovery_key.is_some() || files.get(RECOVERY_FILE).is_some_and(|key| !key.is_empty());
        let note = match login {
            _ if is_latest => "The Matrix device is restored.",
            Login::Password(_) if can_recover => {
                files.retain(|path, _| path == RECOVERY_FILE);
                "Steward will be a new Matrix device, which gets the old one's keys through the recovery key."
            }
            _ => {
                "The Matrix device is restored as it was at the backup. If it has run since, it may fail to decrypt or \
                 be decrypted: then set `password` and `recovery_key`, and remove its folder."
            }
        };
        write(folder, &files).map(|()| note.into()).map_err(|why| self.unusable(&*why))
    }
}

impl Folder {
    fn unusable(&self, why: &dyn Error) -> Fault {
        Fault::Refused(format!("cannot use {}: {why}", self.0.folder.display()))
    }
}

fn devices(folder: &Path) -> Attempt<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<Result<Vec<_>, _>>()?,
    };
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with(DEVICE_PREFIX)).collect())
}

fn read(folder: &Path) -> Attempt<Files> {
    let mut files = Files::new();
    for name in [LOGIN_FILE, RECOVERY_FILE] {
        files.extend(login::read_private(&folder.join(name))?.map(|text| (name.into(), text.into_bytes())));
    }
    for device in devices(folder)? {
        for path in
            STORES.map(|store| format!("{device}/{store}")).into_iter().filter(|it| folder.join(it).exists())
        {
            // A node may be writing it, so SQLite makes the copy.
            let scratch = tempfile::tempdir()?;
            let copy = scratch.path().join("copy");
            let store = Connection::open_with_flags(folder.join(&path), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            store.execute("vacuum into ?1", [copy.to_string_lossy()])?;
            files.insert(path, fs::read(copy)?);
        }
    }
    Ok(files)
}

/// A device appears whole or not at all, and last.
fn write(folder: &Path, files: &Files) -> Attempt<()> {
    let draft = tempfile::tempdir_in(folder)?;
    for (path, bytes) in files {
        let path = draft.path().join(path);
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(draft.path()))?;
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(bytes)?;
        file.sync_all()?;
    }
    let plain = [LOGIN_FILE, RECOVERY_FILE].into_iter().filter(|name| files.contains_key(*name));
    for name in plain.map(String::from).chain(devices(draft.path())?) {
        fs::rename(draft.path().join(&name), folder.join(name))?;
    }
    Ok(())
}
