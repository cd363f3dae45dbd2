//! The rules that apply to every route: input validation, errors, limits, CORS, tokens and roles.

mod cors;
mod errors;
mod input;
mod limits;
mod names;
mod roles;
mod tokens;
