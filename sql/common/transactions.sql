-- How every read and write of an instance begins and ends.
--
-- All settings are transaction-local, so a connection pooler has no session state to lose, and an
-- application that shares the database is not affected by them.
--
-- No name is resolved through the caller's search path, where another role could have defined its
-- own. Each function that instances call sets `search_path`. A procedure with a SET clause cannot
-- commit, so procedures declare only schema-qualified types and call `begin_write` first.

-- Sets the lock timeout and the planner settings for this transaction. The result has no meaning.
--
-- A statement keeps running after its client disconnects, so its lock waits need a timeout. A plan
-- that was cached while a table had one row must still be fast when it has a million, so the planner
-- is limited to index scans.
--
-- For the same reason, joins to a lock table are written `key = ANY (ARRAY[value])`. The planner can
-- execute that only as one index lookup per value, whereas a plain `=` allows a full index scan.
CREATE FUNCTION holdfast.apply_settings(lock_timeout_ms integer) RETURNS text
LANGUAGE sql VOLATILE
RETURN set_config('lock_timeout', lock_timeout_ms::text, true)
    || set_config('plan_cache_mode', 'force_generic_plan', true)
    || set_config('enable_seqscan', 'off', true)
    || set_config('enable_bitmapscan', 'off', true)
    || set_config('jit', 'off', true);

-- Raises HF100 unless the installed schema version is `schema_version`. Reading the migration table
-- also makes an upgrade wait until this transaction ends.
CREATE FUNCTION holdfast.require_schema_version(schema_version bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    installed_version bigint := (SELECT max(version) FROM holdfast.migration);
BEGIN
    IF installed_version IS DISTINCT FROM schema_version THEN
        RAISE SQLSTATE 'HF100' USING MESSAGE = format(
            'schema version mismatch: database has %s, this instance requires %s',
            installed_version, schema_version
        );
    END IF;
    RETURN true;
END $$;

-- For callers that run on a standby, whose copy of the locks may be out of date.
CREATE FUNCTION holdfast.raise_standby_error() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE read_only_sql_transaction USING MESSAGE = 'this server is a standby; holdfast requires the primary';
END $$;

-- Starts a read, and returns the time to compare expiries with. The time is read before the caller's
-- next snapshot is taken, so a lock that is refreshed between the two is not reported as expired.
CREATE FUNCTION holdfast.begin_read(schema_version bigint) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- An assignment is cheaper than PERFORM, which starts the executor.
    ignored text := holdfast.apply_settings(1000);
BEGIN
    ignored := holdfast.require_schema_version(schema_version);
    IF pg_is_in_recovery() THEN
        PERFORM holdfast.raise_standby_error();
    END IF;
    RETURN holdfast.read_clock();
END $$;

-- Starts a write. Every write is a procedure that calls this first and `prepare_commit` last.
CREATE PROCEDURE holdfast.begin_write(schema_version bigint, lock_timeout_ms integer DEFAULT 1000)
LANGUAGE plpgsql AS $$
DECLARE
    ignored pg_catalog.text;
BEGIN
    -- Each statement of a write must see what was committed while an earlier one waited for a row.
    IF pg_catalog.textne(pg_catalog.current_setting('transaction_isolation'), 'read committed') THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    ignored := pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    ignored := holdfast.apply_settings(lock_timeout_ms) || set_config('client_min_messages', 'error', true);
    -- `transaction_timeout` (PostgreSQL 17 and later) would end the commit's wait for a synchronous
    -- standby, which makes an unreplicated write visible.
    IF current_setting('transaction_timeout', true) <> '0' THEN
        ignored := set_config('transaction_timeout', '0', true);
    END IF;
    ignored := holdfast.require_schema_version(schema_version);
END $$;

-- Sets the durability of the commit, and returns whether the calling procedure should COMMIT itself.
-- `is_durable` may be false for a write that changed no lock, token or right.
--
-- A procedure that commits itself responds only afterwards, so a stalled instance never keeps a row
-- locked. But `statement_timeout` stays armed during such a commit, and would end its wait for a
-- standby. Instances disable that timeout when they connect. Where a pooler prevents that, this
-- returns false, and the commit happens at the end of the statement, outside the timeout.
CREATE FUNCTION holdfast.prepare_commit(is_durable boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- PostgreSQL reports a cancelled wait for a standby only as a warning, which instances check for.
    ignored text := set_config('client_min_messages', 'warning', true);
BEGIN
    IF NOT is_durable OR current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        ignored := set_config('synchronous_commit', CASE WHEN is_durable THEN 'on' ELSE 'off' END, true);
    END IF;
    RETURN current_setting('statement_timeout') = '0';
END $$;
