-- Refreshes and releases of feature locks, and the entry point for all feature writes.

-- Replaces each selector with entries for the rows that it selects. A selector is an entry without a
-- holder, which names a feature, a token name, or one process of a token name.
--
-- The arrays are indexed by request number. A selector selects at most `row_limits` rows. It skips
-- rows granted after its `seen_at_times`, and features that do not start with its `feature_prefixes`.
CREATE FUNCTION holdfast.expand_selectors(
    entries holdfast.feature_entry[], row_limits integer[], seen_at_times timestamptz[], feature_prefixes text[]
) RETURNS holdfast.feature_entry[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT entry FROM unnest(entries) entry WHERE entry.holder IS NOT NULL
        UNION ALL
        SELECT holdfast.build_entry(
            selected.feature_id, selected.type, selected.holder, request_number => selector.request_number,
            -- The token protects a lock that is granted again between this read and the DELETE.
            fencing_token => CASE WHEN seen_at_times[selector.request_number] IS NOT NULL
                                  THEN selected.fencing_token END
        )
        FROM unnest(entries) selector, LATERAL (
            SELECT feature_id, type, holder, fencing_token FROM (
                SELECT * FROM holdfast.feature_lock WHERE token_name = selector.token_name AND process = selector.process
                UNION ALL
                SELECT * FROM holdfast.feature_lock WHERE token_name = selector.token_name AND selector.process IS NULL
                UNION ALL
                SELECT * FROM holdfast.feature_lock WHERE feature_id = selector.feature_id
            ) matching
            WHERE granted_at <= coalesce(seen_at_times[selector.request_number], 'infinity')
              AND starts_with(feature_id, coalesce(feature_prefixes[selector.request_number], ''))
            LIMIT row_limits[selector.request_number]
        ) selected
        WHERE selector.holder IS NULL
    );
END $$;

