-- Reads of curation locks.

-- Returns the encoded live locks on the given datasets.
CREATE FUNCTION holdfast.get_dataset_locks(schema_version bigint, ids bigint[]) RETURNS bytea
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN (
        SELECT string_agg(holdfast.encode_lock(stored, now), '') FROM holdfast.curation_lock stored
        WHERE dataset_id = ANY (ids) AND holdfast.is_live(stored, xmax, now)
    );
END $$;

-- Returns one page of live locks, by dataset id. A null filter matches every lock. `job_filter` is
-- true for `kind=job` and false for `kind=person`. The scan is bounded, so a page may be short or
-- empty. If `next` is not null, the list continues after that id.
CREATE FUNCTION holdfast.list_active_datasets(
    schema_version bigint, holder_filter text, run_filter text, agent_filter text, job_filter boolean,
    after_id bigint, page_size integer, id_filter bigint[], OUT locks bytea, OUT next bigint
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    max_scanned_rows integer := page_size + 50000;
BEGIN
    -- The best plan depends on which filters are given.
    SET LOCAL plan_cache_mode = force_custom_plan;
    -- The WHERE clause has the filters that an index serves. `encoded_lock` is null for a row that
    -- fails another filter, so that the row still counts towards `max_scanned_rows`.
    WITH candidates AS NOT MATERIALIZED (
        SELECT dataset_id, CASE
            WHEN holdfast.is_live(stored, xmax, now)
             AND (run_filter IS NULL AND agent_filter IS NULL AND job_filter IS NOT TRUE OR run_expires_at > now)
             AND (agent_filter IS NULL OR agent_name = agent_filter)
             AND (job_filter IS NOT FALSE OR person_expires_at > now)
            THEN holdfast.encode_lock(stored, now) END AS encoded_lock
        FROM holdfast.curation_lock stored
        WHERE (after_id IS NULL OR dataset_id > after_id)
          AND (id_filter IS NULL OR dataset_id = ANY (id_filter))
          AND (holder_filter IS NULL OR locked_by = holder_filter)
          AND (run_filter IS NULL OR run_id = run_filter)
    )
    SELECT string_agg(encoded_lock, ''),
           CASE WHEN count(*) = page_size THEN max(dataset_id) ELSE (
               SELECT dataset_id FROM candidates ORDER BY dataset_id OFFSET max_scanned_rows - 1 LIMIT 1
           ) END
    INTO locks, next
    FROM (
        SELECT * FROM (SELECT * FROM candidates ORDER BY dataset_id LIMIT max_scanned_rows) scanned
        WHERE encoded_lock IS NOT NULL LIMIT page_size
    ) page;
END $$;

-- For each index of the arrays, scans one page of the rows with that run id and returns the datasets
-- that the run holds. If `next` is not null, there may be more after that id. A null token name
-- matches any.
CREATE FUNCTION holdfast.list_run_datasets(
    schema_version bigint, run_ids text[], token_names text[], after_ids bigint[], page_sizes integer[]
) RETURNS TABLE (dataset_ids bigint[], next bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN QUERY
    SELECT page.*
    FROM unnest(run_ids, token_names, after_ids, page_sizes) WITH ORDINALITY
        request (run_id, token_name, after_id, page_size, number),
    LATERAL (
        SELECT coalesce(array_agg(dataset_id) FILTER (WHERE is_held), '{}'),
               CASE WHEN count(*) = request.page_size THEN max(dataset_id) END
        FROM (
            SELECT dataset_id, CASE WHEN holdfast.is_live(stored, xmax, now)
                                    THEN holdfast.is_held_by_run(stored, request.run_id, request.token_name, now) END
            FROM holdfast.curation_lock stored WHERE run_id = request.run_id AND dataset_id > request.after_id
            ORDER BY dataset_id LIMIT request.page_size
        ) scanned (dataset_id, is_held)
    ) page
    ORDER BY request.number;
END $$;

-- Scans up to `row_limit` rows after the given position in the index on (run_id, dataset_id), and
-- encodes the totals of their live holds for each run. If `last_run_id` is not null, the scan stopped
-- at that row, so the caller must add the next scan's totals to those of that run id.
CREATE FUNCTION holdfast.summarize_runs(
    schema_version bigint, after_run_id text, after_dataset_id bigint, row_limit integer,
    OUT runs bytea, OUT last_run_id text, OUT last_dataset_id bigint
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    WITH scanned AS (
        SELECT run_id, dataset_id, run_token_name, agent_name, run_last_active_at, run_expires_at,
               holdfast.is_live(stored, xmax, now) AND run_expires_at > now AS is_held
        FROM holdfast.curation_lock stored
        WHERE run_id IS NOT NULL AND (run_id, dataset_id) > (after_run_id, after_dataset_id)
        ORDER BY run_id, dataset_id LIMIT row_limit
    ), totals AS (
        SELECT record_send((
            run_id, max(agent_name), run_token_name, count(*), max(run_last_active_at), max(run_expires_at)
        )) AS encoded_run
        FROM scanned WHERE is_held GROUP BY run_id, run_token_name
    )
    SELECT encoded_runs, last_row.* INTO runs, last_run_id, last_dataset_id
    FROM (SELECT string_agg(encoded_run, '') FROM totals) page (encoded_runs) LEFT JOIN (
        SELECT run_id, dataset_id FROM scanned ORDER BY run_id, dataset_id OFFSET row_limit - 1
    ) last_row ON true;
END $$;
