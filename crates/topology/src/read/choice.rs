use super::{Item, Report};

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.trim().chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let contained = typed.len() > 1 && candidate.split(['-', '_']).any(|word| word == typed);
        strsim::normalized_damerau_levenshtein(&typed, &candidate).max(if contained { 0.6 } else { 0.0 })
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, candidate)| candidate)
}

/// The end of a message: `; did you mean "x"?`, or nothing.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|word| format!("; did you mean \"{word}\"?")).unwrap_or_default()
}

/// Reads one of some words, in any letter case. `unsupported` are words that people may expect to work.
pub fn read_choice<T: Clone>(
    item: &Item,
    choices: &[(&str, T)],
    unsupported: &[&str],
    report: &mut Report,
) -> Option<T> {
    let typed = item.text(report)?.trim();
    if let Some((_, value)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(typed)) {
        return Some(value.clone());
    }
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    let list = words.join(", ");
    let cause = match unsupported.iter().find(|word| word.eq_ignore_ascii_case(typed)) {
        Some(word) => format!("{word} is not supported; use one of {list}"),
        None => format!("expects one of {list}{}", suggestion(typed, words)),
    };
    report.refuse(&item.place, cause)
}

/// Declares an enum that is written as one of some words, or (`impl Name { .. }`) gives the words to an existing one.
macro_rules! choice {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        $vis enum $name { $($variant),+ }

        $crate::read::choice! { impl $name { $($variant = $word),+ } }
    };
    (impl $name:ident { $($variant:ident = $word:literal),+ $(,)? } $(unsupported $($unsupported:literal),+)?) => {
        impl $name {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::read::Field for $name {
            fn read(item: &$crate::read::Item, report: &mut $crate::read::Report) -> Option<Self> {
                $crate::read::read_choice(item, &[$(($word, Self::$variant)),+], &[$($($unsupported),+)?], report)
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({ "type": "string", "enum": [$($word),+] })
            }
        }
    };
}
pub(crate) use choice;
