mod engine;
mod generated;
mod learning;
mod mining;
mod pages;
