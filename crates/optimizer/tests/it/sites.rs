//! Fitting tasks onto live sites, with no catalog at all.

use aloft_optimizer::{Machine, Market, Sharing, Site};
use aloft_spec::{Hint, Placement};

use crate::fixtures::{clouds, machine, offers, ranking, site, task};

fn placed(site: &Site, nodes: u32, resources: &str) -> Result<Placement, String> {
    let offers = offers(&Market::of_sites(vec![site.clone()]), nodes, resources);
    offers.map(|mut all| all.remove(0).placement).map_err(|no_fit| no_fit.losses[0].to_string())
}

fn size(placement: Result<Placement, String>) -> (f64, f64) {
    let placement = placement.unwrap();
    (placement.cpus.unwrap(), placement.memory_gb.unwrap())
}

fn pool() -> Site {
    let down = Machine { unusable: Some("unreachable".into()), ..machine("down", 2.0, 4.0, "") };
    let machines =
        vec![machine("big", 64.0, 256.0, "L40:4"), machine("small", 4.0, 15.66, ""), down];
    site("ssh/lab", Sharing::MachinePerNode, machines)
}

#[test]
fn on_this_machine_only_gpus_are_exclusive() {
    let local = site("local", Sharing::OneMachine, vec![machine("here", 2.0, 8.0, "RTX4090:2")]);
    assert_eq!(size(placed(&local, 50, "cpus: 96, memory: 512+")), (2.0, 8.0));
    assert!(placed(&local, 2, "accelerators: 'rtx4090:0.5'").is_ok());
    assert_eq!(
        placed(&local, 3, "accelerators: 'RTX4090:0.5'").unwrap_err(),
        "local: has room for 2 of 3 nodes (here: has RTX4090:2, and nodes do not share a GPU)"
    );
    assert_eq!(
        placed(&local, 1, "use_spot: true").unwrap_err(),
        "local: does not support spot machines"
    );
}

#[test]
fn a_pool_imposes_no_default_size_and_shows_its_smallest_fitting_machine() {
    assert_eq!(size(placed(&pool(), 2, "")), (4.0, 15.66));
    assert_eq!(size(placed(&pool(), 1, "cpus: 6")), (6.0, 256.0));
    assert_eq!(size(placed(&pool(), 1, "cpus: 2+, memory: 4x")), (2.0, 8.0));
}

#[test]
fn each_node_of_a_pool_needs_its_own_machine_and_each_machine_gives_its_reason() {
    assert_eq!(
        placed(&pool(), 2, "memory: 16+").unwrap_err(),
        "ssh/lab: has room for 1 of 2 nodes (small: has 15.6 of the 16 GB needed; down: unreachable)"
    );
    assert!(placed(&pool(), 2, "accelerators: L40").is_err());
    assert_eq!(
        placed(&pool(), 1, "infra: ssh/lap").unwrap_err(),
        "ssh: has no `lap` (did you mean `lab`?)"
    );
}

#[test]
fn a_gpu_never_matches_a_neighbouring_model() {
    let no_fit = offers(&Market::of_sites(vec![pool()]), 1, "accelerators: L4").unwrap_err();
    assert!(no_fit.to_string().contains("big: has L40:4, and no L4;"), "{no_fit}");
    assert!(no_fit.hint().unwrap().contains("`accelerators: L40:1`"));
    let mixed =
        vec![machine("forty", 8.0, 64.0, "A100:1"), machine("eighty", 8.0, 64.0, "A100-80GB:1")];
    let mixed = site("k8s/c", Sharing::Packed, mixed);
    for (wanted, name) in [("A100-80GB", "eighty"), ("a100", "forty"), ("80GB+", "eighty")] {
        let resources = &task(1, &format!("accelerators: {wanted}")).resources.alternatives[0];
        let fitting: Vec<_> = mixed.fitting_machines(resources).iter().map(|it| &it.name).collect();
        assert_eq!(fitting, [name]);
    }
    assert!(placed(&mixed, 2, "accelerators: 40GB+").is_err(), "nodes of one cluster are alike");
}

#[test]
fn a_scheduler_packs_nodes_of_a_default_size() {
    let context = site("k8s/c", Sharing::Packed, vec![machine("n1", 32.0, 128.0, "H100:8")]);
    let name =
        |nodes, resources| placed(&context, nodes, resources).map(|it| it.instance_type.unwrap());
    assert_eq!(name(16, "").unwrap(), "2CPU--2GB");
    assert_eq!(name(4, "accelerators: 'h100:2'").unwrap(), "8CPU--32GB--H100:2");
    assert_eq!(name(1, "cpus: 0.5+, memory: 3+").unwrap(), "0.5CPU--3GB");
    assert_eq!(name(1, "instance_type: '4CPU--8GB--H100:1'").unwrap(), "4CPU--8GB--H100:1");
    assert_eq!(
        name(5, "accelerators: 'H100:2'").unwrap_err(),
        "kubernetes/c: has room for 4 of 5 nodes"
    );
}

#[test]
fn a_tainted_node_and_one_just_too_small_are_each_explained_unless_the_site_can_grow() {
    let tainted = Machine { unusable: Some("has a taint".into()), ..machine("a", 8.0, 32.0, "") };
    let context = site("k8s/c", Sharing::Packed, vec![tainted, machine("b", 7.9, 32.0, "")]);
    let refusal = placed(&context, 1, "cpus: 8").unwrap_err();
    assert!(refusal.ends_with("(a: has a taint; b: has 7.9 of the 8 vCPUs needed)"), "{refusal}");
    assert_eq!(
        size(placed(&Site { autoscales: true, ..context }, 9, "accelerators: L4")),
        (4.0, 16.0)
    );
}

#[test]
fn at_equal_price_free_gpus_come_first_and_a_sites_own_prices_compete_with_clouds() {
    let with_free = |infra, free_gpus| {
        site(
            infra,
            Sharing::MachinePerNode,
            vec![Machine { free_gpus, ..machine("m", 8.0, 32.0, "T4:1") }],
        )
    };
    let mut priced = with_free("ssh/priced", 1.0);
    priced.pricing.accelerators.insert("t4".into(), 0.55);
    let mut market = clouds();
    market.enabled.push(priced.cloud);
    market.sites = vec![priced, with_free("ssh/busy", 0.0), with_free("ssh/idle", 1.0)];
    assert_eq!(
        ranking(&market, "accelerators: T4", &[])[..4],
        ["ssh/idle - $0", "ssh/busy - $0", "aws/us-east-1 g4.small $0.5", "ssh/priced - $0.55"]
    );
}

#[test]
fn a_refusal_explains_the_cpus_that_gpus_bring_along_and_where_names_are_listed() {
    let context = site("k8s/c", Sharing::Packed, vec![machine("a", 6.0, 64.0, "L4:2")]);
    let refusal = |resources| placed(&context, 1, resources).unwrap_err();
    assert!(refusal("accelerators: L4:2").contains("at 4 for each GPU unless `cpus` is set"));
    assert!(refusal("accelerators: L4:2, cpus: 8").ends_with("6 of the 8 vCPUs needed)"));
    let market = Market::of_sites(vec![context]);
    let no_fit = offers(&market, 9, "infra: k8s/other, cpus: 64").unwrap_err();
    assert_eq!(no_fit.hint().unwrap(), "Run `sky check` to see the names of what is set up");
}
