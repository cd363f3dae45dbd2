-- Builds the query that passes a set of written rows to `guard_all`.

CREATE OR REPLACE FUNCTION holdfast.raise_broken_protection(table_name regclass, reason text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot guard a write to %s: %s', table_name, reason),
        HINT = 'Call holdfast.protect or holdfast.unprotect for the table.';
END $$;

-- Returns SQL for the feature id of the row `written`. For a child table, `key_columns` lists its foreign
-- key, and `new_feature_id` is the variant for a row that was inserted or updated.
CREATE OR REPLACE FUNCTION holdfast.build_feature_id_sql(
    table_name regclass, protection jsonb, OUT feature_id text, OUT new_feature_id text, OUT key_columns text
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    prefix text := CASE WHEN protection ->> 'id_prefix' <> '' THEN format('%L || ', protection ->> 'id_prefix') END;
BEGIN
    IF protection ? 'parent_set' THEN
        SELECT * INTO feature_id, new_feature_id, key_columns
        FROM holdfast.build_parent_lookup_sql(table_name, protection, prefix);
    ELSE
        feature_id := format('(%swritten.%I::text COLLATE "C")', prefix, protection ->> 'id_column');
        new_feature_id := feature_id;
    END IF;
END $$;

-- Returns each operation that an update can be, with the columns whose change makes it so. Null
-- `columns` means that every update is.
CREATE OR REPLACE FUNCTION holdfast.list_update_operations(table_name regclass, protection jsonb)
RETURNS TABLE (operation text, columns text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT (protection -> 'has_columns')::boolean THEN
        RETURN QUERY SELECT protection ->> 'on_update', NULL WHERE protection ->> 'on_update' IS NOT NULL;
        RETURN;
    END IF;
    -- A generated column that is not mapped is ignored, since it changes only with the columns that it reads.
    RETURN QUERY
    SELECT chosen.operation, string_agg(format('written.%I', attname), ', ')
    FROM pg_attribute LEFT JOIN holdfast.list_mapped_columns(table_name) mapped ON column_name = attname, LATERAL (
        SELECT CASE WHEN column_name IS NOT NULL THEN mapped.operation
                    WHEN attgenerated = '' THEN protection ->> 'on_update' END
    ) chosen (operation)
    WHERE attrelid = table_name AND attnum > 0 AND NOT attisdropped AND chosen.operation IS NOT NULL
    GROUP BY chosen.operation;
END $$;

-- Returns the query that guards a write, or null if it needs none. `old_rows` and `new_rows` are FROM
-- items. An INSERT has only new rows, and a DELETE only old ones. An UPDATE has both, in the same order.
-- Planning is most of the cost for a single row, so unless `has_many_rows` the query is simpler.
CREATE OR REPLACE FUNCTION holdfast.build_guard_query(
    table_name regclass, set_name text, old_rows text, new_rows text, has_many_rows boolean DEFAULT true
) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    protection jsonb := holdfast.get_protection(table_name, set_name);
    row_sql record;
    operation text;
    update_sql record;
BEGIN
    -- A parent's set loses its marker when the child table is dropped, and then does nothing.
    IF protection IS NULL THEN
        RETURN NULL;
    END IF;
    row_sql := holdfast.build_feature_id_sql(table_name, protection);

    IF old_rows IS NULL OR new_rows IS NULL THEN
        operation := protection ->> CASE WHEN new_rows IS NULL THEN 'on_delete' ELSE 'on_insert' END;
        IF protection ? 'is_parent' AND new_rows IS NULL THEN
            PERFORM set_config('holdfast.has_deleted_parent', 'on', true);
        ELSIF protection ? 'is_parent' AND operation IS NOT NULL THEN
            new_rows := holdfast.build_replaced_parents_sql(table_name, set_name, new_rows);
            operation := CASE WHEN new_rows IS NOT NULL THEN operation END;
        END IF;
        RETURN CASE WHEN operation IS NOT NULL THEN format(
            CASE WHEN has_many_rows
                 THEN 'SELECT holdfast.guard_all(array_remove(ARRAY(SELECT DISTINCT %s FROM %s written), NULL), %L, NULL)'
                 ELSE 'SELECT holdfast.guard_all(array_remove(ARRAY[%1$s], NULL), %3$L, NULL) FROM %2$s written' END,
            CASE WHEN new_rows IS NULL THEN row_sql.feature_id ELSE row_sql.new_feature_id END,
            -- Each parent is looked up once.
            CASE WHEN row_sql.key_columns IS NULL THEN coalesce(old_rows, new_rows)
                 ELSE format('(SELECT DISTINCT %s FROM %s written)', row_sql.key_columns, coalesce(old_rows, new_rows)) END,
            operation
        ) END;
    END IF;

    -- `*<>` compares stored bytes, so it also works for types such as json that have no equality operator.
    SELECT string_agg(format(', ROW(%s) AS group_%s', columns, number), '') FILTER (WHERE columns IS NOT NULL) AS groups,
           string_agg(format(', o.group_%1$s *<> n.group_%1$s AS changed_%1$s', number), '')
               FILTER (WHERE columns IS NOT NULL) AS comparisons,
           string_agg(format(', (new_id, %L, old_id = new_id%s)', update.operation,
                             CASE WHEN columns IS NOT NULL THEN ' AND changed_' || number END), '') AS writes
    INTO update_sql
    FROM holdfast.list_update_operations(table_name, protection) WITH ORDINALITY update (operation, columns, number);
    RETURN format(
        CASE WHEN has_many_rows THEN
            'SELECT holdfast.guard_all(array_agg(id), operation, NULL) FROM (
                 SELECT DISTINCT %8$s AS old_id, n.id AS new_id %1$s
                 FROM (SELECT row_number() OVER () AS number, %2$s AS id %4$s FROM %5$s written) o
                 FULL JOIN (SELECT row_number() OVER () AS number, %3$s AS id %4$s FROM %6$s written) n USING (number)
             ) pairs, %7$s GROUP BY operation'
        ELSE
            'SELECT holdfast.guard_all(ARRAY[id], operation, NULL) FROM (SELECT %8$s AS old_id, n.id AS new_id %1$s '
            'FROM (SELECT %2$s AS id %4$s FROM %5$s written) o, (SELECT %3$s AS id %4$s FROM %6$s written) n) pair, %7$s'
        END,
        update_sql.comparisons, row_sql.feature_id, row_sql.new_feature_id, update_sql.groups, old_rows, new_rows,
        format(
            'LATERAL (VALUES (old_id, %L, old_id IS DISTINCT FROM new_id), (new_id, %L, old_id IS DISTINCT FROM new_id)%s) '
            'write (id, operation, applies) WHERE applies AND id IS NOT NULL AND operation IS NOT NULL',
            protection ->> 'on_move_out', protection ->> 'on_move_in', update_sql.writes
        ),
        -- After ON UPDATE CASCADE the old key has no parent. The parent's triggers guard a change of feature.
        CASE WHEN row_sql.key_columns IS NULL THEN 'o.id' ELSE format('CASE o.id WHEN %L THEN n.id ELSE o.id END', '') END
    );
END $$;
