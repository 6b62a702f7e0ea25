//! Behaviour, tested through the binary and the real CLI.

mod breakdowns;
mod import;
mod report;
mod statistics;
mod support;
mod synthetic;
