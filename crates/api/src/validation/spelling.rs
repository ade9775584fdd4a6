//! Finds the name that a misspelt one was meant to be.

/// The candidate that is closest to `written`, if any is close. Case, `-` and `_` do not count.
pub fn nearest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |name: &str| -> String {
        name.chars().take(64).filter(|letter| !matches!(letter, '-' | '_')).flat_map(char::to_lowercase).collect()
    };
    let written = letters(written);
    let distances =
        candidates.into_iter().map(|candidate| (strsim::osa_distance(&written, &letters(candidate)), candidate));
    let (distance, candidate) = distances.min()?;
    (distance <= candidate.len() / 3).then_some(candidate)
}
