-- The two holds of a curation lock. Under one name, a lock has the person's hold, one run's hold, or
-- both. A hold is live while its `_expires_at` column is in the future.

-- Whether a read should report the lock. It raises 40001 if a hold has just expired and the row has
-- a concurrent writer.
CREATE FUNCTION holdfast.is_live(lock holdfast.curation_lock, row_xmax xid, now timestamptz) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN least(lock.person_expires_at, lock.run_expires_at) > now THEN true
            WHEN holdfast.is_recently_expired(lock.person_expires_at, now)
              OR holdfast.is_recently_expired(lock.run_expires_at, now)
            THEN CASE WHEN holdfast.require_no_concurrent_writer(row_xmax)
                      THEN greatest(lock.person_expires_at, lock.run_expires_at) > now END
            ELSE (greatest(lock.person_expires_at, lock.run_expires_at) > now) IS TRUE END;

-- Whether the given run has a live hold on the lock. A null `run_id` or `token_name` matches any.
CREATE FUNCTION holdfast.is_held_by_run(
    lock holdfast.curation_lock, run_id text, token_name text, now timestamptz
) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (lock.run_expires_at > now AND (run_id IS NULL OR lock.run_id = run_id)) IS TRUE
   AND (lock.run_token_name = token_name) IS NOT FALSE;

-- Whether a refresh or release applies to the run's hold and not the person's. If the request leaves
-- `is_run_hold` null, that is the case until a person joins the run.
CREATE FUNCTION holdfast.targets_run_hold(lock holdfast.curation_lock, is_run_hold boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(is_run_hold, lock.person_locked_at IS NULL);

-- Whether the hold that a refresh or release applies to is live and belongs to the caller.
CREATE FUNCTION holdfast.caller_owns_hold(
    lock holdfast.curation_lock, holder text, run_id text, token_name text, is_run_hold boolean, now timestamptz
) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (lock.locked_by = holder) IS NOT FALSE
   AND CASE WHEN holdfast.targets_run_hold(lock, is_run_hold)
            THEN holdfast.is_held_by_run(lock, run_id, token_name, now)
            ELSE (lock.person_expires_at > now) IS TRUE END;

-- Whether a steal or a force-release may end the lock: `if_held_by` holds it, and none of its live
-- holds was acquired after `seen_at`. A null condition is met.
CREATE FUNCTION holdfast.meets_preconditions(
    lock holdfast.curation_lock, if_held_by text, seen_at timestamptz, now timestamptz
) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (lock.locked_by <> if_held_by
     OR lock.person_expires_at > now AND lock.person_locked_at > seen_at
     OR lock.run_expires_at > now AND lock.run_locked_at > seen_at) IS NOT TRUE;

-- Encodes a live lock for `decode_locks` in src/repo/curation/read.rs. The run's fields are omitted
-- unless its hold is live, and the person's expiry is null unless that hold is.
CREATE FUNCTION holdfast.encode_lock(lock holdfast.curation_lock, now timestamptz) RETURNS bytea
LANGUAGE sql STABLE
RETURN CASE WHEN lock.run_expires_at > now THEN record_send((
    lock.dataset_id, lock.locked_by, lock.stolen_from, lock.stolen_at,
    lock.person_locked_at, lock.person_last_active_at,
    CASE WHEN lock.person_expires_at > now THEN lock.person_expires_at END,
    lock.run_locked_at, lock.run_last_active_at, lock.run_expires_at,
    lock.run_id, lock.agent_name, lock.run_token_name
)) ELSE record_send((
    lock.dataset_id, lock.locked_by, lock.stolen_from, lock.stolen_at,
    lock.person_locked_at, lock.person_last_active_at, lock.person_expires_at
)) END;
