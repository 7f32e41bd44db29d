//! Takes one job from its plan to its final status.
//!
//! Each step is recorded before it is taken and can be repeated, so a new daemon just drives the
//! job again from its record.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;

use aloft_link::protocol::JobStatus;
use futures_util::future::{join_all, try_join_all};

use super::Signals;
use super::output::Output;
use super::record::{Payload, Phase, Plan, Record, Seat, Verdict};
use super::variables;
use crate::clock;
use crate::logs::LogFile;
use crate::members::{Address, Member};
use crate::node::Node;
use crate::run::Launch;

pub(super) async fn drive(node: Arc<Node>, home: PathBuf, record: Record) {
    let id = record.job.id;
    let Some(signals) = node.queue.signals(id) else { return };
    while let Some(record) = node.queue.current(id)
        && let (Some(plan), Some(&phase)) = (&record.plan, record.phases.first())
    {
        let output = Output::new(&node, &record, plan, phase, &home, &signals.growth);
        let driver =
            Driver { node: &node, record: &record, plan, phase, signals: &signals, output };
        if !driver.run_phase().await {
            break;
        }
    }
    super::writes::await_uploads(&node, id, &signals).await;
    super::collection::collect(&node, id).await;
    node.queue.update(id, conclude);
    LogFile::new(&node.folder, &home, &record.log()).settle();
}

pub(super) fn conclude(record: &mut Record) {
    let Verdict { status, reason, exit_code } = record.verdict.clone().unwrap_or(Verdict::SUCCESS);
    let cut = "The log is incomplete, since a node's disk was full";
    let mut reasons: Vec<_> =
        reason.as_deref().into_iter().chain(record.log_cut.then_some(cut)).collect();
    reasons.extend(record.job.results.iter().flat_map(|it| &it.notes).map(String::as_str));
    record.job.reason = (!reasons.is_empty()).then(|| reasons.join(". "));
    (record.job.status, record.job.exit_code) = (status, exit_code);
    record.job.ended_at = Some(clock::now());
    record.plan = None;
}

/// The reason of a job that cannot go on without a silent worker.
pub(super) fn waiting_for(address: &Address) -> String {
    format!("Waiting for {address}, which cannot be reached")
}

/// Drives one phase.
struct Driver<'a> {
    node: &'a Arc<Node>,
    /// As it was when this driver began.
    record: &'a Record,
    plan: &'a Plan,
    phase: Phase,
    signals: &'a Signals,
    output: Output<'a>,
}

