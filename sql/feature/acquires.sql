-- Acquires of feature locks and write permits.

-- Inserts or refreshes the rows of every request that is not in `skipped_requests`, and returns them
-- encoded. `has_existing_rows` is false if none of the features had a row before this batch.
CREATE FUNCTION holdfast.grant_requests(
    entries holdfast.feature_entry[], skipped_requests integer[], has_existing_rows boolean, base_token bigint,
    now timestamptz, OUT locks bytea, OUT inserted_count bigint
) LANGUAGE plpgsql AS $$
BEGIN
    -- The stripes exclude concurrent inserts, so a plain INSERT is enough. It is cheaper than an upsert.
    WITH inserted AS (
        INSERT INTO holdfast.feature_lock AS stored
            (expires_at, fencing_token, exclusive, feature_id, holder, type, token_name, process, lease,
             blocked_by, granted_at, last_active_at)
        SELECT now + entry.lease, base_token + entry.request_number, entry.exclusive, entry.feature_id, entry.holder,
               unnest(missing.types), entry.token_name, entry.process, entry.lease, entry.blocked_by, now, now
        FROM unnest(entries) entry, LATERAL (
            SELECT array_agg(type) FROM holdfast.find_own_locks(entry.feature_id, entry.holder, entry.type, now)
            WHERE has_existing_rows
        ) own (types), LATERAL (
            SELECT CASE WHEN own.types IS NULL THEN holdfast.expand_lock_types(entry.type) ELSE ARRAY(
                SELECT unnest(holdfast.expand_lock_types(entry.type)) EXCEPT SELECT unnest(own.types)
            ) END
        ) missing (types)
        WHERE entry.request_number <> ALL (skipped_requests)
        RETURNING holdfast.encode_lock(stored, false) AS encoded_lock
    )
    SELECT coalesce(string_agg(encoded_lock, ''), ''), count(*) INTO locks, inserted_count FROM inserted;

    IF has_existing_rows AND inserted_count < (
        SELECT sum(cardinality(holdfast.expand_lock_types(type))) FROM unnest(entries)
        WHERE request_number <> ALL (skipped_requests)
    ) THEN
        -- An upgrade to exclusive counts as a new grant, and gets a new fencing token.
        WITH refreshed AS (
            UPDATE holdfast.feature_lock stored
            SET expires_at = greatest(
                    stored.expires_at, now + holdfast.choose_lease(entry.lease, entry.is_default_lease, stored.lease)
                ),
                lease = holdfast.choose_lease(entry.lease, entry.is_default_lease, stored.lease),
                last_active_at = now,
                granted_at = CASE WHEN entry.exclusive AND NOT stored.exclusive THEN now ELSE stored.granted_at END,
                exclusive = stored.exclusive OR entry.exclusive,
                fencing_token = CASE WHEN entry.exclusive AND NOT stored.exclusive
                                     THEN base_token + entry.request_number ELSE stored.fencing_token END
            FROM unnest(entries) entry
            WHERE stored.feature_id = ANY (ARRAY[entry.feature_id]) AND stored.holder = entry.holder
              AND holdfast.matches_lock_type(entry.type, stored.type, stored.blocked_by)
              AND entry.request_number <> ALL (skipped_requests)
              -- Excludes the rows that were inserted above.
              AND stored.fencing_token <> base_token + entry.request_number
            RETURNING holdfast.encode_lock(stored, true) AS encoded_lock
        )
        SELECT locks || coalesce(string_agg(encoded_lock, ''), '') INTO locks FROM refreshed;
    END IF;
END $$;

-- Grants each request completely or not at all. If `has_internal_conflicts`, some requests of the
-- batch conflict with each other, and the later ones are checked again after the earlier ones are
-- granted. A request in `no_refresh_requests` is refused if its process already holds one of its locks.
CREATE FUNCTION holdfast.acquire_features(
    entries holdfast.feature_entry[], has_internal_conflicts boolean, no_refresh_requests integer[],
    OUT locks bytea, OUT conflicts bytea, OUT lock_counts bytea
) LANGUAGE plpgsql AS $$
DECLARE
    batch record;
    base_token bigint;
    now timestamptz;
    -- The features that have a row, live or expired.
    features_with_rows text[];
    -- The entries whose feature has a row or an earlier waiter.
    contended_entries holdfast.feature_entry[];
    undecided_entries holdfast.feature_entry[] := entries;
    new_refusals holdfast.feature_conflict[];
    refusals holdfast.feature_conflict[] := '{}';
    refused_requests integer[] := '{}';
    deferred_requests integer[] := '{}';
    -- The features that refused a request which does not wait. Its 409 shows their status.
    features_to_report text[];
    granted record;
    inserted_count bigint := 0;
