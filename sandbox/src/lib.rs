//! Confined environments for the code that agents run.
//!
//! An [`Environment`] is a folder of this machine. Each command runs over it in a sandbox of its own, made by
//! a [`Backend`], which ends with the command. Whatever a command leaves in the folder is only ever data to
//! the code outside: no link in it is followed out, and nothing in it is run.

mod backend;
mod environment;
mod folder;
mod helper;
mod limits;
mod proxy;
mod snapshot;
mod sources;
mod watch;

pub use backend::{Backend, Mount};
pub use environment::{Environment, HOME, Outcome, Run, WORKSPACE};
pub use folder::{Folder, remove};
pub use helper::{helper, tethered};
pub use limits::{Ending, Limits};
pub use proxy::{Destination, Injection, Network, Traffic};
pub use snapshot::Layer;
