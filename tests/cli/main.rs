//! Behaviour, tested through the binary and the real CLI.

mod breakdowns;
mod conformance;
mod desk;
mod faults;
mod import;
mod live;
mod replay;
mod report;
mod serve;
mod statistics;
mod support;
mod synthetic;
mod upstream;
