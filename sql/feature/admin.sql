-- The admin's lists of locked features and of the processes that hold locks.

CREATE FUNCTION holdfast.list_locked_features(
    schema_version bigint, after_feature_id text, page_size integer, OUT now timestamptz, OUT lock_counts bytea
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    now := holdfast.begin_read(schema_version);
    -- One statement, so that the page and its counts come from the same snapshot.
    SELECT holdfast.encode_lock_counts(ARRAY(
        SELECT DISTINCT feature_id FROM holdfast.feature_lock stored
        WHERE feature_id > coalesce(after_feature_id, '') AND holdfast.is_live(stored, xmax, now)
        ORDER BY feature_id LIMIT page_size
    ), now) INTO lock_counts;
END $$;

-- Encodes one page of processes, by token name and process name. The page ends with the process that
-- owns the 20,000th row, so that it stays fast however many locks each holds. A process whose locks
-- have all expired has null times.
CREATE FUNCTION holdfast.list_feature_processes(
    schema_version bigint, after_token_name text, after_process text, page_size integer
) RETURNS bytea
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN (
        SELECT string_agg(
            record_send((page.token_name, page.process, feature_count, last_active_at, expires_at)), ''
            ORDER BY page.token_name, page.process
        )
        FROM (
            SELECT DISTINCT token_name, process FROM (
                SELECT token_name, process FROM holdfast.feature_lock
                WHERE (token_name, process) > (coalesce(after_token_name, ''), coalesce(after_process, ''))
                ORDER BY token_name, process LIMIT 20000
            ) scanned
            ORDER BY token_name, process LIMIT page_size
        ) page, LATERAL (
            SELECT count(DISTINCT feature_id), max(last_active_at), max(expires_at)
            FROM holdfast.feature_lock stored
            WHERE token_name = page.token_name AND process = page.process AND holdfast.is_live(stored, xmax, now)
        ) live (feature_count, last_active_at, expires_at)
    );
END $$;
