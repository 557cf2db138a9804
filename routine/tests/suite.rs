mod engine;
mod generated;
mod mining;
