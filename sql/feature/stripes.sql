-- Stripes: the rows of `feature_stripe`, which serve as mutexes for features. A feature has a stripe
-- even when it has no lock row.
--
-- An acquire or release updates its stripes. A guarded transaction locks its stripes FOR SHARE while it
-- commits. Both lock them in id order.
--
-- FOR SHARE is not fair: overlapping commits could keep an acquire waiting for ever. So an acquire or
-- release that must wait for a stripe first takes that stripe's priority lock, an advisory lock that
-- stops later commits. See "The check at commit" in docs/design.md.

-- The hash seed, and the first key of our advisory locks. It is "hold" in ASCII.
CREATE FUNCTION holdfast.get_lock_namespace() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 1752132708;

CREATE FUNCTION holdfast.get_stripe(feature_id text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (hashtextextended(feature_id COLLATE "C", holdfast.get_lock_namespace()) & 65535)::integer;

-- Every guarded commit holds a shared advisory lock with this second key, which is no stripe's id.
CREATE FUNCTION holdfast.get_commit_marker_key() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN -1;

-- The two probes below release the lock at once, so they use no space in PostgreSQL's lock table.

CREATE FUNCTION holdfast.is_any_commit_in_progress() RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_try_advisory_lock(holdfast.get_lock_namespace(), holdfast.get_commit_marker_key())
            THEN NOT pg_advisory_unlock(holdfast.get_lock_namespace(), holdfast.get_commit_marker_key())
            ELSE true END;

CREATE FUNCTION holdfast.is_priority_lock_held(stripe integer) RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_try_advisory_lock_shared(holdfast.get_lock_namespace(), stripe)
            THEN NOT pg_advisory_unlock_shared(holdfast.get_lock_namespace(), stripe)
            ELSE true END;

-- Locks stripes for an acquire or release, ahead of commits that arrive later. The caller updates the
-- stripes next, so it needs this only if `is_any_commit_in_progress`.
CREATE FUNCTION holdfast.lock_stripes_with_priority(stripes integer[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sorted_stripes integer[] := ARRAY(SELECT DISTINCT unnest(stripes) ORDER BY 1);
    contended_stripe integer := -1;
BEGIN
    -- The limit bounds our share of PostgreSQL's lock table. The caller's UPDATE locks any other stripes.
    FOR priority_lock_count IN 1..64 LOOP
        -- Locks the free stripes in order, up to the first one that another transaction holds.
        SELECT stripe INTO contended_stripe FROM unnest(sorted_stripes) stripe
        WHERE CASE WHEN stripe > contended_stripe THEN (
            SELECT id FROM holdfast.feature_stripe WHERE id = stripe FOR NO KEY UPDATE SKIP LOCKED
        ) IS NULL END
        LIMIT 1;
        EXIT WHEN NOT FOUND;
        PERFORM pg_advisory_xact_lock(holdfast.get_lock_namespace(), contended_stripe);
        PERFORM FROM holdfast.feature_stripe WHERE id = contended_stripe FOR NO KEY UPDATE;
    END LOOP;
END $$;

-- Waits for the holder of a stripe's priority lock to end its transaction, and keeps no lock.
CREATE FUNCTION holdfast.wait_for_priority_lock(stripe integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(holdfast.get_lock_namespace(), stripe);
    -- Rolling this block back releases the lock.
    RAISE SQLSTATE 'HF000';
EXCEPTION WHEN SQLSTATE 'HF000' THEN
END $$;

-- Locks stripes for a guarded commit, so that no acquire or release on them runs until it has ended.
-- Above READ COMMITTED, PostgreSQL raises 40001 if one has run since the transaction's snapshot.
CREATE FUNCTION holdfast.lock_stripes_for_commit(feature_ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ignored text := pg_advisory_xact_lock_shared(holdfast.get_lock_namespace(), holdfast.get_commit_marker_key());
    feature_id text;
    stripe integer;
    stripes integer[];
BEGIN
    FOREACH feature_id IN ARRAY feature_ids LOOP
        stripe := holdfast.get_stripe(feature_id);
        stripes := array_append(stripes, stripe);
        IF holdfast.is_priority_lock_held(stripe) THEN
            PERFORM holdfast.wait_for_priority_lock(stripe);
        END IF;
    END LOOP;
    -- The index scan locks the rows in id order.
    PERFORM FROM holdfast.feature_stripe WHERE id = ANY (stripes) FOR SHARE;
END $$;

-- Updates the stripes of an acquire, and reserves one fencing token for each of `request_count`
-- requests. Request number n gets the returned value plus n.
--
-- A token is greater than the `highest_token` of its stripes, so tokens increase even if the clock
-- moves back. It is also greater than the time in microseconds, so they increase after a restore.
CREATE FUNCTION holdfast.reserve_fencing_tokens(stripes integer[], request_count integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    lower_bound bigint := greatest(
        (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, nextval('holdfast.fencing_token')
    );
    min_token bigint;
    max_token bigint;
BEGIN
    IF holdfast.is_any_commit_in_progress() THEN
        PERFORM holdfast.lock_stripes_with_priority(stripes);
    END IF;
    -- The index scan locks the rows in id order.
    WITH updated AS (
        UPDATE holdfast.feature_stripe SET highest_token = greatest(highest_token, lower_bound) + request_count
        WHERE id = ANY (stripes) RETURNING highest_token
    )
    SELECT min(highest_token), max(highest_token) INTO min_token, max_token FROM updated;
    IF min_token < max_token THEN
        UPDATE holdfast.feature_stripe SET highest_token = max_token
        WHERE id = ANY (stripes) AND highest_token < max_token;
    END IF;
    RETURN max_token - request_count;
END $$;
