-- Gives each of a curation lock's two holds its own columns.

-- The previous release's functions of a lock row depend on the columns that change here.
DO $$
DECLARE
    signatures text := (
        SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
        WHERE pronamespace = 'holdfast'::regnamespace AND 'holdfast.curation_lock'::regtype = ANY (proargtypes)
    );
BEGIN
    IF signatures IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || signatures;
    END IF;
END $$;

-- Concurrent releases could leave a row without a hold.
DELETE FROM holdfast.curation_lock WHERE expires_at = '-infinity';

-- These renames convert the rows that only a person holds.
ALTER TABLE holdfast.curation_lock RENAME locked_at TO person_locked_at;
ALTER TABLE holdfast.curation_lock RENAME last_active_at TO person_last_active_at;
ALTER TABLE holdfast.curation_lock RENAME expires_at TO person_expires_at;
ALTER TABLE holdfast.curation_lock RENAME run_until TO run_expires_at;
ALTER TABLE holdfast.curation_lock
    ALTER person_locked_at DROP NOT NULL,
    ALTER person_last_active_at DROP NOT NULL,
    ALTER person_expires_at DROP NOT NULL,
    ADD run_locked_at      timestamptz,
    ADD run_last_active_at timestamptz;

-- On the right-hand sides, the three renamed `person_` columns still have the times of the whole lock.
-- `person_until` is null unless a person has joined the run, and a released hold has -infinity. A job
-- with an agent name and no run id was stored as the person's hold.
UPDATE holdfast.curation_lock
SET run_locked_at = person_locked_at,
    run_last_active_at = person_last_active_at,
    run_expires_at = nullif(least(run_expires_at, person_expires_at), '-infinity'),
    run_lease = CASE WHEN run_id IS NULL THEN person_lease ELSE run_lease END,
    person_locked_at = CASE WHEN person_until IS NOT NULL THEN person_locked_at END,
    person_last_active_at = CASE WHEN person_until IS NOT NULL THEN person_last_active_at END,
    person_expires_at = CASE WHEN person_until IS NOT NULL
                             THEN nullif(least(person_until, person_expires_at), '-infinity') END,
    person_lease = CASE WHEN person_until IS NOT NULL THEN person_lease END
WHERE run_id IS NOT NULL OR agent_name IS NOT NULL;

ALTER TABLE holdfast.curation_lock DROP person_until;

-- routines: aaadda5c12719c7c
