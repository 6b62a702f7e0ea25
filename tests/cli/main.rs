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
mod meter;
mod method;
mod names;
mod replay;
mod report;
mod requests;
mod run;
mod scenarios;
mod serve;
mod statistics;
mod support;
mod sweep;
mod synthetic;
mod upstream;
