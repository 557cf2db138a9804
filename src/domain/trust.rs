//! What the operator has said of who is trusted, and of who can see a place.

use steward_api::{Audience, Author, Place, Standing};

use super::pattern::Pattern;

#[derive(Clone)]
pub struct Trust {
    /// The most specific first.
    pub places: Vec<(Pattern, Audience)>,
    /// Each as `channel:name`.
    pub accounts: Vec<String>,
}

impl Trust {
    pub fn stated_audience(&self, place: &Place) -> Option<Audience> {
        self.places
            .iter()
            .find(|(pattern, _)| pattern.covers(place.as_str()))
            .map(|(_, audience)| audience.clone())
    }

    /// Whether an author who is linked to no person is a member all the same, in a place with this audience.
    pub fn admits(&self, author: &Author, audience: &Audience) -> bool {
        match author.standing {
            Standing::Own | Standing::Member => true,
            Standing::Unproven(_) => false,
            Standing::Participant if *audience == Audience::Team => true,
            _ => self.accounts.contains(&author.account.to_string().to_lowercase()),
        }
    }
}
