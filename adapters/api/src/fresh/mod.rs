//! Finds an author's own new words in what they sent.

/// The fresh text of a comment or chat message.
pub fn of_markdown(body: &str) -> String {
    body.to_owned()
}
