//! Managed jobs and services under a controller cluster.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use aloft_testbed::{Hosts, Kubernetes, World, eventually};
use serde_json::{Value, json};

use crate::managed::{task, wait_for, wait_until};

/// The controller has a pool to itself, and the work has another.
pub(crate) fn two_pools() -> Option<(World, Hosts)> {
    let (hosts, world) = (Hosts::start(2)?, crate::world());
    world.add_pool("office", &hosts[..1]);
    world.add_pool("lab", &hosts[1..]);
    let section = "{controller: {resources: {infra: ssh/office}}}";
    world.write("~/.sky/config.yaml", format!("jobs: {section}\nserve: {section}\n"));
    Some((world, hosts))
}

fn controller(world: &World) -> Value {
    world.json(["status"])[0].clone()
}

fn ids(world: &World) -> Vec<Value> {
    world
        .json(["jobs", "queue"])
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| it["job_id"].clone())
        .collect()
}

#[test]
fn a_job_recovers_while_the_server_that_submitted_it_is_stopped() {
    let Some((world, hosts)) = two_pools() else { return };
    world.ok(["jobs", "launch", "-y", "--infra", "local", "true"]);
    assert_eq!(world.json(["status"]), json!([]));
    world.write("code/greeting", "as submitted\n");
    let run =
        "cat greeting; echo $TOKEN >> /var/tmp/attempts; until [ -e /tmp/go ]; do sleep 0.1; done";
    let flags = ["--infra", "ssh/lab", "--workdir", "code", "--secret", "TOKEN=marker"];
    world
        .run(world.sky(["jobs", "launch", "-y", "-d"]).args(flags).arg(run))
        .ok()
        .says("Managed Job ID: 2");
    world.write("code/greeting", "changed\n");
    let name = controller(&world)["name"].as_str().unwrap().to_owned();
    assert!(name.starts_with("sky-jobs-controller-"), "{name}");
    assert_eq!(controller(&world)["autostop"], 10);
    let attempts = |count| {
        eventually("an attempt", || {
            (hosts[1].read("/var/tmp/attempts")? == "marker\n".repeat(count)).then_some(())
        })
    };
    attempts(1);
    world.exits(1, ["down", "-y", &name]).says("still has 1 managed jobs");
    world.exits(1, ["ssh", "down"]).says("still has 1 managed jobs");
    world.ok(["down", "-y", "--all"]).says(&format!("Leaving out `{name}`"));
    assert_eq!(world.json(["status", "sky-cmd-2"])[0]["steward"]["name"], "2");

    world.ok(["api", "stop"]);
    hosts[1].reboot();
    attempts(2);
    assert!(world.server().is_none());

    hosts[1].run("touch /tmp/go").ok();
    let log = world.ok(["jobs", "logs", "2"]).stdout;
    assert_eq!(
        log.lines()
            .rfind(|line| line.contains("submitted") || line.contains("changed"))
            .map(|it| it.ends_with("as submitted")),
        Some(true),
        "{log}"
    );
    assert_eq!(wait_for(&world, 2, "SUCCEEDED")["recovery_count"], 1);

    // One command cancels on both sides.
    world.ok(["jobs", "launch", "-y", "-d", "--infra", "local", "sleep 600"]);
    world.write("long.yaml", "results: [out]\nrun: echo kept > out; echo begun; sleep 600");
    world.ok(["jobs", "launch", "-y", "-d", "--infra", "ssh/lab", "long.yaml"]);
    let cluster = wait_for(&world, 4, "RUNNING")["current_cluster_name"].take();
    world.ok(["down", "-y", cluster.as_str().unwrap()]);
    wait_until(&world, 4, "recovery_count", "1");
    eventually("its second attempt to begin", || {
        let log = world.run(&mut world.sky(["jobs", "logs", "--no-follow", "4"])).stdout;
        log.rsplit_once("A new attempt").filter(|(_, rest)| rest.contains("begun")).map(drop)
    });
    world.ok(["jobs", "cancel", "-y", "--all"]);
    assert_eq!(ids(&world), [4, 3, 2, 1]);
    for id in [3, 4] {
        assert_eq!(wait_until(&world, id, "schedule_state", "DONE")["status"], "CANCELLED");
    }

    world.ok(["jobs", "download", "4"]);
    assert_eq!(world.read("out").unwrap(), "kept\n");

    // With no job left, nothing holds off its autostop.
    eventually("the controller to be idle", || {
        let queue = world.json(["queue", "-s", &name]);
        (!queue.to_string().contains("job_id")).then_some(())
    });
    world.ok(["stop", "-y", &name]);
    world.ok(["jobs", "queue"]).says("`--refresh`");
    assert_eq!(ids(&world), [3, 1]);
    world.ok(["jobs", "launch", "-y", "--infra", "ssh/lab", "echo $((6*7))!"]).says("42!");
    wait_until(&world, 5, "schedule_state", "DONE");
    world.ok(["stop", "-y", &name]);
    world.ok(["jobs", "logs", "--refresh", "2"]).says("as submitted");
    world.answer("no\n", ["down", &name]).exits(1);
    world.answer("delete\n", ["down", &name]).ok();
    assert_eq!(world.json(["status"]), json!([]));
}

