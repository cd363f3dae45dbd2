-- Refreshes and releases of curation locks, and the entry point for all curation writes.

-- Returns the refreshed locks, followed by the live locks that refused a refresh. `written` tells
-- the two apart, and is null if every refresh succeeded.
CREATE FUNCTION holdfast.refresh_datasets(
    requests holdfast.curation_request[], ids bigint[], OUT locks bytea, OUT written boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    locked_rows record := holdfast.lock_dataset_rows(ids);
    now timestamptz := locked_rows.now;
    tids tid[] := locked_rows.tids;
    refreshed_count integer;
BEGIN
    WITH refreshed AS (
        UPDATE holdfast.curation_lock stored
        SET (person_last_active_at, person_expires_at, person_lease, run_last_active_at, run_expires_at, run_lease) = (
            -- `greatest` and `coalesce` ignore the nulls of the hold that is not refreshed.
            SELECT greatest(stored.person_last_active_at, CASE WHEN NOT is_run THEN now - request.idle_time END),
                   greatest(stored.person_expires_at, now + new_person_lease),
                   coalesce(new_person_lease, stored.person_lease),
                   greatest(stored.run_last_active_at, CASE WHEN is_run THEN now - request.idle_time END),
                   greatest(stored.run_expires_at, now + new_run_lease),
                   coalesce(new_run_lease, stored.run_lease)
            FROM (SELECT holdfast.targets_run_hold(stored, request.is_run_hold)) target (is_run), LATERAL (
                SELECT CASE WHEN NOT is_run
                            THEN holdfast.choose_lease(request.lease, request.is_default_lease, stored.person_lease) END,
                       CASE WHEN is_run
                            THEN holdfast.choose_lease(request.lease, request.is_default_lease, stored.run_lease) END
            ) chosen (new_person_lease, new_run_lease)
        )
        -- `tids` and the expanded requests are both in id order.
        FROM (SELECT *, tids[row_number() OVER ()] AS row_tid FROM holdfast.expand_requests(requests)) request
        WHERE stored.ctid = request.row_tid AND holdfast.caller_owns_hold(
            stored, request.holder, request.run_id, request.token_name, request.is_run_hold, now
        )
        RETURNING holdfast.encode_lock(stored, now) AS encoded_lock
    )
    SELECT count(*), string_agg(encoded_lock, '') INTO refreshed_count, locks FROM refreshed;

    -- Rows that were not updated still have their `ctid`. A lookup by id could instead find a row that
    -- was inserted after the refresh, and report it as the reason for the refusal.
    IF refreshed_count < cardinality(ids) THEN
        SELECT coalesce(locks, '') || coalesce(string_agg(holdfast.encode_lock(stored, now), ''), ''),
               array_fill(true, ARRAY[refreshed_count]) || array_agg(false)
        INTO locks, written FROM holdfast.curation_lock stored
        WHERE ctid = ANY (tids) AND greatest(person_expires_at, run_expires_at) > now;
    END IF;
END $$;

-- A release cannot revive a lock, so it may read the clock before it locks rows. Like a read, it
-- retries if a refresh of a recently expired lock is committing.
CREATE FUNCTION holdfast.release_datasets(
    requests holdfast.curation_request[], ids bigint[], OUT released_ids bigint[], OUT force_released_locks bytea
) LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.read_clock();
BEGIN
    WITH deleted AS (
        DELETE FROM holdfast.curation_lock stored
        USING holdfast.expand_requests(requests) request
        WHERE stored.dataset_id = ANY (ARRAY[request.dataset_id]) AND CASE
            WHEN NOT holdfast.is_live(stored, stored.xmax, now) THEN false
            WHEN request.is_forced THEN holdfast.meets_preconditions(stored, request.if_held_by, request.seen_at, now)
            ELSE holdfast.caller_owns_hold(
                stored, request.holder, request.run_id, request.token_name, request.is_run_hold, now
            ) AND (stored.person_expires_at > now AND stored.run_expires_at > now) IS NOT TRUE
        END
        RETURNING stored.dataset_id,
                  CASE WHEN request.is_forced THEN holdfast.encode_lock(stored, now) END AS encoded_lock
    )
    SELECT array_agg(dataset_id), string_agg(encoded_lock, '') INTO released_ids, force_released_locks FROM deleted;

    -- A lock with two live holds keeps its row, and expires when the remaining hold does.
    IF cardinality(released_ids) IS DISTINCT FROM cardinality(ids) THEN
        WITH updated AS (
            UPDATE holdfast.curation_lock stored
            SET person_expires_at = CASE WHEN holdfast.targets_run_hold(stored, request.is_run_hold)
                                         THEN stored.person_expires_at END,
                run_expires_at = CASE WHEN NOT holdfast.targets_run_hold(stored, request.is_run_hold)
                                      THEN stored.run_expires_at END
            FROM holdfast.expand_requests(requests) request
            WHERE stored.dataset_id = ANY (ARRAY[request.dataset_id]) AND NOT request.is_forced
              AND holdfast.caller_owns_hold(
                  stored, request.holder, request.run_id, request.token_name, request.is_run_hold, now
              )
            RETURNING stored.dataset_id
        )
        SELECT released_ids || array_agg(dataset_id) INTO released_ids FROM updated;
    END IF;
END $$;

-- Applies a batch of requests with one `verb`: 'acquire', 'refresh' or 'release'. Only a batch of
-- acquires may name a dataset more than once. Each index of the arrays from `first_indexes` on is one
-- request, whose datasets are `ids[first_index:last_index]`. The results are:
--   applied   for a release, the ids where a hold ended; for an acquire, the ids whose row was inserted
--             at `created_at` with exactly the values of the dataset's first request
--   locks     the resulting lock for every other acquire or refresh that found one, and each lock that
--             a force-release deleted
--   written   for each of `locks`, whether the request was applied; null if all were
CREATE PROCEDURE holdfast.write_curation(
    schema_version bigint, lock_timeout_ms integer, verb text, ids bigint[],
    first_indexes integer[], last_indexes integer[], holders text[], run_ids text[], agent_names text[],
    token_names text[], run_hold_flags boolean[], forced_flags boolean[], required_holders text[],
    seen_at_times timestamptz[], idle_times interval[], leases interval[], default_lease_flags boolean[],
    OUT created_at timestamptz, OUT applied bigint[], OUT locks bytea, OUT written boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    requests holdfast.curation_request[];
BEGIN
    CALL holdfast.begin_write(schema_version, lock_timeout_ms);
    requests := ARRAY(
        SELECT (ids[first_index:last_index], holder, run_id, agent_name, token_name, is_run_hold, is_forced,
                if_held_by, seen_at, idle_time, lease, is_default_lease)::holdfast.curation_request
        FROM unnest(first_indexes, last_indexes, holders, run_ids, agent_names, token_names, run_hold_flags,
                    forced_flags, required_holders, seen_at_times, idle_times, leases, default_lease_flags)
            request (first_index, last_index, holder, run_id, agent_name, token_name, is_run_hold,
                     is_forced, if_held_by, seen_at, idle_time, lease, is_default_lease)
    );
    CASE verb
    WHEN 'acquire' THEN
        SELECT * INTO created_at, applied, locks, written FROM holdfast.acquire_datasets(requests, ids);
    WHEN 'refresh' THEN
        SELECT * INTO locks, written FROM holdfast.refresh_datasets(requests, ids);
    WHEN 'release' THEN
        SELECT * INTO applied, locks FROM holdfast.release_datasets(requests, ids);
    END CASE;
    IF holdfast.prepare_commit(
        is_durable => coalesce(true = ANY (written), locks IS NOT NULL) OR coalesce(applied, '{}') <> '{}'
    ) THEN
        COMMIT;
    END IF;
END $$;
