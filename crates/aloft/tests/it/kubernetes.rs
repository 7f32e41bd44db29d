//! Clusters on a real Kubernetes.

mod credentials;
mod faults;
mod ports;

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use aloft_testbed::{
    Kubernetes, Output, World, conformance::Subject, conformance_suite, eventually,
};
use serde_json::{Value, json};

/// A world whose current context is a namespace of its own.
struct Lab {
    world: World,
    kubernetes: Kubernetes,
}

impl Lab {
    fn start() -> Option<Self> {
        let (kubernetes, world) = (Kubernetes::start()?, crate::world());
        kubernetes.configure(&world);
        Some(Self { world, kubernetes })
    }

    /// Writes the config's `kubernetes` section.
    fn set(&self, section: &str) {
        self.world.write("~/.sky/config.yaml", format!("kubernetes: {section}\n"));
    }

    /// Launches the cluster `c`, whatever comes of it.
    fn launch(&self, image: &str, rest: &[&str]) -> Output {
        let mut launch = self.world.sky(["launch", "-y", "-c", "c"]);
        self.world.run(launch.args(Kubernetes::flags(image)).args(rest))
    }

    /// The head's pod.
    fn head(&self) -> Value {
        self.kubernetes.list("pods").swap_remove(0)
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!(self.world.json(["status"]), json!([]));
        assert_eq!(self.kubernetes.leftovers(), [""; 0]);
    }

    #[track_caller]
    fn down(&self) {
        self.world.ok(["down", "-y", "c"]);
        self.assert_nothing_is_left();
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a name")
}

/// Serves `served-42` on port 8000.
const SERVE: &str = "echo served-$((6*7)) > index.html; httpd -f -p 8000";

/// Waits until [`SERVE`] answers at `address`.
fn expect_page(address: &str) {
    eventually(&format!("the page at {address}"), || {
        let (mut stream, mut page) = (TcpStream::connect(address).ok()?, String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut page).ok()?;
        page.contains("served-42").then_some(())
    });
}

impl Subject for Lab {
    fn world(&self) -> &World {
        &self.world
    }

    fn flags(&self) -> Vec<String> {
        Kubernetes::flags(Kubernetes::DEBIAN)
    }

    fn can_stop(&self) -> bool {
        false
    }

    fn running(&self) -> Vec<String> {
        let pods = self.kubernetes.list("pods");
        let running = pods.iter().filter(|pod| pod["status"]["phase"] != "Succeeded");
        running.map(|pod| name(pod).to_owned()).collect()
    }

    fn leftovers(&self) -> Vec<String> {
        self.kubernetes.leftovers()
    }
}

conformance_suite!(Lab::start());

#[test]
fn a_ray_job_from_the_real_package_spans_two_pods() {
    let Some(lab) = Lab::start() else { return };
    let wheels = std::env::var("ALOFT_TEST_CACHE").expect("scripts/test sets it") + "/wheels";
    lab.set(&format!(
        "{{pod_config: {{spec: {{volumes: [{{name: wheels, hostPath: {{path: {wheels}}}}}],
           containers: [{{volumeMounts: [{{name: wheels, mountPath: /wheels}}]}}]}}}}}}"
    ));
    let task = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/ray.yaml");
    let offline =
        ["PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels", "UV_OFFLINE=1", "UV_FIND_LINKS=/wheels"];
    let mut launch = lab.world.sky(["launch", "-y", "-c", "c", task]);
    // The request is also the pod's share of a busy machine, and Ray has deadlines to meet.
    launch.args(["--cpus=1.2", &format!("--image-id=docker:{}", Kubernetes::DEBIAN)]);
    launch.args(offline.map(|setting| format!("--env={setting}")));
    let output = lab.world.start(&mut launch).finish_within(Duration::from_secs(500));
    output.ok().says("Ran on 2 nodes.");
    lab.down();
}

