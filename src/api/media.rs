//! The size of images and documents in tokens.

use std::ops::Add;

use base64::prelude::{BASE64_STANDARD, Engine};
use hayro_syntax::Pdf;
use serde_json::Value;

use super::size::Size;

/// The API counts one token for each square of this many pixels a side.
const PATCH: u64 = 28;

/// The API scales an image down until it is within both limits.
#[derive(Clone, Copy)]
struct Limits {
    edge: u64,
    tokens: u32,
}

const UP_TO_4_6: Limits = Limits { edge: 1568, tokens: 1568 };
const FROM_4_7: Limits = Limits { edge: 2576, tokens: 4784 };

/// The API sends each page as text, which it documents as 1,500 to 3,000 tokens, and as an image. That image's
/// resolution is not documented, so it counts as the largest that every model leaves unscaled.
const PAGE: Size = Size(2250 + UP_TO_4_6.tokens, 3000 + UP_TO_4_6.tokens);

/// The size of an `image` or `document` block. Content that is behind a URL or a file id, or cannot be read, counts
/// as the largest image or as one page.
pub(super) fn media_size(block: &Value) -> Size {
    let source = &block["source"];
    let bytes = || BASE64_STANDARD.decode(source["data"].as_str()?).ok();
    match (block["type"].as_str(), source["type"].as_str()) {
        (Some("image"), _) => match bytes().and_then(|bytes| imagesize::blob_size(&bytes).ok()) {
            Some(image) => image_size(image.width as u64, image.height as u64),
            None => Size(UP_TO_4_6.tokens, FROM_4_7.tokens),
        },
        (Some("text"), _) => Size::of(block["text"].as_str().unwrap_or_default()),
        (_, Some("text")) => Size::of(source["data"].as_str().unwrap_or_default()),
        (_, Some("content")) => match &source["content"] {
            Value::Array(parts) => parts.iter().map(media_size).fold(Size::default(), Add::add),
            text => Size::of(text.as_str().unwrap_or_default()),
        },
        _ => {
            let pages = bytes().and_then(|bytes| Pdf::new(bytes).ok()).map_or(1, |pdf| pdf.pages().len().max(1));
            let pages = u32::try_from(pages).unwrap_or(u32::MAX);
            Size(PAGE.0.saturating_mul(pages), PAGE.1.saturating_mul(pages))
        }
    }
}

fn image_size(width: u64, height: u64) -> Size {
    let (long, short) = (width.max(height).max(1), width.min(height));
    let tokens = |limits: Limits| {
        let scaled_to = |edge: u64| {
            let other = ((short * edge + long / 2) / long).max(1);
            (edge.div_ceil(PATCH) * other.div_ceil(PATCH)) as u32
        };
        (1..=long.min(limits.edge)).rev().map(scaled_to).find(|&tokens| tokens <= limits.tokens).unwrap_or(1)
    };
    Size(tokens(UP_TO_4_6), tokens(FROM_4_7))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_its_patches_once_it_is_scaled_to_the_models_limits() {
        assert_eq!(image_size(200, 200), Size(64, 64));
        assert_eq!(image_size(1000, 1000), Size(1296, 1296));
        assert_eq!(image_size(1920, 1080), Size(1560, 2691));
        assert_eq!(image_size(2160, 3840), Size(1560, 4784));
        // Only the limit on the edge applies to a narrow image.
        assert_eq!(image_size(8000, 20), Size(56, 92));
        assert_eq!(image_size(0, 0), Size(1, 1));
    }
}
