//! Measuring a profile on the real CLI.

use agentfare::internals::measure_profile;
use agentfare::runner::{self, Backend, CliChoice, Options};
use agentfare::scenario::Scenario;
use agentfare::sim::Profile;
use serde_json::json;

use crate::support::{NEW, claude};

/// A whole profile takes minutes, so the batch that has three probes for each model is cut to those of the first.
#[tokio::test(flavor = "multi_thread")]
async fn the_defaults_and_the_first_models_layout_are_measured_as_shipped() {
    claude(NEW);
    let mut options = Options::new(Backend::Mock);
    options.claude = Some(CliChoice::Version(NEW.to_owned()));
    let first_model = ["preset-agents 1", "long 2", "unlisted-solo 3"].map(String::from);
    let run_on_cli = async |probes: &Scenario| {
        let probes = probes.clone().select(&first_model).unwrap_or_else(|_| probes.clone());
        Ok(runner::run(&probes, &options, &|_| {}).await?.run)
    };
    let measured = json!(measure_profile(run_on_cli).await.unwrap());
    let shipped = json!(Profile::of(Some(NEW)).unwrap());
    for path in ["/claude", "/max_concurrent", "/max_depth", "/max_description", "/subscription", "/layouts/0"] {
        assert_eq!(measured.pointer(path), Some(shipped.pointer(path).unwrap()), "{path}");
    }
}
