//! Adds a channel to files that people also edit, and leaves all else in them as it is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use steward_api::Section;

use crate::cli::template;
use crate::config::Sections;
use crate::domain::definition::{Definition, Kind, tidy};
use crate::domain::team::Team;

/// The person who stands for whoever sets Steward up.
pub const OWNER: &str = "owner";
const NEW_OWNER: &str = "---\nkind: person\nroles: admin\n# accounts:\n---\n\
    This file stands for you. Copy it for each colleague, under their name and with the roles that they should have.\n";

/// `steward.toml`, known to have room for the channel.
pub struct Settings {
    file: PathBuf,
    channel: String,
}

impl Settings {
    pub fn open(file: &Path, channel: &str) -> Result<Self> {
        let settings = Self { file: file.into(), channel: channel.into() };
        settings.with("").map(|_| settings)
    }

    /// Gives what must be added by hand.
    pub fn add(&self, section: &Section) -> Result<Vec<String>> {
        let added = self.with(&section.text).and_then(|mut text| {
            let by_hand =
                section.team_places.iter().filter_map(|place| add_place(&mut text, place).err()).collect();
            Ok(std::fs::write(&self.file, text).map(|()| by_hand)?)
        });
        // An App may have been made for it, so it must not be lost.
        added.with_context(|| format!("cannot add this to {}:\n\n{}\n", self.file.display(), section.text))
    }

    /// The file as it is now, with this in the place of the channel's example, or else at its end.
    fn with(&self, section: &str) -> Result<String> {
        let (text, channel) = (Sections::read(&self.file)?.text().to_owned(), &self.channel);
        let mut paragraphs: Vec<_> = text.trim_end().split("\n\n").collect();
        let example = paragraphs.iter().position(|paragraph| template::is_example(paragraph, channel));
        let at = example.inspect(|at| _ = paragraphs.remove(*at)).unwrap_or(paragraphs.len());
        ensure!(
            !paragraphs.join("\n\n").parse::<toml::Table>()?.contains_key(channel),
            "{} configures {channel} already; edit that section, or remove it to connect anew",
            self.file.display()
        );
        paragraphs.insert(at, section.trim_end());
        Ok(paragraphs.join("\n\n") + "\n")
    }
}

fn add_place(text: &mut String, place: &str) -> Result<(), String> {
    let line = format!("{} = \"team\"", json!(place));
    let places = |text: &str| text.parse::<toml::Table>().ok()?.remove("places");
    let added = match places(text) {
        Some(places) if places.get(place).is_some() => return Ok(()),
        Some(_) => {
            format!("\n{text}").replacen("\n[places]\n", &format!("\n[places]\n{line}\n"), 1)[1..].to_owned()
        }
        None => format!("{text}\n[places]\n{line}\n"),
    };
    places(&added)
        .filter(|places| places.get(place).is_some())
        .ok_or_else(|| format!("Add {line} to [places]."))?;
    *text = added;
    Ok(())
}

/// Gives the account to the owner, who is made if there is nobody yet. Else it says what to do by hand.
pub fn add_account(agents: &Path, team: &Team, channel: &str, account: &str) -> Result<Option<String>> {
    let (file, entry) = (agents.join(format!("{OWNER}.md")), format!("{channel}: {}", json!(account)));
    let by_hand = Ok(Some(format!("Add `{entry}` to `accounts` in your own file in {}.", agents.display())));
    let text = match team.kind(OWNER) {
        _ if team.owner(channel, account).is_some() => return Ok(None),
        Some(Kind::Person) if let Ok(text) = std::fs::read_to_string(&file) => tidy(&text),
        None if team.all(Kind::Person).next().is_none() => NEW_OWNER.into(),
        _ => return by_hand,
    };
    let edited = text.lines().map(|line| match line.strip_prefix("accounts: {") {
        Some(others) => format!("accounts: {{ {entry},{others}\n"),
        None if line.starts_with("# accounts:") => format!("accounts: {{ {entry} }}\n"),
        None => format!("{line}\n"),
    });
    let edited = String::from_iter(edited);
    let has_it = |it: Definition| it.accounts().any(|(theirs, name)| theirs == channel && name == account);
    if !Definition::parse(OWNER, &edited).is_ok_and(has_it) {
        return by_hand;
    }
    std::fs::write(&file, edited).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(None)
}
