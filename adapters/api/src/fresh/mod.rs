//! Finds an author's own new words in what they sent.
//!
//! Invariant: text is dropped only when it is recognised as someone else's or as boilerplate. What may or
//! may not be the author's stays, behind [`UNSURE`], where it can stop a decision but never make one.

mod attribution;
mod boilerplate;
mod lexicon;
mod markdown;
mod quote;
mod signature;
mod standing;
#[cfg(test)]
mod tests;

pub use lexicon::{HEDGES, Lexicon, RETRACTIONS, Words, fold, visible};
pub use signature::{is_contact_block, is_name, is_sign_off};

/// Starts a line that may not be the author's own new words.
pub const UNSURE: &str = "[?] ";
/// Stands where code or a picture was.
pub const OMITTED: &str = "`…`";
/// How much of a text is read, in bytes.
pub const MAX_TEXT: usize = 512 * 1024;

/// The fresh text of a comment or chat message.
pub fn of_markdown(body: &str) -> String {
    within_limit(body, |body| Mail::new(&markdown::mask(body)).fresh(&[]))
}

/// The fresh text of a plain-text mail. A signature is known by the `names` of its sender.
pub fn of_mail(body: &str, names: &[&str]) -> String {
    within_limit(body, |body| Mail::new(body).fresh(names))
}

fn within_limit(body: &str, read: impl Fn(&str) -> String) -> String {
    let fresh = read(&visible(&body[..body.floor_char_boundary(MAX_TEXT)]));
    if body.len() > MAX_TEXT { format!("{fresh}\n{UNSURE}(too long to read to the end)") } else { fresh }
}

/// A plain-text mail, split at its quotes.
pub struct Mail {
    /// The runs of lines between the quotes, signatures included.
    passages: Vec<Vec<String>>,
    /// What may have been typed at the end of a quote that has no marks.
    afterthoughts: Vec<String>,
    /// The line that says who wrote the oldest mail that is quoted.
    pub origin: Option<String>,
}

impl Mail {
    pub fn new(body: &str) -> Self {
        quote::split(&visible(&body[..body.floor_char_boundary(MAX_TEXT)]))
    }

    /// Everything outside the quotes, signatures and footers included.
    pub fn unquoted(&self) -> String {
        self.passages.iter().flatten().chain(&self.afterthoughts).map(|line| format!("{line}\n")).collect()
    }

    fn fresh(&self, names: &[&str]) -> String {
        let sender = signature::Sender::new(names);
        let own = |lines: &[String]| signature::strip(&boilerplate::strip(lines), &sender);
        let mut passages: Vec<String> = self.passages.iter().map(|lines| own(lines).join("\n")).collect();
        passages
            .push(own(&self.afterthoughts).iter().map(|line| unsure(line)).collect::<Vec<_>>().join("\n"));
        let passages = passages.iter().map(|passage| passage.trim()).filter(|passage| !passage.is_empty());
        passages.collect::<Vec<_>>().join("\n\n")
    }
}

/// Marks a line as [`UNSURE`], once.
pub fn unsure(line: &str) -> String {
    let line = line.trim();
    if line.is_empty() || line.starts_with(UNSURE) { line.to_owned() } else { format!("{UNSURE}{line}") }
}

/// A line drawn with dashes or the like.
fn is_rule(line: &str) -> bool {
    let line = line.trim();
    !line.is_empty() && line.chars().all(|c| "-_=*~#+—–─━═ ᐧ".contains(c))
}

macro_rules! pattern {
    ($pattern:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*PATTERN
    }};
}
use pattern;
