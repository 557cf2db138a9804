//! What agents can do with a mailbox. Each tool is the type of its arguments.

mod read;
mod sort;
mod write;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use steward_api::{
    Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args,
};

use crate::CHANNEL;
use crate::imap::{Entry, Imap, MailId, readable};
use crate::mailbox::{Mailbox, Mailboxes};

const MAX_FOLDER_BYTES: usize = 250;

pub fn all(mailboxes: &Arc<Mailboxes>) -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<write::SendMail>(mailboxes),
        tool::<write::Reply>(mailboxes),
        tool::<write::Draft>(mailboxes),
        tool::<read::Search>(mailboxes),
        tool::<read::Read>(mailboxes),
        tool::<sort::Move>(mailboxes),
    ]
}

/// [`Tool`], with its arguments read and its mailbox chosen.
#[async_trait]
trait Operation: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const VERB: &str;
    const DESCRIPTION: &str;
    const RISK: Risk;
    /// Whether others come to read words from its arguments.
    const DISCLOSES: bool = !matches!(Self::RISK, Risk::Read);
    const RECOVERY: Recovery;
    const UNDOABLE: bool = false;

    /// Refuses arguments that can never work, so that nobody is asked to approve them.
    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault>;
    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault>;
    async fn perform(&self, mailbox: &Mailbox, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;

    async fn observe(&self, _: &Mailbox, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }

    /// The arguments with which this same tool takes back what the receipt says, in the same mailbox.
    fn reversed(_receipt: &Value) -> Option<Value> {
        None
    }
}

struct Typed<O> {
    mailboxes: Arc<Mailboxes>,
    spec: Spec,
    operation: PhantomData<O>,
}

/// Gives the tool the argument `mailbox`, which all of them take.
fn tool<O: Operation>(mailboxes: &Arc<Mailboxes>) -> Arc<dyn Tool> {
    let spec = Spec::new::<O>(&format!("{CHANNEL}.{}", O::VERB), O::DESCRIPTION, O::RISK, O::RECOVERY);
    let mut spec = Spec { discloses: O::DISCLOSES, undoable: O::UNDOABLE, ..spec };
    let description = format!("One of: {mailboxes}. By default {}.", mailboxes.default.name);
    spec.schema["properties"]["mailbox"] =
        serde_json::json!({ "type": ["string", "null"], "description": description });
    Arc::new(Typed::<O> { mailboxes: mailboxes.clone(), spec, operation: PhantomData })
}

impl<O: Operation> Typed<O> {
    fn checked(&self, args: &Value) -> Result<(O, &Mailbox), Fault> {
        let mut args = args.clone();
        let name = args.as_object_mut().and_then(|args| args.remove("mailbox")).unwrap_or_default();
        let mailbox = match parse_args::<Option<String>>(&name)? {
            Some(name) => self.mailboxes.named(&name).map_err(Fault::Refused)?,
            None => &self.mailboxes.default,
        };
        let operation: O = parse_args(&args)?;
        operation.resources(mailbox)?;
        Ok((operation, mailbox))
    }
}

#[async_trait]
impl<O: Operation> Tool for Typed<O> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        let (operation, mailbox) = self.checked(args)?;
        operation.resources(mailbox)
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let (operation, mailbox) = self.checked(args)?;
        // An id stands for one mail's bytes, so there is nothing more to pin.
        Ok(Preview { text: operation.preview(mailbox).await?, pin: None })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (operation, mailbox) = self.checked(&call.args)?;
        operation.perform(mailbox, call, attempt).await
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        let (operation, mailbox) = self.checked(&call.args)?;
        operation.observe(mailbox, call).await
    }

    fn inverse(&self, call: &Call) -> Option<Inverse> {
        let mut args = O::reversed(call.receipt.as_ref()?)?;
        args["mailbox"] = self.checked(&call.args).ok()?.1.name.as_str().into();
        Some(Inverse { tool: self.spec.name.clone(), args })
    }
}

/// The folder that is named, or else the one that is followed.
fn folder_or_followed(mailbox: &Mailbox, name: &Option<String>) -> String {
    name.clone().unwrap_or_else(|| readable(&mailbox.folder))
}

/// `MAILBOX/FOLDER`. A scope holds no space, and in one `#` and `?` start something beneath a name.
fn resource(mailbox: &Mailbox, folder: &str) -> Result<String, Fault> {
    if !(1..=MAX_FOLDER_BYTES).contains(&folder.len()) || folder.contains(char::is_control) {
        return Err(Fault::Refused(format!("a folder's name is one line of 1 to {MAX_FOLDER_BYTES} bytes")));
    }
    let escaped = folder.replace('%', "%25").replace(' ', "%20").replace('#', "%23").replace('?', "%3F");
    Ok(format!("{}/{}", mailbox.name, escaped.to_lowercase()))
}

/// Connects, and leaves the mail's folder open.
async fn locate<'a>(mailbox: &'a Mailbox, folder: &str, id: MailId) -> Result<(Imap<'a>, Entry), Fault> {
    let mut imap = Imap::open(mailbox).await?;
    let listed = imap.folder(folder).await?.listed;
    imap.examine(&listed).await?;
    let entry = imap.find(id).await?.pop().ok_or_else(|| gone(mailbox, folder, id))?;
    Ok((imap, entry))
}

fn gone(mailbox: &Mailbox, folder: &str, id: MailId) -> Fault {
    Fault::Stale(format!(
        "there is no mail {id} in {}/{folder}: it may have been moved or deleted",
        mailbox.name
    ))
}

/// Anybody's words as a code span, in which nothing is markup.
fn code(words: &str) -> String {
    format!("`{}`", words.replace('`', "'"))
}
