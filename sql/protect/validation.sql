-- Refuses the tables and columns on which `protect` could not guard every write.

CREATE OR REPLACE FUNCTION holdfast.raise_cannot_protect(table_name regclass, reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = format('cannot protect %s: %s', table_name, reason);
END $$;

CREATE OR REPLACE FUNCTION holdfast.is_hypertable(table_name regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF to_regnamespace('timescaledb_information') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM timescaledb_information.hypertables, pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE pg_class.oid = table_name AND hypertable_schema = nspname AND hypertable_name = relname
    );
END $$;

CREATE OR REPLACE FUNCTION holdfast.require_supported_table(table_name regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    reason text := CASE
        WHEN EXISTS (
            SELECT FROM pg_class WHERE relkind NOT IN ('r', 'p')
              AND oid IN (SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name))
        ) THEN 'it is not a local table, or one of its partitions is not'
        WHEN holdfast.is_hypertable(table_name)
            THEN 'it is a TimescaleDB hypertable, so writes to its chunks would not be guarded'
        WHEN EXISTS (
            SELECT FROM pg_inherits JOIN pg_class ON oid = inhrelid
            WHERE table_name IN (inhrelid, inhparent) AND NOT relispartition
        ) THEN 'it uses inheritance, so writes through its parent or child tables would not be guarded'
    END;
BEGIN
    IF reason IS NOT NULL THEN
        PERFORM holdfast.raise_cannot_protect(table_name, reason);
    END IF;
    IF (SELECT relispartition FROM pg_class WHERE oid = table_name) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot protect %s: it is a partition', table_name),
            HINT = format('Protect %s, which covers it.', pg_partition_root(table_name));
    END IF;
END $$;

-- Raises an error unless the column exists, and triggers can read it.
CREATE OR REPLACE FUNCTION holdfast.require_stored_column(table_name regclass, column_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    generation "char";
BEGIN
    SELECT attgenerated INTO generation FROM pg_attribute
    WHERE attrelid = table_name AND attname = column_name AND attnum > 0 AND NOT attisdropped;
    IF NOT FOUND THEN
        RAISE undefined_column USING MESSAGE = format('%s has no column %L', table_name, column_name);
    ELSIF generation = 'v' THEN
        PERFORM holdfast.raise_cannot_protect(table_name, format(
            'triggers cannot read the virtual generated column %I; declare it STORED', column_name
        ));
    END IF;
END $$;

-- A lock names the id's text. So equal ids must have the same text, in every session.
CREATE OR REPLACE FUNCTION holdfast.require_id_column(table_name regclass, id_column name) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id record;
BEGIN
    PERFORM holdfast.require_stored_column(table_name, id_column);
    WITH RECURSIVE base_types (type, modifier, collation_id) AS (
        SELECT atttypid, atttypmod, attcollation FROM pg_attribute WHERE attrelid = table_name AND attname = id_column
        UNION ALL
        SELECT typbasetype, typtypmod, collation_id FROM base_types JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT format_type(type, modifier) AS type_name, typtype = 'e' AS is_enum,
           (SELECT collname FROM pg_collation WHERE oid = collation_id AND NOT collisdeterministic) AS loose_collation
    INTO id FROM base_types JOIN pg_type ON oid = type WHERE typtype <> 'd';
    IF NOT id.is_enum
        AND id.type_name !~ '^(text|uuid|smallint|integer|bigint|character( varying)?(\(\d+\))?|numeric\(\d+,0\))$'
    THEN
        PERFORM holdfast.raise_cannot_protect(table_name, format(
            'equal values of %I, of type %s, can have different text; use text, an integer or a uuid',
            id_column, id.type_name
        ));
    ELSIF id.loose_collation IS NOT NULL THEN
        PERFORM holdfast.raise_cannot_protect(table_name, format(
            'equal values of %I can have different text under its nondeterministic collation %I',
            id_column, id.loose_collation
        ));
    END IF;
END $$;

-- Validates the `columns` argument of `protect`, apart from the names of its operations.
CREATE OR REPLACE FUNCTION holdfast.require_column_map(table_name regclass, columns jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(columns) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('columns must be a JSON object from column names to operations or null, not %s', columns);
    END IF;
    PERFORM holdfast.require_stored_column(table_name, column_name) FROM jsonb_object_keys(columns) column_name;
END $$;
