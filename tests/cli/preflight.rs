//! The check of the key and its models before a live run's first trial.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::desk::{Desk, ask, shell, trials};
use crate::faults::upstreams::always;
use crate::support::{Exits, NEW};
use crate::upstream::{KEY, Reply, Upstream, call, live, record, says};

const HEADERS: (&str, &str) =
    ("ANTHROPIC_CUSTOM_HEADERS", "anthropic-workspace-id: wrkspc_5f1d09\r\nX-Proxy-Key:  Bearer proxy-secret-1\n");

#[test]
fn an_account_that_cannot_pay_or_may_not_call_stops_the_run_before_any_trial() {
    let refusals = [
        (400, "Your credit balance is too low."),
        (402, "Pay first."),
        (403, "Request not allowed"),
        (429, "Out of credit."),
    ];
    for (status, message) in refusals {
        let (desk, server) =
            (Desk::new(), always(ResponseTemplate::new(status).set_body_json(json!({"error": {"message": message}}))));
        live(&server.uri(), &desk.scenario(), NEW, &desk.run()).exits(3).says(message);
        assert!(trials(&desk.run()).is_empty(), "{status}");
    }
}

#[test]
fn a_relay_that_answers_under_a_name_without_a_price_stops_the_run_before_any_trial() {
    let message = json!({"model": "corp-smart", "content": [], "usage": {"input_tokens": 8, "output_tokens": 1}});
    let (desk, server) = (Desk::new(), always(ResponseTemplate::new(200).set_body_json(message)));
    live(&server.uri(), &desk.scenario(), NEW, &desk.run()).exits(2).says("corp-smart has no price");
    assert!(trials(&desk.run()).is_empty());
}

#[test]
fn custom_headers_go_with_every_request_and_only_the_gateway_holds_them() {
    let upstream = Upstream::start(|asked| match asked.turn() {
        0 => Reply::Says(vec![call("Bash", json!({"command": "env"}))]),
        _ => says("Done."),
    });
    let desk = Desk::with(&format!("pass_env = ['{}']", HEADERS.0), "");
    upstream.live(&desk.scenario(), NEW, &desk.run()).envs([HEADERS]).exits(0);
    let recorded =
        upstream.record(&desk.path("own")).envs([HEADERS]).args(shell(&format!("env; {}", ask("Go.")))).exits(0);
    assert_eq!(upstream.asked().len(), 4);
    for asked in upstream.asked() {
        assert_eq!(asked.headers["anthropic-workspace-id"], "wrkspc_5f1d09");
        assert_eq!(asked.headers["x-proxy-key"], "Bearer proxy-secret-1");
        assert!(!asked.body.to_string().contains("proxy-secret-1"));
    }
    assert!(!recorded.stdout.contains("proxy-secret-1"));

    let server =
        always(ResponseTemplate::new(403).set_body_json(json!({"error": {"message": "proxy-secret-1 has expired"}})));
    record(&server.uri(), &desk.path("old"))
        .envs([HEADERS])
        .args(shell(&ask("Go.")))
        .exits(0)
        .says("[credential] has expired");
    let ran = upstream.record(&desk.path("bad")).env(HEADERS.0, "just-a-secret").args(shell("true")).exits(2);
    assert!(!ran.says("line 1 of ANTHROPIC_CUSTOM_HEADERS").stderr.contains("just-a-secret"));
}

#[test]
fn a_subscriptions_token_is_sent_by_the_cli_only() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Twelve.")));
    let mut live = upstream.live(&desk.scenario(), NEW, &desk.run());
    live.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", KEY).exits(0);
    assert_eq!((upstream.asked().len(), upstream.calls().len()), (1, 1));
}
