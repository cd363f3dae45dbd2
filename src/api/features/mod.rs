//! The routes of feature locks.

mod reads;
mod writes;

pub fn build_routes() -> super::Routes {
    writes::build_routes().merge(reads::build_routes())
}
