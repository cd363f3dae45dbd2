-- Keeps a read from reporting a lock as expired while a refresh of it is committing.
--
-- A refresh locks the row, reads the clock, and becomes visible only at its commit. If the old expiry
-- passes between the last two steps, a reader sees an expired row whose `xmax` is the refresh's
-- transaction. See "Reads and xmax" in docs/design.md.

-- Whether a refresh that is still running could be acknowledged for a lock that expired at `expires_at`.
CREATE FUNCTION holdfast.is_recently_expired(expires_at timestamptz, now timestamptz) RETURNS boolean
LANGUAGE sql STABLE
RETURN expires_at <= now AND expires_at > now - holdfast.get_max_statement_timeout();

-- Whether the transaction in `row_xmax` had not ended when the caller's snapshot was taken.
CREATE FUNCTION holdfast.is_concurrent_writer(row_xmax xid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    snapshot pg_snapshot := pg_current_snapshot();
    snapshot_xmax xid8 := pg_snapshot_xmax(snapshot);
    distance bigint := age(snapshot_xmax::xid)::bigint - age(row_xmax);
BEGIN
    -- An `xmax` at least 1,000,000 ahead of the snapshot is treated as a MultiXactId, not a writer.
    RETURN row_xmax <> '0' AND distance < 1000000
       AND NOT pg_visible_in_snapshot(greatest(snapshot_xmax::text::bigint + distance, 0)::text::xid8, snapshot);
END $$;

-- Raises 40001 if the row has a concurrent writer, so that the instance retries the statement.
-- Otherwise it returns true.
CREATE FUNCTION holdfast.require_no_concurrent_writer(row_xmax xid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF holdfast.is_concurrent_writer(row_xmax) THEN
        PERFORM pg_sleep(0.002);
        RAISE serialization_failure USING
            MESSAGE = format('transaction %s is writing a lock that has just expired', row_xmax);
    END IF;
    RETURN true;
END $$;
