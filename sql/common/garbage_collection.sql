-- Deletes the expired rows that crashed holders leave behind. No lock depends on this: expiry is a
-- predicate in each query.
--
-- There is no background sweeper. An acquire deletes expired rows from a random page range that holds
-- more rows than it added, which bounds the garbage at a cost proportional to the request. Recently
-- expired rows are skipped, because a read that meets one while it is being written must retry.

CREATE FUNCTION holdfast.choose_random_page_range(
    table_name regclass, page_count integer, OUT start_tid tid, OUT end_tid tid
) LANGUAGE plpgsql AS $$
DECLARE
    table_page_count float8 := pg_relation_size(table_name) / current_setting('block_size')::float8;
    first_page bigint := floor(random() * ceil(table_page_count / page_count)) * page_count;
BEGIN
    start_tid := format('(%s,0)', first_page);
    end_tid := format('(%s,0)', first_page + page_count);
END $$;

CREATE FUNCTION holdfast.delete_expired_curation_locks(added_row_count integer, now timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    pages record := holdfast.choose_random_page_range('holdfast.curation_lock', 1 + added_row_count / 16);
BEGIN
    -- Concurrent releases of a lock's two holds leave a row with neither expiry.
    DELETE FROM holdfast.curation_lock
    WHERE (greatest(person_expires_at, run_expires_at) > now) IS NOT TRUE AND ctid = ANY (ARRAY(
        SELECT ctid FROM holdfast.curation_lock
        WHERE ctid >= pages.start_tid AND ctid < pages.end_tid
          AND (greatest(person_expires_at, run_expires_at) > now - holdfast.get_max_statement_timeout()) IS NOT TRUE
        LIMIT 2 * added_row_count + 64 FOR UPDATE SKIP LOCKED
    ));
END $$;

CREATE FUNCTION holdfast.delete_expired_feature_locks(
    request_bytes integer, added_row_count bigint, now timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    pages record := holdfast.choose_random_page_range('holdfast.feature_lock', 1 + request_bytes / 1024);
BEGIN
    DELETE FROM holdfast.feature_lock WHERE expires_at <= now AND ctid = ANY (ARRAY(
        SELECT ctid FROM holdfast.feature_lock
        WHERE ctid >= pages.start_tid AND ctid < pages.end_tid
          AND expires_at <= now - holdfast.get_max_statement_timeout()
          -- An acquire that holds the stripe may have read an earlier time, and be refreshing this row.
          AND (SELECT true FROM holdfast.feature_stripe
               WHERE id = holdfast.get_stripe(feature_id) FOR NO KEY UPDATE SKIP LOCKED)
        LIMIT added_row_count + 64 FOR UPDATE SKIP LOCKED
    ));
END $$;
