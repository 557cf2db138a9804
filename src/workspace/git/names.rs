//! Names that are safe in a path, a refspec and a scope.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "owner/name")]
pub struct Repo(pub String);

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Branch(pub String);

impl Repo {
    /// The resource of one of its branches.
    pub fn branch(&self, name: &str) -> String {
        format!("{}#{name}", self.0)
    }
}

impl TryFrom<String> for Repo {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let repo = given.trim().to_lowercase();
        let is_name = |name: &str| {
            name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
                && !["", ".", ".."].contains(&name)
                && !name.ends_with(".git")
        };
        match repo.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(repo)),
            _ => Err(format!("{given:?} is not a repository: write owner/name, such as acme/api")),
        }
    }
}

impl TryFrom<String> for Branch {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let name = given.trim();
        let name = name.strip_prefix("refs/heads/").unwrap_or(name);
        let is_part = |part: &str| {
            part.starts_with(|first: char| first.is_alphanumeric() || "_@".contains(first))
                && part.chars().all(|it| it.is_alphanumeric() || "-_.+@".contains(it))
                && !(part.contains("..") || part.ends_with('.') || part.ends_with(".lock"))
        };
        match name.len() <= 200
            && name.split('/').all(is_part)
            && !["HEAD", "@"].contains(&name)
            && !name.starts_with("refs/")
        {
            true => Ok(Self(name.into())),
            false => {
                Err(format!("{given:?} is not a branch: write letters, digits and -_./, such as fix/login"))
            }
        }
    }
}
