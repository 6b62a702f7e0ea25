//! What a resumed run keeps of the command that began it.

use std::process::Command;

use serde_json::json;

use crate::desk::ask;
use crate::support::{Exits, Folder, NEW, OLD, agentfare, claude};
use crate::upstream::{KEY, Upstream, says};

#[test]
fn the_baseline_is_the_scenarios_first_variant_whichever_ran_first() {
    let folder = Folder::new();
    let run = |variants: &[&str]| {
        let mut run = agentfare();
        run.args(["run", "scenarios/orders", "--format=json", "--out"]).arg(folder.join("run"));
        run.args(variants.iter().map(|name| format!("--variant={name}"))).exits(0).column("variant")
    };
    run(&["background"]);
    let in_order = json!(["solo", "background"]);
    assert_eq!(run(&["solo", "background"]), in_order);
    assert_eq!(
        agentfare().arg("report").arg(folder.join("run")).arg("--format=json").exits(0).column("variant"),
        in_order
    );
}

#[test]
fn a_programs_trials_are_not_reused_under_another_cli_version() {
    let (folder, upstream) = (
        Folder::with_scenario("command = 'sh \"$AGENTFARE_SCENARIO/agent.sh\"'"),
        Upstream::start(|_| says("Twelve.")),
    );
    folder.write("agent.sh", ask("Go."));
    let run = |version: &str| -> Command {
        claude(version);
        let mut run = agentfare();
        run.env("ANTHROPIC_API_KEY", KEY).current_dir(&folder);
        run.args(["run", ".", "--backend=live", "--out=run", "--claude", version, "--upstream", &upstream.url]);
        run
    };
    run(OLD).exits(0);
    run(NEW).exits(2).says("differs in the CLI's version");
    run(OLD).exits(0);
    assert_eq!(upstream.calls().len(), 1);
}
