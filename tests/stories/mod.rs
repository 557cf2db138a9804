//! Stories on the real binary.

mod acme;
mod api;
#[cfg(all(feature = "email", feature = "github"))]
mod approvals;
mod audit;
#[cfg(all(feature = "email", feature = "github"))]
mod authority;
mod backups;
#[cfg(all(feature = "email", feature = "github"))]
mod budgets;
mod context;
mod definitions;
mod deploying;
mod echoes;
#[cfg(all(feature = "email", feature = "github"))]
mod evals;
mod files;
#[cfg(all(feature = "email", feature = "github"))]
mod forgetting;
mod intake;
mod ledger;
#[cfg(all(feature = "email", feature = "github"))]
mod lifecycle;
#[cfg(all(feature = "email", feature = "github"))]
mod main_job;
mod mcp;
mod memory;
#[cfg(all(feature = "email", feature = "github"))]
mod misled;
mod nodes;
#[cfg(all(feature = "discord", feature = "email", feature = "github"))]
mod people;
mod providers;
mod recall;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod reports;
mod retention;
mod rooms;
mod routines;
mod schedules;
mod shortcuts;
#[cfg(all(feature = "email", feature = "github"))]
mod starter_team;
mod steering;
mod steps;
mod teamwork;
mod telemetry;
#[cfg(all(feature = "email", feature = "github"))]
mod undoing;
mod verification;
#[cfg(all(feature = "discord", feature = "email", feature = "github"))]
mod watchdog;
#[cfg(feature = "github")]
mod workspaces;
