//! Behaviour, tested through the binary and the real CLI.

mod breakdowns;
mod desk;
mod conformance;
mod import;
mod live;
mod report;
mod statistics;
mod support;
mod synthetic;
mod upstream;
