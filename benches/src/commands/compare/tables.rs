//! Printing the results of a comparison.

use super::{Case, Series, SystemName};
use crate::load::Measurement;
use crate::report::{
    self, format_micros, format_millis, format_number, format_optional, format_ratio,
    format_yes_no, get_label, print_row,
};
use crate::workload::Workload;

/// Returns the goal for holdfast's rate, as a ratio to the faster of etcd and Consul.
fn get_goal_ratio(case: Case) -> f64 {
    match case {
        Case::Workload(Workload::Cycle) => 4.0,
        Case::Workload(Workload::SingleClientCycle) => 0.9,
        Case::Workload(Workload::Read) => 2.5,
        Case::HandOff(hand_off) if hand_off.has_hold_time() => 1.0,
        _ => 2.0,
    }
}

pub fn print_ratios(cases: &[Case], results: &[Series]) {
    report::print_table_header(
        "Operations per second",
        "Workload | Clients | holdfast | etcd | Consul | Redis \
         | Ratio to the faster of etcd and Consul | Goal | Met | Ratio to Redis",
    );
    for &case in cases {
        let find_rate = |system| {
            let series =
                results.iter().find(|series| series.case == case && series.system == system)?;
            Some(Measurement::from_medians(&series.rounds).rate)
        };
        let rates @ [holdfast, etcd, consul, redis] =
            [SystemName::Holdfast, SystemName::Etcd, SystemName::Consul, SystemName::Redis]
                .map(find_rate);
        let compute_ratio = |peer_rate: Option<f64>| Some(holdfast? / peer_rate?);
        let ratio = compute_ratio(etcd.into_iter().chain(consul).reduce(f64::max));
        let goal_ratio = get_goal_ratio(case);
        let (label, client_count) = case.get_label_and_client_count();
        print_row!(
            label,
            client_count,
            rates.map(|rate| format_optional(rate, format_number)).join(" | "),
            format_optional(ratio, format_ratio),
            format!("{goal_ratio}×"),
            format_optional(ratio, |ratio| format_yes_no(ratio >= goal_ratio)),
            format_optional(compute_ratio(redis), format_ratio),
        );
    }
}

pub fn print_details(results: &[Series]) {
    report::print_table_header(
        "Latency, and CPU time per operation",
        "Workload | Clients | System | Slowest round | Fastest round | p50 | p99 \
         | Driver | Server | PostgreSQL",
    );
    for Series { case, system, rounds } in results {
        let Measurement { p50, p99, cpu, .. } = Measurement::from_medians(rounds);
        let iter_rates = || rounds.iter().map(|round| round.rate);
        let (server_seconds, database_seconds) = match system {
            SystemName::Holdfast => (cpu.server, Some(cpu.children)),
            _ => (cpu.server + cpu.children, None),
        };
        let (label, client_count) = case.get_label_and_client_count();
        print_row!(
            label,
            client_count,
            get_label(system),
            format_optional(iter_rates().reduce(f64::min), format_number),
            format_optional(iter_rates().reduce(f64::max), format_number),
            format_millis(p50),
            format_millis(p99),
            format_micros(cpu.driver),
            format_micros(server_seconds),
            format_optional(database_seconds, format_micros),
        );
    }
}
