//! Behaviour, tested through the binary and the real CLI.

mod breakdowns;
mod check;
mod conformance;
mod desk;
mod faults;
mod first_use;
mod fuzz;
mod import;
mod input;
mod live;
mod replay;
mod report;
mod serve;
mod meter;
mod run;
mod statistics;
mod support;
mod sweep;
mod synthetic;
mod upstream;
