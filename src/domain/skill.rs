//! Instructions in the `SKILL.md` format, which an agent loads when it needs them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::definition::front_matter;
use super::mistake::Mistake;

/// How the name of a skill's file starts within a set of definitions.
pub const FOLDER: &str = "skills/";
pub const MAIN: &str = "SKILL.md";
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Default)]
pub struct Skill {
    pub description: String,
    pub body: String,
    /// The other text files of its folder, by their paths there.
    pub files: BTreeMap<String, String>,
}

/// The format has further keys, which are other programs' to read.
#[derive(Default, Deserialize)]
struct Head {
    description: Option<String>,
}

/// The skills among a set's sources, by the names of their folders.
pub fn skills<'a>(
    sources: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> (BTreeMap<String, Skill>, Vec<Mistake>) {
    let (mut skills, mut mistakes) = (BTreeMap::<String, Skill>::new(), Vec::new());
    for (file, source) in sources {
        let Some((name, path)) = file.strip_prefix(FOLDER).and_then(|rest| rest.split_once('/')) else {
            continue;
        };
        let skill = skills.entry(name.into()).or_default();
        if path != MAIN {
            skill.files.insert(path.into(), source.clone());
            continue;
        }
        match front_matter::<Head>(file, source) {
            Ok((Head { description: Some(it) }, body))
                if (1..=LONGEST_DESCRIPTION).contains(&it.trim().chars().count()) =>
            {
                (skill.description, skill.body) = (it.split_whitespace().collect::<Vec<_>>().join(" "), body);
            }
            Ok(_) => {
                let fix = format!(
                    "a skill needs a `description` of up to {LONGEST_DESCRIPTION} characters that says when to use it"
                );
                mistakes.push(Mistake::new(file, 1, fix));
            }
            Err(mistake) => mistakes.push(mistake),
        }
    }
    (skills, mistakes)
}
