//! Types and decisions. Nothing here does I/O.

pub mod action;
pub mod approval;
pub mod budget;
pub mod command;
pub mod condition;
pub mod cron;
pub mod definition;
pub mod event;
pub mod gate;
pub mod grant;
pub mod history;
pub mod id;
pub mod interest;
pub mod mistake;
mod outline;
pub mod pattern;
pub mod prompt;
pub mod reading;
pub mod recovery;
pub mod schedule;
pub mod task;
pub mod team;
pub mod text;
pub mod units;
pub mod when;
pub mod wording;
pub mod written;