-- `released` has the request's number once for each live row that was deleted.
CREATE FUNCTION holdfast.release_features(
    entries holdfast.feature_entry[], OUT released integer[], OUT tickets_to_wake bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz;
    features_with_waiters text[];
BEGIN
    IF holdfast.is_any_commit_in_progress() THEN
        PERFORM holdfast.lock_stripes_with_priority(ARRAY(SELECT holdfast.get_stripe(feature_id) FROM unnest(entries)));
    END IF;
    -- The stripes are updated, not only locked, so that a guard with an older snapshot gets 40001.
    -- The index scan locks them in id order.
    UPDATE holdfast.feature_stripe SET highest_token = highest_token
    WHERE id = ANY (ARRAY(SELECT holdfast.get_stripe(feature_id) FROM unnest(entries)));
    now := holdfast.read_clock();
    WITH deleted AS (
        DELETE FROM holdfast.feature_lock stored
        USING unnest(entries) entry
        WHERE stored.feature_id = ANY (ARRAY[entry.feature_id]) AND stored.holder = entry.holder
          AND holdfast.matches_lock_type(entry.type, stored.type, stored.blocked_by)
          AND stored.fencing_token = coalesce(entry.fencing_token, stored.fencing_token)
        RETURNING entry.request_number, stored.expires_at, stored.feature_id
    )
    SELECT array_agg(request_number) FILTER (WHERE expires_at > now),
           array_agg(DISTINCT feature_id) FILTER (WHERE EXISTS (
               SELECT FROM holdfast.feature_queue WHERE feature_id = ANY (ARRAY[deleted.feature_id])
           ))
    INTO released, features_with_waiters FROM deleted;
    IF features_with_waiters IS NOT NULL THEN
        tickets_to_wake := holdfast.find_waiters_to_wake(features_with_waiters, now);
    END IF;
END $$;

-- Returns the refreshed rows, encoded. A refresh locks only its holder's own rows, in the order of
-- the entries, and no stripe. So contention on a feature cannot delay it.
CREATE FUNCTION holdfast.refresh_features(entries holdfast.feature_entry[]) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz;
    locks bytea;
BEGIN
    PERFORM FROM unnest(entries) entry JOIN holdfast.feature_lock stored
        ON stored.feature_id = ANY (ARRAY[entry.feature_id]) AND stored.holder = entry.holder
       AND holdfast.matches_lock_type(entry.type, stored.type, stored.blocked_by)
    FOR NO KEY UPDATE OF stored;
    now := holdfast.read_clock();
    WITH refreshed AS (
        UPDATE holdfast.feature_lock stored
        SET expires_at = greatest(
                stored.expires_at, now + holdfast.choose_lease(entry.lease, entry.is_default_lease, stored.lease)
            ),
            lease = holdfast.choose_lease(entry.lease, entry.is_default_lease, stored.lease),
            last_active_at = now
        FROM unnest(entries) entry
        WHERE stored.feature_id = ANY (ARRAY[entry.feature_id]) AND stored.holder = entry.holder
          AND holdfast.matches_lock_type(entry.type, stored.type, stored.blocked_by)
          AND stored.fencing_token = coalesce(entry.fencing_token, stored.fencing_token)
          AND stored.expires_at > now
        RETURNING holdfast.encode_lock(stored, true) AS encoded_lock
    )
    SELECT string_agg(encoded_lock, '') INTO locks FROM refreshed;
    RETURN locks;
END $$;

-- Applies a batch of requests with one `verb`: 'acquire', 'refresh' or 'release'. Each index of the
-- arrays from `request_numbers` to `tickets` is one entry. The next three arrays are null unless the
-- batch has selectors; see `expand_selectors`. The results are:
--   released         the request's number, once for each live row that it deleted
--   selected         the same for each row that a selector matched; at its limit there may be more
--   tickets_to_wake  see `find_waiters_to_wake`
--   held             the locks that were granted or refreshed
--   conflicts        the refused entries
--   lock_counts      the status of each feature that refused a request which does not wait
CREATE PROCEDURE holdfast.write_features(
    schema_version bigint, lock_timeout_ms integer, verb text,
    request_numbers integer[], feature_ids text[], types text[], holders bytea[], fencing_tokens bigint[],
    leases interval[], default_lease_flags boolean[], exclusive_flags boolean[], token_names text[],
    processes text[], may_wait_flags boolean[], tickets bigint[],
    row_limits integer[], seen_at_times timestamptz[], feature_prefixes text[],
    has_internal_conflicts boolean, no_refresh_requests integer[],
    OUT released integer[], OUT selected integer[], OUT tickets_to_wake bigint[],
    OUT held bytea, OUT conflicts bytea, OUT lock_counts bytea
) LANGUAGE plpgsql AS $$
DECLARE
    entries holdfast.feature_entry[];
BEGIN
    CALL holdfast.begin_write(schema_version, lock_timeout_ms);
    entries := ARRAY(
        SELECT holdfast.build_entry(
            feature_id, type, holder, request_number => request_number, fencing_token => fencing_token,
            lease => lease, is_default_lease => is_default_lease, exclusive => exclusive,
            token_name => token_name, process => process, may_wait => may_wait, ticket => ticket
        )
        FROM unnest(request_numbers, feature_ids, types, holders, fencing_tokens, leases, default_lease_flags,
                    exclusive_flags, token_names, processes, may_wait_flags, tickets)
            entry (request_number, feature_id, type, holder, fencing_token, lease, is_default_lease,
                   exclusive, token_name, process, may_wait, ticket)
    );
    CASE verb
    WHEN 'acquire' THEN
        SELECT * INTO held, conflicts, lock_counts
        FROM holdfast.acquire_features(entries, has_internal_conflicts, no_refresh_requests);
    WHEN 'refresh' THEN
        held := holdfast.refresh_features(entries);
    WHEN 'release' THEN
        IF row_limits IS NOT NULL THEN
            entries := holdfast.expand_selectors(entries, row_limits, seen_at_times, feature_prefixes);
            selected := ARRAY(SELECT request_number FROM unnest(entries));
        END IF;
        SELECT * INTO released, tickets_to_wake FROM holdfast.release_features(entries);
    END CASE;
    IF holdfast.prepare_commit(is_durable => coalesce(held, '') <> '' OR verb = 'release') THEN COMMIT; END IF;
END $$;
