//! Workspaces and their snapshots.
