//! The one error that reaches a caller.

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

    /// The text without its `Refused:` or `Error:` label.
    pub fn cause(&self) -> &str {
        match self {
            Self::Refused(why) | Self::Failed(why) => why,
        }
    }
}
