-- The statement triggers, which guard the rows of a statement in one query. Each partition has its own,
-- because a statement fires only those of the table that it names.
--
-- They set `row_security = off`, so a policy that would hide rows from them raises an error instead.

-- Returns the table that has the set's settings: `table_name` or one of its ancestors. It returns null
-- for a partition that was detached, and for a parent table whose child was dropped.
CREATE OR REPLACE FUNCTION holdfast.find_protected_table(table_name regclass, set_name text) RETURNS regclass
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT candidate FROM (SELECT table_name UNION ALL SELECT pg_partition_ancestors(table_name)) tables (candidate)
        WHERE EXISTS (
            SELECT FROM pg_trigger WHERE tgrelid = candidate AND tgname = (set_name || '_id')::name AND tgparentid = 0
        ) LIMIT 1
    );
END $$;

CREATE OR REPLACE FUNCTION holdfast.build_statement_query(
    table_name regclass, set_name text, event text, has_many_rows boolean
) RETURNS text
LANGUAGE sql VOLATILE
RETURN holdfast.build_guard_query(
    table_name, set_name, CASE WHEN event <> 'INSERT' THEN 'old_rows' END,
    CASE WHEN event <> 'DELETE' THEN 'new_rows' END, has_many_rows
);

-- Returns a column's qualified name, or null if the table has no such column. It runs no query.
CREATE OR REPLACE FUNCTION holdfast.get_column_identity(table_name regclass, column_number integer) RETURNS text
LANGUAGE sql STABLE
RETURN (pg_identify_object('pg_class'::regclass, table_name, column_number)).identity;

-- The first argument is the trigger set's name. On the protected table itself, the second is the number of
-- the id column. For a one-row write, reading the settings would be a quarter of the guard's cost. So two
-- more may give that column's identity and the query for one row, which is valid while the identity is.
CREATE OR REPLACE FUNCTION holdfast.guard_statement() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off AS $$
DECLARE
    has_many_rows boolean;
    protected_table regclass;
    query text;
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM FROM old_rows LIMIT 1 OFFSET 1;
    ELSE
        PERFORM FROM new_rows LIMIT 1 OFFSET 1;
    END IF;
    has_many_rows := FOUND;
    IF NOT has_many_rows AND holdfast.get_column_identity(TG_RELID, TG_ARGV[1]::integer) = TG_ARGV[2] THEN
        query := TG_ARGV[3];
    ELSE
        protected_table := holdfast.find_protected_table(TG_RELID, TG_ARGV[0]);
        IF protected_table IS NULL THEN
            PERFORM holdfast.require_visible_triggers(TG_RELID, TG_ARGV[0]);
            PERFORM holdfast.raise_broken_protection(TG_RELID, 'its id column was dropped') WHERE TG_NARGS > 1;
            RETURN NULL;
        END IF;
        query := holdfast.build_statement_query(protected_table, TG_ARGV[0], TG_OP, has_many_rows);
    END IF;
    IF query IS NOT NULL THEN
        EXECUTE query;
    END IF;
    RETURN NULL;
END $$;

-- TRUNCATE fires the trigger of the named table and of each partition below it. Each trigger guards its
-- own table's rows, and those of partitions below it that have no trigger yet.
CREATE OR REPLACE FUNCTION holdfast.guard_truncate() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off SET jit = off AS $$
DECLARE
    protected_table regclass := holdfast.find_protected_table(TG_RELID, 'holdfast_table');
    truncated regclass;
    query text;
BEGIN
    IF holdfast.get_protection(protected_table, 'holdfast_table') ->> 'on_delete' IS NULL THEN
        PERFORM holdfast.require_visible_triggers(TG_RELID, 'holdfast_table');
        RETURN NULL;
    END IF;
    IF holdfast.uses_transaction_snapshot() THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s is protected, and this transaction''s snapshot may not show all of its rows',
                             TG_RELID::regclass),
            HINT = 'TRUNCATE it under READ COMMITTED.';
    END IF;
    FOR truncated IN
        SELECT oid FROM pg_class WHERE oid = TG_RELID AND relkind = 'r'
        UNION SELECT unnest(holdfast.list_partitions_without_trigger(TG_RELID))
    LOOP
        query := holdfast.build_guard_query(protected_table, 'holdfast_table', CASE
            WHEN truncated = protected_table OR has_table_privilege(truncated, 'SELECT') THEN truncated::text
            -- SELECT on the root is enough. The partition's bounds let the planner skip the others.
            ELSE format('(SELECT * FROM %s WHERE tableoid = %s AND %s)', protected_table, truncated::oid,
                        coalesce(pg_get_partition_constraintdef(truncated), 'true'))
        END, NULL);
        EXECUTE query;
    END LOOP;
    RETURN NULL;
END $$;

-- Creates a set's statement triggers on the protected table, or on one of its partitions.
CREATE OR REPLACE FUNCTION holdfast.create_statement_triggers(table_name regclass, set_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    protected_table regclass := holdfast.find_protected_table(table_name, set_name);
    protection jsonb := holdfast.get_protection(protected_table, set_name);
    id_number integer := (
        SELECT tgattr[0] FROM pg_trigger
        WHERE tgrelid = table_name AND tgname = 'holdfast_table_id' AND set_name = 'holdfast_table'
    );
    -- A child's query also depends on its parent. A restore renumbers the columns after a dropped one.
    may_store_queries boolean := id_number IS NOT NULL AND NOT protection ? 'parent_set' AND NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = table_name AND attnum < id_number AND attisdropped
    );
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'CREATE OR REPLACE TRIGGER %s_%s AFTER %s ON %s REFERENCING %s EXECUTE FUNCTION holdfast.guard_statement(%s)',
            set_name, lower(event), event, table_name, transition_tables, concat_ws(
                ', ', quote_literal(set_name), id_number,
                -- The query for an update with `columns` depends on every column's name.
                CASE WHEN may_store_queries AND (event <> 'UPDATE' OR NOT (protection -> 'has_columns')::boolean) THEN
                    quote_literal(holdfast.get_column_identity(table_name, id_number)) || ', '
                    || quote_literal(holdfast.build_statement_query(protected_table, set_name, event, false))
                END
            )
        )
        FROM (VALUES
            ('INSERT', 'NEW TABLE new_rows', protection ->> 'on_insert' IS NOT NULL),
            ('UPDATE', 'OLD TABLE old_rows NEW TABLE new_rows', true),
            ('DELETE', 'OLD TABLE old_rows', protection ->> 'on_delete' IS NOT NULL OR protection ? 'is_parent')
        ) triggers (event, transition_tables, is_needed)
        -- A partition gets every trigger, since it may be detached now and attached under other settings.
        WHERE is_needed OR table_name <> protected_table
    LOOP
        EXECUTE statement;
    END LOOP;
    -- A parent can only be truncated together with its child.
    IF set_name = 'holdfast_table' AND (protection ->> 'on_delete' IS NOT NULL OR table_name <> protected_table) THEN
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER holdfast_table_truncate BEFORE TRUNCATE ON %s
             EXECUTE FUNCTION holdfast.guard_truncate()', table_name
        );
    END IF;
END $$;
