//! The invisible end of each message that Steward posts. History does not return nonces, so the tag is how
//! a message is found again, and how a reply is traced to its card.

/// Unicode's invisible operators, for two bits each.
const DIGITS: [char; 4] = ['\u{2061}', '\u{2062}', '\u{2063}', '\u{2064}'];
const MARK_LENGTH: usize = 8;

/// Names one part of one post, among those of the same few minutes in the same channel.
pub fn mark(marker: &str, part: usize) -> String {
    format!("{marker:_<6.6}{part:02}")
}

pub struct Tag {
    pub mark: String,
    pub card: Option<String>,
}

impl Tag {
    /// The space keeps it out of a link that ends the text.
    pub fn written(&self) -> String {
        let bytes = self.mark.bytes().chain(self.card.iter().flat_map(|card| card.bytes()));
        let digits =
            bytes.flat_map(|byte| [6, 4, 2, 0].map(|shift| DIGITS[usize::from((byte >> shift) & 3)]));
        std::iter::once(' ').chain(digits).collect()
    }

    /// Anyone can copy a tag, so it means something only in the bot's own messages.
    pub fn of(content: &str) -> Option<Self> {
        let tail = &content[content.trim_end_matches(DIGITS).len()..];
        let digits: Vec<u8> = tail.chars().map(|digit| (digit as u32 - DIGITS[0] as u32) as u8).collect();
        let bytes = digits.chunks(4).map(|digits| digits.iter().fold(0, |byte, digit| (byte << 2) | digit));
        let text = String::from_utf8(bytes.collect()).ok()?;
        let (mark, card) = text.split_at_checked(MARK_LENGTH)?;
        Some(Self { mark: mark.into(), card: (!card.is_empty()).then(|| card.into()) })
    }
}

/// The text with nothing in it that could pass for a tag.
pub fn untagged(text: &str) -> String {
    text.replace(DIGITS, "").trim_end().into()
}
