//! Real nodes on all four channels, under faults. `docs/faults.md` gives the method.

mod calls;
mod checker;
mod commits;
mod fleet;
mod mind;
mod people;
mod rig;
mod safeguards;
mod sightings;
mod soak;
mod storm;
mod takeover;
mod wire;
