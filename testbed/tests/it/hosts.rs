//! SSH hosts, through the real `ssh`.

use std::env;
use std::net::TcpStream;
use std::path::Path;

use aloft_testbed::{Host, HostSpec, Hosts, Process, World, eventually};

/// What `ssh` exits with when it cannot connect.
const UNREACHABLE: i32 = 255;

fn start_sleeper(host: &Host) -> Process {
    host.run("setsid sleep 600 >/dev/null 2>&1 &").ok();
    eventually("sleep", || host.processes().into_iter().find(|p| p.argv == ["sleep", "600"]))
}

#[test]
fn hosts_have_their_own_names_files_and_processes() {
    let Some(hosts) = Hosts::start(2) else { return };
    let output = hosts[0].run("hostname; id -u; sudo id -u; echo kept >file").ok();
    assert_eq!(output.text(), format!("{}\n1000\n0\n", hosts[0].name()));
    assert_eq!(hosts[0].read("~/file").as_deref(), Some("kept\n"));
    assert_eq!(hosts[1].read("~/file"), None);

    let sleeper = start_sleeper(&hosts[0]);
    hosts[1].run("pgrep -x sleep").exits(1);
    drop(hosts);
    assert!(!sleeper.is_alive());
}

#[test]
fn options_change_what_the_user_finds() {
    let Some(hosts) = Hosts::start_with([
        HostSpec::new().sudo_password("it's $ecret").without_python().gpus(2, "NVIDIA L4"),
        HostSpec::new().noisy(),
        HostSpec::new().busybox().gpus(1, "Tesla T4"),
    ]) else {
        return;
    };
    hosts[0].run("sudo -n true").exits(1);
    hosts[0].run(r#"echo "it's \$ecret" | sudo -S true"#).ok();
    hosts[0].run("python3").exits(127);
    hosts[0].run("nvidia-smi -L").ok().says("GPU 1: NVIDIA L4");
    hosts[1].run("true").ok().says("Welcome").says("Loading modules").says("module: not found");
    let probe = "id -u; ls /lib; for x in bash python3 sudo; do command -v $x; done; touch ~/file";
    assert_eq!(hosts[2].run(probe).ok().stdout, "1000\n");
    hosts[2].run("nvidia-smi -L && test -e /proc/self/exe -a -c /dev/ptmx").ok().says("Tesla T4");
    assert!(hosts[2].path("~/file").exists());
}

#[test]
fn a_host_behind_a_jump_host_is_reached_only_by_its_alias() {
    let specs = [HostSpec::new(), HostSpec::new().behind_jump_host()];
    let Some(hosts) = Hosts::start_with(specs) else { return };
    let world = World::new("/bin/sh");
    world.add_pool("pool", &hosts[1..]);
    assert!(TcpStream::connect((hosts[1].address(), 22)).is_err());
    world.run(&mut world.ssh([hosts[1].name(), "hostname"])).ok().says(hosts[1].name());
}

#[test]
fn a_cut_link_stops_connections_but_no_process() {
    let Some(hosts) = Hosts::start(1) else { return };
    let (world, host) = (World::new("/bin/sh"), &hosts[0]);
    world.write("~/.ssh/config", host.ssh_config());
    let sleeper = start_sleeper(host);
    host.cut_link();
    world.run(&mut world.ssh(["-oConnectTimeout=1", host.name(), "true"])).exits(UNREACHABLE);
    host.run_as_root("pgrep -x sleep").ok();
    host.restore_link();
    eventually("the link", || host.run("true").code().filter(|code| *code == 0));
    assert!(sleeper.is_alive());
}

#[test]
fn a_reboot_ends_processes_and_keeps_files() {
    let Some(hosts) = Hosts::start(1) else { return };
    let host = &hosts[0];
    let boot_id = || host.run("cat /proc/sys/kernel/random/boot_id").ok().stdout;
    host.run("touch ~/file /tmp/file").ok();
    let (first_boot, sleeper) = (boot_id(), start_sleeper(host));
    host.kill();
    assert!(!sleeper.is_alive());
    host.run("true").exits(UNREACHABLE).says("Connection refused");
    host.reboot();
    host.run("test -e ~/file -a ! -e /tmp/file").ok();
    assert_ne!(boot_id(), first_boot);
}

#[test]
fn ssh_notices_a_replaced_host_key() {
    let Some(hosts) = Hosts::start(1) else { return };
    let world = World::new("/bin/sh");
    world.write("~/.ssh/config", hosts[0].ssh_config());
    let connect = || world.run(&mut world.ssh([hosts[0].name(), "true"]));
    connect().ok();
    hosts[0].replace_host_keys();
    connect().exits(UNREACHABLE).says("IDENTIFICATION HAS CHANGED");
}

#[test]
fn the_wheelhouse_holds_all_that_ray_needs() {
    let Some(hosts) = Hosts::start(1) else { return };
    let resolve = "python3 -m pip install --dry-run --break-system-packages --ignore-installed \
                   --no-index --find-links /opt/wheels 'ray[default]'";
    hosts[0].run(resolve).ok().says("Would install");
}

/// Runs itself a second time, as the test that gets killed.
#[test]
fn hosts_end_when_their_test_is_killed() {
    let Some(hosts) = Hosts::start(usize::from(env::var_os("VICTIM").is_some())) else { return };
    if let Some(host) = hosts.first() {
        println!("sleeper {} is ready", start_sleeper(host).pid);
        eventually("our death", || None::<()>);
    }
    #[expect(clippy::disallowed_methods)]
    let world = World::new(env::current_exe().unwrap());
    let mut victim = world.sky(["--nocapture", "hosts_end_when_their_test_is_killed"]);
    victim.env("VICTIM", "1").env("ALOFT_TEST_CACHE", env::var_os("ALOFT_TEST_CACHE").unwrap());
    let mut victim = world.start(&mut victim);
    victim.wait_for(" is ready");
    let text = victim.output().stdout;
    let pid = text.split(" is ready").next().unwrap().rsplit(' ').next().unwrap();
    let sleeper = Path::new("/proc").join(pid);
    assert!(sleeper.exists());
    victim.kill();
    eventually("the host to end", || (!sleeper.exists()).then_some(()));
}
