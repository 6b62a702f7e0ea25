//! `sim` against the real CLI. `AGENTFARE_SEEDS=1..200` and `AGENTFARE_VERSION` choose other scenarios and CLIs.

use std::fmt::Write;
use std::path::Path;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use crate::support::{Exits, Folder, NEW, OLD, Ran, agentfare, mock, root};

struct Dice(ChaCha8Rng);

impl Dice {
    fn between(&mut self, least: u32, most: u32) -> u32 {
        least + self.0.next_u32() % (most - least + 1)
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.between(1, odds) == 1
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() as u32 - 1) as usize]
    }

    /// A list of steps with fixtures, real files, and stand-ins for the tools in `stand_ins`.
    fn steps(&mut self, stand_ins: &[&str]) -> String {
        let mut steps = Vec::new();
        for _ in 0..self.between(0, 4) {
            steps.push(match self.pick(&["look", "note", "Read", "shared", "typical", "sized"]) {
                "shared" => "{ tool = 'Read', input = { file_path = 'shared.txt' }, file_tokens = 300 }".to_owned(),
                "Read" => {
                    let tokens = self.between(20, 800);
                    format!("{{ tool = 'Read', input = {{ file_path = '{tokens}-{{index}}.txt' }}, file_tokens = {tokens} }}")
                }
                "typical" => format!("{{ tool = '{}' }}", self.pick(stand_ins)),
                "sized" => format!(
                    "{{ tool = '{}', result_tokens = {}, duration_s = {}, output_tokens = {}, thinking_tokens = {} }}",
                    self.pick(stand_ins),
                    self.between(1, 6000),
                    self.pick(&[0.2, 12.0, 330.0]),
                    self.between(50, 900),
                    self.between(0, 900),
                ),
                tool => format!("{{ tool = 'mcp__db__{tool}', input = {{ key = '{{item}}' }} }}"),
            });
        }
        format!("[{}]", steps.join(", "))
    }

    fn prose(&mut self) -> String {
        let words =
            ["check", "the", "order", "carefully", "and", "report", "每个客户", "totals", "in", "JSON", "first."];
        let length = if self.one_in(3) { self.between(300, 3000) } else { self.between(3, 40) };
        (0..length).map(|_| self.pick(&words)).collect::<Vec<_>>().join(" ")
    }
}

