//! The routes under `/v1/admin`.

mod locks;
mod readers;
mod tokens;

pub fn build_routes() -> super::Routes {
    locks::build_routes().merge(readers::build_routes()).merge(tokens::build_routes())
}
