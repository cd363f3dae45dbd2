//! How concurrent clients affect latency when the database is across a network.

use std::time::Duration;

use anyhow::Result;

use crate::report::{self, format_millis, format_number, format_ratio, get_label, print_row};
use crate::systems::holdfast::Holdfast;
use crate::workload::{WorkerPool, Workload};

pub async fn measure_round_trips(service: &Holdfast, duration: Duration) -> Result<()> {
    report::print_table_header(
        "Latency, by the round trip to the database",
        "Workload | Round trip | Clients | p50 | p99 | p50 ratio to one client | Per second",
    );
    for round_trip in [1, 5].map(Duration::from_millis) {
        let instance = service.start_delayed_instance(round_trip).await?;
        for workload in [Workload::Read, Workload::Refresh, Workload::Cycle] {
            let mut single_client_p50 = None;
            for client_count in [1, 8, 64] {
                let mut workers = WorkerPool::new(&instance, workload, client_count).await?;
                let measurement = workers.measure_rate(duration).await?;
                workers.release_held_locks().await?;
                print_row!(
                    get_label(&workload),
                    format!("{round_trip:?}"),
                    client_count,
                    format_millis(measurement.p50),
                    format_millis(measurement.p99),
                    format_ratio(
                        measurement.p50 / *single_client_p50.get_or_insert(measurement.p50)
                    ),
                    format_number(measurement.rate),
                );
            }
        }
    }
    Ok(())
}
