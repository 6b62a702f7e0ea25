//! The public API, as another crate uses it.

use agentfare::analysis::Metrics;
use agentfare::pricing::{Decimal, Prices};
use agentfare::runner::{self, Backend, CliChoice, Options};
use agentfare::scenario::Scenario;
use agentfare::sim::Profile;
use agentfare::trial::Run;
use agentfare::{Error, ErrorKind};

use crate::support::{Folder, NEW, claude, root};
use crate::upstream::{KEY, MODEL, Upstream, says};

#[tokio::test(flavor = "multi_thread")]
async fn a_run_can_be_spawned_and_read_back() {
    let (folder, scenario) = (Folder::new(), Scenario::load(root().join("scenarios/orders"), &[]).unwrap());
    let mut options = Options::new(Backend::Sim(Profile::of(None).unwrap().into()));
    options.out = Some(folder.join("run"));
    let task = tokio::spawn(async move { runner::run(&scenario, &options, &|_| {}).await });
    assert!(task.await.unwrap().unwrap().passed());
    assert_eq!(Run::open(&folder.join("run")).unwrap().trials.len(), 4);
    assert_eq!(Run::open(&folder).unwrap_err().kind(), ErrorKind::Input);
}

/// Runs one prompt on the real CLI against `url`, and returns the run with what its budget has counted.
async fn live(url: &str) -> Result<(Run, Decimal), Error> {
    let folder = Folder::with_scenario(&format!("prompt = 'Go.'\nmodel = '{MODEL}'\ntools = []"));
    let mut options = Options::new(Backend::live(url, KEY, Decimal::ONE, Prices::built_in())?);
    options.claude = Some(CliChoice::Path(claude(NEW)));
    let finished = runner::run(&Scenario::load(&folder, &[])?, &options, &|_| {}).await?;
    Ok((finished.run, options.backend.spent_usd()))
}

#[test]
fn the_live_constructor_calls_its_upstream_and_counts_what_it_spends() {
    let upstream = Upstream::start(|_| says("Twelve."));
    let (run, spent) = tokio::runtime::Runtime::new().unwrap().block_on(live(&upstream.url)).unwrap();
    assert_eq!(run.trials[0].answer().as_deref(), Some("Twelve."));
    let cost = Metrics::of(&run.trials[0], Prices::built_in()).cost.known;
    assert!(Decimal::ZERO < cost && cost <= spent, "{cost} of {spent}");
}

#[tokio::test]
async fn an_upstream_that_hangs_up_is_unavailable_and_a_bad_address_is_bad_input() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    assert_eq!(live(&url).await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(live("not an address").await.unwrap_err().kind(), ErrorKind::Input);
}
