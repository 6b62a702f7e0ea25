//! What `mock` bills for the less common parts of a request.

use agentfare::trial::{Charge, Run};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Exits, Folder, NEW, mock};

/// Sends each request in turn from a program. Returns what each was billed, and the cost of all.
fn billed(requests: &[Value]) -> (Vec<Charge>, f64) {
    let folder = Folder::with_scenario("command = 'sh ask.sh'\nscript.items = 1");
    let ask = r#"curl -sSf "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d @$file"#;
    folder.write("workspace/ask.sh", format!("for file in *.json; do {ask} || exit 1; done"));
    for (number, request) in requests.iter().enumerate() {
        folder.write(&format!("workspace/{number}.json"), request.to_string());
    }
    let ran = mock(&folder, NEW).arg("--out").arg(folder.join("run")).exits(0);
    let run = Run::open(&folder.join("run")).unwrap();
    (run.trials[0].charges().map(|(_, charge)| charge.clone()).collect(), ran.column("cost_usd")[0].as_f64().unwrap())
}

fn request(messages: Value) -> Value {
    json!({"model": "claude-opus-5-5", "messages": messages})
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

#[test]
fn a_system_message_without_content_or_that_has_been_cleared_costs_nothing() {
    let (first, answer) = (user("word ".repeat(900)), json!({"role": "assistant", "content": "Yes."}));
    let effort = json!({"role": "system", "output_config": {"effort": "low"}});
    let reminder = json!({"role": "system", "clear_at": "next_user_message", "content": "note ".repeat(900)});
    let mut cached = [request(json!([first, reminder])), request(json!([first, reminder, answer, user("More.")]))];
    for request in &mut cached {
        request["cache_control"] = json!({"type": "ephemeral"});
    }
    let plain =
        [request(json!([first, answer, user("More.")])), request(json!([first, answer, effort, user("More.")]))];
    let (charges, _) = billed(&[cached, plain].concat());
    let [shown, cleared, without, with_effort] = [0, 1, 2, 3].map(|call| charges[call].tokens);
    assert_eq!([cleared.prompt(), with_effort.prompt()], [without.prompt(); 2]);
    assert!(shown.input > 900, "the reminder is sent, but not cached: {shown:?}");
    assert_eq!(cleared.cache_read, shown.cache_write_5m);
}

#[test]
fn fast_mode_and_us_inference_are_billed_as_such_and_a_change_of_speed_misses_the_cache() {
    let mut standard = request(json!([user("word ".repeat(900))]));
    standard["cache_control"] = json!({"type": "ephemeral"});
    let with = |key: &str, value: &str| {
        let mut request = standard.clone();
        request[key] = value.into();
        request
    };
    let (_, usual) = billed(std::slice::from_ref(&standard));
    let (charges, both) = billed(&[standard.clone(), with("speed", "fast")]);
    assert_eq!((charges[1].fast, charges[1].tokens.cache_read), (true, 0));
    let (_, fast) = billed(&[with("speed", "fast")]);
    let (_, in_us) = billed(&[with("inference_geo", "us")]);
    assert!((fast / usual - 2.0).abs() < 1e-6 && (in_us / usual - 1.1).abs() < 1e-6 && both > fast);
}

#[test]
fn an_image_counts_by_its_pixels_and_a_pdf_by_its_pages() {
    let block = |kind: &str, bytes: &[u8]| json!({"type": kind, "source": {"type": "base64", "data": BASE64_STANDARD.encode(bytes)}});
    let png = |width: u32, height: u32| {
        let header =
            [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes(), b"\x08\x02\0\0\0"];
        block("image", &header.concat())
    };
    let page = |number| format!("{number} 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]>> endobj\n");
    let pdf = format!(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n\
         2 0 obj <</Type/Pages/Count 3/Kids[3 0 R 4 0 R 5 0 R]>> endobj\n{}trailer <</Root 1 0 R>>\n%%EOF",
        [3, 4, 5].map(page).concat()
    );
    let result = |content: Value| json!({"type": "tool_result", "tool_use_id": "a", "content": [content]});
    let blocks = [
        png(28, 28),
        png(200, 200),
        png(3840, 2160),
        block("document", pdf.as_bytes()),
        result(png(28, 28)),
        result(png(1000, 1000)),
    ];
    let (charges, _) = billed(&blocks.map(|block| request(json!([user(json!([block]))]))));
    let beyond_one_patch = |call: usize, base: usize| charges[call].tokens.prompt() + 1 - charges[base].tokens.prompt();
    assert_eq!(
        [(1, 0), (2, 0), (3, 0), (5, 4)].map(|(call, base)| beyond_one_patch(call, base)),
        [64, 4784, 3 * 4568, 1296]
    );
}
