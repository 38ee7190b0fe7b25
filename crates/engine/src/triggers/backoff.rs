//! When to try again what has failed.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub(super) struct Failure {
    /// A digest of what the attempt was given. With anything else, trying again need not wait.
    given: String,
    pub attempts: u32,
    /// `None` for work that someone cancelled.
    pub retry: Option<Instant>,
}

pub(super) struct Backoff<K>(pub HashMap<K, Failure>);

impl<K> Default for Backoff<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> Backoff<K> {
    pub fn failed(&mut self, key: K, given: String, now: Instant) {
        let earlier =
            self.0.get(&key).filter(|failure| failure.given == given).map_or(0, |failure| failure.attempts);
        let wait = FIRST_WAIT.saturating_mul(1 << earlier.min(16)).min(LONGEST_WAIT);
        self.0.insert(key, Failure { given, attempts: earlier + 1, retry: Some(now + wait) });
    }

    pub fn cancelled(&mut self, key: K, given: String) {
        self.0.insert(key, Failure { given, attempts: 0, retry: None });
    }

    pub fn is_resting(&self, key: &K, given: impl FnOnce() -> String, now: Instant) -> bool {
        self.0
            .get(key)
            .is_some_and(|failure| failure.retry.is_none_or(|retry| now < retry) && failure.given == given())
    }

    /// The first retry after `now`.
    pub fn next(&self, now: Instant) -> Option<Instant> {
        self.0.values().filter_map(|failure| failure.retry).filter(|retry| *retry > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_limit_and_start_over_with_other_inputs() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let mut fail = |given: &str| {
            backoff.failed((), given.to_owned(), now);
            (backoff.next(now).unwrap() - now).as_secs()
        };
        let waits: Vec<u64> = (0..40).map(|_| fail("a")).collect();
        assert_eq!((&waits[..4], waits[39], fail("b")), (&[1, 2, 4, 8][..], 600, 1));
        assert!(backoff.is_resting(&(), || "b".into(), now));
        assert!(!backoff.is_resting(&(), || "c".into(), now));
        assert!(!backoff.is_resting(&(), || "b".into(), now + FIRST_WAIT));
    }
}
