-- Reads of feature locks: a feature's status, and the operations that its locks block.

-- Whether a read should report the lock. It raises 40001 if the lock has just expired and its row has
-- a concurrent writer.
CREATE FUNCTION holdfast.is_live(lock holdfast.feature_lock, row_xmax xid, now timestamptz) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN lock.expires_at > now THEN true
            WHEN holdfast.is_recently_expired(lock.expires_at, now)
            THEN NOT holdfast.require_no_concurrent_writer(row_xmax)
            ELSE false END;

-- Encodes a lock or permit for src/db/packed.rs.
CREATE FUNCTION holdfast.encode_lock(lock holdfast.feature_lock, was_refreshed boolean) RETURNS bytea
LANGUAGE sql STABLE
RETURN record_send((
    lock.holder, lock.feature_id, lock.type, lock.exclusive, lock.expires_at, lock.fencing_token, was_refreshed
));

-- Summarizes a feature's live rows, and returns no row if it has none. `expiry_by_type` has the last
-- expiry of each of `list_lock_types()`, or null. Unless `checks_writers` is true, the caller must already
-- have waited for refreshes that are committing.
CREATE FUNCTION holdfast.summarize_locks(feature text, now timestamptz, checks_writers boolean DEFAULT false)
RETURNS TABLE (expiry_by_type timestamptz[], exclusive_holder bytea, row_count bigint)
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[max(expires_at) FILTER (WHERE type = (holdfast.list_lock_types())[1]),
                 max(expires_at) FILTER (WHERE type = (holdfast.list_lock_types())[2]),
                 max(expires_at) FILTER (WHERE type = (holdfast.list_lock_types())[3]),
                 max(expires_at) FILTER (WHERE type = (holdfast.list_lock_types())[4])],
           (array_agg(holder) FILTER (WHERE exclusive))[1], count(*)
    FROM holdfast.feature_lock stored
    WHERE feature_id = feature
      AND CASE WHEN checks_writers THEN holdfast.is_live(stored, xmax, now) ELSE expires_at > now END
    HAVING count(*) > 0
$$;

-- Each index of the arrays is one check, numbered from 1. A null operation checks all operations.
-- Returns a row for each blocked operation. A check of a locked feature on which nothing is blocked
-- gets one row with a null `operation`, so that the instance still learns the `lock_count`.
-- Each feature is read once, however many checks name it.
CREATE FUNCTION holdfast.find_blocked_operations(
    schema_version bigint, feature_ids text[], operations text[], requesters bytea[]
) RETURNS TABLE (
    check_number bigint, lock_count bigint, operation text, blocked_by text[], blocked_until timestamptz
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN QUERY
    SELECT checked.number, held.row_count, blocked.operation, blocked.blocked_by, blocked.blocked_until
    FROM (
        SELECT feature_id, array_agg(number) AS numbers, array_agg(requested_operation) AS requested_operations,
               array_agg(requester) AS requester_keys
        FROM unnest(feature_ids, operations, requesters) WITH ORDINALITY
            input (feature_id, requested_operation, requester, number)
        GROUP BY feature_id
    ) feature
    CROSS JOIN holdfast.summarize_locks(feature.feature_id, now, checks_writers => true) held
    CROSS JOIN LATERAL (
        SELECT unnest(feature.numbers), unnest(feature.requested_operations), unnest(feature.requester_keys),
               held.expiry_by_type, held.exclusive_holder
    ) checked (number, requested_operation, requester, expiry_by_type, exclusive_holder)
    LEFT JOIN LATERAL (
        SELECT rule.operation, result.blocked_by, result.blocked_until
        FROM holdfast.blocking_rule rule, holdfast.apply_blocking_rule(
            rule.blocked_by, checked.requester, checked.expiry_by_type, checked.exclusive_holder
        ) result
        WHERE rule.operation = coalesce(checked.requested_operation, rule.operation)
        OFFSET 0
    ) blocked ON true;
END $$;

-- Encodes one count for each type and mode of live lock on each feature. A record without a type is
-- the feature's count of permits if `writing` is true, and of waiters otherwise.
CREATE FUNCTION holdfast.encode_lock_counts(feature_ids text[], now timestamptz) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(record_send((feature_id, type, exclusive, count, last_expiry, writing)), '') FROM (
        SELECT feature_id, CASE WHEN blocked_by IS NULL THEN type END AS type, exclusive, count(*),
               max(expires_at) AS last_expiry, bool_or(blocked_by IS NOT NULL) AS writing
        FROM holdfast.feature_lock stored
        WHERE feature_id = ANY (feature_ids) AND holdfast.is_live(stored, xmax, now)
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT queued.feature_id, NULL, false, count(DISTINCT queued.ticket), NULL, false
        FROM holdfast.feature_queue queued
        WHERE queued.feature_id = ANY (feature_ids)
          AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = queued.ticket)
        GROUP BY queued.feature_id
    ) counts);
END $$;

CREATE FUNCTION holdfast.get_feature_status(schema_version bigint, feature_ids text[]) RETURNS bytea
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN holdfast.encode_lock_counts(feature_ids, now);
END $$;