#[test]
fn busybox_runs_as_uid_1000_on_a_read_only_root_and_its_pods_know_each_other_by_name() {
    let Some(lab) = Lab::start() else { return };
    lab.set(
        "{pod_config: {spec: {containers: [{securityContext: {readOnlyRootFilesystem: true}}]}}}",
    );
    lab.world.write("project/note.txt", "uploaded\n");
    let run = r#"set -e; touch ~/own "$(mktemp)"; echo "uid $(id -u) $(cat note.txt)"
        [ "$(df -m /dev/shm | awk 'NR == 2 { print $2 }')" -gt 64 ]
        head=$(hostname | sed s/worker1$/head/)
        until nslookup -type=a "$head.$(awk '/^search/ { print $2 }' /etc/resolv.conf)"; do sleep 1; done
        ssh "$(echo "$SKYPILOT_NODE_IPS" | head -n 1)" 'echo "reached $(hostname)"'"#;
    let launched = lab.launch(Kubernetes::BUSYBOX, &["--num-nodes=2", "--workdir=project", run]);
    let pods = lab.kubernetes.list("pods");
    let stem = name(&pods[0]).strip_suffix("-head").expect("the head");
    assert!(stem.starts_with("c-") && name(&pods[1]) == format!("{stem}-worker1"));
    let address = pods[0]["status"]["podIP"].as_str().expect("an address");
    let launched = launched.ok().says("uid 1000 uploaded").says(&format!("Address: {address}"));
    launched.says(&format!("rank=1) reached {stem}-head"));
    lab.down();
}

#[test]
fn ssh_has_a_terminal_copies_files_and_forwards_ports_without_an_sshd() {
    let Some(lab @ Lab { world, .. }) = &Lab::start() else { return };
    lab.launch(Kubernetes::BUSYBOX, &["-d", SERVE]).ok();
    world.run(&mut world.ssh(["-tt", "c", "tty"])).ok().says("/dev/pts/");

    let bulk: String = (0..2_000_000).map(|line| format!("{line}\n")).collect();
    let file = std::fs::File::open(world.write("bulk", &bulk)).expect("open the file");
    assert!(world.run(world.ssh(["c", "cat"]).stdin(file)).ok().stdout == bulk);
    for ends in [["bulk", "c:copy"], ["c:copy", "back"]] {
        world.run(world.command("scp").arg("-F").arg(world.path("~/.ssh/config")).args(ends)).ok();
    }
    assert!(world.read("back") == Some(bulk));

    let _forward = world.start(&mut world.ssh(["-N", "-L", "127.0.77.1:8000:127.0.0.1:8000", "c"]));
    expect_page("127.0.77.1:8000");
    lab.down();
}

#[test]
fn gpus_are_requested_listed_and_never_overbooked() {
    let Some(lab @ Lab { world, .. }) = &Lab::start() else { return };
    let show = "echo devices=$CUDA_VISIBLE_DEVICES.";
    lab.launch(Kubernetes::DEBIAN, &["--gpus=L4", show]).exits(1).says("H100");
    lab.launch(Kubernetes::DEBIAN, &["--gpus=h100:3", show]).ok().says("devices=0,1,2.");
    let spec = &lab.head()["spec"];
    assert_eq!(spec["nodeName"], "node2");
    assert_eq!(spec["containers"][0]["resources"]["requests"]["nvidia.com/gpu"], "3");
    world.ok(["gpus", "list", "--infra=k8s"]).says("5 of 8").never_says("set up");
    world.ok(["gpus", "list", "--infra=k8s", "L4"]).never_says("set up");
    world.ok(["gpus", "list", "--infra=k8s/wrong"]).says("What is set up: `kubernetes/lab`");

    // One of the two pods would fit. Neither is kept.
    lab.set("{provision_timeout: 1}");
    let mut greedy = world.sky(["launch", "-y", "-c", "d", "--gpus=H100:4", "--num-nodes=2"]);
    world.run(greedy.args(lab.flags())).exits(1).says("1 Insufficient nvidia.com/gpu");
    lab.down();
}

#[test]
fn the_down_flag_wins_over_a_tasks_own_autostop_which_pods_cannot_honour() {
    let Some(lab) = Lab::start() else { return };
    lab.world.write("nap.yaml", "resources: {autostop: 10}");
    lab.launch(Kubernetes::DEBIAN, &["nap.yaml"]).exits(1).says("autostop without `down`");
    lab.launch(Kubernetes::DEBIAN, &["--down", "nap.yaml"]).ok();
    let cluster = &lab.world.json(["status"])[0];
    assert_eq!(
        (cluster["autostop"].as_u64(), cluster["to_down"].as_bool()),
        (Some(10), Some(true))
    );
    lab.down();
}

