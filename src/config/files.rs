//! The folder of definitions, as it is on this machine's disk.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::domain::definition::tidy;
use crate::domain::mistake::Mistake;
use crate::domain::team::{ADMIN, ALL, OPERATOR, SYSTEM};
use crate::domain::{routine, skill};

const LARGEST: u64 = 256 * 1024;
const MOST_OF_A_SKILL: usize = 200;

#[derive(Clone, Default, PartialEq)]
pub struct Files {
    /// The tidied source of each file that could be read, by its actor's name or its path among the skills and routines.
    pub sources: BTreeMap<String, String>,
    /// Every file, readable or not.
    pub paths: BTreeMap<String, PathBuf>,
    pub mistakes: Vec<Mistake>,
    /// Scripts among the routines that are not read, for how their names end.
    pub strays: Vec<PathBuf>,
}

impl Files {
    /// Reads every `*.md` but a README and editors' hidden files.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut files = Self::default();
        for path in listing(folder)? {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let Some(name) = file_name.strip_suffix(".md") else { continue };
            if name != "readme" && !name.starts_with(['#', '~']) {
                match files.add(name, &path) {
                    Ok(source) => drop(files.sources.insert(name.into(), source)),
                    Err(why) => files.mistakes.push(Mistake::new(path.display(), 1, why)),
                }
            }
        }
        if folder.join(skill::FOLDER).is_dir() {
            files.add_skills(&folder.join(skill::FOLDER))?;
        }
        if folder.join(routine::FOLDER).is_dir() {
            listing(&folder.join(routine::FOLDER))?.iter().for_each(|path| files.add_routine(path));
        }
        Ok(files)
    }

    fn add_routine(&mut self, path: &Path) {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(name) = file_name.strip_suffix(".js").filter(|name| !name.starts_with(['#', '~'])) else {
            let is_script = [".mjs", ".cjs", ".ts", ".js.txt"].iter().any(|it| file_name.ends_with(it));
            self.strays.extend(is_script.then(|| path.into()));
            return;
        };
        let key = format!("{}{name}", routine::FOLDER);
        let source = match self.paths.insert(key.clone(), path.into()) {
            Some(other) => Err(format!("{} defines `{name}` too; remove one", other.display())),
            None => routine::check_name(name)
                .map_err(|why| why + "; rename the file")
                .and_then(|()| text_of(path)),
        };
        match source {
            Ok(source) => drop(self.sources.insert(key, source)),
            Err(why) => self.mistakes.push(Mistake::new(path.display(), 1, why)),
        }
    }

    /// Each folder with a `SKILL.md` is a skill. Of its other files, those that are text come with it.
    fn add_skills(&mut self, skills: &Path) -> Result<()> {
        for folder in listing(skills)?.into_iter().filter(|path| path.is_dir()) {
            let is_main =
                |path: &Path| path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(skill::MAIN));
            let mut paths = listing(&folder)?;
            if !paths.iter().any(|path| is_main(path)) {
                continue;
            }
            let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let mut complain = |path: &Path, why| self.mistakes.push(Mistake::new(path.display(), 1, why));
            check_name(&name).unwrap_or_else(|why| complain(&folder, why + "; rename the folder"));
            for count in 0.. {
                let Some(path) = paths.pop() else { break };
                if count == MOST_OF_A_SKILL {
                    complain(&folder, format!("a skill may have up to {MOST_OF_A_SKILL} files"));
                    break;
                }
                if path.is_dir() {
                    paths.extend(listing(&path)?);
                    continue;
                }
                let inner = path.strip_prefix(&folder)?.to_string_lossy();
                let is_main = inner.eq_ignore_ascii_case(skill::MAIN);
                let key = format!("{}{name}/{}", skill::FOLDER, if is_main { skill::MAIN } else { &inner });
                match text_of(&path) {
                    Ok(source) => drop(self.sources.insert(key.clone(), source)),
                    Err(why) if is_main => complain(&path, why),
                    Err(_) => {}
                }
                self.paths.insert(key, path);
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, path: &Path) -> Result<String, String> {
        if let Some(other) = self.paths.insert(name.into(), path.into()) {
            return Err(format!("{} defines `{name}` too; remove one", other.display()));
        }
        check_name(name).map_err(|why| why + "; rename the file")?;
        if [ADMIN, OPERATOR, SYSTEM, ALL, "me"].contains(&name) {
            return Err(format!("`{name}` is built in; rename the file"));
        }
        text_of(path)
    }

    /// Names a set of sources, whichever machine holds them.
    pub fn digest(sources: &BTreeMap<String, String>) -> String {
        let parts = sources.iter().flat_map(|(name, source)| [name, "\0", source, "\0"]);
        hex::encode(parts.fold(Sha256::new(), Digest::chain_update).finalize())
    }
}

/// In order, without what is hidden.
fn listing(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read the folder of definitions, {}", folder.display()))?;
    paths.retain(|path| !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn text_of(path: &Path) -> Result<String, String> {
    let mut source = String::new();
    match std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut source)) {
        Ok(size) if size as u64 > LARGEST => Err(format!("a definition may be up to {} KiB", LARGEST / 1024)),
        Ok(_) if !source.contains('\0') => Ok(tidy(&source)),
        Err(error) if error.kind() != ErrorKind::InvalidData => Err(format!("cannot read it: {error}")),
        _ => Err("this is not UTF-8 text; save it as UTF-8".into()),
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    match plain && name.starts_with(char::is_alphanumeric) && name.len() <= 64 {
        true => Ok(()),
        false => Err(format!("`{name}` cannot be a name: use up to 64 letters, digits, `-`, `_` and `.`")),
    }
}
