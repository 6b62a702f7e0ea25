//! What each subagent strategy costs on your task.

pub mod wire;

pub mod pricing;

pub mod meter;

pub mod trial;

pub mod scenario;

pub mod clock;

pub mod backend;

pub mod gateway;

pub mod client;

pub mod sim;

pub mod import;

pub mod analysis;

pub mod runner;

pub mod study;

pub mod report;

pub mod cli;
