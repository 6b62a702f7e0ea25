//! Behaviour, tested through the binary and the real CLI.

mod support;
