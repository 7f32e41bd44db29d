//! Pods that do not start, and pods that die.

use aloft_testbed::{Kubernetes, eventually};
use serde_json::json;

use super::{Lab, name};

/// Waits until a refresh explains the cluster's state with `words`.
fn expect_trouble(lab: &Lab, words: &str) {
    eventually(&format!("the status to say `{words}`"), || {
        let cluster = lab.world.json(["status", "-r"])[0].take();
        (cluster["status"] == "INIT" && cluster["status_reason"].as_str()?.contains(words))
            .then_some(())
    });
}

#[test]
fn a_request_that_no_node_can_hold_is_refused_with_each_nodes_reason() {
    let Some(lab) = Lab::start() else { return };
    let refused = lab.world.exits(1, ["launch", "-y", "--cpus=4096", "true"]);
    refused.says("node1").says("node2").says("of the 4096 vCPUs needed");
    lab.assert_nothing_is_left();
}

#[test]
fn a_pod_that_does_not_start_is_explained_and_removed() {
    let Some(lab) = Lab::start() else { return };
    lab.launch(Kubernetes::BARE, &[]).exits(1).says("its image has no `sh`");
    let absent = format!("{}/absent:1", Kubernetes::REGISTRY);
    lab.launch(&absent, &[])
        .exits(1)
        .says(&format!("cannot pull the image `{absent}`"))
        .never_says("capacity");
    lab.launch(Kubernetes::DEBIAN, &["--use-spot"]).exits(1).says("No node is labelled as a spot");
    lab.set("{pod_config: {spec: {containers: [{envFrom: [{secretRef: {name: keys}}]}]}}}");
    lab.launch(Kubernetes::DEBIAN, &[]).exits(1).says(r#"secret "keys" not found"#);
    lab.set("{pod_config: {spec: {hostNetwrok: true}}}");
    lab.launch(Kubernetes::DEBIAN, &[]).exits(1).says(r#"unknown field "spec.hostNetwrok""#);
    lab.set("{namespace: absent}");
    lab.launch(Kubernetes::DEBIAN, &[]).exits(1).says(r#""absent" not found"#);
    lab.assert_nothing_is_left();
}

#[test]
fn an_autoscaler_is_given_time_to_add_a_node() {
    let Some(lab @ Lab { world, kubernetes }) = &Lab::start() else { return };
    let pool = kubernetes.namespace();
    lab.set(&format!(
        "{{autoscaler: generic, pod_config: {{spec: {{nodeSelector: {{{pool}: new}}}}}}}}"
    ));
    let mut launch = world.sky(["launch", "-y", "-c", "c", "echo ran-$((1+1))"]);
    let mut launch = world.start(launch.args(Kubernetes::flags(Kubernetes::DEBIAN)));
    launch.wait_for("unschedulable: 0/2 nodes are available");
    kubernetes.run(["label", "node", "node1", &format!("{pool}=new")]);
    launch.finish().ok().says("ran-2");
    lab.down();
}

/// The test plays Kueue: it gates the pods, reports on their workload, and admits them.
#[test]
fn queued_pods_wait_as_one_group_and_say_why() {
    let Some(lab @ Lab { world, kubernetes }) = &Lab::start() else { return };
    kubernetes.create(
        "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: workloads.kueue.x-k8s.io},
          spec: {group: kueue.x-k8s.io, scope: Namespaced, names: {plural: workloads, kind: Workload},
            versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema:
              {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    );
    lab.set("{kueue: {local_queue_name: research}, pod_config: {
          metadata: {finalizers: [kueue.x-k8s.io/managed]}, spec: {schedulingGates: [{name: kueue}]}}}");
    let mut launch = world.sky(["launch", "-y", "-c", "c", "--num-nodes=2", "echo ran-$((1+1))"]);
    let mut launch = world.start(launch.args(Kubernetes::flags(Kubernetes::DEBIAN)));
    launch.wait_for("not admitted by the queue `research`");

    let metadata = &lab.head()["metadata"];
    assert_eq!(metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"], "2");
    let workload = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta1",
        "kind": "Workload",
        "metadata": {"name": metadata["labels"]["kueue.x-k8s.io/pod-group-name"]},
        "status": {"conditions": [{"status": "False", "message": "insufficient quota"}]},
    });
    kubernetes.create(&workload.to_string());
    launch.wait_for("`research`: insufficient quota");
    for pod in kubernetes.list("pods") {
        kubernetes.run([
            "patch",
            "pod",
            name(&pod),
            "-p",
            r#"{"spec": {"schedulingGates": null}}"#,
        ]);
    }
    launch.finish().ok().says("rank=1) ran-2");
    lab.down();
}

#[test]
fn a_pod_that_runs_out_of_memory_says_so() {
    let Some(lab) = Lab::start() else { return };
    lab.set("{set_pod_resource_limits: true, pod_config: {spec: {containers: [{resources: {limits: {cpu: '2'}}}]}}}");
    // No process owns this memory, so the kernel kills them all.
    lab.launch(
        Kubernetes::DEBIAN,
        &["-d", "sleep 3; echo 1000 > /proc/1/oom_score_adj; cat /dev/zero > /dev/shm/hog"],
    )
    .ok();
    expect_trouble(&lab, "ran out of memory");
    lab.down();
}

#[test]
fn an_evicted_pod_says_why() {
    let Some(lab) = Lab::start() else { return };
    lab.set(
        "{pod_config: {spec: {volumes: [{name: small, emptyDir: {sizeLimit: 1Mi}}],
          containers: [{volumeMounts: [{name: small, mountPath: /small}]}]}}}",
    );
    lab.launch(Kubernetes::DEBIAN, &["head -c 2M /dev/zero > /small/file"]).ok();
    expect_trouble(&lab, r#"it was evicted: Usage of EmptyDir volume "small" exceeds"#);
    lab.down();
}

#[test]
fn a_deleted_pod_runs_its_preemption_hook_and_the_next_launch_replaces_it() {
    let Some(lab @ Lab { world, kubernetes }) = &Lab::start() else { return };
    let hook = r#"echo "$(hostname) was warned" | ssh "$(cat ~/head)" 'cat > ~/warned'"#;
    let task = json!({
        "num_nodes": 2,
        "config": {"hooks": [{"run": hook, "events": ["preemption"]}]},
        "run": r#"echo "$SKYPILOT_NODE_IPS" | head -n 1 > ~/head; cat ~/warned; true"#,
    });
    world.write("task.yaml", task.to_string());
    lab.launch(Kubernetes::DEBIAN, &["task.yaml"]).ok();

    let worker = kubernetes.list("pods").swap_remove(1);
    kubernetes.run(["delete", "pod", name(&worker)]);
    expect_trouble(lab, "worker1 no longer exists");
    lab.launch(Kubernetes::DEBIAN, &["task.yaml"]).ok().says("-worker1 was warned");
    lab.down();
}

#[test]
fn a_pod_reaps_its_orphans() {
    let Some(lab @ Lab { kubernetes, .. }) = &Lab::start() else { return };
    lab.launch(Kubernetes::DEBIAN, &[]).ok();
    let head = lab.head();
    let exec = |script: &str| kubernetes.run(["exec", name(&head), "--", "sh", "-c", script]);
    let orphan = exec("sleep 0.5 > /dev/null & echo $!");
    let exists = format!("ls /proc | grep -cx {} || true", orphan.trim());
    eventually("the orphan to be reaped", || (exec(&exists) == "0\n").then_some(()));
}

#[test]
fn a_cluster_stays_on_record_while_its_pods_may_not_be_deleted() {
    let Some(lab @ Lab { world, kubernetes }) = &Lab::start() else { return };
    let token = kubernetes.account("mine", "*", "pods,pods/exec,services");
    world.write("~/.kube/config", kubernetes.kubeconfig("lab", &json!({"token": token})));
    lab.launch(Kubernetes::DEBIAN, &[]).ok();
    let allow = |verbs| {
        let patch = json!([{"op": "replace", "path": "/rules/0/verbs", "value": verbs}]);
        kubernetes.run(["patch", "role", "mine", "--type=json", "-p", &patch.to_string()]);
    };

    allow(["list"]);
    world.exits(1, ["down", "-y", "c"]).says("cannot delete");
    assert_eq!(crate::cluster(world, "c")["name"], "c");
    allow(["*"]);
    eventually("the server to try again", || (world.json(["status"]) == json!([])).then_some(()));
    lab.assert_nothing_is_left();
}
