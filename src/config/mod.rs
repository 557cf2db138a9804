//! Reading `steward.toml` and the folder of definitions, and checking them against each other.

mod check;
mod files;
mod idle;
mod retention;
mod routines;
mod settings;

pub use self::check::{Checked, Surroundings, check, check_beside};
pub use self::files::{Files, Stamp};
pub use self::retention::Retention;
pub use self::routines::RoutineSettings;
pub use self::settings::{Limits, MemorySettings, ModelSettings, Patience, Price, Sections, Settings};
