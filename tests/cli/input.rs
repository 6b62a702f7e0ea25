//! Scenario, fixture and price files as people write and save them.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Exits, Folder, Ran, agentfare, root};

const SMALL: &str = "prompt = 'Go.'\ntools = ['Agent']\nscript.items = 2\n";

/// `run` under a cap on memory and processor time, so that a refusal that is not quick fails.
#[track_caller]
fn refused(scenario: &str) -> Ran {
    let folder = Folder::with_scenario(scenario);
    let caps = if cfg!(target_os = "linux") { "ulimit -d 2000000; ulimit -t 20" } else { "ulimit -t 20" };
    let mut command = Command::new("/bin/sh");
    command.env_clear().args(["-c", &format!("{caps}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_agentfare"), "run"]);
    command.arg(&*folder).exits(2)
}

#[test]
fn a_mistake_is_shown_at_its_line_with_the_nearest_name() {
    let cases = [
        ("modle = 'opus'", "did you mean `model`"),
        ("subagents = 'backgrond'", "did you mean `background`"),
        ("variants.a.max_concurent = 2", "did you mean `max_concurrent`"),
        ("script.delegate_to = 'Explor'", "did you mean `Explore`"),
        ("script.steps = [{ tool = 'Raed' }]", "did you mean `Read`"),
        ("variants = { first = {}, b.extends = 'frist' }", "did you mean `first`"),
        ("variants = { a.extends = 'b', b.extends = 'a' }", "cycle: a → b → a"),
        ("expect.agents.leed.sent = ['x']", "did you mean `lead`"),
        ("max_concurrent = 0", "a whole number from 1"),
        ("agents.a.prompt = 'x'", "`description` is missing"),
        ("mcp.a.fixtures = 'none.toml'", "cannot read"),
        ("env.ANTHROPIC_BASE_URL = 'http://x'", "through its gateway"),
        ("files.'../x' = 'y'", "inside the working folder"),
        ("prompts = ['a']", "exactly one of"),
        ("model = ", "scenario.toml"),
    ];
    for (line, message) in cases {
        refused(&format!("{SMALL}{line}")).says(message).says("scenario.toml:4:");
    }
    refused("").says("is empty");
}

#[test]
fn a_mistake_in_a_fixture_file_or_in_set_is_shown_there() {
    let folder = Folder::with_scenario(&format!("{SMALL}mcp.a.fixtures = 'tools.toml'"));
    folder.write("tools.toml", "[tools.look]\ndescripton = 'x'");
    agentfare().arg("run").arg(&*folder).exits(2).says("tools.toml:2:").says("did you mean `description`");
    agentfare().args(["run", "scenarios/orders", "--set", "script.itmes=3"]).exits(2).says("--set").says("`items`");
    agentfare().args(["run", "scenarios/orders", "--variant", "sollo"]).exits(2).says("did you mean `solo`");
}

#[test]
fn input_past_a_limit_is_refused_quickly() {
    let deep = |open: &str, close: &str| format!("{SMALL}args = {}{}", open.repeat(100_000), close.repeat(100_000));
    refused(&deep("[", "]")).says("scenario.toml:4:");
    refused(&deep("{a=", "}")).says("scenario.toml:4:");
    refused(&format!("{SMALL}{}b = 1", "a.".repeat(100_000))).says("scenario.toml");
    refused(&format!("{SMALL}#{}", "x".repeat(17 << 20))).says("limit of 16 MiB");
    for line in ["script.item_count", "later_turns", "history_tokens", "script.step_count", "script.report_tokens"] {
        refused(&format!("{SMALL}{line} = 4000000000")).says("past the limit");
    }
    let sweep =
        |sets: [&str; 2]| agentfare().args(["sweep", "scenarios/orders", "--set", sets[0], "--set", sets[1]]).exits(2);
    sweep(["later_turns=0..99999999999", "model=opus"]).says("limit of 250000");
    sweep(["later_turns=0..1000", "script.item_count=1..1000"]).says("limit of 250000");
    agentfare().args(["run", "scenarios/orders", "--trials", "4000000000"]).exits(2).says("limit of 100000");
}

#[test]
fn files_saved_on_windows_in_a_folder_with_spaces_and_chinese_give_the_same_result() {
    let prices = "[[model]]\nid = \"claude-sonnet-5-5\"\nfrom = 2026-01-01\ninput = 7\noutput = 9\ncache_read = 0.5\n";
    let result = |save: fn(&str) -> Vec<u8>| {
        let folder = Folder::new();
        let place = "我的 场景/orders";
        for name in ["scenario.toml", "shop.toml"] {
            folder.write(
                &format!("{place}/{name}"),
                save(&fs::read_to_string(root().join("scenarios/orders").join(name)).unwrap()),
            );
        }
        let prices = folder.write("prices.toml", save(prices));
        agentfare()
            .arg("run")
            .arg(folder.join(place))
            .args(["--format", "json", "--prices"])
            .arg(prices)
            .exits(0)
            .stdout
    };
    let clean = result(|text| text.into());
    assert_eq!(result(|text| text.replace('\n', "\r\n").into()), clean);
    assert_eq!(result(|text| format!("\u{feff}{text}").into()), clean);
    assert_eq!(
        result(|text| format!("\u{feff}{text}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()),
        clean
    );
    assert_eq!(result(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()), clean);
}

#[test]
fn any_key_names_a_variant_or_an_agent() {
    let name = "=a|b/<i>名 \"x\"";
    let folder = Folder::with_scenario(&format!(
        "{SMALL}script.delegate_to = '{name}'\nagents.'{name}' = {{ description = 'd', prompt = 'p' }}\nvariants.'{name}' = {{}}"
    ));
    let ran = crate::support::mock(&folder, crate::support::NEW).arg("--out").arg(folder.join("recording")).exits(0);
    assert_eq!((ran.column("variant"), ran.column("subagents")), (json!([name]), json!([2])));
    agentfare().arg("check").arg(&*folder).arg("--accept").exits(0);
    agentfare().arg("check").arg(&*folder).args(["--format", "csv"]).exits(0).says("'=a|b");
}
