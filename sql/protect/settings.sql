-- How a protected table's settings are stored, and the view that lists them.
--
-- The files in this directory run with the caller's rights, because they read the application's rows.
-- Applications' triggers depend on their functions, so those are created with OR REPLACE.
--
-- A trigger set is a group of triggers on one table whose names share a prefix. A protected table has
-- the set `holdfast_table`. If its feature id is in a parent table, the parent has a further set,
-- `holdfast_child_<hash>`, which guards the writes that delete or move the child rows.
--
-- Settings are stored in marker triggers, which never fire. PostgreSQL tracks a marker's column through
-- renames, dumps and restores, and refuses to change that column's type.
--   <set>_id         is on the id column. Its argument is the settings, as JSON.
--   <set>_column_N   is on a key of `columns`. Its argument is that column's operation, as JSON.

CREATE OR REPLACE FUNCTION holdfast.do_nothing() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION holdfast.parse_marker_argument(arguments bytea) RETURNS jsonb
LANGUAGE sql STABLE
RETURN convert_from(btrim(arguments, '\x00'), 'UTF8')::jsonb;

-- Returns a trigger set's settings, or null if the table has no such set. The keys are:
--   id_column                  the current name of the id column
--   id_prefix                  the text before each id, or null
--   on_insert, on_update, on_delete, on_move_out, on_move_in
--                              operations or null; the last two apply when a row changes its feature
--   has_columns                whether `columns` was given
--   parent_set                 the parent's trigger set, if the feature id is in a parent table
--   inherits_prefix            whether `id_prefix` was taken from that parent
--   is_parent                  present in such a parent's set
CREATE OR REPLACE FUNCTION holdfast.get_protection(table_name regclass, set_name text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT holdfast.parse_marker_argument(tgargs) || jsonb_build_object('id_column', attname)
        FROM pg_trigger JOIN pg_attribute ON attrelid = tgrelid AND attnum = tgattr[0]
        WHERE tgrelid = table_name AND tgname = (set_name || '_id')::name
    );
END $$;

-- For a trigger that finds no settings: raises 40001 if the reason is a snapshot from before `protect`.
CREATE OR REPLACE FUNCTION holdfast.require_visible_triggers(table_name regclass, set_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF holdfast.uses_transaction_snapshot()
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = table_name AND starts_with(tgname, set_name))
    THEN
        RAISE serialization_failure USING
            MESSAGE = format('%s was protected after the snapshot of this transaction was taken', table_name);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION holdfast.list_mapped_columns(table_name regclass)
RETURNS TABLE (column_name name, operation text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT attname, holdfast.parse_marker_argument(tgargs) #>> '{}'
    FROM pg_trigger JOIN pg_attribute ON attrelid = tgrelid AND attnum = tgattr[0]
    WHERE tgrelid = table_name AND starts_with(tgname, 'holdfast_table_column_');
END;

-- Returns the parent's table and trigger set. That set's marker refers to the child table, and is dropped with it.
CREATE OR REPLACE FUNCTION holdfast.find_parent_set(child_table regclass)
RETURNS TABLE (parent_table regclass, set_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT tgrelid::regclass, left(tgname, -length('_id')) FROM pg_trigger
    WHERE tgconstrrelid = child_table AND tgparentid = 0 AND tgfoid = 'holdfast.do_nothing'::regproc;
END;

-- Returns the partitions of a table that have no TRUNCATE trigger. See new_partitions.sql.
CREATE OR REPLACE FUNCTION holdfast.list_partitions_without_trigger(table_name regclass) RETURNS regclass[]
LANGUAGE sql VOLATILE
RETURN ARRAY(
    SELECT relid FROM pg_partition_tree(table_name)
    WHERE isleaf AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgname = 'holdfast_table_truncate')
);

-- The tables that release 0.2.0 protected, and that have not been protected again since. Their
-- triggers call its function `guard_table`, which an upgrade keeps for as long as they exist.
CREATE OR REPLACE FUNCTION holdfast.list_outdated_tables()
RETURNS TABLE (table_name regclass, id_column name, on_insert text, on_update text, on_delete text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT DISTINCT tgrelid::regclass, convert_from(decode(arguments[1], 'escape'), 'UTF8')::name,
           nullif(arguments[2], ''), nullif(arguments[3], ''), nullif(arguments[4], '')
    FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid, string_to_array(encode(tgargs, 'escape'), '\000') arguments
    WHERE tgfoid = to_regproc('holdfast.guard_table') AND NOT relispartition;
END;

CREATE OR REPLACE VIEW holdfast.protected_tables AS
SELECT table_name, (settings ->> 'id_column')::name AS id_column, parent_table,
       (SELECT attname FROM pg_trigger JOIN pg_attribute ON attrelid = tgrelid AND attnum = tgattr[0]
        WHERE tgrelid = parent_table AND tgname = set_name || '_id') AS parent_id_column,
       nullif(settings ->> 'id_prefix', '') AS id_prefix,
       settings ->> 'on_insert' AS on_insert, settings ->> 'on_update' AS on_update,
       settings ->> 'on_delete' AS on_delete,
       (SELECT jsonb_object_agg(column_name, operation) FROM holdfast.list_mapped_columns(table_name)) AS columns,
       CASE WHEN EXISTS (
                SELECT FROM pg_trigger WHERE starts_with(tgname, 'holdfast_') AND tgenabled IN ('D', 'R')
                  AND tgrelid IN (SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name))
            ) THEN 'a trigger is disabled'
            WHEN settings ? 'parent_set' AND NOT EXISTS (
                SELECT FROM pg_constraint WHERE conrelid = table_name AND confrelid = parent_table AND contype = 'f'
            ) THEN 'its foreign key or its parent_id_column was dropped'
            WHEN settings ->> 'on_delete' IS NOT NULL AND unguarded_partitions <> '{}'
            THEN 'TRUNCATE is not guarded yet on ' || array_to_string(unguarded_partitions, ', ')
       END AS problem
FROM (
    SELECT tgrelid::regclass, holdfast.parse_marker_argument(tgargs) || jsonb_build_object('id_column', attname)
    FROM pg_trigger JOIN pg_attribute ON attrelid = tgrelid AND attnum = tgattr[0] WHERE tgname = 'holdfast_table_id'
    OFFSET 0
) marker (table_name, settings) LEFT JOIN holdfast.find_parent_set(table_name) ON true,
holdfast.list_partitions_without_trigger(table_name) unguarded_partitions
UNION ALL
SELECT table_name, id_column, NULL, NULL, NULL, on_insert, on_update, on_delete, NULL,
       'it has the triggers of an earlier release'
FROM holdfast.list_outdated_tables();

GRANT SELECT ON holdfast.protected_tables TO PUBLIC;
