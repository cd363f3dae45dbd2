-- Who may read a feature's status. A row with the empty feature id is the right to read all features.

-- Returns the `ctid` of one right, if it exists. OFFSET 0 forces a lookup on the whole primary key;
-- with `= ANY` on the second column, the planner may scan all of the reader's rights.
CREATE FUNCTION holdfast.find_read_right(reader_name text, feature text) RETURNS SETOF tid
LANGUAGE sql STABLE AS $$
    SELECT ctid FROM holdfast.feature_reader WHERE reader = reader_name AND feature_id = feature OFFSET 0
$$;

-- Returns, for each index, whether `readers[index]` may read `feature_ids[index]`.
CREATE FUNCTION holdfast.check_read_rights(schema_version bigint, readers text[], feature_ids text[])
RETURNS boolean[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN ARRAY(
        SELECT EXISTS (SELECT FROM holdfast.find_read_right(request.reader, '') OFFSET 0)
            OR EXISTS (SELECT FROM holdfast.find_read_right(request.reader, request.feature_id) OFFSET 0)
        FROM unnest(readers, feature_ids) WITH ORDINALITY request (reader, feature_id, number)
        ORDER BY request.number
    );
END $$;

CREATE FUNCTION holdfast.list_read_rights(schema_version bigint, reader_name text) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN ARRAY(SELECT feature_id FROM holdfast.feature_reader WHERE reader = reader_name ORDER BY 1);
END $$;

-- Returns one page of readers, by name. The page ends with the reader that owns the 20,000th row, so
-- that it stays fast however many rights each reader has.
CREATE FUNCTION holdfast.list_feature_readers(schema_version bigint, after_reader text, page_size integer)
RETURNS TABLE (reader text, all_features boolean, features bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN QUERY
    SELECT page.reader, rights.covers_all, CASE WHEN rights.covers_all THEN 0 ELSE rights.row_count END
    FROM (
        SELECT DISTINCT scanned.reader FROM (
            SELECT stored.reader FROM holdfast.feature_reader stored
            WHERE stored.reader > coalesce(after_reader, '') ORDER BY 1 LIMIT 20000
        ) scanned
        ORDER BY 1 LIMIT page_size
    ) page, LATERAL (
        SELECT bool_or(stored.feature_id = ''), count(*) FROM holdfast.feature_reader stored
        WHERE stored.reader = page.reader
    ) rights (covers_all, row_count)
    ORDER BY 1;
END $$;

-- A null `feature_ids` grants the right to read all features.
CREATE PROCEDURE holdfast.grant_read_rights(schema_version bigint, reader_name text, feature_ids text[])
LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    INSERT INTO holdfast.feature_reader (reader, feature_id)
    SELECT reader_name, feature FROM unnest(coalesce(feature_ids, ARRAY[''])) feature ORDER BY feature
    ON CONFLICT DO NOTHING;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;

-- A null `feature_ids` revokes every right. Single features cannot be revoked from a reader who may
-- read all features; `revoked` is then false.
CREATE PROCEDURE holdfast.revoke_read_rights(
    schema_version bigint, reader_name text, feature_ids text[], OUT revoked boolean
) LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    revoked := feature_ids IS NULL OR cardinality(feature_ids) = 0
        OR NOT EXISTS (SELECT FROM holdfast.feature_reader WHERE reader = reader_name AND feature_id = '');
    IF feature_ids IS NULL THEN
        DELETE FROM holdfast.feature_reader WHERE reader = reader_name;
    ELSIF revoked THEN
        DELETE FROM holdfast.feature_reader WHERE ctid = ANY (ARRAY(
            SELECT row_tid FROM unnest(feature_ids) feature, holdfast.find_read_right(reader_name, feature) row_tid
        ));
    END IF;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;