#[test]
fn settings_and_labels_reach_the_pod_as_written() {
    let Some(lab @ Lab { world, kubernetes }) = &Lab::start() else { return };
    let class = kubernetes.namespace();
    kubernetes.run(["create", "priorityclass", class, "--value=5", "--preemption-policy=Never"]);
    kubernetes.run(["create", "serviceaccount", "trainer"]);
    lab.set(
        "{remote_identity: trainer, allowed_nodes: {ips: [10.77.0.12]}, pricing: {cpu: 700},
          custom_metadata: {annotations: {team: ml}}, apt_mirrors: [near],
          pod_config: {spec: {containers: [{env: [{name: A, value: config}, {name: B, value: kept}]}]}}}",
    );
    let task = format!(
        "resources: {{labels: {{a: 'True', b: '010', c: 'null'}}, priority_class: {class}}}
config: {{kubernetes: {{pod_config: {{spec: {{containers: [{{env: [{{name: A, value: task}}]}}]}}}}}}}}
run: echo $A $B"
    );
    world.write("task.yaml", task);
    let launched = lab.launch(Kubernetes::DEBIAN, &["task.yaml"]).ok().says("task kept");
    launched.says("7.00").says("`kubernetes.apt_mirrors` has no effect");

    let pod = lab.head();
    assert_eq!(["a", "b", "c"].map(|key| &pod["metadata"]["labels"][key]), ["True", "010", "null"]);
    let spec = ["serviceAccountName", "nodeName", "priorityClassName"].map(|key| &pod["spec"][key]);
    assert_eq!(spec, ["trainer", "node2", class]);
    let objects = kubernetes.list("pods,services");
    let teams: Vec<_> = objects.iter().map(|it| &it["metadata"]["annotations"]["team"]).collect();
    assert_eq!(teams, ["ml", "ml"]);
    lab.down();
}

#[test]
fn a_private_image_needs_the_right_login_and_the_password_shows_nowhere() {
    let Some(lab) = Lab::start() else { return };
    let launch = |password| {
        let login = [
            format!("--env=SKYPILOT_DOCKER_SERVER={}", Kubernetes::REGISTRY),
            "--env=SKYPILOT_DOCKER_USERNAME=tester".into(),
            format!("--secret=SKYPILOT_DOCKER_PASSWORD={password}"),
            "echo pulled-$((1+1))".into(),
        ];
        let image = format!("{}/private:1", Kubernetes::REGISTRY);
        lab.launch(&image, &login.each_ref().map(String::as_str)).never_says(password)
    };
    launch("not-that-one").exits(1).says("cannot pull the image").says("401 Unauthorized");
    lab.assert_nothing_is_left();
    launch("open-sesame").ok().says("pulled-2");
    assert!(!lab.head().to_string().contains("open-sesame"));
    lab.down();
}

#[test]
fn clusters_of_one_name_and_a_strangers_pod_share_a_namespace_unharmed() {
    let Some(lab @ Lab { kubernetes, .. }) = &Lab::start() else { return };
    lab.launch(Kubernetes::DEBIAN, &[]).ok();
    let stem = lab.head()["metadata"]["labels"]["skypilot-cluster-name"].take();
    let stem = stem.as_str().expect("a label");
    let labels = format!("--labels=parent=skypilot,skypilot-cluster-name={stem},aloft-rank=1");
    kubernetes.run(["run", &format!("{stem}-worker1"), "--image", Kubernetes::BARE, &labels]);
    let colleague = crate::world();
    kubernetes.configure(&colleague);
    colleague.run(colleague.sky(["launch", "-y", "-c", "c"]).args(lab.flags())).ok();

    lab.world.ok(["down", "-y", "c"]);
    colleague.ok(["exec", "c", "true"]);
    colleague.ok(["down", "-y", "c"]);
    assert_eq!(kubernetes.leftovers(), [format!("pod/{stem}-worker1")]);
}
