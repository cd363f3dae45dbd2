-- The check that a guarded write must pass, once when it is made and again at commit.
--
-- In this file, a null `token` stands for each feature's remembered token, if it has one.

-- Whether every statement of this transaction reads from one snapshot.
CREATE FUNCTION holdfast.uses_transaction_snapshot() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

-- For a transaction that `uses_transaction_snapshot`: raises 40001 if an acquire or release has updated
-- one of the features' stripes since the snapshot. It keeps no lock.
CREATE FUNCTION holdfast.require_fresh_snapshot(feature_ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Locking a row here costs a transaction id, and a row without an `xmax` cannot have been updated.
    PERFORM FROM holdfast.feature_stripe
    WHERE id = ANY (ARRAY(SELECT holdfast.get_stripe(unnest(feature_ids)))) AND xmax <> '0' FOR SHARE;
    -- Rolling this block back releases the rows.
    RAISE SQLSTATE 'HF000';
EXCEPTION WHEN SQLSTATE 'HF000' THEN
END $$;

-- Returns the time to compare expiries with, after waiting for each refresh that could still extend a
-- relevant lock past that time. It polls, because locking the rows could deadlock with a refresh and
-- is not allowed in a read-only transaction.
CREATE FUNCTION holdfast.wait_for_refreshes(feature_ids text[], blocking_types text[], token bigint)
RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.read_clock();
    writers xid[] := ARRAY(
        SELECT DISTINCT xmax FROM holdfast.feature_lock
        WHERE feature_id = ANY (feature_ids) AND CASE WHEN expires_at <= now THEN
            (type = ANY (blocking_types) OR fencing_token = coalesce(token, holdfast.get_remembered_token(feature_id)))
            AND holdfast.is_concurrent_writer(xmax)
        END
    );
BEGIN
    WHILE cardinality(writers) > 0 LOOP
        IF holdfast.uses_transaction_snapshot() THEN
            RAISE serialization_failure USING
                MESSAGE = 'a feature lock has expired in this transaction''s snapshot, and was written after it',
                HINT = 'Retry the transaction. Use READ COMMITTED, or a lease that is longer than the transaction.';
        ELSIF holdfast.read_clock() > now + holdfast.get_max_statement_timeout() THEN
            RAISE lock_not_available USING MESSAGE = format(
                'timed out after %s waiting for transaction %s, which is writing an expired feature lock',
                holdfast.get_max_statement_timeout(), writers[1]
            );
        END IF;
        PERFORM pg_sleep(0.002);
        writers := ARRAY(SELECT writer FROM unnest(writers) writer WHERE holdfast.is_concurrent_writer(writer));
    END LOOP;
    RETURN now;
END $$;

-- Raises HF002 unless each feature that has a token has a live lock or permit with that token.
CREATE FUNCTION holdfast.require_live_tokens(feature_ids text[], token bigint, now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lost record;
BEGIN
    SELECT id, expected_token INTO lost
    FROM (SELECT id, coalesce(token, holdfast.get_remembered_token(id)) FROM unnest(feature_ids) id OFFSET 0)
        feature (id, expected_token)
    WHERE expected_token IS NOT NULL AND NOT EXISTS (
        SELECT FROM holdfast.feature_lock
        WHERE feature_id = id AND fencing_token = expected_token AND expires_at > now OFFSET 0
    ) LIMIT 1;
    IF FOUND THEN
        RAISE SQLSTATE 'HF002' USING
            MESSAGE = format('fencing token %s is not live on feature %L', lost.expected_token, lost.id),
            DETAIL = (SELECT to_json(detail)
                      FROM (SELECT lost.id AS "featureId", lost.expected_token AS "fencingToken") detail),
            HINT = 'The lock has expired or was released. Acquire it again and redo the work.';
    END IF;
END $$;

-- Returns the features on which a live lock of one of `blocking_types` blocks the holder of `token`.
CREATE FUNCTION holdfast.find_blocking_locks(
    feature_ids text[], blocking_types text[], token bigint, now timestamptz
) RETURNS TABLE (feature_id text, blocked_by text[], blocked_until timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT locked.feature_id, blocked.blocked_by, blocked.blocked_until
    FROM (
        SELECT DISTINCT feature_id FROM holdfast.feature_lock
        WHERE feature_id = ANY (feature_ids) AND type = ANY (blocking_types) AND expires_at > now
    ) locked, holdfast.summarize_locks(locked.feature_id, now) held, LATERAL (
        SELECT (
            SELECT holder FROM holdfast.feature_lock own
            WHERE own.feature_id = locked.feature_id AND own.holder = held.exclusive_holder AND own.expires_at > now
              AND own.fencing_token = coalesce(token, holdfast.get_remembered_token(locked.feature_id))
            LIMIT 1
        ) OFFSET 0
    ) token_owner (holder),
    holdfast.apply_blocking_rule(blocking_types, token_owner.holder, held.expiry_by_type, held.exclusive_holder) blocked
$$;

-- Formats a time as the HTTP API does, whatever the session's time zone is.
CREATE FUNCTION holdfast.format_timestamp(value timestamptz) RETURNS text
LANGUAGE sql STABLE
RETURN to_char(value AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"+00:00"');

-- Raises HF001 if a lock blocks `operation` on any of the features.
CREATE FUNCTION holdfast.require_unblocked(
    feature_ids text[], operation text, blocking_types text[], token bigint, now timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    refusal record;
BEGIN
    SELECT operation AS operation, max(blocked_count) AS "blockedCount", to_json(array_agg(detail)) AS blocked
    INTO refusal FROM (
        SELECT *, count(*) OVER () AS blocked_count
        FROM holdfast.find_blocking_locks(feature_ids, blocking_types, token, now) ORDER BY feature_id LIMIT 100
    ) page, LATERAL (
        SELECT feature_id AS "featureId", blocked_by AS "blockedBy",
               holdfast.format_timestamp(blocked_until) AS "blockedUntil"
    ) detail;
    IF refusal."blockedCount" > 0 THEN
        RAISE SQLSTATE 'HF001' USING
            MESSAGE = format(
                '%s is blocked on feature %L by %s until %s', operation, refusal.blocked -> 0 ->> 'featureId',
                array_to_string(ARRAY(SELECT json_array_elements_text(refusal.blocked -> 0 -> 'blockedBy')), ', '),
                refusal.blocked -> 0 ->> 'blockedUntil'
            ) || CASE WHEN refusal."blockedCount" > 1
                      THEN format(' (%s features are blocked)', refusal."blockedCount") ELSE '' END,
            DETAIL = to_json(refusal),
            HINT = 'Retry later, take a write permit first, or pass the fencing token of your exclusive lock.';
    END IF;
END $$;

-- Raises HF002 if a token is not live, or else HF001 if a lock blocks the operation. Otherwise it
-- returns true.
CREATE FUNCTION holdfast.require_allowed(feature_ids text[], operation text, blocking_types text[], token bigint)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    has_token boolean := token IS NOT NULL OR holdfast.has_remembered_tokens();
    now timestamptz;
BEGIN
    -- Most writes have no token, and their features have no row of a blocking type, live or expired.
    IF NOT has_token THEN
        PERFORM FROM holdfast.feature_lock WHERE feature_id = ANY (feature_ids) AND type = ANY (blocking_types) LIMIT 1;
        IF NOT FOUND THEN
            RETURN true;
        END IF;
    END IF;
    now := holdfast.wait_for_refreshes(feature_ids, blocking_types, token);
    IF has_token THEN
        PERFORM holdfast.require_live_tokens(feature_ids, token, now);
    END IF;
    IF blocking_types <> '{}' THEN
        PERFORM holdfast.require_unblocked(feature_ids, operation, blocking_types, token, now);
    END IF;
    RETURN true;
END $$;