/// A scenario with a variant for each strategy.
fn scenario(seed: u64) -> String {
    let mut dice = Dice(ChaCha8Rng::seed_from_u64(seed));
    let mut text = String::new();
    let mut line = |line: String| writeln!(text, "{line}").unwrap();
    let prompts = dice.pick(&[1, 1, 2, 3]);
    let turns: Vec<_> = (0..prompts)
        .map(|_| format!("{{ text = \"{}\", idle_s = {} }}", dice.prose(), dice.pick(&[0, 60, 400])))
        .collect();
    line(format!("prompts = [{}]", turns.join(", ")));
    line(format!(
        "model = \"{}\"",
        dice.pick(&["claude-sonnet-5-5", "claude-sonnet-5-5", "opus", "claude-sonnet-4-6"])
    ));
    if !dice.one_in(5) {
        line(format!("system_prompt = \"{}\"", dice.prose()));
    }
    let (tools, stand_ins) = dice.pick::<(_, &[_])>(&[
        ("tools = ['Agent', 'Read']", &["Read"]),
        (
            "tools = ['Agent', 'Read', 'Grep', 'Glob', 'Bash', 'Edit', 'Write']",
            &["Grep", "Glob", "Bash", "Edit", "Write"],
        ),
        ("", &["Read", "Bash", "Edit", "Write"]),
    ]);
    line(format!("{tools}\nallowed_tools = ['mcp__db', 'Bash', 'Edit', 'Write']"));
    for key in [
        "warm_start = true",
        "prompt_cache_ttl = '1h'",
        "subagent_prompt_cache_ttl = '1h'",
        dice.pick(&["effort = 'low'", "effort = 'high'"]),
    ] {
        if dice.one_in(4) {
            line(key.to_owned());
        }
    }
    line(format!("history_tokens = {}\nlater_turns = {}", dice.pick(&[0, 0, 20_000]), dice.pick(&[0, 0, 3])));
    line(format!("auth = \"{}\"", dice.pick(&["api-key", "api-key", "subscription"])));
    if dice.one_in(4) {
        line(format!("files.\"CLAUDE.md\" = \"{}\"", dice.prose()));
    }
    let depth = dice.pick(&[1, 1, 1, 2, 4]);
    let model = dice.pick(&["inherit", "inherit", "haiku"]);
    line(format!(
        "[agents.worker]\ndescription = \"Does one part.\"\nprompt = \"{}\"\nmodel = \"{model}\"",
        dice.prose()
    ));
    let has_own_tools = depth == 1 && dice.one_in(2);
    if has_own_tools {
        line("tools = [\"mcp__db__look\", \"mcp__db__note\", \"Read\"]".to_owned());
    }
    line(format!(
        "[mcp.db.tools.look]\ndescription = \"{}\"\nread_only = true\ninput = {{ key = \"What to look up\" }}",
        dice.prose()
    ));
    line(format!("result_tokens = {}\nlatency_ms = {}", dice.between(10, 800), dice.between(10, 3000)));
    line(format!(
        "[mcp.db.tools.note]\ndescription = \"Notes it.\"\nresult = \"Noted {{key}}.\"\nlatency_ms = {}",
        dice.between(10, 900)
    ));
    let of_workers = if has_own_tools { &["Read"] } else { stand_ins };
    let most = dice.pick(&[4, 10, 30]);
    let items = match dice.one_in(3) {
        true => {
            let own = dice.steps(of_workers);
            format!("['a', {{ name = 'b', work = {{ steps = {own}, model = 'sonnet', report_tokens = 900 }} }}, 'c']")
        }
        false => dice.between(1, most).to_string(),
    };
    line(format!("[script]\nitems = {items}\nsteps = {}", dice.steps(of_workers)));
    for key in [
        format!("before = {}", dice.steps(stand_ins)),
        format!("after = {}", dice.steps(stand_ins)),
        format!("then = [{{ items = 2, steps = {}, after = {} }}]", dice.steps(of_workers), dice.steps(stand_ins)),
        "order = 'sequential'".to_owned(),
        "reread_share = 0.5".to_owned(),
        format!("calls_per_response = {}", dice.pick(&[1.5, 3.0, 100.0])),
        format!("thinking_share = {}", dice.pick(&[0.0, 0.6])),
        format!("output_tokens = {}", dice.pick(&[0, 150])),
    ] {
        if dice.one_in(4) {
            line(key);
        }
    }
    line(format!("turn = {}\ndelegation_depth = {depth}", dice.between(1, prompts)));
    line(format!("delegate_to = \"{}\"", dice.pick(&["worker", "worker", "worker", "general-purpose"])));
    line(format!("report_tokens = {}", dice.between(20, 600)));
    if model == "haiku" && dice.one_in(3) {
        line("missing_models = [\"haiku\"]".to_owned());
    }
    line("[variants.solo]\nsubagents = \"none\"".to_owned());
    line(
        "[variants.foreground]\nsubagents = \"foreground\"\n[variants.background]\nsubagents = \"background\""
            .to_owned(),
    );
    line(format!(
        "[variants.capped]\nextends = \"{}\"\nmax_concurrent = {}",
        dice.pick(&["foreground", "background"]),
        dice.between(1, 5)
    ));
    line(format!("[variants.fork]\nextends = \"{}\"\nstart = \"fork\"", dice.pick(&["foreground", "background"])));
    text
}

fn sim(scenario: &Path, version: &str) -> Ran {
    agentfare().arg("run").arg(scenario).args(["--claude", version, "--format", "json"]).output().unwrap().into()
}

