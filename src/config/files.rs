//! The folder of definitions, as it is on this machine's disk.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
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
            if !listing(&folder)?.iter().any(|path| is_main(path)) {
                continue;
            }
            let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let mut complain = |path: &Path, why| self.mistakes.push(Mistake::new(path.display(), 1, why));
            check_name(&name).unwrap_or_else(|why| complain(&folder, why + "; rename the folder"));
            let paths = within_skill(&folder)?;
            if paths.len() > MOST_OF_A_SKILL {
                complain(&folder, format!("a skill may have up to {MOST_OF_A_SKILL} files"));
            }
            for path in paths.into_iter().filter(|path| !path.is_dir()) {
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

/// Differs once a file that [`Files::read`] looks at was written, replaced, added or removed. Taking one opens none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    pub count: u32,
    sum: u64,
}

impl Stamp {
    /// What cannot be listed counts as absent; reading it says why.
    pub fn of(folder: &Path) -> Self {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let actors = entries.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")));
        let listed = |inner: &str| listing(&folder.join(inner)).unwrap_or_default();
        let skills = listed(skill::FOLDER).into_iter().flat_map(|it| within_skill(&it).unwrap_or(vec![it]));
        actors.chain(skills).chain(listed(routine::FOLDER)).fold(Self::default(), Self::with)
    }

    fn with(self, path: PathBuf) -> Self {
        let state = path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((path, state));
        Self { count: self.count + 1, sum: self.sum.wrapping_add(hash) }
    }
}

/// Its files and folders at any depth, up to the first that is one too many.
fn within_skill(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut waiting, mut found) = (listing(folder)?, Vec::new());
    while let Some(path) = waiting.pop().filter(|_| found.len() <= MOST_OF_A_SKILL) {
        if path.is_dir() {
            waiting.extend(listing(&path)?);
        }
        found.push(path);
    }
    Ok(found)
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_stamp_follows_all_that_is_read_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        let write = |name: &str, text: &str| {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), text).unwrap();
        };
        let mut last = Stamp::of(dir.path());
        let mut has_changed = || {
            // Files' times move in ticks.
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::mem::replace(&mut last, Stamp::of(dir.path())) != last
        };
        for name in ["Triage.MD", "routines/sum.js", "skills/pdf/SKILL.md", "skills/pdf/forms/more.txt"] {
            for text in ["one", "two"] {
                write(name, text);
                assert!(has_changed(), "{name} with {text}");
            }
        }
        for name in ["steward.log", ".Triage.MD.swp", "drafts/new.md", "store/1", "store/2"] {
            write(name, "one");
            assert!(!has_changed(), "{name}");
        }
        fs::rename(at("Triage.MD"), at("sorter.md")).unwrap();
        assert!(has_changed());
        // As a mounted ConfigMap changes: behind a link that stays.
        for target in ["store/1", "store/2"] {
            fs::remove_file(at("current")).ok();
            std::os::unix::fs::symlink(target, at("current")).unwrap();
            std::os::unix::fs::symlink("current", at("linked.md")).ok();
            assert!(has_changed(), "{target}");
        }
        fs::remove_file(at("sorter.md")).unwrap();
        assert!(has_changed());
    }
}
