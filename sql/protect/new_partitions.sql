-- Adds the statement triggers to partitions that are created after `protect`.
--
-- PostgreSQL copies only row triggers to a new partition, and an event trigger needs a superuser. So
-- the first transaction that inserts into the partition creates the statement triggers. That locks the
-- partition against other writers, so it happens at commit, unless the transaction has locked it already.
-- Until then, the row triggers guard the partition's writes.

-- Returns the partition and those of its ancestors that lack the set's statement triggers.
CREATE OR REPLACE FUNCTION holdfast.list_uncovered_ancestors(partition regclass, set_name text) RETURNS regclass[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT relid FROM pg_partition_ancestors(partition)
        WHERE NOT EXISTS (
            SELECT FROM pg_trigger WHERE tgrelid = relid AND tgname = (set_name || '_update')::name OFFSET 0
        )
    );
END $$;

-- Creates the missing triggers if that needs no wait. Otherwise a later transaction tries again.
CREATE OR REPLACE FUNCTION holdfast.try_cover_partition(partition regclass, set_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    uncovered regclass;
BEGIN
    FOREACH uncovered IN ARRAY holdfast.list_uncovered_ancestors(partition, set_name) LOOP
        CONTINUE WHEN holdfast.find_protected_table(uncovered, set_name) IS NULL;
        EXECUTE format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE NOWAIT', uncovered);
        PERFORM holdfast.create_statement_triggers(uncovered, set_name);
    END LOOP;
EXCEPTION WHEN lock_not_available OR insufficient_privilege OR wrong_object_type THEN
END $$;

-- Records in the setting `cache_name` whether statement triggers cover the partition, and returns that.
CREATE OR REPLACE FUNCTION holdfast.inspect_partition(cache_name text, partition oid, set_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_covered boolean := cardinality(holdfast.list_uncovered_ancestors(partition, set_name)) = 0;
    ignored text := set_config(
        cache_name, concat(current_setting(cache_name, true), '(', partition, CASE WHEN is_covered THEN '+' ELSE '-' END), true
    );
BEGIN
    RETURN is_covered;
END $$;

-- Whether every statement that can write to the partition fires a statement trigger. The answer is
-- cached until the transaction ends.
CREATE OR REPLACE FUNCTION holdfast.is_partition_covered(partition oid, set_name text) RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE
    WHEN strpos(current_setting('holdfast.covered_' || set_name, true), '(' || partition::text || '+') > 0 THEN true
    WHEN strpos(current_setting('holdfast.covered_' || set_name, true), '(' || partition::text || '-') > 0 THEN false
    ELSE holdfast.inspect_partition('holdfast.covered_' || set_name, partition, set_name)
END;

-- Called for a transaction's first insert into an uncovered partition. Returns whether to cover it at commit.
CREATE OR REPLACE FUNCTION holdfast.schedule_covering(partition oid, set_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cache_name text := 'holdfast.scheduled_' || set_name;
    ignored text := set_config(cache_name, concat(current_setting(cache_name, true), '(', partition, ')'), true);
BEGIN
    IF holdfast.is_partition_covered(partition, set_name) THEN
        RETURN false;
    END IF;
    -- In a migration that has just created the partition, a pending event would make further DDL fail.
    PERFORM holdfast.try_cover_partition(partition, set_name) FROM pg_locks
    WHERE relation = partition AND pid = pg_backend_pid() AND mode = 'AccessExclusiveLock';
    RETURN NOT FOUND;
END $$;

CREATE OR REPLACE FUNCTION holdfast.should_cover_at_commit(partition oid, set_name text) RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE WHEN strpos(current_setting('holdfast.scheduled_' || set_name, true), '(' || partition::text || ')') > 0
            THEN false ELSE holdfast.schedule_covering(partition, set_name) END;

-- A writer need not have the right to create triggers. So the deferred trigger calls a function in the
-- table's schema, `holdfast_for_<owner>`, which runs with the rights of the table's owner.
CREATE OR REPLACE FUNCTION holdfast.create_new_partition_trigger(table_name regclass, set_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    owner regrole;
    function_name text;
BEGIN
    SELECT relowner, format('%s.%I', relnamespace::regnamespace, 'holdfast_for_' || pg_get_userbyid(relowner))
    INTO owner, function_name FROM pg_class WHERE oid = table_name;
    PERFORM holdfast.raise_cannot_protect(table_name, format(
        'a partitioned table needs a function beside it, and %s has no CREATE right on schema %s',
        current_user, relnamespace::regnamespace
    )) FROM pg_class WHERE oid = table_name AND NOT has_schema_privilege(relnamespace, 'CREATE');
    EXECUTE format(
        $script$
        CREATE OR REPLACE FUNCTION %1$s() RETURNS trigger
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
        BEGIN
            PERFORM holdfast.try_cover_partition(TG_RELID, TG_ARGV[0]) WHERE NOT holdfast.is_immediate_mode();
            RETURN NULL;
        EXCEPTION WHEN insufficient_privilege THEN
            RETURN NULL;
        END $body$;
        ALTER FUNCTION %1$s() OWNER TO %2$s;
        CREATE CONSTRAINT TRIGGER %4$s_new_partition AFTER INSERT ON %3$s INITIALLY DEFERRED
        FOR EACH ROW WHEN (holdfast.should_cover_at_commit(NEW.tableoid, %4$L)) EXECUTE FUNCTION %1$s(%4$L);
        $script$,
        function_name, owner, table_name, set_name
    );
END $$;