/// How the rows of `sim` differ from those of the real CLI: the worst errors of cost and time, and what is past the limit.
fn errors(modelled: &Value, real: &Value) -> ([f64; 2], Vec<String>) {
    let (mut worst, mut faults) = ([0.0_f64; 2], Vec::new());
    let [modelled, real] = [modelled, real].map(|report| report["rows"].as_array().unwrap());
    assert!(!real.is_empty() && modelled.len() == real.len(), "{} rows against {}", modelled.len(), real.len());
    for (ours, theirs) in modelled.iter().zip(real) {
        let mut fault = |field: &str| {
            faults.push(format!("{} {field}: {} against {}", ours["variant"], ours[field], theirs[field]))
        };
        for field in ["variant", "api_calls", "subagents", "results"] {
            if ours[field] != theirs[field] {
                fault(field);
            }
        }
        for (worst, field) in worst.iter_mut().zip(["cost_usd", "time_s"]) {
            let error = ours[field]
                .as_f64()
                .zip(theirs[field].as_f64())
                .map_or(f64::INFINITY, |(ours, theirs)| (ours / theirs - 1.0).abs());
            *worst = worst.max(error);
            if error > 0.02 {
                fault(field);
            }
        }
    }
    (worst, faults)
}

#[test]
fn sim_equals_the_real_cli_on_random_scenarios() {
    let version = std::env::var("AGENTFARE_VERSION").unwrap_or(NEW.to_owned());
    let seeds = std::env::var("AGENTFARE_SEEDS").unwrap_or("1..4".to_owned());
    let (first, last) = seeds.split_once("..").unwrap();
    let folder = Folder::new();
    let (mut worst, mut faults) = ([0.0_f64; 2], Vec::new());
    for seed in first.parse().unwrap()..=last.parse().unwrap() {
        let file = folder.join(format!("{seed}.toml"));
        std::fs::write(&file, scenario(seed)).unwrap();
        let modelled = sim(&file, &version);

        let real: Ran = mock(&file, &version).output().unwrap().into();
        let (own, found) = errors(&modelled.exited(0).json(), &real.json());
        worst = [worst[0].max(own[0]), worst[1].max(own[1])];
        if !found.is_empty() {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{seed}.toml"));
            std::fs::copy(file, &kept).unwrap();
            faults.push(format!("{}: {}\n{}", kept.display(), found.join("; "), real.stderr));
            eprint!("{}", faults.last().unwrap());
        }
    }
    println!("seeds {seeds}: worst cost error {:.2}%, worst time error {:.2}%", worst[0] * 100.0, worst[1] * 100.0);
    assert!(faults.is_empty(), "{} scenarios differ", faults.len());
    assert!(worst[0] > 0.0, "nothing was compared");
}

#[test]
fn every_shipped_scenario_agrees_on_sim_or_is_refused_with_its_reason() {
    let mut agreed = 0;
    for entry in std::fs::read_dir(root().join("scenarios")).unwrap() {
        let scenario = entry.unwrap().path();
        let modelled = sim(&scenario, NEW);
        if modelled.code == Some(2) {
            modelled.says("sim cannot model").says("--backend mock");
            continue;
        }
        let (_, faults) = errors(&modelled.exited(0).json(), &mock(&scenario, NEW).exits(0).json());
        assert_eq!(faults, [""; 0], "{}", scenario.display());
        agreed += 1;
    }
    assert!(agreed >= 3);
}

#[test]
fn a_file_that_is_read_again_costs_on_sim_what_each_version_makes_it_cost() {
    let read = |path: &str| format!("{{ tool = 'Read', input = {{ file_path = '{path}' }}, file_tokens = 3000 }}");
    let script = format!("script = {{ items = 3, steps = [{}, {}] }}", read("a.txt"), read("./a.txt"));
    let folder = Folder::with_scenario(&format!("prompt = 'Go.'\ntools = ['Read']\n{script}"));
    for version in [NEW, OLD] {
        let (_, faults) = errors(&sim(&folder, version).json(), &mock(&folder, version).exits(0).json());
        assert_eq!(faults, [""; 0], "{version}");
    }
}