impl Driver<'_> {
    /// Returns once the phase's log is complete, and tells whether the phase succeeded.
    async fn run_phase(&self) -> bool {
        let work = async {
            let succeeded = self.record.verdict.is_none() && self.attempt_until_stopped().await;
            if !succeeded && self.current().is_some_and(|record| record.launched) {
                join_all(self.seats().iter().map(|seat| self.end_rank(seat))).await;
            }
            succeeded
        };
        let succeeded = tokio::select! {
            succeeded = work => succeeded,
            never = self.explain_silence() => never,
        };
        let whole = self.output.finish().await;
        self.node.queue.sketch(self.record.job.id, |record| {
            record.log_cut |= !whole;
            if succeeded {
                record.phases.remove(0);
            }
            record.launched = false;
        });
        self.output.tidy_up();
        succeeded
    }

    /// Returns true if every rank succeeded. Otherwise the job has a verdict.
    async fn attempt_until_stopped(&self) -> bool {
        let verdict = tokio::select! {
            biased;
            () = self.signals.condemned.cancelled() => return false,
            result = self.attempt() => match result {
                Ok(()) => return true,
                Err(verdict) => verdict,
            },
        };
        self.node.queue.condemn(self.record.job.id, verdict);
        false
    }

    async fn attempt(&self) -> Result<(), Verdict> {
        let sealed = self.node.queue.payload(self.record.job.id);
        let payload = sealed.and_then(|sealed| self.node.vault.unseal(sealed));
        let payload: Payload = payload.map_err(Verdict::driver_failure)?;
        if self.record.launched {
            // The last daemon may not have got that far. A failure must not end a job that runs.
            let _ = self.node.queue.flush().await;
        } else {
            self.within_max_duration(self.confirm_ranks()).await?;
            self.commit_to_launch().await?;
        }
        self.output.start_merging();
        let ranks = (0..self.seats().len()).map(|rank| self.run_rank(&payload, rank));
        self.within_max_duration(async { try_join_all(ranks).await.map(drop) }).await
    }

    async fn within_max_duration(
        &self,
        work: impl Future<Output = Result<(), Verdict>>,
    ) -> Result<(), Verdict> {
        let deadline = self.current().and_then(|record| record.deadline());
        tokio::select! {
            biased;
            result = work => result,
            () = clock::sleep_until(deadline) => {
                let seconds = self.record.max_duration_seconds.unwrap_or_default();
                let reason = match self.record.limited_by_cost {
                    true => format!("The job reached its `max_cost` after {seconds} s"),
                    false => format!("The job ran longer than its `max_duration` of {seconds} s"),
                };
                Err(Verdict::new(JobStatus::Failed, reason))
            }
        }
    }

    /// Waits until all of the phase's nodes answer at once, so that it starts on all or none.
    async fn confirm_ranks(&self) -> Result<(), Verdict> {
        loop {
            let answers = self.seats().iter().map(|seat| self.member(seat).confirm());
            try_join_all(answers).await.map_err(Verdict::driver_failure)?;
            if self.first_silent().is_none() {
                return Ok(());
            }
        }
    }

    /// A rank that started without a record of where could be started again, there or elsewhere.
    async fn commit_to_launch(&self) -> Result<(), Verdict> {
        let failure = |error| Verdict::driver_failure(format!("Cannot record the start: {error}"));
        self.output.begin().map_err(failure)?;
        self.update(|record| {
            record.launched = true;
            record.job.status = self.phase.status();
            record.job.started_at.get_or_insert_with(clock::now);
        });
        self.node.queue.ensure_saved(self.record.job.id).map_err(failure)?;
        self.node.queue.flush().await.map_err(failure)
    }

    async fn run_rank(&self, payload: &Payload, rank: usize) -> Result<(), Verdict> {
        let seat = &self.seats()[rank];
        let (member, launch) = (self.member(seat), self.launch(payload, rank)?);
        member.start(&launch).await.map_err(Verdict::driver_failure)?;
        let outcome = async {
            let outcome = member.outcome(launch.id).await.map_err(Verdict::driver_failure)?;
            self.update(|record| record.log_cut |= outcome.cut);
            if outcome.is_success() {
                return Ok(());
            }
            Err(Verdict::of_exit(self.phase, &self.place(rank), &outcome.exit))
        };
        let output = async { self.output.collect(seat).await.map_err(Verdict::driver_failure) };
        tokio::try_join!(biased; outcome, output).map(drop)
    }

    async fn end_rank(&self, seat: &Seat) {
        self.output.start_merging();
        let id = self.record.run_id(self.phase);
        // A worker that is lost has no processes to wait for, and no more output to give.
        if self.member(seat).end(id).await.is_ok() {
            let _ = self.output.collect(seat).await;
        }
    }

    fn launch(&self, payload: &Payload, rank: usize) -> Result<Launch, Verdict> {
        let config = self.node.config().map_err(Verdict::driver_failure)?;
        let (seat, place) = (&self.seats()[rank], (self.phase, self.seats(), rank));
        Ok(Launch {
            id: self.record.run_id(self.phase),
            script: payload.script(self.phase).unwrap_or_default().to_owned(),
            vars: variables::of_rank(&config.cluster, self.record, payload, place),
            gpus: Some(seat.gpus.clone()),
            log: self.output.log_of(seat),
            owns_log: !seat.address.is_head(),
            is_on_record: seat.address.is_head(),
        })
    }

    /// Keeps the job's reason up to date with the workers that do not answer.
    async fn explain_silence<T>(&self) -> T {
        let mut roster = self.node.members.changes();
        loop {
            let reason = self.first_silent().map(waiting_for);
            self.node.queue.sketch(self.record.job.id, |record| record.job.reason = reason);
            if roster.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    fn first_silent(&self) -> Option<&Address> {
        self.seats().iter().map(|seat| &seat.address).find(|it| self.node.members.is_silent(it))
    }

    /// Names a rank in a reason, where the job has more places than one.
    fn place(&self, rank: usize) -> String {
        let address = &self.seats()[rank].address;
        match self.phase {
            _ if self.plan.is_head_only() => String::new(),
            Phase::Setup => format!(" on {address}"),
            Phase::Run => format!(" on {address} (rank {rank})"),
        }
    }

    fn seats(&self) -> &[Seat] {
        self.plan.seats(self.phase)
    }

    fn member<'a>(&'a self, seat: &'a Seat) -> Member<'a> {
        Member::new(self.node, &seat.address)
    }

    fn update(&self, change: impl FnOnce(&mut Record)) {
        self.node.queue.update(self.record.job.id, change);
    }

    fn current(&self) -> Option<Record> {
        self.node.queue.current(self.record.job.id)
    }
}
