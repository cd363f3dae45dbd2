-- The queue of waiting requests. A waiter has one row in `feature_waiter`, and one in `feature_queue`
-- for each of its entries. Its ticket is its queue position. See "Waiters" in docs/design.md.

-- Each index of the arrays is a waiter and the entry that was last refused to it. Returns the tickets
-- of those whose entry no longer has a conflict.
CREATE FUNCTION holdfast.find_unblocked_waiters(
    schema_version bigint, tickets bigint[], feature_ids text[], types text[], exclusive_flags boolean[],
    holders bytea[], token_names text[], processes text[]
) RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    entries holdfast.feature_entry[] := ARRAY(
        SELECT holdfast.build_entry(
            feature_id, type, holder,
            exclusive => exclusive, token_name => token_name, process => process, ticket => ticket
        )
        FROM unnest(tickets, feature_ids, types, exclusive_flags, holders, token_names, processes)
            waiter (ticket, feature_id, type, exclusive, holder, token_name, process)
    );
BEGIN
    RETURN ARRAY(SELECT (entry).ticket FROM holdfast.find_conflicts(entries, now) WHERE cause IS NULL);
END $$;

-- For each feature that has just had a release, returns the ticket of its first waiter if that one is
-- exclusive and the feature is now free. Otherwise it returns null, which tells instances to check all
-- of their waiters.
CREATE FUNCTION holdfast.find_waiters_to_wake(released_features text[], now timestamptz) RETURNS bigint[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE WHEN queue_head.exclusive AND NOT EXISTS (
            SELECT FROM holdfast.feature_lock WHERE feature_id = ANY (ARRAY[feature]) AND expires_at > now
        ) THEN queue_head.ticket END
        FROM unnest(released_features) feature, LATERAL (
            SELECT ticket, exclusive FROM holdfast.feature_queue queued
            WHERE feature_id = feature
              AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = queued.ticket)
            ORDER BY ticket LIMIT 1
        ) queue_head
    );
END $$;

-- Inserts a waiter for each ticket in `entries`. A ticket that is already queued is left unchanged.
CREATE FUNCTION holdfast.insert_waiters(entries holdfast.feature_entry[], now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH inserted AS (
        INSERT INTO holdfast.feature_waiter (ticket, alive_until, feature_ids)
        SELECT ticket, now + holdfast.get_waiter_ttl(), array_agg(DISTINCT feature_id)
        FROM unnest(entries) GROUP BY ticket
        ON CONFLICT DO NOTHING
        RETURNING ticket
    )
    INSERT INTO holdfast.feature_queue (feature_id, ticket, holder, type, exclusive, blocked_by)
    SELECT feature_id, ticket, holder, type, exclusive, blocked_by FROM unnest(entries)
    WHERE ticket IN (TABLE inserted);
END $$;

-- Queues the refused requests that may wait, and returns `conflicts` with their tickets filled in.
CREATE FUNCTION holdfast.enqueue_refused_requests(
    entries holdfast.feature_entry[], conflicts holdfast.feature_conflict[], now timestamptz
) RETURNS holdfast.feature_conflict[]
LANGUAGE plpgsql AS $$
DECLARE
    -- Indexed by request number. A request that is already queued keeps its own ticket.
    new_tickets bigint[] := ARRAY(
        SELECT nextval('holdfast.fencing_token')
        FROM generate_series(1, (SELECT max(request_number) FROM unnest(entries) WHERE may_wait))
    );
    waiting_entries holdfast.feature_entry[];
BEGIN
    waiting_entries := ARRAY(
        SELECT holdfast.build_entry(
            entry.feature_id, entry.type, entry.holder, request_number => entry.request_number,
            exclusive => entry.exclusive, ticket => coalesce(entry.ticket, new_tickets[entry.request_number])
        )
        FROM unnest(entries) entry
        WHERE entry.may_wait AND entry.request_number = ANY (ARRAY(
            SELECT request_number FROM unnest(conflicts) GROUP BY request_number HAVING bool_and(cause <> 'held')
            EXCEPT
            -- An upgrade conflicts with a shared lock or permit of its own process. It never waits,
            -- because two processes that upgrade at once would each wait for the other.
            SELECT upgrade.request_number FROM unnest(entries) upgrade
            WHERE upgrade.may_wait AND (
                SELECT bool_or(holdfast.entries_conflict(
                           upgrade.type, upgrade.exclusive, upgrade.blocked_by, type, exclusive, blocked_by
                       )) AND NOT bool_or(exclusive)
                FROM holdfast.feature_lock
                WHERE feature_id = ANY (ARRAY[upgrade.feature_id]) AND holder = upgrade.holder AND expires_at > now
            )
        ))
    );
    IF cardinality(waiting_entries) = 0 THEN
        RETURN conflicts;
    END IF;
    PERFORM holdfast.insert_waiters(waiting_entries, now);
    RETURN ARRAY(
        SELECT (request_number, feature_id, cause, waiter.ticket, type, exclusive)::holdfast.feature_conflict
        FROM unnest(conflicts)
        LEFT JOIN (SELECT DISTINCT request_number, ticket FROM unnest(waiting_entries)) waiter USING (request_number)
    );
END $$;

CREATE FUNCTION holdfast.delete_waiters(tickets bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH deleted AS (
        DELETE FROM holdfast.feature_waiter WHERE ticket = ANY (tickets)
        RETURNING ticket, feature_ids
    )
    DELETE FROM holdfast.feature_queue queued
    USING (SELECT ticket, unnest(feature_ids) AS feature_id FROM deleted) waiter
    WHERE queued.feature_id = ANY (ARRAY[waiter.feature_id]) AND queued.ticket = waiter.ticket;
END $$;

-- An instance's heartbeat. It keeps `live_tickets` in the queue, and deletes `cancelled_tickets` and
-- the waiters of instances that have stopped sending heartbeats. It skips rows that an acquire has
-- locked; the next heartbeat comes before they expire.
CREATE PROCEDURE holdfast.heartbeat_waiters(
    schema_version bigint, live_tickets bigint[], cancelled_tickets bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    now pg_catalog.timestamptz;
BEGIN
    CALL holdfast.begin_write(schema_version);
    now := holdfast.read_clock();
    UPDATE holdfast.feature_waiter SET alive_until = now + holdfast.get_waiter_ttl()
    WHERE ticket = ANY (ARRAY(
        SELECT ticket FROM holdfast.feature_waiter WHERE ticket = ANY (live_tickets) FOR UPDATE SKIP LOCKED
    ));
    PERFORM holdfast.delete_waiters(ARRAY(
        SELECT ticket FROM holdfast.feature_waiter
        WHERE alive_until <= now OR ticket IN (SELECT unnest(cancelled_tickets))
        FOR UPDATE SKIP LOCKED
    ));
    IF holdfast.prepare_commit(is_durable => false) THEN COMMIT; END IF;
END $$;
