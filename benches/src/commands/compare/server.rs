//! One of the compared systems, loaded with background locks, and paused between measurements.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::Case;
use crate::ids;
use crate::load::Measurement;
use crate::processes::PauseGuard;
use crate::systems::holdfast::{Holdfast, replicas::BalancedJob};
use crate::systems::{System, consul::Consul, etcd::Etcd, redis::Redis};
use crate::usage::CpuTime;

/// A server is idle if it uses less than `MAX_IDLE_CORES` over one `IDLE_SAMPLE_INTERVAL`.
const MAX_IDLE_CORES: f64 = 0.2;
const IDLE_SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum SystemName {
    /// holdfast
    Holdfast,
    /// etcd
    Etcd,
    /// Consul
    Consul,
    /// Redis
    Redis,
}

impl SystemName {
    pub fn supports_case(self, case: Case) -> bool {
        match case {
            Case::Workload(workload) => self != Self::Consul || !workload.is_bulk(),
            Case::HandOff(_) => matches!(self, Self::Holdfast | Self::Etcd),
        }
    }
}

enum AnySystem {
    Holdfast(Holdfast),
    Etcd(Etcd),
    Consul(Consul),
    Redis(Redis),
}

/// Evaluates `$body` with `$system` bound to the concrete system in `$any_system`.
macro_rules! with_system {
    ($any_system:expr, |$system:ident| $body:expr) => {
        match $any_system {
            AnySystem::Holdfast($system) => $body,
            AnySystem::Etcd($system) => $body,
            AnySystem::Consul($system) => $body,
            AnySystem::Redis($system) => $body,
        }
    };
}

pub struct Server {
    /// Declared before `system`, so that it is dropped first: a paused process cannot shut down.
    pause_guard: Option<PauseGuard>,
    system: AnySystem,
    pub name: SystemName,
    pub version: String,
}

impl Server {
    pub async fn start(name: SystemName, background_lock_count: usize) -> Result<Self> {
        let mut system = match name {
            SystemName::Holdfast => AnySystem::Holdfast(Holdfast::start().await?),
            SystemName::Etcd => AnySystem::Etcd(Etcd::start().await?),
            SystemName::Consul => AnySystem::Consul(Consul::start().await?),
            SystemName::Redis => AnySystem::Redis(Redis::start().await?),
        };
        let version = with_system!(&system, |system| system.get_version().await?);
        eprintln!("loading {background_lock_count} background locks into {version}");
        with_system!(&mut system, |system| system
            .load_background_locks(background_lock_count)
            .await?);
        let mut server = Self { pause_guard: None, system, name, version };
        server.pause_processes().map(|()| server)
    }

    pub async fn measure_case(&mut self, case: Case, duration: Duration) -> Result<Measurement> {
        self.pause_guard = None;
        self.wait_until_idle().await?;
        let measurement = match (case, &self.system) {
            (Case::Workload(workload), any_system) => {
                with_system!(any_system, |system| workload.measure_rate(system, duration).await?)
            }
            (Case::HandOff(hand_off), AnySystem::Holdfast(first)) => {
                let second = first.start_second_instance(|_| ()).await?;
                let create_job = async || Ok(BalancedJob::new([first, &second]));
                hand_off.measure_rate(&[first.pid(), second.pid()], create_job, duration).await?
            }
            (Case::HandOff(hand_off), AnySystem::Etcd(etcd)) => {
                let create_client = async || etcd.create_client(ids::allocate_name()).await;
                hand_off.measure_rate(&etcd.get_pids(), create_client, duration).await?
            }
            (Case::HandOff(_), _) => bail!("{} has no waiter queue", self.version),
        };
        self.pause_processes().map(|()| measurement)
    }

    /// Waits, for at most `IDLE_TIMEOUT`, until the server has finished the background work that
    /// the last load caused or that became due while it was paused.
    async fn wait_until_idle(&self) -> Result<()> {
        let (pids, started_at) = (self.get_pids(), Instant::now());
        while started_at.elapsed() < IDLE_TIMEOUT {
            let cpu_before = CpuTime::read_total(&pids)?;
            tokio::time::sleep(IDLE_SAMPLE_INTERVAL).await;
            let cpu_used = CpuTime::read_total(&pids)?.compute_average_since(cpu_before, 1);
            if cpu_used.server + cpu_used.children
                < IDLE_SAMPLE_INTERVAL.as_secs_f64() * MAX_IDLE_CORES
            {
                break;
            }
        }
        Ok(())
    }

    fn pause_processes(&mut self) -> Result<()> {
        self.pause_guard = Some(PauseGuard::new(&self.get_pids())?);
        Ok(())
    }

    fn get_pids(&self) -> Vec<i32> {
        with_system!(&self.system, |system| system.get_pids())
    }
}
