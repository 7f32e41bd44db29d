//! Worlds, with `sh` standing in for `sky`.

use aloft_testbed::{Process, World, eventually};

fn world() -> World {
    World::new("/bin/sh")
}

#[test]
fn commands_see_the_private_home_and_none_of_our_environment() {
    let world = world();
    world.write("~/a/greeting", "hello ");
    world.write("name", "world");
    let output = world.ok(["-c", "cat ~/a/greeting name; printf %s \"$CARGO_MANIFEST_DIR\""]);
    assert_eq!(output.stdout, "hello world");
}

#[test]
#[should_panic(expected = "the server's last words")]
fn an_unexpected_exit_code_shows_the_server_log() {
    let world = world();
    world.write("~/.sky/aloft/server.log", "the server's last words\n");
    world.ok(["-c", "exit 3"]);
}

#[test]
fn a_background_command_can_be_awaited_and_interrupted() {
    let world = world();
    let script = "trap 'exit 7' INT; echo ready; while :; do sleep 1; done";
    let mut running = world.start(&mut world.sky(["-c", script]));
    running.wait_for("ready");
    running.interrupt();
    running.finish().exits(7);
}

#[test]
fn dropping_a_world_ends_its_daemons_and_no_others() {
    fn start_daemon(world: &World) -> Process {
        let daemon = "echo $$ >~/.sky/aloft/server.pid; cd /; exec sleep 600";
        world.write("~/.sky/aloft/server.pid", "");
        world.ok(["-c", &format!("setsid sh -c '{daemon}' >/dev/null 2>&1 &")]);
        eventually("the daemon", || world.server().filter(|daemon| daemon.has_arg("600")))
    }
    let (dropped, kept) = (world(), world());
    let (ended, spared) = (start_daemon(&dropped), start_daemon(&kept));
    drop(dropped);
    assert!(!ended.is_alive());
    assert!(spared.is_alive());
}

#[test]
fn fake_gpus_answer_in_the_format_of_the_driver() {
    let world = world();
    world.fake_gpus(2, "NVIDIA L4");
    let query = "nvidia-smi --query-gpu=index,name,memory.total --format=csv,noheader,nounits";
    assert_eq!(world.ok(["-c", query]).stdout, "0, NVIDIA L4, 81559\n1, NVIDIA L4, 81559\n");
    world.ok(["-c", "nvidia-smi -L"]).says("GPU 1: NVIDIA L4 (UUID: GPU-");
}

#[test]
fn a_process_is_alive_while_it_starts_another_program() {
    let again = r#"exec sh -c "$0" "$0""#;
    let mut child = std::process::Command::new("sh").args(["-c", again, again]).spawn().unwrap();
    let pid = child.id().try_into().unwrap();
    let misses = (0..2000).filter(|_| aloft_testbed::Process::with_pid(pid).is_none()).count();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(misses, 0);
}
