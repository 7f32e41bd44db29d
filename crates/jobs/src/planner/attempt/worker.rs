//! An attempt on a worker of a pool. Other jobs may be there, so the worker is not removed to make
//! sure that a run has ended: the worker must say so itself, or be gone.

use aloft_api::{ErrorCode, Outcome};
use aloft_control::{Condition, Millis, SECOND};

use super::{Reply, Turn};
use crate::record::{Ending, Run, Stage};

/// The pause before a call that failed is made again, which grows with each.
const REPEAT_GAP: Millis = 5 * SECOND;

/// Every earlier call met the same refusal, so none of them queued the job.
fn is_about_the_task(code: ErrorCode) -> bool {
    matches!(code, ErrorCode::Invalid | ErrorCode::ResourcesMismatch)
}

impl Turn<'_> {
    pub(super) fn submitting_to_worker(&mut self) {
        let Some(attempt) = self.task.attempt.clone() else { return };
        let loss = self
            .seen
            .loss()
            .or((self.seen.condition() == Condition::Halted).then(|| "Its worker stopped".into()));
        match (&self.seen.reply, loss) {
            (Reply::Done(outcome), _) => {
                if let (Outcome::Submitted { job_id }, Some(cluster_id)) =
                    (outcome, attempt.cluster_id)
                {
                    self.task.pool_jobs.insert(cluster_id, *job_id);
                }
                self.submitted(outcome.clone(), false);
                if *outcome == Outcome::Done {
                    self.leave_worker();
                }
            }
            // Nothing has been sent.
            (Reply::Unsent, loss)
                if attempt.repeats == 0 && (loss.is_some() || self.task.stop.is_some()) =>
            {
                self.leave_worker()
            }
            (Reply::Unsent | Reply::Failed(_), Some(reason)) => self.end(Ending::Lost { reason }),
            // A stored request is ended by the worker's removal, and a direct send only by this.
            (Reply::Pending, Some(reason)) if self.task.is_sent_directly() => {
                self.end(Ending::Lost { reason })
            }
            (Reply::Unsent | Reply::Pending, _) => {}
            // The job may have been queued. Its key makes it safe to send again.
            (Reply::Failed(error), None)
                if error.code == ErrorCode::InDoubt
                    || (attempt.repeats > 0 && !is_about_the_task(error.code)) =>
            {
                if !self.endure_silence(None) {
                    self.task.details =
                        Some(format!("Its worker has not confirmed the job: {error}"));
                    self.repeat(attempt.granted_at.unwrap_or(0));
                }
            }
            (Reply::Failed(error), None) => {
                self.task.launch_failed(error, false, self.timer.now);
                self.leave_worker();
            }
        }
    }

    /// Whether the worker has yet to say that a run which was told to end has ended.
    pub(super) fn may_still_run(&mut self, run: Run, since: Millis) -> bool {
        let seen = self.seen;
        let has_ended =
            seen.run.as_ref().is_some_and(|it| it.status.is_final()) || run.is_forgotten(seen);
        if has_ended || !matches!(seen.condition(), Condition::Up | Condition::Silent { .. }) {
            return false;
        }
        if !self.endure_silence(None) && matches!(seen.reply, Reply::Failed(_)) {
            self.repeat(since);
        }
        true
    }

    fn repeat(&mut self, first_try: Millis) {
        let Some(attempt) = &mut self.task.attempt else { return };
        if self.timer.has_passed(first_try + REPEAT_GAP * Millis::from(attempt.repeats + 1)) {
            attempt.repeats += 1;
        }
    }

    /// Nothing of the attempt runs there.
    pub(super) fn leave_worker(&mut self) {
        self.task.attempt = None;
        self.task.dollars += self.seen.dollars();
    }

    /// The run was lost with its worker, which the pool removes.
    pub(super) fn awaiting_end_of_worker(&mut self, since: Millis) {
        if self.seen.condition() == Condition::Gone {
            self.task.forget_attempt(self.seen.dollars());
        } else if self.setting.lost_after.is_some_and(|limit| self.timer.has_passed(since + limit))
        {
            self.task.enter(Stage::Removing { round: 0, purge: true, since: self.timer.now });
        } else if !self.task.status.is_final() {
            self.task.details = Some(format!(
                "Its last worker is not confirmed gone. {}",
                self.how_to_declare_lost()
            ));
        }
    }
}
