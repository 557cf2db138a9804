//! Routines: finds the work that an agent repeats, writes it as JavaScript, proves that against what the agent did,
//! and runs scripts in QuickJS. Only `apart` does any I/O.
//!
//! [`find`] groups calls that look alike into seeds, and grows a plan from each, one step at a time, for as
//! long as every argument and every turn can be explained without a model.

mod apart;
mod code;
mod condition;
mod cursor;
mod describe;
mod engine;
mod find;
mod fit;
mod guess;
mod helpers;
mod hole;
mod learn;
mod loops;
mod names;
mod plan;
mod proof;
mod seeds;
mod source;
mod syntax;
mod template;
mod text;
mod trace;

pub use self::apart::helper;
pub use self::code::UNFINISHED;
pub use self::engine::{Answer, Ending, MOST_CALLS, Script};
pub use self::find::{Found, Thresholds, find};
pub use self::proof::{Signature, Trial, Verdict};
pub use self::text::is_same;
pub use self::trace::{Call, Kind, Trace};
