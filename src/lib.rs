//! What each subagent strategy costs on your task.

pub mod wire;

pub mod pricing;

pub mod meter;

pub mod trial;

pub mod import;

pub mod analysis;

pub mod report;

pub mod cli;
