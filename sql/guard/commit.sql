-- Repeats a transaction's guard checks when it commits. See "The check at commit" in docs/design.md.
--
-- Each guard call inserts a row into `pending_check`. The rows roll back with savepoints, and are
-- deleted before the commit, so no other transaction ever sees them. They form a linked list by `ctid`,
-- whose head is a transaction-local setting. An index would slow down as dead rows accumulate, and its
-- predicate locks would make unrelated SERIALIZABLE transactions conflict.

CREATE FUNCTION holdfast.get_newest_pending_check() RETURNS tid
LANGUAGE sql VOLATILE
RETURN nullif(current_setting('holdfast.newest_pending_check', true), '')::tid;

-- Appends a row to the list. Only the list's first row fires triggers. The result has no meaning.
CREATE FUNCTION holdfast.append_pending_check(
    feature_ids text[], operation text, blocking_types text[], fencing_token bigint
) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    previous tid := holdfast.get_newest_pending_check();
    ignored text;
BEGIN
    -- RETURNING is evaluated before a trigger can fire.
    INSERT INTO holdfast.pending_check (previous, feature_ids, operation, blocking_types, fencing_token)
    VALUES (previous, feature_ids, operation, blocking_types, fencing_token)
    RETURNING set_config('holdfast.newest_pending_check', ctid::text, true) INTO ignored;
    RETURN ignored;
END $$;

-- Returns one check for each operation and token, with each feature once.
CREATE FUNCTION holdfast.merge_checks(checks holdfast.pending_check[]) RETURNS holdfast.pending_check[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (NULL, fencing_token, operation, blocking_types, array_agg(id))::holdfast.pending_check
        FROM (
            SELECT DISTINCT fencing_token, operation, blocking_types, unnest(feature_ids) AS id FROM unnest(checks)
        ) features GROUP BY fencing_token, operation, blocking_types
    );
END $$;

-- Empties the list, and returns its checks. Its first row is already deleted, and is passed in.
CREATE FUNCTION holdfast.take_pending_checks(first_check holdfast.pending_check, first_tid tid)
RETURNS holdfast.pending_check[]
LANGUAGE plpgsql AS $$
DECLARE
    next_tid tid := holdfast.get_newest_pending_check();
    ignored text := set_config('holdfast.newest_pending_check', '', true);
    pending holdfast.pending_check;
    checks holdfast.pending_check[] := ARRAY[first_check];
    unmerged_id_count integer := 0;
BEGIN
    IF next_tid = first_tid THEN
        RETURN checks;
    END IF;
    -- RESET ALL clears the list's head. A full scan is slower, but sees only this transaction's rows.
    IF next_tid IS NULL THEN
        WITH deleted AS (DELETE FROM holdfast.pending_check stored RETURNING stored)
        SELECT checks || array_agg(stored) INTO checks FROM deleted;
    END IF;
    LOOP
        DELETE FROM holdfast.pending_check WHERE ctid = next_tid RETURNING * INTO pending;
        EXIT WHEN NOT FOUND;
        next_tid := pending.previous;
        checks := array_append(checks, pending);
        unmerged_id_count := unmerged_id_count + cardinality(pending.feature_ids);
        -- Merging as we go keeps memory proportional to the number of features, not of guard calls.
        IF unmerged_id_count > 500000 THEN
            checks := holdfast.merge_checks(checks);
            unmerged_id_count := 0;
        END IF;
    END LOOP;
    RETURN holdfast.merge_checks(checks);
END $$;

-- Locks the stripes of all guarded features until the transaction ends, and repeats the checks.
CREATE FUNCTION holdfast.run_pending_checks(checks holdfast.pending_check[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    only_check holdfast.pending_check := checks[1];
    ignored text;
BEGIN
    -- Most transactions have one operation, and need none of the queries below.
    IF cardinality(checks) = 1 THEN
        ignored := holdfast.lock_stripes_for_commit(only_check.feature_ids);
        RETURN holdfast.require_allowed(
            only_check.feature_ids, only_check.operation, only_check.blocking_types, only_check.fencing_token
        );
    END IF;
    PERFORM holdfast.lock_stripes_for_commit(ARRAY(SELECT unnest(feature_ids) FROM unnest(checks)));
    -- Tokens are checked first, so that a lost lock is reported as HF002 even if another process has it now.
    PERFORM holdfast.require_allowed(feature_ids, NULL, '{}', fencing_token)
    FROM unnest(checks) WHERE fencing_token IS NOT NULL;
    PERFORM holdfast.require_allowed(array_agg(id), operation, blocking_types, NULL)
    FROM unnest(checks), unnest(feature_ids) id WHERE blocking_types <> '{}' GROUP BY operation, blocking_types;
    RETURN true;
END $$;

-- COMMIT and PREPARE TRANSACTION fire deferred triggers. But so does SET CONSTRAINTS ALL IMMEDIATE, after
-- which the transaction stays open and must not hold stripes. Two triggers tell these cases apart.
--
-- The first notes its trigger depth and deletes the list's first row, which fires the second. In immediate
-- mode, the second runs inside that DELETE, one level deeper, and only queues the row again. At commit it
-- runs at the same depth, after all events that are already queued, so the application's deferred
-- constraints run before the stripes are locked. A guarded write that comes even later starts a new list.
CREATE FUNCTION holdfast.delete_first_pending_check() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    ignored text := set_config('holdfast.trigger_depth', pg_trigger_depth()::text, true);
BEGIN
    DELETE FROM holdfast.pending_check WHERE ctid = NEW.ctid;
    RETURN NULL;
END $$;

CREATE FUNCTION holdfast.check_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
DECLARE
    ignored text;
BEGIN
    IF pg_trigger_depth() > nullif(current_setting('holdfast.trigger_depth', true), '')::integer THEN
        SET CONSTRAINTS holdfast.delete_first_pending_check, holdfast.check_at_commit DEFERRED;
        INSERT INTO holdfast.pending_check VALUES (OLD.*);
    ELSE
        ignored := holdfast.run_pending_checks(holdfast.take_pending_checks(OLD, OLD.ctid));
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER delete_first_pending_check AFTER INSERT ON holdfast.pending_check
INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.previous IS NULL) EXECUTE FUNCTION holdfast.delete_first_pending_check();

CREATE CONSTRAINT TRIGGER check_at_commit AFTER DELETE ON holdfast.pending_check
INITIALLY DEFERRED FOR EACH ROW WHEN (OLD.previous IS NULL) EXECUTE FUNCTION holdfast.check_at_commit();

-- An explicit guard call is checked under `session_replication_role = replica` too.
ALTER TABLE holdfast.pending_check
    ENABLE ALWAYS TRIGGER delete_first_pending_check, ENABLE ALWAYS TRIGGER check_at_commit;
