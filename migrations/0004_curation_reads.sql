-- Locks leave the database packed, as `string_agg(record_send(lock), '')`: see repo/packed.rs.
--
-- A queue page often asks about more datasets than are locked at all, and a lookup costs as much
-- as reading ten rows. So a large call also brings a `sieve`, with bit `id % its length` set for
-- each id, and a small table is run through that to find the ids worth a lookup. It can let a few
-- others through, which the caller drops.
CREATE FUNCTION holdfast.held_datasets(ids bigint[], sieve bytea) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
    bits bigint := length(sieve) * 8;
    sift boolean := sieve IS NOT NULL
        AND pg_relation_size('holdfast.curation_lock') < cardinality(ids) * 512;
BEGIN
    RETURN (
        SELECT string_agg(record_send(l), '') FROM holdfast.curation_lock l
        WHERE expires_at > now AND dataset_id = ANY (CASE WHEN sift THEN ARRAY(
            SELECT dataset_id FROM holdfast.curation_lock
            -- Every row, without the sequential scan that is turned off.
            WHERE ctid >= '(0,0)' AND get_bit(sieve, dataset_id % bits) = 1
        ) ELSE ids END)
    );
END $$;

-- One page of the live locks, by id. A null filter matches every lock.
CREATE FUNCTION holdfast.active_datasets(
    holder text, run text, agent text, jobs boolean, after bigint, page_size integer
) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
BEGIN
    -- The best plan depends on which filters are given.
    SET LOCAL plan_cache_mode = force_custom_plan;
    RETURN (SELECT string_agg(record_send(l), '') FROM (
        SELECT l FROM holdfast.curation_lock l
        WHERE expires_at > now
          AND (after IS NULL OR dataset_id > after)
          AND (holder IS NULL OR locked_by = holder)
          AND (run IS NULL OR run_id = run)
          AND (agent IS NULL OR agent_name = agent)
          AND (jobs IS NULL OR jobs = (run_id IS NOT NULL OR agent_name IS NOT NULL))
        ORDER BY dataset_id
        LIMIT page_size
    ) page);
END $$;

CREATE FUNCTION holdfast.datasets_of_run(run text) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
BEGIN
    RETURN ARRAY(
        SELECT dataset_id FROM holdfast.curation_lock WHERE run_id = run AND expires_at > now
    );
END $$;
