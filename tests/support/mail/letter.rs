//! A mail that somebody has received.

use mail_parser::{Address, MessageParser, MimeHeaders};

#[derive(Clone, Debug)]
pub struct Letter {
    pub from: String,
    /// The display name in From.
    pub name: String,
    pub to: Vec<String>,
    pub reply_to: Option<String>,
    pub subject: String,
    /// With `\n` line ends.
    pub text: String,
    pub html: String,
    /// Each with its name.
    pub files: Vec<(String, Vec<u8>)>,
    /// With its angle brackets.
    pub message_id: String,
    /// Unfolded, and otherwise as they were sent.
    pub headers: Vec<(String, String)>,
}

impl Letter {
    pub fn parse(raw: &[u8]) -> Self {
        let mail = MessageParser::new().parse(raw).unwrap();
        let addresses = |list: Option<&Address>| -> Vec<String> {
            list.into_iter().flat_map(Address::iter).filter_map(|it| it.address()).map(Into::into).collect()
        };
        let unfold = |value: &str| value.split_whitespace().collect::<Vec<_>>().join(" ");
        Self {
            from: addresses(mail.from()).remove(0),
            name: mail.from().and_then(|from| from.first()?.name()).unwrap_or_default().into(),
            to: addresses(mail.to()),
            reply_to: addresses(mail.reply_to()).pop(),
            subject: mail.subject().unwrap_or_default().into(),
            text: mail.body_text(0).unwrap_or_default().replace("\r\n", "\n"),
            html: mail.body_html(0).unwrap_or_default().replace("\r\n", "\n"),
            files: (mail.attachments())
                .map(|it| (it.attachment_name().unwrap_or_default().into(), it.contents().into()))
                .collect(),
            message_id: format!("<{}>", mail.message_id().unwrap_or_default()),
            headers: mail.headers_raw().map(|(name, value)| (name.into(), unfold(value))).collect(),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}
