-- The row triggers of a partitioned table. They guard what its statement triggers miss: writes to a
-- partition that has none yet, and rows that change partition, which MERGE leaves out of the transition tables.
--
-- One guard call per row would be 50 times slower than the write. So the triggers' WHEN conditions
-- append each row to a buffer in transaction-local settings. The buffer is guarded in one query when it
-- is full, and at the end of the statement. An entry is `[kind, image]`, where the image is the id, or
-- the whole row as text if the settings need other columns. The kinds are:
--   deleted   a deleted row
--   old       the old version of an updated row, whose new version is the next entry
--   new       an inserted row, or that new version
--
-- Appending to a setting copies it. So the buffer has a small head, which spills into a larger body.

CREATE OR REPLACE FUNCTION holdfast.get_buffer_name(table_name regclass, set_name text, part text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'holdfast.' || set_name || '_' || table_name::oid::bigint::text || '_' || part;

CREATE OR REPLACE FUNCTION holdfast.buffers_whole_rows(protection jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (protection -> 'has_columns')::boolean OR protection ->> 'parent_set' IS NOT NULL;

-- Guards a JSON array of entries.
CREATE OR REPLACE FUNCTION holdfast.guard_row_images(table_name regclass, set_name text, entries jsonb) RETURNS void
LANGUAGE plpgsql SET row_security = off SET jit = off AS $$
DECLARE
    protection jsonb := holdfast.get_protection(table_name, set_name);
    -- FROM items for the four arrays of images.
    sources text[] := ARRAY(
        SELECT CASE WHEN holdfast.buffers_whole_rows(protection) THEN format('unnest($%s::%s[])', number, table_name)
                    ELSE format('(SELECT unnest($%s) AS "%s")', number, replace(protection ->> 'id_column', '"', '""')) END
        FROM generate_series(1, 4) number
    );
    images record;
    query text;
BEGIN
    IF protection IS NULL THEN
        PERFORM holdfast.require_visible_triggers(table_name, set_name);
    END IF;
    -- An old version has no successor if a trigger of the application's discarded the moved row.
    SELECT array_agg(image) FILTER (WHERE kind = 'deleted' OR kind = 'old' AND next_kind <> 'new') AS deleted,
           array_agg(image) FILTER (WHERE kind = 'new' AND previous_kind <> 'old') AS inserted,
           array_agg(image) FILTER (WHERE kind = 'old' AND next_kind = 'new') AS old_versions,
           array_agg(image) FILTER (WHERE kind = 'new' AND previous_kind = 'old') AS new_versions
    INTO images FROM (
        SELECT *, lag(kind, 1, '') OVER () AS previous_kind, lead(kind, 1, '') OVER () AS next_kind
        FROM (SELECT entry ->> 0, entry ->> 1 FROM jsonb_array_elements(entries) entry) parsed (kind, image)
    ) sequenced;
    FOREACH query IN ARRAY array_remove(ARRAY[
        CASE WHEN images.deleted IS NOT NULL THEN holdfast.build_guard_query(table_name, set_name, sources[1], NULL) END,
        CASE WHEN images.inserted IS NOT NULL THEN holdfast.build_guard_query(table_name, set_name, NULL, sources[2]) END,
        CASE WHEN images.old_versions IS NOT NULL
             THEN holdfast.build_guard_query(table_name, set_name, sources[3], sources[4]) END
    ], NULL) LOOP
        EXECUTE query USING images.deleted, images.inserted, images.old_versions, images.new_versions;
    END LOOP;
END $$;

-- Moves the head into the body, and guards and empties the body if it is longer than `max_body_bytes`.
-- The head keeps one space while an event is queued, so that later rows queue none. It returns false.
CREATE OR REPLACE FUNCTION holdfast.spill_row_buffer(table_name regclass, set_name text, max_body_bytes integer)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    head_name text := holdfast.get_buffer_name(table_name, set_name, 'head');
    body_name text := holdfast.get_buffer_name(table_name, set_name, 'body');
    entries text := concat(current_setting(body_name, true), current_setting(head_name, true));
    ignored text;
BEGIN
    IF entries = '' THEN
        RETURN false;
    END IF;
    ignored := set_config(head_name, CASE WHEN max_body_bytes > 0 THEN ' ' ELSE '' END, true);
    ignored := set_config(body_name, CASE WHEN octet_length(entries) > max_body_bytes THEN '' ELSE entries END, true);
    IF octet_length(entries) > max_body_bytes THEN
        PERFORM holdfast.guard_row_images(table_name, set_name, ('[' || btrim(entries, ', ') || ']')::jsonb);
    END IF;
    RETURN false;
END $$;

-- Appends an entry. For a statement's first entry it returns true, which queues `guard_buffered_rows`.
CREATE OR REPLACE FUNCTION holdfast.append_to_row_buffer(table_name regclass, set_name text, kind text, image text)
RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE
    WHEN coalesce(current_setting(holdfast.get_buffer_name(table_name, set_name, 'head'), true), '') = ''
    THEN set_config(holdfast.get_buffer_name(table_name, set_name, 'head'), ',' || json_build_array(kind, image)::text, true) <> ''
    -- The two versions of an updated row are never separated.
    WHEN octet_length(set_config(
        holdfast.get_buffer_name(table_name, set_name, 'head'),
        current_setting(holdfast.get_buffer_name(table_name, set_name, 'head')) || (',' || json_build_array(kind, image)::text),
        true
    )) > CASE kind WHEN 'old' THEN 2147483647 ELSE 1024 END
    THEN holdfast.spill_row_buffer(table_name, set_name, 131072)
    ELSE false
END;

-- PostgreSQL would inline the function above into a WHEN condition anew for each statement, which costs
-- more than a one-row write. This wrapper resolves no name through the search path, so it need not set it.
CREATE OR REPLACE FUNCTION holdfast.buffer_row(table_name regclass, set_name text, kind text, image text)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN holdfast.append_to_row_buffer(table_name, set_name, kind, image);
END $$;

-- The argument is the trigger set's name. The buffer belongs to one of the partition's ancestors.
CREATE OR REPLACE FUNCTION holdfast.guard_buffered_rows() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.spill_row_buffer(relid, TG_ARGV[0], 0) FROM pg_partition_ancestors(TG_RELID);
    RETURN NULL;
END $$;

-- An UPDATE that moves a row to another partition fires BEFORE UPDATE, AFTER DELETE and AFTER INSERT.
-- A setting follows it: it has the row's address after the first, and 'deleted' after the second. Each trigger
-- depth has its own, because the application's triggers may update other rows in between.
CREATE OR REPLACE FUNCTION holdfast.create_row_triggers(table_name regclass, set_name text, protection jsonb, id_column name)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    image text := CASE WHEN holdfast.buffers_whole_rows(protection) THEN '.*::text' ELSE format('.%I::text', id_column) END;
BEGIN
    EXECUTE format(
        $script$
        CREATE TRIGGER %1$s_row_move BEFORE UPDATE ON %2$s FOR EACH ROW
        WHEN (set_config(%5$s, concat(OLD.tableoid, OLD.ctid), true) IS NULL) EXECUTE FUNCTION holdfast.do_nothing();

        CREATE TRIGGER %1$s_row_delete AFTER DELETE ON %2$s FOR EACH ROW WHEN (CASE
            WHEN current_setting(%5$s, true) <> '' AND current_setting(%5$s, true) = concat(OLD.tableoid, OLD.ctid)
            THEN greatest(set_config(%5$s, 'deleted', true) IS NULL, holdfast.buffer_row(%2$L, %1$L, 'old', %3$s))
            WHEN holdfast.is_partition_covered(OLD.tableoid, %1$L) THEN false
            ELSE holdfast.buffer_row(%2$L, %1$L, 'deleted', %3$s)
        END) EXECUTE FUNCTION holdfast.guard_buffered_rows(%1$L);

        CREATE TRIGGER %1$s_row_insert AFTER INSERT ON %2$s FOR EACH ROW WHEN (CASE
            WHEN current_setting(%5$s, true) = 'deleted'
            THEN greatest(set_config(%5$s, '', true) IS NULL, holdfast.buffer_row(%2$L, %1$L, 'new', %4$s))
            WHEN holdfast.is_partition_covered(NEW.tableoid, %1$L) THEN false
            ELSE holdfast.buffer_row(%2$L, %1$L, 'new', %4$s)
        END) EXECUTE FUNCTION holdfast.guard_buffered_rows(%1$L);

        CREATE TRIGGER %1$s_row_update AFTER UPDATE ON %2$s FOR EACH ROW WHEN (CASE
            WHEN holdfast.is_partition_covered(OLD.tableoid, %1$L) THEN false
            ELSE greatest(holdfast.buffer_row(%2$L, %1$L, 'old', %3$s), holdfast.buffer_row(%2$L, %1$L, 'new', %4$s))
        END) EXECUTE FUNCTION holdfast.guard_buffered_rows(%1$L);
        $script$,
        set_name, table_name, 'OLD' || image, 'NEW' || image,
        format('%L || pg_trigger_depth()::text', format('holdfast.move_%s_%s_', set_name, to_hex(hashtext(table_name::text))))
    );
END $$;
