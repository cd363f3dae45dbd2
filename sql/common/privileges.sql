-- USAGE on the schema decides who may call its functions, even where default privileges revoke EXECUTE.
-- Only the functions in guard/ that are SECURITY DEFINER let a caller reach the tables.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA holdfast TO PUBLIC;

-- pg_dump fails unless it can read every table, and an application's backup job usually runs as the
-- database's owner. The tables have only hashes of tokens, and the signing key alone creates no token.
GRANT USAGE ON SCHEMA holdfast TO pg_database_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA holdfast TO pg_database_owner;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA holdfast TO pg_database_owner;
