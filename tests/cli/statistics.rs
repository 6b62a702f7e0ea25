//! The intervals and verdicts, on seeded trials whose truth is known. `--nocapture` prints the rates.

use agentfare::analysis::{Interval, Sample, Standing};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal};

const ROUNDS: usize = 2000;

/// A name, the figure at a quantile, and the true mean.
type Shape = (&'static str, fn(f64) -> f64, f64);

fn normal(quantile: f64) -> f64 {
    Normal::standard().inverse_cdf(quantile)
}

const SHAPES: [Shape; 4] = [
    ("log-normal 0.25", |quantile| (0.25 * normal(quantile) - 0.03125).exp(), 1.0),
    ("log-normal 0.5", |quantile| (0.5 * normal(quantile) - 0.125).exp(), 1.0),
    ("log-normal 1", |quantile| (normal(quantile) - 0.5).exp(), 1.0),
    ("floor and tail", |quantile| 1.0 - quantile.ln(), 2.0),
];

fn draw(random: &mut ChaCha8Rng, shape: fn(f64) -> f64, count: usize, scale: f64) -> Sample {
    let mut quantile = || (f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32);
    Sample::of(&Vec::from_iter((0..count).map(|_| scale * shape(quantile())))).unwrap()
}

fn percent(mut happens: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..ROUNDS).filter(|_| happens(&mut random)).count() as f64 * 100.0 / ROUNDS as f64
}

#[test]
fn intervals_cover_the_truth_and_equal_variants_seldom_get_a_winner() {
    let holds =
        |interval: Option<Interval>, truth| interval.is_some_and(|span| (span.low..=span.high).contains(&truth));
    let mut rates = Vec::new();
    for (name, shape, truth) in SHAPES {
        for count in [3, 5, 20] {
            let mean = percent(|random| holds(draw(random, shape, count, 1.0).interval(), truth));
            let ratio = percent(|random| {
                holds(draw(random, shape, count, 3.0).ratio_interval(&draw(random, shape, count, 1.0)), 3.0)
            });
            let [two, four] = [2, 4].map(|variants| {
                percent(|random| {
                    let mut ranked = Vec::from_iter((0..variants).map(|_| ("", draw(random, shape, count, 1.0))));
                    ranked.sort_by(|(_, one), (_, other)| one.mean.total_cmp(&other.mean));
                    Standing::of(&ranked, false) == Standing::Wins
                })
            });
            println!("| {name} | {count} | {mean:.1}% | {ratio:.1}% | {two:.1}% | {four:.1}% |");
            rates.push((mean, ratio, two.max(four)));
        }
    }
    for (mean, ratio, false_winners) in rates {
        assert!((89.5..97.5).contains(&mean) && (93.5..99.5).contains(&ratio) && false_winners < 6.0);
    }
}

#[test]
fn the_suggested_number_of_trials_usually_tells_the_variants_apart() {
    let (_, shape, _) = SHAPES[0];
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let [low, high] = [1.0, 1.2].map(|scale| Sample { count: 3, ..draw(&mut random, shape, 20_000, scale) });
    let needed = low.trials_to_tell(&high).unwrap();
    let told = percent(|random| draw(random, shape, needed, 1.0).is_surely_below(&draw(random, shape, needed, 1.2)));
    assert!((72.0..88.0).contains(&told), "{needed} trials told them apart {told}% of the time");
}
