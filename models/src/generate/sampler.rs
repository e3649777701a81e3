//! Chooses the next token.

use pteron::{Result, ensure};

use super::Settings;

/// How far below the best a scaled logit may be and still count. A million such tokens share 0.004% of the odds.
const NEGLIGIBLE: f32 = 24.0;

pub(crate) struct Sampler {
    random: fastrand::Rng,
    /// Each token that can be chosen, with its logit and later its odds.
    candidates: Vec<(u32, f32)>,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), candidates: Vec::new() }
    }

    /// The largest logit that is a number.
    pub fn best(logits: &[f32]) -> f32 {
        let larger = |best: f32, logit: f32| if logit > best { logit } else { best };
        // Lanes that are independent become vector instructions.
        let (blocks, rest) = logits.as_chunks::<16>();
        let lanes = blocks.iter().fold([f32::NEG_INFINITY; 16], |lanes, block| {
            std::array::from_fn(|lane| larger(lanes[lane], block[lane]))
        });
        lanes.iter().chain(rest).copied().fold(f32::NEG_INFINITY, larger)
    }

    /// Moves the logits of the tokens that were seen towards minus infinity, each once.
    pub fn penalise(logits: &mut [f32], seen: &[u32], penalty: f32) {
        let mut seen = if penalty == 1.0 { Vec::new() } else { seen.to_vec() };
        seen.sort_unstable();
        seen.dedup();
        for token in seen {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit = if *logit < 0.0 { *logit * penalty } else { *logit / penalty };
            }
        }
    }

    pub fn choose(&mut self, logits: &[f32], settings: &Settings) -> Result<u32> {
        let best = Self::best(logits);
        ensure!(
            best > f32::NEG_INFINITY || logits.iter().any(|logit| logit.is_nan()),
            InvalidInput,
            "every token is ruled out; leave the logit of at least one that is allowed finite"
        );
        ensure!(
            best.is_finite(),
            "the model's logits are not finite; if it is float16, export it as float32"
        );
        let (candidates, floor) = (&mut self.candidates, best - NEGLIGIBLE * settings.temperature);
        candidates.clear();
        let counts = |(_, logit): &(u32, f32)| *logit >= floor.max(f32::MIN);
        candidates.extend((0..).zip(logits.iter().copied()).filter(counts));
        if settings.temperature == 0.0 {
            return Ok(candidates[0].0);
        }
        let likelier_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if (1..candidates.len()).contains(&settings.top_k) {
            candidates.select_nth_unstable_by(settings.top_k, likelier_first);
            candidates.truncate(settings.top_k);
        }
        candidates.iter_mut().for_each(|(_, value)| *value = ((*value - best) / settings.temperature).exp());
        let sum =
            |candidates: &[(u32, f32)]| candidates.iter().map(|(_, odds)| f64::from(*odds)).sum::<f64>();
        if settings.top_p < 1.0 {
            let (total, share) = (sum(candidates), f64::from(settings.top_p));
            // Tokens below this cannot reach the nucleus even together, so they need not be sorted.
            let least = ((1.0 - share) * total / candidates.len() as f64).min(1.0);
            candidates.retain(|(_, odds)| f64::from(*odds) >= least);
            candidates.sort_unstable_by(likelier_first);
            candidates.truncate(reach(candidates, share * total) + 1);
        }
        candidates.retain(|(_, odds)| *odds >= settings.min_p);
        Ok(candidates[reach(candidates, self.random.f64() * sum(candidates))].0)
    }
}

/// The index of the candidate at which the odds add up to `target`.
fn reach(candidates: &[(u32, f32)], mut target: f64) -> usize {
    let found = candidates.iter().position(|(_, odds)| {
        target -= f64::from(*odds);
        target <= 0.0
    });
    found.unwrap_or(candidates.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each of four tokens, whose odds are 1 : 4 : 2 : 3, is chosen.
    fn assert_shares(temperature: f32, top_k: usize, top_p: f32, expected: [f64; 4]) {
        assert_shares_with(Settings { temperature, top_k, top_p, ..Settings::new() }, expected);
    }

    fn assert_shares_with(settings: Settings, expected: [f64; 4]) {
        let (mut sampler, mut shares) = (Sampler::new(1), [0.0; 4]);
        for _ in 0..10_000 {
            shares[sampler.choose(&[1.0, 4.0, 2.0, 3.0].map(f32::ln), &settings).unwrap() as usize] += 1e-4;
        }
        let total: f64 = expected.iter().sum();
        let fits =
            |(got, odds): (&f64, f64)| (got - odds / total).abs() < 0.02 && (odds > 0.0 || *got == 0.0);
        assert!(shares.iter().zip(expected).all(fits), "{settings:?}: {shares:?}");
    }

    #[test]
    fn tokens_are_drawn_by_their_odds() {
        assert_shares(1.0, 0, 1.0, [1.0, 4.0, 2.0, 3.0]);
        assert_shares(0.5, 9, 1.0, [1.0, 16.0, 4.0, 9.0]);
        assert_shares(0.0, 0, 1.0, [0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn top_k_then_top_p_cut_the_tail() {
        assert_shares(1.0, 3, 1.0, [0.0, 4.0, 2.0, 3.0]);
        assert_shares(1.0, 0, 0.75, [0.0, 4.0, 2.0, 3.0]);
        assert_shares(1.0, 3, 0.75, [0.0, 4.0, 0.0, 3.0]);
        assert_shares(1.0, 0, 0.0, [0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn min_p_is_a_share_of_the_likeliest_after_the_temperature() {
        assert_shares_with(Settings::new().temperature(1.0).top_p(1.0).min_p(0.4), [0.0, 4.0, 2.0, 3.0]);
        assert_shares_with(Settings::new().temperature(0.5).top_p(1.0).min_p(0.4), [0.0, 16.0, 0.0, 9.0]);
    }

    #[test]
    fn the_penalty_lowers_a_seen_token_once_whatever_its_sign() {
        let mut logits = [4.0, -4.0, 4.0];
        Sampler::penalise(&mut logits, &[0, 1, 0, 9], 2.0);
        assert_eq!(logits, [2.0, -8.0, 4.0]);
    }

    #[test]
    fn logits_that_are_not_numbers_are_never_chosen() {
        let (mut sampler, settings) = (Sampler::new(0), Settings::default());
        assert_eq!(sampler.choose(&[f32::NAN, -5.0, f32::NEG_INFINITY], &settings).unwrap(), 1);
        assert!(sampler.choose(&[f32::NAN; 3], &settings).is_err());
    }
}
