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
mod providers;
mod schedules;
mod steps;
