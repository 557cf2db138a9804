//! Reads a mail as its recipient would. No I/O.

/// What a mail says, whoever it is from.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    /// The whole body as text, quotes and forwarded mail included, with HTML-only mail converted.
    pub text: String,
    /// The sender's own new words.
    pub fresh: String,
    /// The one card id that the subject names, as in `[A-17]` or `[A-17 TOKEN]`.
    pub card: Option<String>,
    /// Why no person is taken to have written it, if so: such mail is never answered.
    pub automatic: Option<String>,
    pub bounce: Option<Bounce>,
}

/// A report that a mail could not be delivered. A notice of delay is none.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounce {
    /// The Message-ID of the mail that failed, without its angle brackets.
    pub message_id: Option<String>,
    pub diagnosis: String,
}

pub fn read(mail: &mail_parser::Message<'_>) -> Contents {
    let text = mail.body_text(0).unwrap_or_default().into_owned();
    Contents { fresh: text.clone(), text, card: None, automatic: None, bounce: None }
}
