//! How the latency of a request grows with its number of ids.

use anyhow::Result;

use crate::report::{self, format_count, format_millis, format_optional, format_ratio, print_row};
use crate::single_call::{time_dataset_calls, time_feature_calls};
use crate::systems::holdfast::{Holdfast, job::LockEntry};

const ROUNDS: u32 = 5;

pub async fn measure_scaling(service: &Holdfast) -> Result<()> {
    let time_datasets = async |id_count| time_dataset_calls(service, id_count, ROUNDS).await;
    measure_growth("Datasets", 500, time_datasets).await?;
    let time_features =
        async |id_count| time_feature_calls(service, id_count, LockEntry::exclusive, ROUNDS).await;
    measure_growth("Features", 100, time_features).await
}

/// Prints the times for 1, 10 and 100 times `min_id_count` ids, and their growth per step.
async fn measure_growth(
    label: &str,
    min_id_count: usize,
    time_calls: impl AsyncFn(usize) -> Result<[f64; 3]>,
) -> Result<()> {
    report::print_table_header(
        &format!("{label}: latency by the number of ids in one request"),
        "Ids | Acquire | Growth | Read | Growth | Release | Growth",
    );
    let mut previous_seconds: Option<[f64; 3]> = None;
    for id_count in [min_id_count, min_id_count * 10, min_id_count * 100] {
        let seconds = time_calls(id_count).await?;
        let cells = [0, 1, 2].map(|index| {
            let growth = previous_seconds.map(|previous| seconds[index] / previous[index]);
            format!("{} | {}", format_millis(seconds[index]), format_optional(growth, format_ratio))
        });
        print_row!(format_count(id_count), cells.join(" | "));
        previous_seconds = Some(seconds);
    }
    Ok(())
}
