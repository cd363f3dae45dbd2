-- The query behind the gauges for live locks and the oldest lock.

-- Counts the live locks on `page_count` pages of the table of `family` ('curation' or 'feature').
-- `next_page` is null at the end of the table.
CREATE FUNCTION holdfast.count_live_locks(
    schema_version bigint, family text, first_page bigint, page_count integer,
    OUT live bigint, OUT oldest_seconds float8, OUT next_page bigint
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    start_tid tid := format('(%s,0)', first_page);
    end_tid tid := format('(%s,0)', first_page + page_count);
    oldest_grant timestamptz;
BEGIN
    IF family = 'curation' THEN
        SELECT count(*), least(min(person_locked_at) FILTER (WHERE person_expires_at > now),
                               min(run_locked_at) FILTER (WHERE run_expires_at > now))
        INTO live, oldest_grant FROM holdfast.curation_lock
        WHERE ctid >= start_tid AND ctid < end_tid AND greatest(person_expires_at, run_expires_at) > now;
    ELSE
        SELECT count(*), min(granted_at) INTO live, oldest_grant FROM holdfast.feature_lock
        WHERE ctid >= start_tid AND ctid < end_tid AND expires_at > now;
    END IF;
    oldest_seconds := greatest(extract(epoch FROM now - oldest_grant), 0);
    IF (first_page + page_count) * current_setting('block_size')::bigint
        < pg_relation_size(format('holdfast.%s_lock', family))
    THEN
        next_page := first_page + page_count;
    END IF;
END $$;
