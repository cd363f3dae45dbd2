-- Finds the locks, permits and earlier waiters that conflict with the entries of an acquire.

-- One refused entry. `cause` is 'locks', 'permits', 'waiters' or 'held'. `ticket` is set if the
-- request now waits.
CREATE TYPE holdfast.feature_conflict AS (
    request_number integer,
    feature_id     text COLLATE "C",
    cause          text,
    ticket         bigint,
    type           text COLLATE "C",
    exclusive      boolean
);

-- Returns the live rows of `requester` that an entry with `entry_type` refers to.
CREATE FUNCTION holdfast.find_own_locks(feature text, requester bytea, entry_type text, now timestamptz)
RETURNS TABLE (type text, exclusive boolean)
LANGUAGE sql STABLE AS $$
    SELECT type, exclusive FROM holdfast.feature_lock
    WHERE feature_id = ANY (ARRAY[feature]) AND holder = requester
      AND holdfast.matches_lock_type(entry_type, type, blocked_by) AND expires_at > now
$$;

-- Returns an empty array if no live lock has one of `blocking_types`. Otherwise the array has the
-- exclusive holder, who alone is not blocked, or an empty value that equals no holder.
CREATE FUNCTION holdfast.find_holders_blocking_permit(feature text, blocking_types text[], now timestamptz)
RETURNS bytea[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(held.exclusive_holder, '')
        FROM holdfast.summarize_locks(feature, now) held,
             holdfast.apply_blocking_rule(blocking_types, NULL, held.expiry_by_type, NULL)
    );
END $$;

-- Returns a sample of the holders of locks, and of permits, that conflict with `entry`. For any
-- requester, the sample contains another holder exactly if the full set does.
CREATE FUNCTION holdfast.sample_conflicting_holders(entry holdfast.feature_entry, now timestamptz)
RETURNS TABLE (lock_holders bytea[], permit_holders bytea[])
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN entry.blocked_by IS NOT NULL
        THEN holdfast.find_holders_blocking_permit(entry.feature_id, entry.blocked_by, now)
        ELSE ARRAY(
            -- A holder has at most four locks, and an exclusive holder has the only locks on its
            -- feature. So five rows are enough, however many processes share the feature.
            SELECT holder FROM (
                SELECT holder, exclusive FROM holdfast.feature_lock
                WHERE feature_id = entry.feature_id AND expires_at > now AND blocked_by IS NULL LIMIT 5
            ) held WHERE held.exclusive OR entry.exclusive
        )
    END, ARRAY(
        SELECT DISTINCT holder FROM holdfast.feature_lock
        WHERE feature_id = entry.feature_id AND expires_at > now
          AND blocked_by IS NOT NULL AND blocked_by && holdfast.expand_lock_types(entry.type) LIMIT 2
    )
    OFFSET 0
$$;

-- An entry without a ticket is behind every waiter.
CREATE FUNCTION holdfast.get_queue_position(entry holdfast.feature_entry) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN coalesce(entry.ticket, 9223372036854775807);

-- Returns the live waiters that conflict with `entry`, from `start_ticket` up to but not including `end_ticket`.
CREATE FUNCTION holdfast.find_conflicting_waiters(
    entry holdfast.feature_entry, start_ticket bigint, end_ticket bigint, now timestamptz
) RETURNS TABLE (ticket bigint, holder bytea)
LANGUAGE sql STABLE AS $$
    SELECT queued.ticket, queued.holder FROM holdfast.feature_queue queued
    WHERE queued.feature_id = entry.feature_id AND queued.ticket >= start_ticket AND queued.ticket < end_ticket
      AND holdfast.entries_conflict(
          entry.type, entry.exclusive, entry.blocked_by, queued.type, queued.exclusive, queued.blocked_by
      )
      AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = queued.ticket)
$$;

