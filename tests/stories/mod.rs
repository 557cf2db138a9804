//! Stories on the real binary.

#[cfg(all(feature = "email", feature = "github"))]
mod acme;
#[cfg(all(feature = "email", feature = "github"))]
mod approvals;
mod definitions;
mod intake;
mod ledger;
#[cfg(all(feature = "email", feature = "github"))]
mod main_job;
mod nodes;
#[cfg(all(feature = "discord", feature = "email", feature = "github"))]
mod people;
mod providers;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod rooms;
mod schedules;
mod steps;