BEGIN
    SELECT max(request_number) AS request_count, array_agg(holdfast.get_stripe(feature_id)) AS stripes,
           array_agg(ticket) FILTER (WHERE ticket IS NOT NULL) AS tickets
    INTO batch FROM unnest(entries);
    base_token := holdfast.reserve_fencing_tokens(batch.stripes, batch.request_count);

    -- Most features have no row and no waiter. Skipping their conflict check saves a sixth of the time
    -- of an acquire and its release.
    SELECT array_agg(feature_id) FILTER (WHERE has_rows),
           array_agg(entry) FILTER (WHERE has_rows OR (
               SELECT true FROM holdfast.feature_queue
               WHERE feature_id = entry.feature_id AND ticket < holdfast.get_queue_position(entry) LIMIT 1
           ))
    INTO features_with_rows, contended_entries FROM unnest(entries) entry LEFT JOIN LATERAL (
        SELECT true FROM holdfast.feature_lock WHERE feature_id = entry.feature_id LIMIT 1
    ) existing (has_rows) ON true;

    -- A row that this acquire may refresh close to its expiry is locked before the clock is read, so
    -- that readers see the writer in its `xmax`.
    IF features_with_rows IS NOT NULL THEN
        PERFORM FROM unnest(contended_entries) entry JOIN holdfast.feature_lock stored
            ON stored.feature_id = ANY (ARRAY[entry.feature_id]) AND stored.holder = entry.holder
        WHERE stored.expires_at < clock_timestamp() + holdfast.get_max_statement_timeout()
        FOR NO KEY UPDATE OF stored;
    END IF;
    now := holdfast.read_clock();

    -- If an expired row stayed beside a new lock, a clock that moves back would revive it. The DELETE
    -- also waits for a refresh that read an earlier time.
    IF features_with_rows IS NOT NULL THEN
        DELETE FROM holdfast.feature_lock WHERE feature_id = ANY (features_with_rows) AND expires_at <= now;
    END IF;

    IF no_refresh_requests IS NOT NULL AND features_with_rows IS NOT NULL THEN
        refusals := ARRAY(
            SELECT (request_number, feature_id, 'held', NULL, entry.type, entry.exclusive)::holdfast.feature_conflict
            FROM unnest(entries) entry
            WHERE request_number = ANY (no_refresh_requests)
              AND EXISTS (SELECT FROM holdfast.find_own_locks(entry.feature_id, entry.holder, entry.type, now) OFFSET 0)
        );
        refused_requests := ARRAY(SELECT DISTINCT request_number FROM unnest(refusals));
    END IF;

    LOOP
        new_refusals := CASE WHEN contended_entries IS NOT NULL
                             THEN holdfast.find_refused_entries(contended_entries, now) END;
        IF cardinality(new_refusals) > 0 THEN
            refusals := refusals || new_refusals;
            refused_requests := ARRAY(SELECT DISTINCT request_number FROM unnest(refusals));
            EXIT WHEN NOT EXISTS (SELECT FROM unnest(undecided_entries) WHERE request_number <> ALL (refused_requests));
        END IF;
        IF has_internal_conflicts THEN
            deferred_requests := holdfast.find_deferred_requests(undecided_entries, refused_requests);
        END IF;
        granted := holdfast.grant_requests(
            undecided_entries, refused_requests || deferred_requests, features_with_rows IS NOT NULL, base_token, now
        );
        locks := coalesce(locks, '') || granted.locks;
        inserted_count := inserted_count + granted.inserted_count;
        EXIT WHEN cardinality(deferred_requests) = 0;
        undecided_entries := ARRAY(
            SELECT entry FROM unnest(undecided_entries) entry WHERE entry.request_number = ANY (deferred_requests)
        );
        contended_entries := undecided_entries;
    END LOOP;

    IF cardinality(refusals) > 0 THEN
        refusals := holdfast.enqueue_refused_requests(entries, refusals, now);
    END IF;
    IF batch.tickets IS NOT NULL THEN
        PERFORM holdfast.delete_waiters(ARRAY(
            SELECT unnest(batch.tickets) EXCEPT SELECT ticket FROM unnest(refusals)
        ));
    END IF;
    IF cardinality(refusals) > 0 THEN
        SELECT string_agg(record_send((request_number, feature_id, cause, ticket, type, exclusive)), ''),
               array_agg(feature_id) FILTER (WHERE ticket IS NULL)
        INTO conflicts, features_to_report FROM unnest(refusals);
        lock_counts := CASE WHEN features_to_report IS NOT NULL
                            THEN holdfast.encode_lock_counts(features_to_report, now) END;
    END IF;

    -- Garbage collection runs last, because it locks stripes out of order, after which waiting for any
    -- lock could deadlock. A batch under 512 bytes runs it with a probability proportional to its size.
    IF inserted_count > 0 AND random() < pg_column_size(entries) / 512.0 THEN
        PERFORM holdfast.delete_expired_feature_locks(pg_column_size(entries), inserted_count, now);
    END IF;
END $$;
