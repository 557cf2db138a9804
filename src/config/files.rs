//! The folder of definitions, as it is on this machine's disk.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::domain::definition::tidy;
use crate::domain::mistake::Mistake;
use crate::domain::team::{ADMIN, ALL, OPERATOR, SYSTEM};

const LARGEST: u64 = 256 * 1024;

#[derive(Clone, Default, PartialEq)]
pub struct Files {
    /// The tidied source of each file that could be read, by its actor's name.
    pub sources: BTreeMap<String, String>,
    /// Every file, readable or not.
    pub paths: BTreeMap<String, PathBuf>,
    pub mistakes: Vec<Mistake>,
}

impl Files {
    /// Reads every `*.md` but a README and editors' hidden files.
    pub fn read(folder: &Path) -> Result<Self> {
        let listing =
            std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = listing
            .with_context(|| format!("cannot read the folder of definitions, {}", folder.display()))?;
        paths.sort();

        let mut files = Self::default();
        for path in paths {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let Some(name) = file_name.strip_suffix(".md") else { continue };
            if name != "readme" && !name.starts_with(['.', '#', '~']) {
                match files.add(name, &path) {
                    Ok(source) => drop(files.sources.insert(name.into(), source)),
                    Err(why) => files.mistakes.push(Mistake::new(path.display(), 1, why)),
                }
            }
        }
        Ok(files)
    }

    fn add(&mut self, name: &str, path: &Path) -> Result<String, String> {
        if let Some(other) = self.paths.insert(name.into(), path.into()) {
            return Err(format!("{} defines `{name}` too; remove one", other.display()));
        }
        check_name(name).map_err(|why| why + "; rename the file")?;
        if [ADMIN, OPERATOR, SYSTEM, ALL, "me"].contains(&name) {
            return Err(format!("`{name}` is built in; rename the file"));
        }
        let mut source = String::new();
        match std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut source)) {
            Ok(size) if size as u64 > LARGEST => {
                Err(format!("a definition may be up to {} KiB", LARGEST / 1024))
            }
            Ok(_) if !source.contains('\0') => Ok(tidy(&source)),
            Err(error) if error.kind() != ErrorKind::InvalidData => Err(format!("cannot read it: {error}")),
            _ => Err("this is not UTF-8 text; save it as UTF-8".into()),
        }
    }

    /// Names a set of sources, whichever machine holds them.
    pub fn digest(sources: &BTreeMap<String, String>) -> String {
        let parts = sources.iter().flat_map(|(name, source)| [name, "\0", source, "\0"]);
        hex::encode(parts.fold(Sha256::new(), Digest::chain_update).finalize())
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    match plain && name.starts_with(char::is_alphanumeric) && name.len() <= 64 {
        true => Ok(()),
        false => Err(format!("`{name}` cannot be a name: use up to 64 letters, digits, `-`, `_` and `.`")),
    }
}
