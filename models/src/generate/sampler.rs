//! Chooses the next token.

use pteron::{Result, ensure};

/// How far below the best a scaled logit may be and still count. A million such tokens share 0.004% of the odds.
const NEGLIGIBLE: f32 = 24.0;

/// How text is generated. Start from [`Settings::new`], or change the fields of the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens to generate. By default only the model, or the end of its context, stops the text.
    pub max_tokens: Option<usize>,
    /// 0 always takes the likeliest token, and 1 keeps the model's own odds. 0.6 by default.
    pub temperature: f32,
    /// Choose only among this many of the likeliest tokens. 0, the default, means all.
    pub top_k: usize,
    /// Of those, choose only among the likeliest that together have this share of the odds. 0.9 by default.
    pub top_p: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_tokens: None, temperature: 0.6, top_k: 0, top_p: 0.9 }
    }
}

impl Settings {
    /// The defaults, for the methods below to change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops after this many tokens.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// These settings, with another `temperature`.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// These settings, with another `top_k`.
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// These settings, with another `top_p`.
    pub fn top_p(self, top_p: f32) -> Self {
        Self { top_p, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { temperature, top_p, .. } = self;
        ensure!(
            (0.0..=f32::MAX).contains(temperature),
            InvalidInput,
            "the temperature is {temperature}, not 0 or more"
        );
        ensure!((0.0..=1.0).contains(top_p), InvalidInput, "top-p is {top_p}, not from 0 to 1");
        Ok(())
    }
}

pub(super) struct Sampler {
    random: fastrand::Rng,
    /// Each token that can be chosen, with its logit and later its odds.
    candidates: Vec<(u32, f32)>,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), candidates: Vec::new() }
    }

    pub fn choose(&mut self, logits: &[f32], settings: &Settings) -> Result<u32> {
        let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        ensure!(
            best.is_finite(),
            "the model's logits are not finite; if it is float16, export it as float32"
        );
        let (candidates, floor) = (&mut self.candidates, best - NEGLIGIBLE * settings.temperature);
        candidates.clear();
        candidates.extend((0..).zip(logits.iter().copied()).filter(|(_, logit)| *logit >= floor));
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
        let (mut sampler, mut shares) = (Sampler::new(1), [0.0; 4]);
        let settings = Settings { temperature, top_k, top_p, max_tokens: None };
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
    fn logits_that_are_not_numbers_are_never_chosen() {
        let (mut sampler, settings) = (Sampler::new(0), Settings::default());
        assert_eq!(sampler.choose(&[f32::NAN, -5.0, f32::NEG_INFINITY], &settings).unwrap(), 1);
        assert!(sampler.choose(&[f32::NAN; 3], &settings).is_err());
    }
}
