//! Behaviour, tested through the binary and the real CLI.

mod breakdowns;
mod conformance;
mod desk;
mod import;
mod live;
mod replay;
mod report;
mod statistics;
mod support;
mod synthetic;
mod upstream;
