//! `sky exec --workdir` against rsync. Each has an open SSH connection to the same host.

use aloft_testbed::Hosts;

use crate::comparison::{Comparison, Target};
use crate::data::Data;
use crate::launch::{LAUNCH, world_with_pool};
use crate::measure::{medians, time};

const ROUNDS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    First,
    Unchanged,
}

pub(crate) fn run(data: Data, pass: Pass) -> Option<Comparison> {
    let (data, hosts) = (data.times(crate::scale()), Hosts::start(1)?);
    let (host, aloft) = (&hosts[0], world_with_pool(&hosts));
    data.write(&aloft.path("source"));
    let shared = "ControlMaster auto\n  ControlPath ~/link\n  ControlPersist 1h";
    let shared = shared.replace('~', &aloft.home().to_string_lossy());
    let config = aloft.write("~/rsync_config", format!("{}  {shared}\n", host.ssh_config()));
    let ssh = format!("ssh -F {}", config.display());
    aloft
        .run(
            aloft.command("sh").args(["-c", &format!("{ssh} -fN {} >/dev/null 2>&1", host.name())]),
        )
        .ok();

    let mut ours = aloft.sky(["exec", "c", "--workdir", "source", "true"]);
    let mut rsync = aloft.command("rsync");
    rsync.args(["-a", "-e", &ssh, "source/", &format!("{}:copy", host.name())]);
    aloft.ok(LAUNCH);
    let rounds = match pass {
        Pass::First => crate::rounds(ROUNDS),
        Pass::Unchanged => {
            time(&mut ours);
            time(&mut rsync);
            // Otherwise whoever goes first shares the machine with the writing of both copies.
            time(&mut aloft.command("sync"));
            0..ROUNDS
        }
    };
    let rounds = rounds.map(|_| {
        let figures = [&mut ours, &mut rsync].map(|command| {
            // Otherwise whoever goes first fetches the files from the disk for the other.
            time(aloft.command("sh").args(["-c", "tar -c source | cat >/dev/null"]));
            time(command)
        });
        aloft.ok(["exec", "c", &data.check("~/sky_workdir")]);
        if pass == Pass::First {
            host.run("rm -r copy").ok();
            aloft.ok(["down", "-y", "c"]);
            aloft.ok(LAUNCH);
        }
        figures.into()
    });
    let (ours, baseline) = medians(rounds);
    let target = Target::Within(1.0);
    Some(Comparison { ours, baseline, baseline_name: "rsync", unit: "ms", target })
}