-- Returns each entry with what conflicts with it: 'locks', 'permits', 'waiters', or null for nothing.
-- Entries with the same feature, type and mode form a group, and the feature's rows are read once per
-- group. Otherwise many waiters on one feature would take quadratic time.
CREATE FUNCTION holdfast.find_conflicts(entries holdfast.feature_entry[], now timestamptz)
RETURNS TABLE (entry holdfast.feature_entry, cause text)
LANGUAGE sql STABLE AS $$
    WITH first_pass AS MATERIALIZED (
        SELECT entry, first_conflicting_ticket, CASE
            WHEN entry.holder <> ANY (lock_holders) THEN 'locks'
            WHEN entry.holder <> ANY (permit_holders) THEN 'permits'
            WHEN first_conflicting_ticket < holdfast.get_queue_position(entry) THEN 'waiters'
        END AS cause
        FROM (
            SELECT array_agg(entry) AS members, array_agg(holder) AS requesters,
                   max(holdfast.get_queue_position(entry)) AS last_position
            FROM unnest(entries) entry GROUP BY feature_id, type, exclusive
        ) entry_group, holdfast.sample_conflicting_holders(members[1], now), LATERAL (
            -- The queue matters only if the locks leave some member unblocked.
            SELECT CASE WHEN lock_holders <@ requesters THEN (
                SELECT ticket FROM holdfast.find_conflicting_waiters(members[1], 0, last_position, now)
                ORDER BY ticket LIMIT 1
            ) END OFFSET 0
        ) queue (first_conflicting_ticket), unnest(members) entry
    )
    SELECT entry, cause FROM first_pass WHERE cause IS DISTINCT FROM 'waiters'
    UNION ALL
    -- Second pass: a process does not queue behind its own requests, or behind a waiter that its own
    -- locks block, since that would deadlock.
    SELECT entry, CASE WHEN EXISTS (
        SELECT FROM holdfast.find_conflicting_waiters(
            entry, first_conflicting_ticket, holdfast.get_queue_position(entry), now
        ) waiter
        WHERE waiter.holder <> (entry).holder AND waiter.ticket <> ALL (tickets_blocked_by_requester)
    ) THEN 'waiters' END
    FROM (
        SELECT array_agg(entry) AS members, array_agg(first_conflicting_ticket) AS first_conflicting_tickets, ARRAY(
            SELECT DISTINCT queued.ticket FROM holdfast.feature_lock own, LATERAL (
                SELECT ticket FROM holdfast.feature_queue
                WHERE feature_id = own.feature_id
                  AND holdfast.entries_conflict(type, exclusive, blocked_by, own.type, own.exclusive, own.blocked_by)
                OFFSET 0
            ) queued
            WHERE own.token_name = requester.token_name AND own.process = requester.process AND own.expires_at > now
        ) AS tickets_blocked_by_requester
        FROM (SELECT *, (entry).token_name, (entry).process FROM first_pass WHERE cause = 'waiters') requester
        GROUP BY token_name, process OFFSET 0
    ) by_process, LATERAL (
        SELECT unnest(members), unnest(first_conflicting_tickets)
    ) member (entry, first_conflicting_ticket)
$$;

-- Returns the entries that must be refused. An entry that only refreshes its process's own locks
-- never is.
CREATE FUNCTION holdfast.find_refused_entries(entries holdfast.feature_entry[], now timestamptz)
RETURNS holdfast.feature_conflict[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (request_number, feature_id, cause, NULL, type, exclusive)::holdfast.feature_conflict
        FROM (
            SELECT (entry).request_number, (entry).feature_id, (entry).holder, (entry).type, (entry).exclusive, cause
            FROM holdfast.find_conflicts(entries, now)
            OFFSET 0
        ) requested
        WHERE cause IS NOT NULL AND (
            SELECT count(*) FROM holdfast.find_own_locks(requested.feature_id, requested.holder, requested.type, now) own
            WHERE own.exclusive OR NOT requested.exclusive
        ) < cardinality(holdfast.expand_lock_types(requested.type))
    );
END $$;

-- Among the requests of one batch that are not in `refused_requests`, returns those that conflict with
-- an earlier one. This applies the rule of `entries_conflict` without comparing every pair.
CREATE FUNCTION holdfast.find_deferred_requests(entries holdfast.feature_entry[], refused_requests integer[])
RETURNS integer[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT request_number FROM (
            SELECT request_number, CASE
                WHEN blocked_by IS NOT NULL THEN min(request_number) FILTER (WHERE blocked_by IS NULL) OVER same_type
                ELSE least(
                    min(request_number) FILTER (WHERE blocked_by IS NOT NULL) OVER same_type,
                    CASE WHEN exclusive THEN min(request_number) FILTER (WHERE blocked_by IS NULL) OVER same_feature
                         ELSE min(request_number) FILTER (WHERE exclusive) OVER same_feature END
                )
            END AS first_conflicting_request
            FROM unnest(entries) entry, unnest(coalesce(blocked_by, holdfast.expand_lock_types(entry.type))) lock_type
            WHERE request_number <> ALL (refused_requests)
            WINDOW same_feature AS (PARTITION BY feature_id), same_type AS (PARTITION BY feature_id, lock_type)
        ) ranked WHERE first_conflicting_request < request_number
    );
END $$;
