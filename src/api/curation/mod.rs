//! The routes of curation locks.

mod bulk;
mod runs;
mod single;
mod watch;
mod writes;

pub fn build_routes() -> super::Routes {
    single::build_routes()
        .merge(bulk::build_routes())
        .merge(runs::build_routes())
        .merge(watch::build_routes())
}
