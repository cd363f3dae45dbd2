-- Child tables, whose feature id is in the parent row that their foreign key refers to.
--
-- The child's triggers look the parent up when a row is written. Four cases need more than that. The
-- last two arise only with a deferrable foreign key.
--   A parent is deleted                  The child's triggers run too late, so the parent's trigger set guards it.
--   A parent changes feature             That set guards it too, and first waits for open writes of its children.
--   A child precedes its parent          The lookup is repeated at commit.
--   A deleted parent is inserted again   The parent's set guards the feature that the children now have.

-- Returns the foreign keys of a table that include `key_column`, as SQL for the row aliases `parent`
-- and `written`.
CREATE OR REPLACE FUNCTION holdfast.list_foreign_keys(table_name regclass, key_column name)
RETURNS TABLE (parent_table regclass, key_columns text, join_condition text, sets_null boolean, is_deferrable boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT confrelid::regclass, string_agg(format('written.%I', child.attname), ', '),
           string_agg(format(
               'parent.%I OPERATOR(%s.%s) written.%I%s', parent.attname, oprnamespace::regnamespace, oprname,
               child.attname, ' COLLATE ' || nullif(parent.attcollation, child.attcollation)::regcollation::text
           ), ' AND '),
           confdeltype IN ('n', 'd'), condeferrable
    FROM pg_constraint CROSS JOIN unnest(conkey, confkey, conpfeqop) pair (child_number, parent_number, operator)
    JOIN pg_attribute child ON child.attrelid = conrelid AND child.attnum = child_number
    JOIN pg_attribute parent ON parent.attrelid = confrelid AND parent.attnum = parent_number
    JOIN pg_operator ON pg_operator.oid = operator
    WHERE conrelid = table_name AND contype = 'f' AND conparentid = 0
    GROUP BY pg_constraint.oid, confrelid, confdeltype, condeferrable HAVING bool_or(child.attname = key_column);
END;

-- Makes `guard_child_row_at_commit` repeat this transaction's lookups. It returns null.
CREATE OR REPLACE FUNCTION holdfast.record_missing_parent() RETURNS text
LANGUAGE sql VOLATILE
RETURN nullif(set_config('holdfast.has_missing_parent', 'on', true), 'on');

-- Returns the results of `build_feature_id_sql` for a child table. For a row whose key has no parent,
-- `feature_id` gives the empty string, which is no feature's id.
CREATE OR REPLACE FUNCTION holdfast.build_parent_lookup_sql(
    table_name regclass, protection jsonb, prefix text, OUT feature_id text, OUT new_feature_id text, OUT key_columns text
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    foreign_key record;
    lookup text;
BEGIN
    SELECT *, holdfast.get_protection(parent_table, protection ->> 'parent_set') ->> 'id_column' AS id_column
    INTO foreign_key FROM holdfast.list_foreign_keys(table_name, (protection ->> 'id_column')::name)
    ORDER BY id_column NULLS LAST;
    IF foreign_key.id_column IS NULL THEN
        PERFORM holdfast.raise_broken_protection(table_name, 'its foreign key or its parent_id_column was dropped');
    END IF;
    key_columns := foreign_key.key_columns;
    lookup := format(
        'SELECT %sparent.%I::text COLLATE "C" FROM %s parent WHERE %s',
        prefix, foreign_key.id_column, foreign_key.parent_table, foreign_key.join_condition
    );
    feature_id := format('coalesce((%s), CASE WHEN ROW(%s) IS NOT NULL THEN %L END)', lookup, key_columns, '');
    -- An immediate foreign key has locked the parent already. A deferred one would do that only at commit.
    new_feature_id := CASE WHEN foreign_key.is_deferrable THEN format(
        'coalesce((%s FOR KEY SHARE), CASE WHEN ROW(%s) IS NOT NULL THEN holdfast.record_missing_parent() END)',
        lookup, key_columns
    ) ELSE format('(%s)', lookup) END;
END $$;

-- Returns a FROM item for those of the inserted parents `new_rows` that may already have children, or
-- null if none can. Buffered rows have no key, so all of them may.
CREATE OR REPLACE FUNCTION holdfast.build_replaced_parents_sql(table_name regclass, set_name text, new_rows text)
RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('holdfast.has_deleted_parent', true) IS DISTINCT FROM 'on' THEN
        RETURN NULL;
    ELSIF new_rows <> 'new_rows' THEN
        RETURN new_rows;
    END IF;
    RETURN (
        SELECT format('(SELECT * FROM new_rows parent WHERE EXISTS (SELECT FROM %s written WHERE %s))',
                      tgconstrrelid::regclass, join_condition)
        FROM pg_trigger, holdfast.list_foreign_keys(
            tgconstrrelid, (holdfast.get_protection(tgconstrrelid, 'holdfast_table') ->> 'id_column')::name
        ) WHERE tgrelid = table_name AND tgname = (set_name || '_id')::name AND parent_table = table_name
    );
END $$;

-- The argument is the key of the operation in the table's settings.
CREATE OR REPLACE FUNCTION holdfast.guard_child_row_at_commit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
BEGIN
    IF current_setting('holdfast.has_missing_parent', true) = 'on' THEN
        EXECUTE (
            SELECT format('SELECT holdfast.guard_all(array_remove(ARRAY[%s], NULL), %L) FROM (SELECT ($1).*) written',
                          new_feature_id, protection ->> TG_ARGV[0])
            FROM holdfast.find_protected_table(TG_RELID, 'holdfast_table') child_table,
                 holdfast.get_protection(child_table, 'holdfast_table') protection,
                 holdfast.build_feature_id_sql(child_table, protection)
        ) USING NEW;
    END IF;
    RETURN NULL;
END $$;

-- A writer of a child row holds its parent FOR KEY SHARE, which an update of the feature id does not wait
-- for. FOR UPDATE does, so the parent cannot change feature between that writer's guard and its commit.
CREATE OR REPLACE FUNCTION holdfast.lock_parent_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'SELECT FROM %s WHERE tableoid = $1 AND ctid = $2 FOR UPDATE',
        coalesce(holdfast.find_protected_table(TG_RELID, TG_ARGV[0]), TG_RELID::regclass)
    ) USING TG_RELID, OLD.ctid;
    RETURN NEW;
END $$;

-- Creates the triggers that the cases above need, and returns the child's completed settings.
CREATE OR REPLACE FUNCTION holdfast.protect_parent(
    child_table regclass, key_column name, parent_id_column name, protection jsonb
) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    set_name text := 'holdfast_child_' || to_hex(hashtext(child_table::text));
    foreign_key record;
    statement text;
BEGIN
    SELECT *, count(*) OVER () AS key_count INTO foreign_key FROM holdfast.list_foreign_keys(child_table, key_column);
    IF foreign_key.key_count IS DISTINCT FROM 1 THEN
        PERFORM holdfast.raise_cannot_protect(child_table, format(
            'parent_id_column requires exactly one foreign key that includes %I, and it has %s',
            key_column, coalesce(foreign_key.key_count, 0)
        ));
    END IF;
    PERFORM holdfast.require_supported_table(foreign_key.parent_table),
            holdfast.require_id_column(foreign_key.parent_table, parent_id_column);
    protection := protection || jsonb_build_object('inherits_prefix', protection ->> 'id_prefix' IS NULL, 'id_prefix', coalesce(
        protection ->> 'id_prefix',
        (SELECT id_prefix FROM holdfast.protected_tables
         WHERE table_name = foreign_key.parent_table AND id_column = protect_parent.parent_id_column)
    ));

    -- The name is taken if another child had this table's name when it was protected.
    PERFORM holdfast.drop_triggers(foreign_key.parent_table, NULL);
    WHILE holdfast.get_protection(foreign_key.parent_table, set_name) IS NOT NULL LOOP
        set_name := 'holdfast_child_' || to_hex(hashtext(set_name));
    END LOOP;
    PERFORM holdfast.create_trigger_set(
        foreign_key.parent_table, set_name, parent_id_column, protection || jsonb_build_object(
            'is_parent', true, 'has_columns', false, 'on_update', NULL,
            'on_insert', CASE WHEN foreign_key.is_deferrable THEN protection -> 'on_move_in' END,
            'on_delete', protection -> CASE WHEN foreign_key.sets_null THEN 'on_move_out' ELSE 'on_delete' END
        ), child_table
    );
    -- A BEFORE trigger's condition cannot read a new generated value.
    EXECUTE format(
        'CREATE TRIGGER %1$s_lock_row BEFORE UPDATE OF %2$I ON %3$s FOR EACH ROW %4$s
         EXECUTE FUNCTION holdfast.lock_parent_row(%1$L)',
        set_name, parent_id_column, foreign_key.parent_table, (
            SELECT format('WHEN (OLD.%1$I::text IS DISTINCT FROM NEW.%1$I::text)', attname) FROM pg_attribute
            WHERE attrelid = foreign_key.parent_table AND attname = parent_id_column AND attgenerated = ''
        )
    );
    FOR statement IN
        SELECT format(
            'CREATE CONSTRAINT TRIGGER holdfast_table_%1$s_at_commit AFTER %1$s ON %2$s INITIALLY DEFERRED
             FOR EACH ROW %3$s EXECUTE FUNCTION holdfast.guard_child_row_at_commit(%4$L)',
            event, child_table, condition, setting
        ) FROM (VALUES
            ('insert', '', 'on_insert'),
            ('update', format('WHEN (OLD.%1$I::text IS DISTINCT FROM NEW.%1$I::text)', key_column), 'on_move_in')
        ) triggers (event, condition, setting)
        WHERE foreign_key.is_deferrable AND protection ->> setting IS NOT NULL
    LOOP
        EXECUTE statement;
    END LOOP;
    RETURN protection || jsonb_build_object('parent_set', set_name);
END $$;
