//! Confined environments for the code that agents run.
