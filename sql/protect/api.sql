-- `protect` and `unprotect`, which create and drop a table's triggers.

-- Drops a trigger set from a table and its partitions. It also drops the sets of child tables that no
-- longer exist, and with `holdfast_table` the triggers of release 0.2.0.
CREATE OR REPLACE FUNCTION holdfast.drop_triggers(table_name regclass, set_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN
        SELECT tgname, tgrelid::regclass, tgfoid
        FROM pg_trigger, substring(tgname FROM '^(holdfast_child_[0-9a-f]+)_') child_set
        WHERE tgrelid IN (SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name)) AND tgparentid = 0
          AND (starts_with(tgname, set_name || '_')
               OR child_set IS NOT NULL AND holdfast.find_protected_table(tgrelid, child_set) IS NULL
               OR set_name = 'holdfast_table' AND tgfoid = to_regproc('holdfast.guard_table'))
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', dropped.tgname, dropped.tgrelid);
        -- See `create_new_partition_trigger`.
        IF dropped.tgname LIKE '%new\_partition' AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = dropped.tgfoid) THEN
            EXECUTE format('DROP FUNCTION %s', dropped.tgfoid::regprocedure);
        END IF;
    END LOOP;
END $$;

-- Creates a trigger set's id marker, and its triggers for writes. `child_table` is null unless
-- this is a parent's set.
CREATE OR REPLACE FUNCTION holdfast.create_trigger_set(
    table_name regclass, set_name text, id_column name, protection jsonb, child_table regclass
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'CREATE %s TRIGGER %s_id AFTER UPDATE OF %I ON %s %s WHEN (false) EXECUTE FUNCTION holdfast.do_nothing(%L)',
        CASE WHEN child_table IS NOT NULL THEN 'CONSTRAINT' END, set_name, id_column, table_name,
        'FROM ' || child_table || ' FOR EACH ROW', protection
    );
    PERFORM holdfast.create_statement_triggers(relid, set_name)
    FROM (SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name)) tables (relid);
    IF (SELECT relkind = 'p' FROM pg_class WHERE oid = table_name) THEN
        PERFORM holdfast.create_row_triggers(table_name, set_name, protection, id_column),
                holdfast.create_new_partition_trigger(table_name, set_name);
    ELSE
        -- Writes through a new parent would fire no statement trigger. PostgreSQL refuses ATTACH and
        -- INHERIT for a table that has a row trigger with a transition table, and names the trigger.
        EXECUTE format(
            'CREATE TRIGGER %s_unprotect_before_attaching AFTER UPDATE ON %s REFERENCING OLD TABLE old_rows
             FOR EACH ROW WHEN (false) EXECUTE FUNCTION holdfast.do_nothing()', set_name, table_name
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION holdfast.unprotect(table_name regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF holdfast.get_protection(table_name, 'holdfast_table') IS NULL
        AND (SELECT relispartition FROM pg_class WHERE oid = table_name)
    THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot unprotect %s: it is a partition', table_name),
            HINT = format('Unprotect %s, which covers it.', pg_partition_root(table_name));
    END IF;
    PERFORM holdfast.drop_triggers(parent_table, set_name) FROM holdfast.find_parent_set(table_name);
    PERFORM holdfast.drop_triggers(table_name, 'holdfast_table');
END $$;

CREATE OR REPLACE FUNCTION holdfast.protect(
    table_name regclass, id_column name,
    on_insert text DEFAULT NULL, on_update text DEFAULT NULL, on_delete text DEFAULT NULL,
    columns jsonb DEFAULT NULL, parent_id_column name DEFAULT NULL, id_prefix text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    protection jsonb := jsonb_build_object(
        'id_prefix', id_prefix, 'on_insert', on_insert, 'on_update', on_update, 'on_delete', on_delete,
        'on_move_out', coalesce(on_delete, on_update), 'on_move_in', coalesce(on_insert, on_update),
        'has_columns', coalesce(columns <> '{}', false)
    );
    operations text[];
    mapped record;
BEGIN
    IF table_name IS NULL OR id_column IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'holdfast.protect: table_name and id_column must not be null';
    END IF;
    PERFORM holdfast.require_supported_table(table_name), holdfast.require_column_map(table_name, columns);
    operations := array_remove(
        ARRAY[on_insert, on_update, on_delete] || ARRAY(SELECT value FROM jsonb_each_text(columns)), NULL
    );
    IF operations = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'holdfast.protect: give an operation in on_insert, on_update, on_delete or columns';
    END IF;
    -- The guard rejects unknown operations.
    PERFORM holdfast.guard_all('{}', operation) FROM unnest(operations) operation;

    PERFORM holdfast.unprotect(table_name);
    IF parent_id_column IS NULL THEN
        PERFORM holdfast.require_id_column(table_name, id_column);
    ELSE
        PERFORM holdfast.require_stored_column(table_name, id_column);
        protection := holdfast.protect_parent(table_name, id_column, parent_id_column, protection);
    END IF;
    PERFORM holdfast.create_trigger_set(table_name, 'holdfast_table', id_column, protection, NULL);
    FOR mapped IN SELECT * FROM jsonb_each(columns) WITH ORDINALITY LOOP
        EXECUTE format(
            'CREATE TRIGGER holdfast_table_column_%s AFTER UPDATE OF %I ON %s
             WHEN (false) EXECUTE FUNCTION holdfast.do_nothing(%L)',
            mapped.ordinality, mapped.key, table_name, mapped.value
        );
    END LOOP;

    PERFORM holdfast.protect(
        child.table_name, child.id_column, child.on_insert, child.on_update, child.on_delete, child.columns,
        child.parent_id_column
    ) FROM holdfast.protected_tables child
    WHERE child.parent_table = protect.table_name AND child.parent_id_column = protect.id_column
      AND child.id_prefix IS DISTINCT FROM nullif(protection ->> 'id_prefix', '')
      AND holdfast.get_protection(child.table_name, 'holdfast_table') -> 'inherits_prefix' = 'true';
END $$;
