-- Drops the objects that the files in this directory create. An upgrade runs it after the migrations,
-- and then installs the new release's files.

DROP VIEW IF EXISTS holdfast.blocking_rule;
DROP TRIGGER IF EXISTS delete_first_pending_check ON holdfast.pending_check;
DROP TRIGGER IF EXISTS record_immediate_mode ON holdfast.pending_check;
DROP TRIGGER IF EXISTS check_at_commit ON holdfast.pending_check;

-- A routine that another object depends on, such as an application's trigger, is kept. The files replace
-- such routines, and the guard's functions too, which applications may be calling at this moment.
DO $$
DECLARE
    routine regprocedure;
    has_dropped_any boolean := true;
BEGIN
    WHILE has_dropped_any LOOP
        has_dropped_any := false;
        FOR routine IN
            SELECT oid FROM pg_proc
            WHERE pronamespace = 'holdfast'::regnamespace
              AND proname NOT IN ('guard', 'guard_all', 'require_locks', 'find_blocked_features')
              AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = pg_proc.oid)
        LOOP
            EXECUTE format('DROP ROUTINE %s', routine);
            has_dropped_any := true;
        END LOOP;
    END LOOP;
    EXECUTE (
        SELECT 'DROP TYPE ' || string_agg(oid::regclass::text, ', ') FROM pg_class
        WHERE relnamespace = 'holdfast'::regnamespace AND relkind = 'c'
    );
END $$;
