-- Acquires and steals of curation locks.

-- Applies acquires, in arrival order, to rows that this transaction has locked. Each row is updated
-- once, so many acquires of one dataset cost no more than acquires of different datasets.
--
-- The first acquire of each dataset in `created_ids` is skipped, because it inserted the row. `tids`
-- has the row of each remaining acquire, in id order. For each of those, `locks` has the resulting
-- lock and `granted` says whether the acquire succeeded.
CREATE FUNCTION holdfast.acquire_existing_rows(
    requests holdfast.curation_request[], created_ids bigint[], tids tid[], now timestamptz,
    OUT locks bytea, OUT granted boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    request record;
    -- The dataset's lock after the requests so far.
    state holdfast.curation_lock;
    encoded_locks bytea[];
    changed_rows holdfast.curation_lock[];
    changed_tids tid[] := '{}';
    is_live boolean;
    -- The caller may refresh or join the lock without stealing it.
    is_own boolean;
    may_steal boolean;
    previous_holder text;
BEGIN
    FOR request IN
        SELECT * FROM (
            SELECT *, tids[row_number() OVER ()] AS row_tid FROM (
                SELECT *, dataset_id IS DISTINCT FROM lag(dataset_id) OVER () AS is_first
                FROM holdfast.expand_requests(requests)
            ) expanded
            WHERE NOT (is_first AND dataset_id IN (SELECT unnest(created_ids)))
        ) remaining, LATERAL (
            SELECT stored FROM holdfast.curation_lock stored WHERE ctid = row_tid OFFSET 0
        ) existing
    LOOP
        IF request.dataset_id IS DISTINCT FROM state.dataset_id THEN
            state := request.stored;
        END IF;
        is_live := (greatest(state.person_expires_at, state.run_expires_at) > now) IS TRUE;
        is_own := is_live AND state.locked_by = request.holder AND (
            NOT request.is_run_hold OR state.run_id IS NOT DISTINCT FROM request.run_id
                                   AND (request.run_id IS NOT NULL OR state.agent_name = request.agent_name)
                                   AND holdfast.is_held_by_run(state, NULL, request.token_name, now)
        );
        may_steal := request.is_forced
                 AND holdfast.meets_preconditions(state, request.if_held_by, request.seen_at, now);
        IF is_live AND NOT (is_own OR may_steal) THEN
            granted := array_append(granted, false);
            encoded_locks := array_append(encoded_locks, holdfast.encode_lock(state, now));
            CONTINUE;
        END IF;

        IF NOT is_own THEN
            previous_holder := state.locked_by;
            state := NULL;
            state.dataset_id := request.dataset_id;
            state.locked_by := request.holder;
            IF is_live THEN
                state.stolen_from := previous_holder;
                state.stolen_at := now;
            END IF;
        END IF;
        IF request.is_run_hold THEN
            state.run_lease := holdfast.choose_lease(request.lease, request.is_default_lease, state.run_lease);
            state.run_expires_at := greatest(state.run_expires_at, now + state.run_lease);
            state.run_locked_at := now;
            state.run_last_active_at := now;
            state.run_id := request.run_id;
            state.agent_name := request.agent_name;
            state.run_token_name := request.token_name;
        ELSE
            state.person_lease := holdfast.choose_lease(
                request.lease, request.is_default_lease AND state.person_expires_at > now, state.person_lease
            );
            state.person_expires_at := greatest(state.person_expires_at, now + state.person_lease);
            state.person_locked_at := now;
            state.person_last_active_at := now;
            -- A steal ends the hold of the person's own run. Without one, the person joins the run.
            IF may_steal THEN
                state.run_expires_at := NULL;
            END IF;
        END IF;
        granted := array_append(granted, true);
        encoded_locks := array_append(encoded_locks, holdfast.encode_lock(state, now));
        IF request.row_tid IS DISTINCT FROM changed_tids[cardinality(changed_tids)] THEN
            changed_tids := array_append(changed_tids, request.row_tid);
        END IF;
        changed_rows[cardinality(changed_tids)] := state;
    END LOOP;

    IF changed_rows IS NOT NULL THEN
        UPDATE holdfast.curation_lock stored
        SET locked_by = changed.locked_by, stolen_from = changed.stolen_from, stolen_at = changed.stolen_at,
            person_locked_at = changed.person_locked_at, person_last_active_at = changed.person_last_active_at,
            person_expires_at = changed.person_expires_at, person_lease = changed.person_lease,
            run_locked_at = changed.run_locked_at, run_last_active_at = changed.run_last_active_at,
            run_expires_at = changed.run_expires_at, run_lease = changed.run_lease,
            run_id = changed.run_id, agent_name = changed.agent_name, run_token_name = changed.run_token_name
        FROM unnest(changed_rows) WITH ORDINALITY changed WHERE stored.ctid = changed_tids[ordinality];
    END IF;
    SELECT string_agg(encoded_lock, '') INTO locks FROM unnest(encoded_locks) encoded_lock;
END $$;

-- Inserts a row for each dataset that has none, and applies the other acquires to the existing rows.
-- `ids` has the dataset ids of all requests, with repeats.
CREATE FUNCTION holdfast.acquire_datasets(
    requests holdfast.curation_request[], ids bigint[],
    OUT created_at timestamptz, OUT created_ids bigint[], OUT locks bytea, OUT granted boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    locked_rows record;
BEGIN
    -- Inserting before locking cannot deadlock, because only another INSERT waits for a new row.
    created_at := holdfast.read_clock();
    WITH inserted AS (
        INSERT INTO holdfast.curation_lock
            (dataset_id, locked_by, person_locked_at, person_last_active_at, person_expires_at, person_lease,
             run_locked_at, run_last_active_at, run_expires_at, run_lease, run_id, agent_name, run_token_name)
        SELECT dataset_id, holder,
               person_start, person_start, person_start + lease, CASE WHEN NOT is_run_hold THEN lease END,
               run_start, run_start, run_start + lease, CASE WHEN is_run_hold THEN lease END,
               run_id, agent_name, token_name
        -- The instance reports an inserted row as the result of the dataset's first request.
        FROM (
            SELECT DISTINCT ON (dataset_id) * FROM holdfast.expand_requests(requests)
            ORDER BY dataset_id, request_number
        ) first_request, LATERAL (
            SELECT CASE WHEN NOT is_run_hold THEN created_at END, CASE WHEN is_run_hold THEN created_at END
        ) hold (person_start, run_start)
        ON CONFLICT DO NOTHING
        RETURNING dataset_id
    )
    SELECT ARRAY(TABLE inserted) INTO created_ids;

    IF cardinality(created_ids) < cardinality(ids) THEN
        locked_rows := holdfast.lock_dataset_rows(
            CASE WHEN created_ids = '{}' THEN ids
                 ELSE ARRAY(SELECT unnest(ids) EXCEPT ALL SELECT unnest(created_ids)) END
        );
        IF array_position(locked_rows.tids, NULL) IS NOT NULL THEN
            RAISE serialization_failure USING MESSAGE = 'a lock row was deleted during the acquire';
        END IF;
        SELECT * INTO locks, granted
        FROM holdfast.acquire_existing_rows(requests, created_ids, locked_rows.tids, locked_rows.now);
    END IF;

    -- Garbage collection runs last, because it locks rows out of order. A statement that inserted one
    -- row runs it with probability 1/4.
    IF random() < cardinality(created_ids) / 4.0 THEN
        PERFORM holdfast.delete_expired_curation_locks(cardinality(created_ids), created_at);
    END IF;
END $$;
