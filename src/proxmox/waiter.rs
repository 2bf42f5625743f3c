//! Pacing a poll: quick at first, bounded in time, and over when the call is cancelled.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One call's patience, shared by all its steps.
#[derive(Debug, Clone)]
pub struct Waiter {
    limit: Duration,
    began: Instant,
    cancelled: CancellationToken,
    progress: watch::Sender<String>,
}

/// The pauses of one poll.
pub struct Poll<'a> {
    waiter: &'a Waiter,
    began: Instant,
}

impl Waiter {
    /// A waiter with no patience yet. `progress` always holds what is being waited for.
    pub fn new(cancelled: CancellationToken, progress: watch::Sender<String>) -> Self {
        Self {
            limit: Duration::ZERO,
            began: Instant::now(),
            cancelled,
            progress,
        }
    }

    /// The same call, waiting at most `limit` from now.
    pub fn for_up_to(&self, limit: Duration) -> Self {
        Self {
            limit,
            began: Instant::now(),
            ..self.clone()
        }
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    pub fn remaining(&self) -> Duration {
        self.limit.saturating_sub(self.began.elapsed())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    /// What `work` gives, or `None` once the call is cancelled.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.cancelled
            .run_until_cancelled(work)
            .await
            .filter(|_| !self.is_cancelled())
    }

    /// Tells the client, if it asked for progress, what is going on.
    pub fn report(&self, activity: impl Into<String>) {
        self.progress.send_replace(activity.into());
    }

    pub fn poll(&self) -> Poll<'_> {
        Poll {
            waiter: self,
            began: Instant::now(),
        }
    }
}

impl Poll<'_> {
    /// Sleeps until the next look is due. `false` means stop looking.
    pub async fn again(&self) -> bool {
        let remaining = self.waiter.remaining();
        let pause = (self.began.elapsed() / 5)
            .clamp(FIRST_PAUSE, LONGEST_PAUSE)
            .min(remaining);
        !remaining.is_zero()
            && self
                .waiter
                .unless_cancelled(tokio::time::sleep(pause))
                .await
                .is_some()
    }
}
