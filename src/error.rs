//! The one error that reaches a caller.

use std::fmt::Display;

/// Why a call did not do what it was asked. The text names the cause and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A guard stood in the way, and nothing was changed. Refusals are audited.
    #[error("Refused: {0}")]
    Refused(String),
    /// Bad input, a bad setting, or a fault on the way.
    #[error("Error: {0}")]
    Failed(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn refused(why: impl Into<String>) -> Self {
        Self::Refused(why.into())
    }

    pub fn failed(why: impl Into<String>) -> Self {
        Self::Failed(why.into())
    }

    /// The refusal for a guard that could not look: what cannot be checked is not destroyed.
    pub fn unchecked(what: &str, cause: impl Into<Self>) -> Self {
        let cause = cause.into();
        Self::Refused(format!(
            "could not check {what}, so nothing was changed. {}",
            cause.cause()
        ))
    }

    /// `what` was not found; `others` are the names that were.
    pub fn absent(what: impl Display, others: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        const MOST_NAMES: usize = 50;
        let mut names: Vec<_> = others
            .into_iter()
            .map(|name| name.as_ref().escape_debug().to_string())
            .collect();
        if names.len() > MOST_NAMES {
            let more = names.split_off(MOST_NAMES).len();
            names.push(format!("and {more} more"));
        }
        Self::Failed(format!(
            "{what} does not exist. There are{}.",
            if names.is_empty() {
                " none".to_owned()
            } else {
                format!(": {}", names.join(", "))
            }
        ))
    }

    /// The text without its `Refused:` or `Error:` label.
    pub fn cause(&self) -> &str {
        match self {
            Self::Refused(why) | Self::Failed(why) => why,
        }
    }
}
