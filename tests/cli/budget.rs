//! The budget of a live run, held to the stand-in upstream's own bill.

use agentfare::trial::Ending;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::json;

use crate::desk::{Desk, LOOK, ask, post, question, repeats, shell, trials};
use crate::support::{Exits, NEW};
use crate::upstream::{Part, Reply, Upstream, call, says, spawn};

#[track_caller]
fn assert_within(budget: f64, upstream: &Upstream, case: &str) {
    let (billed, allowed) = (upstream.bill_of(|_| true), budget + upstream.dearest_call().max(budget / 10.0));
    println!("{case}: ${billed:.4} under a budget of ${budget}, in {} calls", upstream.calls().len());
    assert!(billed <= allowed, "{case}: ${billed} was billed, and the bound is ${allowed}");
}

#[test]
fn random_fan_outs_pass_the_budget_by_at_most_a_tenth_or_one_call() {
    let mut stopped = 0;
    for seed in 0..repeats(12) as u64 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut pick = |choices: &[u64]| choices[random.next_u32() as usize % choices.len()];
        let (agents, prompt) = (pick(&[1, 2, 5, 12, 30, 64]), pick(&[20, 2000, 50_000]));
        let (output, budget) = (pick(&[40, 1200, 4000]), pick(&[30, 100]) as f64 / 100.0);
        let (desk, upstream) = (Desk::new(), Upstream::start(move |_| Reply::Says(vec![Part::Long(output)])));
        let mut request = question(&"the ".repeat(prompt as usize), true);
        request["max_tokens"] = 32_000.into();
        std::fs::write(desk.path("request"), request.to_string()).unwrap();
        let line =
            format!("for agent in $(seq {agents}); do {} > /dev/null & done; wait", post("/v1/messages", "@request"));
        let mut record = upstream.record(&desk.run());
        let ran =
            record.current_dir(desk.path("")).arg(format!("--budget={budget}")).args(shell(&line)).output().unwrap();
        assert_within(budget, &upstream, &format!("seed {seed}: {agents} × {prompt} tokens in and {output} out"));
        if trials(&desk.run())[0].ending == Ending::OverBudget {
            stopped += 1;
            assert_eq!(ran.status.code(), Some(3));
            assert!(upstream.bill() > budget / 2.0, "seed {seed} stopped with most of its money left");
        } else {
            assert_eq!((ran.status.code(), upstream.calls().len() as u64), (Some(0), agents));
        }
    }
    assert!(stopped >= 3, "only {stopped} cases reached their budget");
}

#[test]
fn thirty_large_subagents_stay_within_the_default_budget_and_report_what_they_spent() {
    let desk =
        Desk::with("", &format!("[agents.reader]\ndescription = 'Reads.'\nprompt = '{}'", "the ".repeat(50_000)));
    let upstream = Upstream::start(|asked| match asked.turn() {
        _ if asked.is_subagent() => Reply::Says(vec![Part::Long(1200)]),
        0 => Reply::Says((0..30).map(|part| spawn("reader", &format!("Part {part}."))).collect()),
        _ => says("Waiting."),
    });
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).exits(3);
    assert_within(1.0, &upstream, "30 subagents");
    let reported = ran.column("cost_usd")[0].as_f64().unwrap();
    assert!(reported > 0.7 && reported <= upstream.bill() + 1e-9, "{reported}");
    assert_eq!((ran.column("cost_bound"), ran.column("time_s")), (json!(["at_least"]), json!([null])));
}

#[test]
fn a_trial_whose_calls_were_held_back_completes_without_a_time() {
    // Each call could cost $0.60, since nothing stops a response that is not streamed.
    let mut request = question("Go.", false);
    request["max_tokens"] = 40_000.into();
    let call = post("/v1/messages", &request.to_string());
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![Part::Long(1200)])));
    let ran = upstream
        .record(&desk.run())
        .args(shell(&format!("{call} -Z $ANTHROPIC_BASE_URL/v1/messages --parallel-immediate")))
        .exits(0);
    ran.says("the budget held calls back");
    let trial = trials(&desk.run()).remove(0);
    assert!(trial.calls[0].ended < Some(trial.calls[1].sent));
    assert_eq!((trial.ending, trial.duration_ms), (Ending::Completed, None));
}

#[test]
fn a_call_that_cannot_fit_is_not_sent() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Yes.")));
    let line = ask(&"Many words. ".repeat(5000));
    upstream.record(&desk.run()).arg("--budget=0.01").args(shell(&line)).exits(3).says("The budget is reached");
    assert!(upstream.asked().is_empty());
}

#[test]
fn thinking_that_streams_nothing_still_uses_up_the_budget() {
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
    ];
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (desk, url) = (Desk::new(), format!("http://{}", server.local_addr().unwrap()));
    let child =
        crate::faults::start(crate::upstream::record(&url, &desk.run()).arg("--budget=0.001").args(shell(&ask("Go."))));
    let mut connection = server.accept().unwrap().0;
    std::io::Read::read_exact(&mut connection, &mut [0]).unwrap();
    std::io::Write::write_all(
        &mut connection,
        format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{stream}").as_bytes(),
    )
    .unwrap();
    // The read ends when agentfare hangs up, and fails if it never does.
    connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    std::io::copy(&mut connection, &mut std::io::sink()).unwrap();
    crate::faults::ended(child).exited(3).says("The budget is reached");
}

#[test]
fn a_runaway_trial_is_stopped_and_the_same_command_gets_no_new_budget() {
    let desk = Desk::with(r#"subagents = "foreground""#, "");
    let upstream = Upstream::start(|asked| match asked.is_subagent() {
        true => Reply::Says(vec![call(LOOK, json!({}))]),
        false => Reply::Says(["One.", "Two.", "Three."].map(|brief| spawn("counter", brief)).into()),
    });
    let run = || upstream.live(&desk.scenario(), NEW, &desk.run()).args(["--budget=0.05", "--trials=3"]).exits(3);
    run().says("The budget is reached").says("2 of 3 trials did not run");
    assert_within(0.05, &upstream, "a runaway trial");
    let asked = upstream.asked().len();
    run().says("The budget is reached");
    assert_eq!(upstream.asked().len(), asked);
}
