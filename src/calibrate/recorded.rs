//! Reads from a live trial's requests and responses the details that an import takes from a log.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{BlockKind, Fact, Usage, hash, unanswered};
use crate::import::{ResponseBytes, TokenRatios};
use crate::trial::{Response, Trial};

/// An imported trial has no requests or responses, and stays as it is.
pub fn fill_in_details(trial: &mut Trial) {
    for index in 0..trial.tools.len() {
        let Some(input) = trial.input_of(&trial.tools[index]) else { continue };
        let (bytes, target) = (input.to_string().len() as u64, input["file_path"].as_str().map(hash));
        (trial.tools[index].input_bytes, trial.tools[index].target) = (Some(bytes), target);
    }
    for call in &mut trial.calls {
        let (Some(request), Some(response)) = (&call.request, &call.response) else { continue };
        call.after_prompt = unanswered(&request.added).iter().any(|block| block.kind == BlockKind::Prompt);
        let counted = Usage::deserialize(&response.message["usage"]).ok().and_then(|usage| usage.thinking_tokens());
        let estimated = TokenRatios::of(&call.model).thinking(thinking_bytes(response));
        call.thinking_tokens = counted.or(estimated).map(|tokens| tokens.min(call.tokens().output));
    }
}

fn thinking_bytes(response: &Response) -> ResponseBytes {
    let length = |text: &Value| text.as_str().map_or(0, |text| text.len() as u64);
    let mut bytes = ResponseBytes::default();
    for block in response.content.iter().map(|part| &part.block) {
        if block["type"] == "thinking" || block["type"] == "redacted_thinking" {
            bytes.thinking_blocks += 1;
            bytes.thinking += length(&block["thinking"]);
            bytes.signatures += length(&block["signature"]) + length(&block["data"]);
        }
    }
    bytes
}

/// The size of each tool result that a request holds, by the tool call's id, in tokens of the models from 4.7.
pub fn result_tokens(trial: &Trial) -> FxHashMap<&str, u64> {
    let mut sizes = FxHashMap::default();
    for block in (0..trial.calls.len()).flat_map(|call| trial.new_blocks(call)) {
        for fact in &block.facts {
            if let Fact::Returned { id, .. } = fact {
                sizes.entry(id.as_str()).or_insert(block.size.1.into());
            }
        }
    }
    sizes
}
