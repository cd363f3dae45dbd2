//! Tests of the service under faults: in its instances, its database, the network and its clients.

mod clocks;
mod connections;
mod disk;
mod durability;
pub mod fixture;
mod history;
mod instances;
mod load_isolation;
mod lost_standby;
mod notifications;
mod outages;
mod overload;
mod replication;
mod restore;
