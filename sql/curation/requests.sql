-- The requests in a batch of curation writes, and the order in which they lock rows.

-- One acquire, refresh or release of one or more datasets. In a refresh or release, a null `holder`,
-- `run_id` or `token_name` matches any; the run routes rely on that.
CREATE TYPE holdfast.curation_request AS (
    dataset_ids      bigint[],
    holder           text COLLATE "C",
    run_id           text COLLATE "C",
    agent_name       text COLLATE "C",
    token_name       text COLLATE "C",
    -- True for the run's hold and false for the person's. For null, see `targets_run_hold`.
    is_run_hold      boolean,
    -- Makes an acquire a steal. Makes a release end both holds and return the deleted lock.
    is_forced        boolean,
    -- See `meets_preconditions`.
    if_held_by       text COLLATE "C",
    seen_at          timestamptz,
    -- For a refresh, how long ago the holder was last active.
    idle_time        interval,
    -- See `choose_lease`.
    lease            interval,
    is_default_lease boolean
);

-- Returns one row per request and dataset, ordered by dataset id, which is the lock order, and then
-- by arrival.
CREATE FUNCTION holdfast.expand_requests(requests holdfast.curation_request[])
RETURNS TABLE (
    dataset_id bigint, holder text, run_id text, agent_name text, token_name text,
    is_run_hold boolean, is_forced boolean, if_held_by text, seen_at timestamptz, idle_time interval,
    lease interval, is_default_lease boolean, request_number bigint
) LANGUAGE sql STABLE AS $$
    SELECT unnest(dataset_ids), holder, run_id, agent_name, token_name,
           is_run_hold, is_forced, if_held_by, seen_at, idle_time, lease, is_default_lease, ordinality
    FROM unnest(requests) WITH ORDINALITY ORDER BY 1, ordinality
$$;

-- Locks the datasets' rows in id order, and then reads the clock. In the other order, a write could
-- revive a lock that expired while it waited for the row. `tids` has the `ctid` of each row in id
-- order, and null for an id without a row.
--
-- While an old snapshot is open, a frequently written row has hundreds of versions. A backward index
-- scan finds the newest first, and its `ctid` saves the UPDATE a second search. Together they give
-- 50% more refreshes in that situation.
CREATE FUNCTION holdfast.lock_dataset_rows(dataset_ids bigint[], OUT tids tid[], OUT now timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
    tids := ARRAY(
        SELECT (
            SELECT ctid FROM holdfast.curation_lock WHERE dataset_id BETWEEN id AND id
            ORDER BY dataset_id DESC LIMIT 1 FOR UPDATE
        ) FROM (SELECT unnest(dataset_ids) ORDER BY 1 OFFSET 0) sorted (id)
    );
    now := holdfast.read_clock();
END $$;
