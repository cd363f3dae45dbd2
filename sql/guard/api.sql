-- The functions that applications call in their own transactions. They run with the rights of the
-- schema's owner, and give the caller no access to the lock tables.
--
-- Applications' grants and functions depend on them, so an upgrade replaces them without dropping them.

CREATE OR REPLACE FUNCTION holdfast.guard_all(
    feature_ids text[], operation text, fencing_token bigint DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
DECLARE
    -- The caller's column may have any collation. No feature has an empty id.
    ids text[] COLLATE "C" := array_remove(feature_ids COLLATE "C", '');
    operation_name text COLLATE "C" := operation;
    blocking_types text[] COLLATE "C" := holdfast.get_blocking_types(operation_name);
    ignored text;
BEGIN
    IF ids IS NULL OR array_position(ids, NULL) IS NOT NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'holdfast.guard: a feature id is null';
    END IF;
    IF blocking_types <> '{}' AND pg_is_in_recovery() THEN
        PERFORM holdfast.raise_standby_error();
    END IF;

    -- A read-only transaction commits no write, and cannot record a check. Its snapshot is all that it
    -- reads, so its locks need to be live only in that snapshot. A read without a token is never refused.
    IF current_setting('transaction_read_only') = 'off' AND ids <> '{}'
        AND (blocking_types <> '{}' OR fencing_token IS NOT NULL)
    THEN
        IF holdfast.uses_transaction_snapshot() THEN
            PERFORM holdfast.require_fresh_snapshot(ids);
        END IF;
        ignored := holdfast.append_pending_check(ids, operation_name, blocking_types, fencing_token);
    END IF;
    ignored := holdfast.require_allowed(ids, operation_name, blocking_types, fencing_token);
    IF fencing_token IS NOT NULL THEN
        PERFORM holdfast.remember_token(ids, fencing_token);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION holdfast.guard(feature_id text, operation text, fencing_token bigint DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.guard_all(ARRAY[feature_id], operation, fencing_token);
END $$;

-- An expired lock is never revived, so a token that is live now has been live since it was granted.
CREATE OR REPLACE FUNCTION holdfast.require_locks(feature_ids text[], fencing_token bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF fencing_token IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'holdfast.require_locks: fencing_token is null';
    END IF;
    PERFORM holdfast.guard_all(feature_ids, 'readFeature', fencing_token);
END $$;

-- Returns the features on which the guard would raise HF001 now, by id. It records nothing.
CREATE OR REPLACE FUNCTION holdfast.find_blocked_features(feature_ids text[], operation text)
RETURNS TABLE (feature_id text, blocked_by text[], blocked_until timestamptz)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
DECLARE
    ids text[] COLLATE "C" := feature_ids;
    blocking_types text[] COLLATE "C" := holdfast.get_blocking_types(operation);
    now timestamptz;
BEGIN
    IF pg_is_in_recovery() THEN
        PERFORM holdfast.raise_standby_error();
    END IF;
    now := holdfast.wait_for_refreshes(ids, blocking_types, NULL);
    RETURN QUERY SELECT * FROM holdfast.find_blocking_locks(ids, blocking_types, NULL, now) ORDER BY 1;
END $$;
