//! A cloud that lists late, refuses, fails yet succeeds, and has no idempotency keys.

use std::{future::pending, io, sync::Arc, time::Duration};

use aloft_control::{Clock, Dial, Millis, Shared};
use aloft_link::{Access, Session, Shell, protocol::Tenancy};
use aloft_optimizer::Site;
use aloft_provider::{
    Billable, Context, Factory, Intent, Inventory, LaunchError, Node, NodeSettings, NodeState,
    Power, Progress, Provider, ProviderError,
};
use aloft_spec::{Cloud, Placement};
use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::{
    agent::dial,
    world::{Machine, World},
};

#[derive(Clone, Default)]
pub struct FakeCloud(pub Shared<World>);

impl FakeCloud {
    /// Links to the agents of its machines.
    pub fn dial(&self) -> Dial {
        let cloud = self.clone();
        Box::new(move |access, _| Box::pin(dial(cloud.clone(), access.node_dir.parse().unwrap())))
    }

    /// The server may die before a call takes effect or after, and the reply may be lost.
    pub async fn call<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Result<T, ProviderError> {
        self.maybe_crash().await;
        let result = {
            let mut world = self.0.lock();
            world.calls += 1;
            let span = world.call_span;
            world.pass(span);
            let result = (!world.fault()).then(|| effect(&mut world));
            result.filter(|_| !world.fault())
        };
        self.maybe_crash().await;
        result.ok_or_else(|| ProviderError::new("HTTP 500"))
    }

    async fn maybe_crash(&self) {
        let dies = {
            let mut world = self.0.lock();
            world.crashed |= world.fault() && world.rng.bool();
            world.crashed
        };
        if dies { pending().await } else { tokio::task::yield_now().await }
    }
}

impl Clock for FakeCloud {
    fn now(&self) -> Millis {
        self.0.lock().now()
    }

    fn sleep(&self, span: Millis) -> BoxFuture<'_, ()> {
        let mut world = self.0.lock();
        if world.longest_sleep.is_some_and(|longest| span > longest) {
            return Box::pin(pending());
        }
        let alarm = world.time.alarm(span);
        Box::pin(async move {
            let _ = alarm.await;
            tokio::task::yield_now().await;
        })
    }
}

impl Factory for FakeCloud {
    fn cloud(&self) -> Cloud {
        "azure".parse().unwrap()
    }

    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn open(&self, _: Context) -> Arc<dyn Provider> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl Provider for FakeCloud {
    fn is_configured(&self) -> bool {
        true
    }

    async fn check(&self) -> Result<Vec<String>, ProviderError> {
        Ok(Vec::new())
    }

    async fn sites(&self) -> Result<Vec<Site>, ProviderError> {
        Ok(Vec::new())
    }

    async fn account(&self, _: &Placement) -> Result<Option<String>, ProviderError> {
        let mut world = self.0.lock();
        let has_expired = world.fault() && world.rng.u8(..4) == 0;
        if has_expired { Err(ProviderError::new("The token has expired")) } else { Ok(None) }
    }

    async fn launch(&self, intent: &Intent, _: &Progress) -> Result<Vec<Node>, LaunchError> {
        self.0.lock().launches.extend(intent.placement.region.clone());
        if self.0.lock().is_stalled {
            return pending().await;
        }
        let launch = self.call(|world| {
            world.refusal(intent)?;
            let listed = world.listing(&intent.owner);
            for rank in 0..intent.num_nodes {
                if !listed
                    .iter()
                    .any(|node| node.rank == rank && node.state != NodeState::Terminating)
                {
                    let machine = world.add_machine(&intent.owner, rank);
                    machine.region = intent.placement.region.clone().unwrap_or_default();
                    machine.is_spot = intent.placement.use_spot;
                }
            }
            Ok(world.listing(&intent.owner))
        });
        launch.await.map_err(LaunchError::OutcomeUnknown)?
    }

    async fn observe(&self, intent: &Intent) -> Result<Vec<Node>, ProviderError> {
        self.call(|world| world.listing(&intent.owner)).await
    }

    async fn terminate(&self, intent: &Intent, keep: u32) -> Result<(), ProviderError> {
        self.call(|world| {
            let mut surplus = world.owned_by(&intent.owner);
            surplus.retain(|&index| world.machines[index].rank >= keep);
            world.send(None, surplus)
        })
        .await
    }

    async fn access(&self, _: &Intent, node: &Node) -> Result<Access, ProviderError> {
        Ok(Access {
            shell: Arc::new(self.clone()),
            bin_dir: String::new(),
            node_dir: node.id.clone(),
        })
    }

    async fn settings(&self, _: &Intent, _: &Node) -> Result<NodeSettings, ProviderError> {
        Ok(NodeSettings {
            tenancy: Tenancy::Dedicated,
            env: [].into(),
            sudo_password: None,
            self_halt: None,
        })
    }

    fn listing_lag(&self) -> Duration {
        Duration::from_millis(self.0.lock().declared_lag.unsigned_abs())
    }

    fn power(&self) -> Option<&dyn Power> {
        Some(self)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

#[async_trait]
impl Power for FakeCloud {
    async fn stop(&self, intent: &Intent) -> Result<(), ProviderError> {
        self.call(|world| world.send(Some(NodeState::Stopped), world.owned_by(&intent.owner))).await
    }

    async fn start(&self, intent: &Intent, _: &Progress) -> Result<Vec<Node>, LaunchError> {
        let start = self.call(|world| {
            world.refusal(intent)?;
            world.send(Some(NodeState::Running), world.owned_by(&intent.owner));
            Ok(world.listing(&intent.owner))
        });
        start.await.map_err(LaunchError::OutcomeUnknown)?
    }
}

#[async_trait]
impl Inventory for FakeCloud {
    async fn list(&self) -> Result<Vec<Billable>, ProviderError> {
        let billable = |machine: &Machine| Billable {
            kind: "instance".into(),
            id: machine.id.clone(),
            region: None,
            owner: machine.owner.clone(),
            cluster_name: "c".into(),
            running: true,
            created_at: None,
        };
        self.call(|world| world.listed().filter(|it| it.target.is_some()).map(billable).collect())
            .await
    }

    async fn remove(&self, resource: &Billable) -> Result<(), ProviderError> {
        self.call(|world| world.send(None, resource.id.parse())).await
    }
}

#[async_trait]
impl Shell for FakeCloud {
    async fn spawn(&self, _: &str) -> io::Result<Session> {
        Err(io::Error::other("simulated nodes are dialled, and have no shell"))
    }
}