#[test]
fn a_service_answers_at_its_controller_while_the_server_is_stopped() {
    let Some((world, hosts)) = two_pools() else { return };
    let yaml = "resources: {infra: ssh/lab, ports: 8080}\nservice: {readiness_probe: {path: /, endpoint_probe_interval_seconds: 1}}\n\
                run: echo page-$((6*7)) > index.html; python3 -m http.server $SKYPILOT_SERVE_PORT";
    world.write("service.yaml", yaml);
    world.ok(["serve", "up", "-y", "-n", "web", "service.yaml"]);
    let endpoint = eventually("the service to be ready", || {
        let service = world.json(["serve", "status"])[0].take();
        service["endpoint"].as_str().filter(|_| service["status"] == "READY").map(String::from)
    });
    assert_eq!(endpoint, format!("http://{}:30001", hosts[0].address()));
    world.ok(["serve", "logs", "--no-follow", "web", "1"]).says("GET /");
    world
        .exits(1, ["serve", "up", "-y", "--infra", "local", "-n", "web", "service.yaml"])
        .says("exists");

    world.ok(["api", "stop"]);
    let (mut stream, mut page) =
        (TcpStream::connect(&endpoint["http://".len()..]).unwrap(), String::new());
    stream.write_all(b"GET / HTTP/1.1\r\nhost: web\r\nconnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("page-42"), "{page}");

    world.ok(["serve", "down", "-y", "web"]);
    assert_eq!(world.json(["serve", "status"]), json!([]));
}

#[test]
fn a_controller_on_a_volume_takes_its_jobs_up_again_when_its_pod_is_replaced() {
    let Some(kubernetes) = Kubernetes::start() else { return };
    let world = crate::world();
    kubernetes.configure(&world);
    let resources =
        format!("{{cpus: 0.1, memory: 0.5, image_id: 'docker:{}'}}", Kubernetes::DEBIAN);
    world.write(
        "~/.sky/config.yaml",
        format!("jobs: {{controller: {{high_availability: true, resources: {resources}}}}}"),
    );
    let run = "until [ -e /dev/shm/go ]; do sleep 0.1; done";
    world
        .run(
            world
                .sky(["jobs", "launch", "-y", "-d", "-n", "work"])
                .args(Kubernetes::flags(Kubernetes::BUSYBOX))
                .arg(run),
        )
        .ok();
    wait_for(&world, 1, "RUNNING");
    let pod = |part: &str| {
        let pods = kubernetes.list("pods").into_iter();
        pods.filter_map(|pod| pod["metadata"]["name"].as_str().map(String::from))
            .find(|name| name.contains(part))
            .unwrap()
    };
    let first = controller(&world)["cluster_hash"].clone();
    kubernetes.run(["delete", "pod", "--now", &pod("controller")]);
    eventually("a new controller", || {
        let now = controller(&world);
        (now["status"] == "UP" && now["cluster_hash"] != first && !task(&world, 1).is_null())
            .then_some(())
    });
    kubernetes.run(["exec", &pod("work"), "--", "touch", "/dev/shm/go"]);
    assert_eq!(wait_for(&world, 1, "SUCCEEDED")["recovery_count"], 0);
}

#[test]
fn work_that_a_controller_could_not_reach_stays_here_and_says_so() {
    let Some((world, hosts)) = two_pools() else { return };
    world.append("~/.ssh/config", format!("Host {}\n  Compression no\n", hosts[1].address()));
    world
        .ok(["jobs", "launch", "-y", "--infra", "ssh/lab", "true"])
        .says("This server is the controller, because");
    assert_eq!(world.json(["status"]), json!([]));
}
