//! Stories on the real binary.

#[cfg(all(feature = "email", feature = "github"))]
mod acme;
#[cfg(all(feature = "email", feature = "github"))]
mod approvals;
#[cfg(all(feature = "email", feature = "github"))]
mod authority;
#[cfg(all(feature = "email", feature = "github"))]
mod budgets;
mod definitions;
mod intake;
mod ledger;
#[cfg(all(feature = "email", feature = "github"))]
mod lifecycle;
#[cfg(all(feature = "email", feature = "github"))]
mod main_job;
#[cfg(all(feature = "email", feature = "github"))]
mod misled;
mod nodes;
#[cfg(all(feature = "discord", feature = "email", feature = "github"))]
mod people;
mod providers;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod rooms;
mod schedules;
mod steps;
mod teamwork;
