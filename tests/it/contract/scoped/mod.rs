//! Scoped tokens.

mod issuing;
mod lifetime;
mod scope;
