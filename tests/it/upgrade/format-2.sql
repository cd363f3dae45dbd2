-- The output of pg_dump 14, without the stripes' rows, after calls to the API and to `holdfast.protect` of
-- release 0.2.0 (commit 9d306bf). Never edit it. The scoped token was issued with the clock set to 2100.
-- Its checksums also prove that no released migration has changed.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA holdfast;

CREATE TYPE holdfast.curation_write AS (
	dataset_ids bigint[],
	holder text COLLATE pg_catalog."C",
	run_id text COLLATE pg_catalog."C",
	agent_name text COLLATE pg_catalog."C",
	token_name text COLLATE pg_catalog."C",
	person_only boolean,
	forced boolean,
	if_held_by text COLLATE pg_catalog."C",
	lease interval,
	keeps_lease boolean
);

CREATE TYPE holdfast.feature_conflict AS (
	request integer,
	feature_id text COLLATE pg_catalog."C",
	cause text,
	ticket bigint,
	type text COLLATE pg_catalog."C",
	exclusive boolean
);

CREATE TYPE holdfast.feature_entry AS (
	request integer,
	feature_id text COLLATE pg_catalog."C",
	type text COLLATE pg_catalog."C",
	holder bytea,
	fencing_token bigint,
	lease interval,
	keeps_lease boolean,
	exclusive boolean,
	token_name text COLLATE pg_catalog."C",
	process text COLLATE pg_catalog."C",
	may_wait boolean,
	ticket bigint,
	blocked_by text[] COLLATE pg_catalog."C"
);

CREATE FUNCTION holdfast.acquire_datasets(writes holdfast.curation_write[], ids bigint[], OUT created_at timestamp with time zone, OUT created bigint[], OUT locks bytea, OUT granted boolean[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    locked record;
BEGIN
    -- New rows first. Only another insert ever waits for one, so the order below is not upset.
    created_at := holdfast.clock();
    WITH inserted AS (
        INSERT INTO holdfast.curation_lock
            (dataset_id, locked_at, last_active_at, expires_at, locked_by, run_id, agent_name,
             person_lease, run_lease, run_token_name)
        SELECT dataset_id, created_at, created_at, created_at + lease, holder, run_id, agent_name,
               CASE WHEN run_id IS NULL THEN lease END, CASE WHEN run_id IS NOT NULL THEN lease END,
               token_name
        -- Only each dataset's first acquire, as that is who is told that they made the row.
        FROM (SELECT DISTINCT ON (dataset_id) * FROM holdfast.by_dataset(writes) ORDER BY dataset_id, number) w
        ON CONFLICT DO NOTHING
        RETURNING dataset_id
    )
    SELECT ARRAY(TABLE inserted) INTO created;

    IF cardinality(created) < cardinality(ids) THEN
        locked := holdfast.lock_datasets(
            CASE WHEN created = '{}' THEN ids ELSE ARRAY(SELECT unnest(ids) EXCEPT ALL SELECT unnest(created)) END
        );
        IF array_position(locked.tids, NULL) IS NOT NULL THEN
            RAISE serialization_failure USING MESSAGE = 'a lock was released while it was being taken';
        END IF;
        SELECT * INTO locks, granted FROM holdfast.acquire_in_turn(writes, created, locked.tids, locked.now);
    END IF;

    -- Last, because it takes rows out of order. Small calls clear for each other, one time in four.
    IF random() < cardinality(created) / 4.0 THEN
        PERFORM holdfast.clear_lapsed_datasets(cardinality(created), created_at);
    END IF;
END $$;

CREATE FUNCTION holdfast.acquire_features(entries holdfast.feature_entry[], rivals boolean, new_only integer[], OUT held bytea, OUT conflicts bytea, OUT tallies bytea) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    totals record;
    last_token bigint;
    now timestamptz;
    guarded jsonb;
    -- The features that have a row, live or lapsed.
    occupied text[];
    undecided holdfast.feature_entry[] := entries;
    in_doubt holdfast.feature_entry[];
    refused_for_good text[];
    found_now holdfast.feature_conflict[];
    refusals holdfast.feature_conflict[] := '{}';
    refused integer[] := '{}';
    outrun integer[] := '{}';
    granted record;
    added bigint := 0;
BEGIN
    SELECT max(request) AS requests,
           array_agg(feature_id) AS features, array_agg(holdfast.stripe_of(feature_id)) AS stripes,
           array_agg(ticket) FILTER (WHERE ticket IS NOT NULL) AS tickets
    INTO totals FROM unnest(entries);
    last_token := holdfast.reserve_tokens(totals.stripes, totals.requests);
    -- In order, so that guards that wait for them close no cycle.
    PERFORM pg_advisory_xact_lock_shared(key)
    FROM (SELECT DISTINCT holdfast.grant_key(unnest(totals.stripes)) ORDER BY 1) keys (key);
    -- A guard that has been open since before an upgrade holds only the feature's own key.
    IF holdfast.is_taken(holdfast.any_guard_key())
        OR EXISTS (SELECT FROM unnest(totals.features) id WHERE holdfast.is_taken(holdfast.feature_key(id)))
    THEN
        guarded := holdfast.guarded_types(totals.features);
    END IF;

    -- Most features have no lock and no waiter. Passing them by saves a sixth of a lock and its release.
    SELECT array_agg(feature_id) FILTER (WHERE has_rows),
           array_agg(e) FILTER (WHERE has_rows OR guarded IS NOT NULL OR (
               SELECT true FROM holdfast.feature_queue
               WHERE feature_id = e.feature_id AND ticket < holdfast.place_of(e) LIMIT 1
           ))
    INTO occupied, in_doubt FROM unnest(entries) e LEFT JOIN LATERAL (
        SELECT true FROM holdfast.feature_lock WHERE feature_id = e.feature_id LIMIT 1
    ) found (has_rows) ON true;

    -- A lock that may be renewed at its last moment is taken first, which is how reads can tell.
    IF occupied IS NOT NULL THEN
        PERFORM FROM unnest(in_doubt) e JOIN holdfast.feature_lock l
            ON l.feature_id = ANY (ARRAY[e.feature_id]) AND l.holder = e.holder
        WHERE l.expires_at < clock_timestamp() + holdfast.longest_write() FOR NO KEY UPDATE OF l;
    END IF;
    now := holdfast.clock();

    -- Were a lapsed row left under a new lock, a clock that steps back would revive it. This also
    -- waits for a refresh that has read an earlier clock.
    IF occupied IS NOT NULL THEN
        DELETE FROM holdfast.feature_lock WHERE feature_id = ANY (occupied) AND expires_at <= now;
    END IF;

    IF new_only IS NOT NULL AND occupied IS NOT NULL THEN
        refusals := ARRAY(
            SELECT (request, feature_id, 'held', NULL, e.type, e.exclusive)::holdfast.feature_conflict
            FROM unnest(entries) e
            WHERE request = ANY (new_only)
              AND EXISTS (SELECT FROM holdfast.own_locks(e.feature_id, e.holder, e.type, now) OFFSET 0)
        );
        refused := ARRAY(SELECT DISTINCT request FROM unnest(refusals));
    END IF;

    LOOP
        found_now := CASE WHEN in_doubt IS NOT NULL THEN holdfast.conflicts_of(in_doubt, guarded, now) END;
        IF cardinality(found_now) > 0 THEN
            refusals := refusals || found_now;
            refused := ARRAY(SELECT DISTINCT request FROM unnest(refusals));
            EXIT WHEN NOT EXISTS (SELECT FROM unnest(undecided) WHERE request <> ALL (refused));
        END IF;
        IF rivals THEN
            outrun := holdfast.outrun_requests(undecided, refused);
        END IF;
        granted := holdfast.grant_requests(undecided, refused || outrun, occupied IS NOT NULL, last_token, now);
        held := coalesce(held, '') || granted.held;
        added := added + granted.added;
        EXIT WHEN cardinality(outrun) = 0;
        undecided := ARRAY(SELECT e FROM unnest(undecided) e WHERE e.request = ANY (outrun));
        in_doubt := undecided;
    END LOOP;

    IF cardinality(refusals) > 0 THEN
        refusals := holdfast.queue_refused(entries, refusals, now);
    END IF;
    IF totals.tickets IS NOT NULL THEN
        PERFORM holdfast.leave_queue(ARRAY(
            SELECT unnest(totals.tickets) EXCEPT SELECT ticket FROM unnest(refusals)
        ));
    END IF;
    IF cardinality(refusals) > 0 THEN
        SELECT string_agg(record_send((request, feature_id, cause, ticket, type, exclusive)), ''),
               array_agg(feature_id) FILTER (WHERE ticket IS NULL)
        INTO conflicts, refused_for_good FROM unnest(refusals);
        tallies := CASE WHEN refused_for_good IS NOT NULL THEN holdfast.tallies(refused_for_good, now) END;
    END IF;

    -- Last, because it takes stripes out of order, and we must wait for nothing after that. Small
    -- calls clear for each other.
    IF added > 0 AND random() < pg_column_size(entries) / 512.0 THEN
        PERFORM holdfast.clear_lapsed_features(pg_column_size(entries), added, now);
    END IF;
END $$;

CREATE FUNCTION holdfast.acquire_in_turn(writes holdfast.curation_write[], created bigint[], tids tid[], now timestamp with time zone, OUT locks bytea, OUT granted boolean[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    w record;
    l holdfast.curation_lock;
    outcomes bytea[];
    -- The rows to write, and where each is.
    changed holdfast.curation_lock[];
    changed_at tid[] := '{}';
    -- The lock is the caller's to renew or join, so nothing is stolen.
    is_own boolean;
    steals boolean;
    -- Of the hold that the caller asks for, and of the other one under that name.
    own_end timestamptz;
    other_end timestamptz;
    keeps_lease boolean;
    lease interval;
BEGIN
    FOR w IN
        SELECT * FROM (
            SELECT *, tids[row_number() OVER ()] AS row_tid FROM (
                SELECT *, dataset_id IS DISTINCT FROM lag(dataset_id) OVER () AS is_first
                FROM holdfast.by_dataset(writes)
            ) asked
            WHERE NOT (is_first AND dataset_id IN (SELECT unnest(created)))
        ) rest, LATERAL (SELECT stored FROM holdfast.curation_lock stored WHERE ctid = row_tid OFFSET 0) met
    LOOP
        IF w.dataset_id IS DISTINCT FROM l.dataset_id THEN
            l := w.stored;
        END IF;
        is_own := l.expires_at > now AND l.locked_by = w.holder
              AND (w.run_id IS NULL OR holdfast.run_holds(l, w.run_id, w.token_name, now));
        steals := w.forced AND (l.locked_by = w.if_held_by) IS NOT FALSE;
        IF NOT (is_own OR steals OR l.expires_at <= now) THEN
            granted := array_append(granted, false);
            outcomes := array_append(outcomes, holdfast.packed(l, now));
            CONTINUE;
        END IF;

        IF NOT is_own THEN
            l.stolen_from := CASE WHEN l.expires_at > now THEN l.locked_by END;
            l.stolen_at := CASE WHEN l.expires_at > now THEN now END;
            l.locked_by := w.holder;
        END IF;
        own_end := CASE WHEN w.run_id IS NULL THEN holdfast.person_end(l) ELSE holdfast.run_end(l) END;
        other_end := CASE WHEN w.run_id IS NULL THEN holdfast.run_end(l) ELSE holdfast.person_end(l) END;
        keeps_lease := w.keeps_lease AND is_own AND own_end > now;
        lease := holdfast.next_lease(
            w.lease, keeps_lease, CASE WHEN w.run_id IS NULL THEN l.person_lease ELSE l.run_lease END
        );
        own_end := greatest(now + lease, CASE WHEN keeps_lease THEN own_end END);

        IF is_own AND w.run_id IS NULL AND other_end > now AND NOT steals THEN
            -- A person joins a run, or renews beside it.
            l.person_until := own_end;
            l.person_lease := lease;
            l.run_until := other_end;
        ELSIF is_own AND w.run_id IS NOT NULL AND l.person_until IS NOT NULL THEN
            -- A run renews, and a person has joined it.
            l.run_until := own_end;
            l.run_lease := lease;
            l.person_until := other_end;
            l.agent_name := w.agent_name;
            l.run_token_name := w.token_name;
        ELSE
            l.person_until := NULL;
            l.run_until := NULL;
            l.person_lease := CASE WHEN w.run_id IS NULL THEN lease END;
            l.run_lease := CASE WHEN w.run_id IS NOT NULL THEN lease END;
            l.run_id := w.run_id;
            l.agent_name := w.agent_name;
            l.run_token_name := w.token_name;
        END IF;
        l.expires_at := greatest(own_end, l.person_until, l.run_until);
        l.locked_at := now;
        l.last_active_at := now;
        granted := array_append(granted, true);
        outcomes := array_append(outcomes, holdfast.packed(l, now));
        IF w.row_tid IS DISTINCT FROM changed_at[cardinality(changed_at)] THEN
            changed_at := array_append(changed_at, w.row_tid);
        END IF;
        changed[cardinality(changed_at)] := l;
    END LOOP;

    IF changed IS NOT NULL THEN
        UPDATE holdfast.curation_lock stored
        SET locked_by = o.locked_by, locked_at = now, last_active_at = now, expires_at = o.expires_at,
            person_until = o.person_until, person_lease = o.person_lease,
            run_until = o.run_until, run_lease = o.run_lease,
            run_id = o.run_id, agent_name = o.agent_name, run_token_name = o.run_token_name,
            stolen_from = o.stolen_from, stolen_at = o.stolen_at
        FROM unnest(changed) WITH ORDINALITY o WHERE stored.ctid = changed_at[ordinality];
    END IF;
    SELECT string_agg(packed, '') INTO locks FROM unnest(outcomes) packed;
END $$;

CREATE FUNCTION holdfast.active_datasets(schema_version bigint, holder text, run text, agent text, jobs boolean, after bigint, page_size integer, among bigint[], OUT locks bytea, OUT next bigint) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    most_rows integer := page_size + 50000;
BEGIN
    -- The best plan depends on which filters are given.
    SET LOCAL plan_cache_mode = force_custom_plan;
    WITH indexed AS NOT MATERIALIZED (
        SELECT dataset_id, CASE
            WHEN holdfast.is_live(l, xmax, now)
             AND (run IS NULL OR holdfast.run_end(l) > now)
             AND (agent IS NULL OR agent_name = agent AND holdfast.shows_job(l, now))
             AND CASE jobs WHEN true THEN holdfast.shows_job(l, now)
                           WHEN false THEN coalesce(person_until > now, NOT holdfast.shows_job(l, now))
                           ELSE true END
            THEN holdfast.packed(l, now) END AS lock
        FROM holdfast.curation_lock l
        WHERE (after IS NULL OR dataset_id > after)
          AND (among IS NULL OR dataset_id = ANY (among))
          AND (holder IS NULL OR locked_by = holder)
          AND (run IS NULL OR run_id = run)
    )
    SELECT string_agg(lock, ''),
           CASE WHEN count(*) = page_size THEN max(dataset_id) ELSE (
               SELECT dataset_id FROM indexed ORDER BY dataset_id OFFSET most_rows - 1 LIMIT 1
           ) END
    INTO locks, next
    FROM (
        SELECT * FROM (SELECT * FROM indexed ORDER BY dataset_id LIMIT most_rows) looked_at
        WHERE lock IS NOT NULL LIMIT page_size
    ) page;
END $$;

CREATE FUNCTION holdfast.all_tokens(schema_version bigint, known_digest bigint, OUT now timestamp with time zone, OUT digest bigint, OUT signing_key bytea, OUT tokens bytea) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    now := holdfast.begin_read(schema_version);
    SELECT current, key, (
        SELECT string_agg(
            record_send((secret_hash, id, name, role, created_at, expires_at, feature_prefix)), ''
            ORDER BY id
        ) FROM holdfast.token WHERE current IS DISTINCT FROM known_digest
    ) INTO digest, signing_key, tokens
    FROM (
        SELECT key, hashtextextended(key::text, 0) # coalesce((
            SELECT bit_xor(hashtextextended(concat(secret_hash, extract(epoch FROM expires_at), feature_prefix), id))
            FROM holdfast.token
        ), 0) FROM holdfast.signing_key OFFSET 0
    ) digested (key, current);
END $$;

CREATE FUNCTION holdfast.announce(schema_version bigint, channel text, notices text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    SET LOCAL synchronous_commit = off;
    PERFORM pg_notify(channel, notice) FROM unnest(notices) notice;
END $$;

CREATE FUNCTION holdfast.feature_key(feature_id text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN hashtextextended((feature_id COLLATE "C"), (1752132708)::bigint);

CREATE FUNCTION holdfast.any_guard_key() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (holdfast.feature_key(''::text) # (1)::bigint);

CREATE FUNCTION holdfast.begin_read(schema_version bigint) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    applied text := holdfast.configure(1000);
    fits boolean := holdfast.require_version(schema_version);
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'this server is a standby';
    END IF;
    RETURN holdfast.clock();
END $$;

CREATE PROCEDURE holdfast.begin_write(IN schema_version bigint, IN lock_wait_ms integer DEFAULT 1000)
    LANGUAGE plpgsql
    AS $$
DECLARE
    applied pg_catalog.text;
BEGIN
    -- Each step of a write must see what was committed while an earlier step waited.
    IF pg_catalog.textne(pg_catalog.current_setting('transaction_isolation'), 'read committed') THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    applied := pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    applied := holdfast.configure(lock_wait_ms) || set_config('client_min_messages', 'error', true);
    -- From version 17. It would end the wait for a standby, and so show what is not replicated.
    IF current_setting('transaction_timeout', true) <> '0' THEN
        applied := set_config('transaction_timeout', '0', true);
    END IF;
    applied := holdfast.require_version(schema_version);
END $$;

CREATE FUNCTION holdfast.blocked(asked text, asker bytea, types text[], exclusive_holder bytea) RETURNS TABLE(operation text, blocked_by text[])
    LANGUAGE sql STABLE
    AS $$
    SELECT operation,
           CASE WHEN blocked_by <@ types THEN blocked_by
                ELSE ARRAY(SELECT t FROM unnest(blocked_by) t WHERE t = ANY (types)) END
    FROM holdfast.blocking_rule
    WHERE operation = coalesce(asked, operation) AND blocked_by && types
      AND (asker = exclusive_holder) IS NOT TRUE
    OFFSET 0
$$;

CREATE FUNCTION holdfast.blocked_operations(schema_version bigint, features text[], operations text[], askers bytea[]) RETURNS TABLE(question bigint, locks bigint, operation text, blocked_by text[])
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN QUERY
    SELECT q.number, held.count, b.operation, b.blocked_by
    FROM (
        SELECT feature, array_agg(number) AS numbers, array_agg(asked) AS asked, array_agg(asker) AS by
        FROM unnest(features, operations, askers) WITH ORDINALITY q (feature, asked, asker, number)
        GROUP BY feature
    ) about
    CROSS JOIN holdfast.locks_on(about.feature, now, for_read => true) held
    CROSS JOIN LATERAL (
        SELECT unnest(about.numbers), unnest(about.asked), unnest(about.by), held.types, held.exclusive_holder
    ) q (number, asked, asker, types, exclusive_holder)
    LEFT JOIN holdfast.blocked(q.asked, q.asker, q.types, q.exclusive_holder) b ON true;
END $$;

CREATE FUNCTION holdfast.lock_types() RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY['featureData'::text, 'observationModification'::text, 'observationDeletion'::text, 'observationCreation'::text];

CREATE FUNCTION holdfast.types_blocking(asked text) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT blocked_by FROM holdfast.blocking_rule WHERE operation = asked COLLATE "C");
END $$;

CREATE FUNCTION holdfast.blockers_of(type text) RETURNS text[]
    LANGUAGE sql STABLE
    RETURN CASE WHEN (type <> ALL (holdfast.lock_types())) THEN holdfast.types_blocking(type) ELSE NULL::text[] END;

CREATE FUNCTION holdfast.by_dataset(writes holdfast.curation_write[]) RETURNS TABLE(dataset_id bigint, holder text, run_id text, agent_name text, token_name text, person_only boolean, forced boolean, if_held_by text, lease interval, keeps_lease boolean, number bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT unnest(dataset_ids), holder, run_id, agent_name, token_name,
           person_only, forced, if_held_by, lease, keeps_lease, ordinality
    FROM unnest(writes) WITH ORDINALITY ORDER BY 1, ordinality
$$;

CREATE FUNCTION holdfast.census(schema_version bigint, family text, first_page bigint, pages integer, OUT live bigint, OUT oldest_seconds double precision, OUT next_page bigint) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    start tid := format('(%s,0)', first_page);
    stop tid := format('(%s,0)', first_page + pages);
    oldest timestamptz;
BEGIN
    IF family = 'curation' THEN
        SELECT count(*), min(locked_at) INTO live, oldest FROM holdfast.curation_lock
        WHERE ctid >= start AND ctid < stop AND expires_at > now;
    ELSE
        SELECT count(*), min(granted_at) INTO live, oldest FROM holdfast.feature_lock
        WHERE ctid >= start AND ctid < stop AND expires_at > now;
    END IF;
    oldest_seconds := greatest(extract(epoch FROM now - oldest), 0);
    IF (first_page + pages) * current_setting('block_size')::bigint
        < pg_relation_size(format('holdfast.%s_lock', family))
    THEN
        next_page := first_page + pages;
    END IF;
END $$;

CREATE PROCEDURE holdfast.check_ready(IN schema_version bigint, OUT disk_has_room boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL holdfast.begin_write(schema_version, 500);
    disk_has_room := holdfast.disk_has_room();
    INSERT INTO holdfast.readiness (checked_at) VALUES (holdfast.clock())
    ON CONFLICT (is_the_row) DO UPDATE SET checked_at = excluded.checked_at;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE FUNCTION holdfast.types_meant(type text) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (type IS NULL) THEN holdfast.lock_types() ELSE ARRAY[type] END;

CREATE FUNCTION holdfast.clash(type text, exclusive boolean, blocked_by text[], other_type text, other_exclusive boolean, other_blocked_by text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (blocked_by IS NOT NULL) THEN (holdfast.types_meant(other_type) && blocked_by) WHEN (other_blocked_by IS NOT NULL) THEN (holdfast.types_meant(type) && other_blocked_by) ELSE (exclusive OR other_exclusive) END;

CREATE FUNCTION holdfast.clear_lapsed_datasets(added integer, now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    stretch record := holdfast.random_stretch('holdfast.curation_lock', 1 + added / 16);
BEGIN
    DELETE FROM holdfast.curation_lock WHERE expires_at <= now AND ctid = ANY (ARRAY(
        SELECT ctid FROM holdfast.curation_lock
        WHERE ctid >= stretch.start AND ctid < stretch.stop AND expires_at <= now - holdfast.longest_write()
        LIMIT 2 * added + 64 FOR UPDATE SKIP LOCKED
    ));
END $$;

CREATE FUNCTION holdfast.clear_lapsed_features(request_bytes integer, added bigint, now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    stretch record := holdfast.random_stretch('holdfast.feature_lock', 1 + request_bytes / 1024);
BEGIN
    DELETE FROM holdfast.feature_lock WHERE expires_at <= now AND ctid = ANY (ARRAY(
        SELECT l.ctid FROM holdfast.feature_lock l
        WHERE l.ctid >= stretch.start AND l.ctid < stretch.stop AND l.expires_at <= now - holdfast.longest_write()
          -- Whoever has the stripe may have read an earlier clock, and be renewing this very row.
          AND (SELECT true FROM holdfast.feature_stripe
               WHERE id = holdfast.stripe_of(l.feature_id) FOR NO KEY UPDATE SKIP LOCKED)
        LIMIT added + 64 FOR UPDATE SKIP LOCKED
    ));
END $$;

CREATE FUNCTION holdfast.clock() RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN date_trunc('milliseconds'::text, clock_timestamp());

CREATE FUNCTION holdfast.configure(lock_wait_ms integer) RETURNS text
    LANGUAGE sql
    RETURN ((((set_config('lock_timeout'::text, (lock_wait_ms)::text, true) || set_config('plan_cache_mode'::text, 'force_generic_plan'::text, true)) || set_config('enable_seqscan'::text, 'off'::text, true)) || set_config('enable_bitmapscan'::text, 'off'::text, true)) || set_config('jit'::text, 'off'::text, true));

CREATE FUNCTION holdfast.conflicts_of(entries holdfast.feature_entry[], guarded jsonb, now timestamp with time zone) RETURNS holdfast.feature_conflict[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT (e.request, e.feature_id, e.cause, NULL, e.type, e.exclusive)::holdfast.feature_conflict
        FROM (
            SELECT (entry).request, (entry).feature_id, (entry).holder, (entry).type, (entry).exclusive,
                   coalesce(cause, CASE
                       WHEN guarded -> (entry).feature_id ?| holdfast.types_meant((entry).type)
                         OR guarded -> '' ?| holdfast.types_meant((entry).type) THEN 'guard'
                   END) AS cause
            FROM holdfast.obstacles(entries, now)
            OFFSET 0
        ) e
        WHERE e.cause IS NOT NULL
          -- Nothing holds up an entry that only renews.
          AND (SELECT count(*) FROM holdfast.own_locks(e.feature_id, e.holder, e.type, now) own
               WHERE own.exclusive OR NOT e.exclusive) < cardinality(holdfast.types_meant(e.type))
    );
END $$;

CREATE PROCEDURE holdfast.create_scoped_token(IN schema_version bigint, IN secret_hash bytea, IN name text, IN role text, IN dataset_ids bigint[], IN feature_fingerprints bigint[], IN ttl_seconds bigint, IN not_after timestamp with time zone, OUT expires_at timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
DECLARE
    now pg_catalog.timestamptz;
BEGIN
    CALL holdfast.begin_write(schema_version);
    now := holdfast.clock();
    -- Nothing sweeps. Each new token clears many more expired ones than it adds.
    DELETE FROM holdfast.scoped_token WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM holdfast.scoped_token t WHERE t.expires_at <= now
        ORDER BY t.expires_at LIMIT 64 FOR UPDATE SKIP LOCKED
    ));
    IF not_after IS NULL OR not_after > now THEN
        expires_at := least(now + make_interval(secs => ttl_seconds), not_after);
        INSERT INTO holdfast.scoped_token
            (secret_hash, name, role, expires_at, dataset_ids, feature_fingerprints)
        VALUES (secret_hash, name, role, expires_at, dataset_ids, feature_fingerprints);
    END IF;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE PROCEDURE holdfast.create_token(IN schema_version bigint, IN name text, IN role text, IN secret_hash bytea, IN expires_at timestamp with time zone, IN feature_prefix text, OUT id bigint, OUT created_at timestamp with time zone)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    INSERT INTO holdfast.token AS t (name, role, secret_hash, expires_at, feature_prefix)
    VALUES (name, role, secret_hash, expires_at, feature_prefix)
    RETURNING t.id, t.created_at INTO id, created_at;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE FUNCTION holdfast.datasets_of_runs(schema_version bigint, runs text[], token_names text[], afters bigint[], page_sizes integer[]) RETURNS TABLE(dataset_ids bigint[], next bigint)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN QUERY
    SELECT page.*
    FROM unnest(runs, token_names, afters, page_sizes) WITH ORDINALITY q (run, token, after, page_size, number),
    LATERAL (
        SELECT coalesce(array_agg(dataset_id) FILTER (WHERE is_held), '{}'),
               CASE WHEN count(*) = q.page_size THEN max(dataset_id) END
        FROM (
            SELECT dataset_id,
                   CASE WHEN holdfast.is_live(l, xmax, now) THEN holdfast.run_holds(l, q.run, q.token, now) END
            FROM holdfast.curation_lock l WHERE run_id = q.run AND dataset_id > q.after
            ORDER BY dataset_id LIMIT q.page_size
        ) looked_at (dataset_id, is_held)
    ) page
    ORDER BY q.number;
END $$;

CREATE FUNCTION holdfast.disk_has_room() RETURNS boolean
    LANGUAGE plpgsql
    SET work_mem TO '64kB'
    SET temp_tablespaces TO ''
    AS $$
BEGIN
    PERFORM FROM unnest(array_fill(repeat('x', 8192), ARRAY[16]));
    RETURN true;
EXCEPTION
    WHEN disk_full THEN RETURN false;
    -- Temporary files are forbidden, so there is no telling.
    WHEN configuration_limit_exceeded THEN RETURN true;
END $$;

CREATE FUNCTION holdfast.feature_processes(schema_version bigint, after_token_name text, after_process text, page_size integer) RETURNS bytea
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN (
        SELECT string_agg(record_send((p.token_name, p.process, features, last_active_at, expires_at)), ''
                          ORDER BY p.token_name, p.process)
        FROM (
            SELECT DISTINCT token_name, process FROM (
                SELECT token_name, process FROM holdfast.feature_lock
                WHERE (token_name, process) > (coalesce(after_token_name, ''), coalesce(after_process, ''))
                ORDER BY token_name, process LIMIT 20000
            ) stretch
            ORDER BY token_name, process LIMIT page_size
        ) p, LATERAL (
            SELECT count(DISTINCT feature_id), max(last_active_at), max(expires_at) FROM holdfast.feature_lock l
            WHERE token_name = p.token_name AND process = p.process AND holdfast.is_live(l, xmax, now)
        ) live (features, last_active_at, expires_at)
    );
END $$;

CREATE FUNCTION holdfast.feature_readers(schema_version bigint, after text, page_size integer) RETURNS TABLE(reader text, all_features boolean, features bigint)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN QUERY
    SELECT p.reader, has.every, CASE WHEN has.every THEN 0 ELSE has.total END
    FROM (
        SELECT DISTINCT stretch.reader FROM (
            SELECT r.reader FROM holdfast.feature_reader r
            WHERE r.reader > coalesce(after, '') ORDER BY 1 LIMIT 20000
        ) stretch
        ORDER BY 1 LIMIT page_size
    ) p, LATERAL (
        SELECT bool_or(r.feature_id = ''), count(*) FROM holdfast.feature_reader r
        WHERE r.reader = p.reader
    ) has (every, total)
    ORDER BY 1;
END $$;

CREATE FUNCTION holdfast.feature_status(schema_version bigint, features text[]) RETURNS bytea
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN holdfast.tallies(features, now);
END $$;

CREATE FUNCTION holdfast.find_scoped_token(schema_version bigint, hash bytea) RETURNS TABLE(name text, role text, dataset_ids bigint[], feature_fingerprints bigint[])
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN QUERY
    SELECT t.name, t.role, t.dataset_ids, t.feature_fingerprints
    FROM holdfast.scoped_token t WHERE t.secret_hash = hash;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE holdfast.feature_waiter (
    ticket bigint NOT NULL,
    alive_until timestamp with time zone NOT NULL,
    feature_ids text[] NOT NULL COLLATE pg_catalog."C",
    guards_only_since timestamp with time zone
)
WITH (fillfactor='50', vacuum_truncate='false');

CREATE FUNCTION holdfast.goes_first(w holdfast.feature_waiter, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (((w).guards_only_since < transaction_timestamp()) AND ((w).alive_until > now));

CREATE FUNCTION holdfast.grant_key(stripe integer) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (holdfast.feature_key(''::text) # ((32 + (stripe % 32)))::bigint);

CREATE FUNCTION holdfast.grant_requests(entries holdfast.feature_entry[], passed_over integer[], may_renew boolean, last_token bigint, now timestamp with time zone, OUT held bytea, OUT added bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Holding the stripes, we need no upsert, which costs more than a plain insert.
    WITH inserted AS (
        INSERT INTO holdfast.feature_lock AS l
            (expires_at, fencing_token, exclusive, feature_id, holder, type, token_name, process, lease,
             blocked_by, granted_at, last_active_at)
        SELECT now + e.lease, last_token + e.request, e.exclusive, e.feature_id, e.holder,
               unnest(missing.types), e.token_name, e.process, e.lease, e.blocked_by, now, now
        FROM unnest(entries) e, LATERAL (
            SELECT array_agg(type) FROM holdfast.own_locks(e.feature_id, e.holder, e.type, now)
            WHERE may_renew
        ) own (types), LATERAL (
            SELECT CASE WHEN own.types IS NULL THEN holdfast.types_meant(e.type) ELSE ARRAY(
                SELECT unnest(holdfast.types_meant(e.type)) EXCEPT SELECT unnest(own.types)
            ) END
        ) missing (types)
        WHERE e.request <> ALL (passed_over)
        RETURNING holdfast.packed(l, false) AS lock
    )
    SELECT coalesce(string_agg(lock, ''), ''), count(*) INTO held, added FROM inserted;

    IF may_renew AND added < (
        SELECT sum(cardinality(holdfast.types_meant(type))) FROM unnest(entries) WHERE request <> ALL (passed_over)
    ) THEN
        WITH renewed AS (
            UPDATE holdfast.feature_lock l
            SET expires_at = greatest(l.expires_at, now + holdfast.next_lease(e.lease, e.keeps_lease, l.lease)),
                lease = holdfast.next_lease(e.lease, e.keeps_lease, l.lease),
                last_active_at = now,
                granted_at = CASE WHEN e.exclusive AND NOT l.exclusive THEN now ELSE l.granted_at END,
                exclusive = l.exclusive OR e.exclusive,
                fencing_token = CASE WHEN e.exclusive AND NOT l.exclusive
                                     THEN last_token + e.request ELSE l.fencing_token END
            FROM unnest(entries) e
            WHERE l.feature_id = ANY (ARRAY[e.feature_id]) AND l.holder = e.holder
              AND holdfast.is_named(e.type, l.type, l.blocked_by)
              AND e.request <> ALL (passed_over) AND l.fencing_token <> last_token + e.request
            RETURNING holdfast.packed(l, true) AS lock
        )
        SELECT held || coalesce(string_agg(lock, ''), '') INTO held FROM renewed;
    END IF;
END $$;

CREATE PROCEDURE holdfast.grant_rights(IN schema_version bigint, IN person text, IN features text[])
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    INSERT INTO holdfast.feature_reader (reader, feature_id)
    SELECT person, feature FROM unnest(coalesce(features, ARRAY[''])) feature ORDER BY feature
    ON CONFLICT DO NOTHING;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE FUNCTION holdfast.guard(feature_id text, operation text, fencing_token bigint DEFAULT NULL::bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.guard_all(ARRAY[feature_id], operation, fencing_token);
END $$;

CREATE FUNCTION holdfast.guard_all(feature_ids text[], operation text, fencing_token bigint DEFAULT NULL::bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    -- The caller's column may have any collation. No feature has an empty id.
    features text[] COLLATE "C" := array_remove(feature_ids COLLATE "C", '');
    asked text COLLATE "C" := operation;
    -- Row triggers repeat themselves, so what passed for a single feature is noted.
    notes text := CASE WHEN cardinality(features) = 1 THEN holdfast.notes_on(features[1], 'passed') END;
    note text COLLATE "C" := quote_literal(features[1]) || asked || ';';
    passed text COLLATE "C" := coalesce(current_setting(notes, true), '');
    is_repeat boolean := coalesce(strpos(passed, ';' || note) > 0, false);
    on_snapshot boolean;
    kept_out text[] COLLATE "C";
    now timestamptz;
BEGIN
    IF is_repeat AND coalesce(fencing_token, holdfast.remembered_token(features[1])) IS NULL THEN
        RETURN;
    END IF;
    IF features IS NULL OR array_position(features, NULL) IS NOT NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'holdfast.guard needs a feature id';
    END IF;
    SELECT blocked_by INTO kept_out FROM holdfast.blocking_rule r WHERE r.operation = asked;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L is not an operation', asked),
            HINT = (SELECT 'Use one of: ' || string_agg(r.operation, ', ') FROM holdfast.blocking_rule r);
    END IF;
    on_snapshot := current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

    IF kept_out = '{}' THEN
        -- A read-only transaction reads only its snapshot, so that is where its locks must be live.
        IF on_snapshot AND fencing_token IS NOT NULL AND current_setting('transaction_read_only') = 'off' THEN
            PERFORM holdfast.require_fresh_snapshot(features);
        END IF;
    ELSIF NOT is_repeat AND features <> '{}' THEN
        IF pg_is_in_recovery() THEN
            RAISE read_only_sql_transaction USING MESSAGE = 'a standby cannot guard a write';
        END IF;
        IF on_snapshot THEN
            PERFORM holdfast.require_fresh_snapshot(features);
        END IF;
        -- Before the keys too, so that writers who are refused again and again keep no job out.
        PERFORM holdfast.require_all_allowed(features, asked, kept_out, fencing_token, true, holdfast.clock());
        PERFORM holdfast.take_guard_keys(features, kept_out);
        -- Read before the wait, so that no grant that we do not wait for has an earlier clock.
        now := holdfast.clock();
        PERFORM holdfast.wait_out_grants(features);
        IF on_snapshot THEN
            PERFORM holdfast.require_fresh_snapshot(features);
        END IF;
    END IF;
    PERFORM holdfast.require_all_allowed(
        features, asked, kept_out, fencing_token, false, coalesce(now, holdfast.clock())
    );

    IF fencing_token IS NOT NULL THEN
        PERFORM holdfast.remember_token(features, fencing_token);
    END IF;
    IF now IS NOT NULL AND notes IS NOT NULL THEN
        -- A note that is dropped only costs another look.
        passed := CASE WHEN octet_length(passed) BETWEEN 1 AND 16384 THEN passed ELSE ';' END;
        passed := set_config(notes, passed || note, true);
    END IF;
END $$;

CREATE FUNCTION holdfast.guard_key(feature_id text, kept_out text[]) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN ((holdfast.feature_key(feature_id) # (hash_array((kept_out COLLATE "C")))::bigint) # (hash_array((holdfast.lock_types() COLLATE "C")))::bigint);

CREATE FUNCTION holdfast.guard_table() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET row_security TO 'off'
    SET jit TO 'off'
    AS $_$
DECLARE
    id text := format('(r.%I::text COLLATE "C")', TG_ARGV[0]);
    on_insert text := nullif(TG_ARGV[1], '');
    on_update text := nullif(TG_ARGV[2], '');
    on_delete text := nullif(TG_ARGV[3], '');
    old_rows text := CASE WHEN TG_OP = 'TRUNCATE' THEN TG_RELID::regclass::text
                          WHEN TG_LEVEL = 'ROW' THEN '(SELECT ($1).*)' ELSE 'old_rows' END;
    new_rows text := CASE WHEN TG_LEVEL = 'ROW' THEN '(SELECT ($2).*)' ELSE 'new_rows' END;
    added text[];
    changed text[];
    removed text[];
BEGIN
    IF TG_OP = 'TRUNCATE' AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s is protected, and this snapshot may not show all its rows', old_rows),
            HINT = 'TRUNCATE it under READ COMMITTED.';
    END IF;
    CASE TG_OP
    WHEN 'INSERT' THEN
        EXECUTE format('SELECT ARRAY(SELECT DISTINCT %s FROM %s r)', id, new_rows) INTO added USING OLD, NEW;
    WHEN 'DELETE', 'TRUNCATE' THEN
        EXECUTE format('SELECT ARRAY(SELECT DISTINCT %s FROM %s r)', id, old_rows) INTO removed USING OLD;
    WHEN 'UPDATE' THEN
        -- Both tables are filled in step, so a row has the same place in each.
        EXECUTE format(
            'SELECT array_agg(DISTINCT new) FILTER (WHERE old IS DISTINCT FROM new),
                    array_agg(new) FILTER (WHERE old = new),
                    array_agg(DISTINCT old) FILTER (WHERE old IS DISTINCT FROM new)
             FROM (
                 SELECT DISTINCT old, new
                 FROM (SELECT row_number() OVER (), %1$s FROM %2$s r) o (place, old)
                 FULL JOIN (SELECT row_number() OVER (), %1$s FROM %3$s r) n (place, new) USING (place)
             ) pairs', id, old_rows, new_rows
        ) INTO added, changed, removed USING OLD, NEW;
        -- A move to another feature is a deletion and a creation.
        on_insert := coalesce(on_insert, on_update);
        on_delete := coalesce(on_delete, on_update);
    END CASE;

    PERFORM holdfast.guard_all(array_remove(features, NULL), operation)
    FROM (VALUES (removed, on_delete), (changed, on_update), (added, on_insert)) writes (features, operation)
    WHERE features <> '{}' AND operation IS NOT NULL;
    RETURN NULL;
END $_$;

CREATE FUNCTION holdfast.guarded_types(features text[]) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(feature, types) FROM (
        SELECT feature, array_agg(DISTINCT type) AS types
        FROM holdfast.open_guards(features), unnest(kept_out) type GROUP BY feature
    ) by_feature);
END $$;

CREATE FUNCTION holdfast.guarding_backends(schema_version bigint, feature_id text) RETURNS TABLE(pid integer, role text, application_name text, transaction_started_at timestamp with time zone, keeps_out text[], every_feature boolean)
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN QUERY
    SELECT g.backend, a.usename::text COLLATE "default", a.application_name, a.xact_start,
           array_agg(DISTINCT type), bool_or(g.feature = '')
    FROM holdfast.open_guards(ARRAY[feature_id]) g
    LEFT JOIN pg_stat_activity a ON a.pid = g.backend, unnest(g.kept_out) type
    GROUP BY 1, 2, 3, 4 ORDER BY 4, 1;
END $$;

CREATE FUNCTION holdfast.longest_write() RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN '00:00:03.5'::interval;

CREATE FUNCTION holdfast.has_just_ended(ends_at timestamp with time zone, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((ends_at <= now) AND (ends_at > (now - holdfast.longest_write())));

CREATE FUNCTION holdfast.have_rights(schema_version bigint, readers text[], features text[]) RETURNS boolean[]
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN ARRAY(
        SELECT EXISTS (SELECT FROM holdfast.row_of_right(q.reader, '') OFFSET 0)
            OR EXISTS (SELECT FROM holdfast.row_of_right(q.reader, q.feature_id) OFFSET 0)
        FROM unnest(readers, features) WITH ORDINALITY q (reader, feature_id, number)
        ORDER BY q.number
    );
END $$;

CREATE FUNCTION holdfast.held_datasets(schema_version bigint, ids bigint[]) RETURNS bytea
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN (
        SELECT string_agg(holdfast.packed(l, now), '') FROM holdfast.curation_lock l
        WHERE dataset_id = ANY (ids) AND holdfast.is_live(l, xmax, now)
    );
END $$;

CREATE FUNCTION holdfast.holders_blocking(feature text, asked text, now timestamp with time zone) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(held.exclusive_holder, '')
        FROM holdfast.locks_on(feature, now) held, holdfast.blocked(asked, NULL, held.types, NULL)
    );
END $$;

CREATE FUNCTION holdfast.require_settled(writer xid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    snapshot pg_snapshot := pg_current_snapshot();
    next xid8 := pg_snapshot_xmax(snapshot);
    ahead bigint := age(next::xid)::bigint - age(writer);
BEGIN
    -- One that is far ahead stands for several guards that shared the row.
    IF writer <> '0' AND ahead < 1000000
        AND NOT pg_visible_in_snapshot(greatest(next::text::bigint + ahead, 0)::text::xid8, snapshot)
    THEN
        PERFORM pg_sleep(0.002);
        RAISE serialization_failure USING MESSAGE = 'a lock that has just lapsed is being written';
    END IF;
    RETURN true;
END $$;

CREATE TABLE holdfast.curation_lock (
    dataset_id bigint NOT NULL,
    locked_at timestamp with time zone NOT NULL,
    last_active_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    locked_by text NOT NULL COLLATE pg_catalog."C",
    stolen_from text COLLATE pg_catalog."C",
    stolen_at timestamp with time zone,
    run_id text COLLATE pg_catalog."C",
    agent_name text COLLATE pg_catalog."C",
    person_until timestamp with time zone,
    run_until timestamp with time zone,
    person_lease interval,
    run_lease interval,
    run_token_name text COLLATE pg_catalog."C",
    CONSTRAINT steal_is_whole CHECK (((stolen_from IS NULL) = (stolen_at IS NULL)))
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1');

CREATE FUNCTION holdfast.is_live(l holdfast.curation_lock, writer xid, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (LEAST((l).expires_at, (l).person_until, (l).run_until) > now) THEN true WHEN (holdfast.has_just_ended((l).expires_at, now) OR holdfast.has_just_ended(LEAST((l).person_until, (l).run_until), now)) THEN CASE WHEN holdfast.require_settled(writer) THEN ((l).expires_at > now) ELSE NULL::boolean END ELSE ((l).expires_at > now) END;

CREATE TABLE holdfast.feature_lock (
    expires_at timestamp with time zone NOT NULL,
    fencing_token bigint NOT NULL,
    exclusive boolean NOT NULL,
    feature_id text NOT NULL COLLATE pg_catalog."C",
    holder bytea NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    token_name text NOT NULL COLLATE pg_catalog."C",
    process text NOT NULL COLLATE pg_catalog."C",
    lease interval,
    blocked_by text[] COLLATE pg_catalog."C",
    granted_at timestamp with time zone DEFAULT date_trunc('milliseconds'::text, now()) NOT NULL,
    last_active_at timestamp with time zone DEFAULT date_trunc('milliseconds'::text, now()) NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='1', vacuum_truncate='false');

CREATE FUNCTION holdfast.is_live(l holdfast.feature_lock, writer xid, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN ((l).expires_at > now) THEN true WHEN holdfast.has_just_ended((l).expires_at, now) THEN (NOT holdfast.require_settled(writer)) ELSE false END;

CREATE FUNCTION holdfast.is_named(asked text, type text, blocked_by text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN COALESCE((type = asked), (blocked_by IS NULL));

CREATE FUNCTION holdfast.is_taken(key bigint) RETURNS boolean
    LANGUAGE sql
    RETURN CASE WHEN pg_try_advisory_lock(key) THEN (NOT pg_advisory_unlock(key)) ELSE true END;

CREATE FUNCTION holdfast.join_queue(entries holdfast.feature_entry[], now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH joined AS (
        INSERT INTO holdfast.feature_waiter (ticket, alive_until, feature_ids)
        SELECT ticket, holdfast.next_heartbeat_deadline(now), array_agg(DISTINCT feature_id)
        FROM unnest(entries) GROUP BY ticket
        ON CONFLICT DO NOTHING
        RETURNING ticket
    )
    INSERT INTO holdfast.feature_queue (feature_id, ticket, holder, type, exclusive, blocked_by)
    SELECT feature_id, ticket, holder, type, exclusive, blocked_by FROM unnest(entries)
    WHERE ticket IN (TABLE joined);
END $$;

CREATE PROCEDURE holdfast.keep_waiters(IN schema_version bigint, IN alive bigint[], IN departed bigint[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    now pg_catalog.timestamptz;
BEGIN
    CALL holdfast.begin_write(schema_version);
    now := holdfast.clock();
    UPDATE holdfast.feature_waiter SET alive_until = holdfast.next_heartbeat_deadline(now)
    WHERE ticket = ANY (ARRAY(
        SELECT ticket FROM holdfast.feature_waiter WHERE ticket = ANY (alive) FOR UPDATE SKIP LOCKED
    ));
    PERFORM holdfast.leave_queue(ARRAY(
        SELECT ticket FROM holdfast.feature_waiter
        WHERE alive_until <= now OR ticket IN (SELECT unnest(departed))
        FOR UPDATE SKIP LOCKED
    ));
    IF holdfast.should_commit(durable => false) THEN COMMIT; END IF;
END $$;

CREATE FUNCTION holdfast.leave_queue(tickets bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH gone AS (
        DELETE FROM holdfast.feature_waiter WHERE ticket = ANY (tickets)
        RETURNING ticket, feature_ids
    )
    DELETE FROM holdfast.feature_queue q
    USING (SELECT ticket, unnest(feature_ids) AS feature_id FROM gone) place
    WHERE q.feature_id = ANY (ARRAY[place.feature_id]) AND q.ticket = place.ticket;
END $$;

CREATE FUNCTION holdfast.lock_datasets(ids bigint[], OUT tids tid[], OUT now timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    tids := ARRAY(
        SELECT (
            SELECT ctid FROM holdfast.curation_lock WHERE dataset_id BETWEEN id AND id
            ORDER BY dataset_id DESC LIMIT 1 FOR UPDATE
        ) FROM (SELECT unnest(ids) ORDER BY 1 OFFSET 0) ascending (id)
    );
    now := holdfast.clock();
END $$;

CREATE FUNCTION holdfast.locked_features(schema_version bigint, after text, page_size integer, OUT now timestamp with time zone, OUT tallies bytea) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    now := holdfast.begin_read(schema_version);
    -- One statement, so that every feature on the page is still locked when it is tallied.
    SELECT holdfast.tallies(ARRAY(
        SELECT DISTINCT feature_id FROM holdfast.feature_lock l
        WHERE feature_id > coalesce(after, '') AND holdfast.is_live(l, xmax, now)
        ORDER BY feature_id LIMIT page_size
    ), now) INTO tallies;
END $$;

CREATE FUNCTION holdfast.locks_on(feature text, now timestamp with time zone, for_read boolean DEFAULT false) RETURNS TABLE(types text[], exclusive_holder bytea, count bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT array_agg(DISTINCT type), (array_agg(holder) FILTER (WHERE exclusive))[1], count(*)
    FROM holdfast.feature_lock l
    WHERE feature_id = feature AND CASE WHEN for_read THEN holdfast.is_live(l, xmax, now) ELSE expires_at > now END
    HAVING count(*) > 0
$$;

CREATE FUNCTION holdfast.means_run(l holdfast.curation_lock, run text, person_only boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((run IS NOT NULL) OR (((l).run_id IS NOT NULL) AND ((l).person_until IS NULL) AND (NOT person_only)));

CREATE FUNCTION holdfast.next_heartbeat_deadline(now timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN (now + '00:00:04.8'::interval);

CREATE FUNCTION holdfast.next_lease(asked interval, keeps_lease boolean, own interval) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN COALESCE(CASE WHEN keeps_lease THEN own ELSE NULL::interval END, asked);

CREATE FUNCTION holdfast.next_turns(features text[], now timestamp with time zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT CASE WHEN foremost.exclusive AND NOT EXISTS (
            SELECT FROM holdfast.feature_lock WHERE feature_id = ANY (ARRAY[feature]) AND expires_at > now
        ) THEN foremost.ticket END
        FROM unnest(features) feature, LATERAL (
            SELECT ticket, exclusive FROM holdfast.feature_queue q
            WHERE feature_id = feature
              AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = q.ticket)
            ORDER BY ticket LIMIT 1
        ) foremost
    );
END $$;

CREATE FUNCTION holdfast.stripe_of(feature_id text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN ((holdfast.feature_key(feature_id) & (65535)::bigint))::integer;

CREATE FUNCTION holdfast.notes_on(feature text, subject text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN (('holdfast.'::text || subject) || ((holdfast.stripe_of(feature) % 256))::text);

CREATE FUNCTION holdfast.obstacles(entries holdfast.feature_entry[], now timestamp with time zone) RETURNS TABLE(entry holdfast.feature_entry, cause text)
    LANGUAGE sql STABLE
    AS $$
    WITH at_first AS MATERIALIZED (
        SELECT e, first_rival, CASE
            WHEN e.holder <> ANY (of_locks) THEN 'locks'
            WHEN e.holder <> ANY (of_permits) THEN 'permits'
            WHEN first_rival < holdfast.place_of(e) THEN 'waiters'
        END AS cause
        FROM (
            SELECT array_agg(e) AS alike, array_agg(holder) AS holders, max(holdfast.place_of(e)) AS last
            FROM unnest(entries) e GROUP BY feature_id, type, exclusive
        ) kinds, holdfast.rival_holders(alike[1], now), LATERAL (
            SELECT CASE WHEN of_locks <@ holders THEN (
                SELECT ticket FROM holdfast.rival_waiters(alike[1], 0, last, now) ORDER BY ticket LIMIT 1
            ) END OFFSET 0
        ) queue (first_rival), unnest(alike) e
    )
    SELECT e, cause FROM at_first WHERE cause IS DISTINCT FROM 'waiters'
    UNION ALL
    SELECT e, CASE WHEN EXISTS (
        SELECT FROM holdfast.rival_waiters(e, first_rival, holdfast.place_of(e), now) w
        WHERE w.holder <> (e).holder AND w.ticket <> ALL (may_pass)
    ) THEN 'waiters' END
    FROM (
        SELECT array_agg(e) AS held_up, array_agg(first_rival) AS first_rivals, ARRAY(
            -- To queue behind a waiter that the asker's own locks block would deadlock.
            SELECT DISTINCT q.ticket FROM holdfast.feature_lock own, LATERAL (
                SELECT ticket FROM holdfast.feature_queue
                WHERE feature_id = own.feature_id
                  AND holdfast.clash(type, exclusive, blocked_by, own.type, own.exclusive, own.blocked_by)
                OFFSET 0
            ) q
            WHERE own.token_name = asker.token_name AND own.process = asker.process AND own.expires_at > now
        ) AS may_pass
        FROM (SELECT *, (e).token_name, (e).process FROM at_first WHERE cause = 'waiters') asker
        GROUP BY token_name, process OFFSET 0
    ) askers, LATERAL (SELECT unnest(held_up), unnest(first_rivals)) held (e, first_rival)
$$;

CREATE FUNCTION holdfast.open_guards(features text[]) RETURNS TABLE(feature text, kept_out text[], backend integer)
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- A probe also fails on another probe, so `pg_locks` decides. It is dear, and read only then.
    RETURN QUERY
    WITH taken AS MATERIALIZED (
        SELECT id, blocked_by, holdfast.guard_key(id, blocked_by) AS key
        FROM unnest(features || ''::text) id,
             (SELECT DISTINCT blocked_by FROM holdfast.blocking_rule WHERE blocked_by <> '{}') kinds
        WHERE holdfast.is_taken(holdfast.guard_key(id, blocked_by))
    ), held AS MATERIALIZED (
        SELECT (classid::bigint << 32) | objid::bigint AS key, pid FROM pg_locks
        WHERE EXISTS (TABLE taken)
          AND locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock' AND granted
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    )
    SELECT id, blocked_by COLLATE "default", pid FROM taken JOIN held USING (key);
END $$;

CREATE FUNCTION holdfast.outrun_requests(entries holdfast.feature_entry[], refused integer[]) RETURNS integer[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT request FROM (
            SELECT request, CASE
                WHEN blocked_by IS NOT NULL THEN min(request) FILTER (WHERE blocked_by IS NULL) OVER on_type
                ELSE least(
                    min(request) FILTER (WHERE blocked_by IS NOT NULL) OVER on_type,
                    CASE WHEN exclusive THEN min(request) FILTER (WHERE blocked_by IS NULL) OVER on_feature
                         ELSE min(request) FILTER (WHERE exclusive) OVER on_feature END
                )
            END AS first_rival
            FROM unnest(entries) e, unnest(coalesce(blocked_by, holdfast.types_meant(e.type))) lock_type
            WHERE request <> ALL (refused)
            WINDOW on_feature AS (PARTITION BY feature_id), on_type AS (PARTITION BY feature_id, lock_type)
        ) ranked WHERE first_rival < request
    );
END $$;

CREATE FUNCTION holdfast.own_locks(feature text, asker bytea, asked text, now timestamp with time zone) RETURNS TABLE(type text, exclusive boolean)
    LANGUAGE sql STABLE
    AS $$
    SELECT type, exclusive FROM holdfast.feature_lock
    WHERE feature_id = ANY (ARRAY[feature]) AND holder = asker
      AND holdfast.is_named(asked, type, blocked_by) AND expires_at > now
$$;

CREATE FUNCTION holdfast.packed(l holdfast.curation_lock, now timestamp with time zone) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN record_send(ROW((l).dataset_id, (l).locked_at, (l).last_active_at, (l).expires_at, (l).locked_by, (l).stolen_from, (l).stolen_at, CASE WHEN (((l).run_until > now) IS NOT FALSE) THEN (l).run_id ELSE NULL::text END, CASE WHEN (((l).run_until > now) IS NOT FALSE) THEN (l).agent_name ELSE NULL::text END, COALESCE(((l).person_until > now), ((l).run_id IS NULL)), CASE WHEN (LEAST((l).person_until, (l).run_until) > now) THEN LEAST((l).person_until, (l).run_until) ELSE NULL::timestamp with time zone END));

CREATE FUNCTION holdfast.packed(l holdfast.feature_lock, renewed boolean) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN record_send(ROW((l).holder, (l).feature_id, (l).type, (l).exclusive, (l).expires_at, (l).fencing_token, renewed));

CREATE FUNCTION holdfast.person_end(l holdfast.curation_lock) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((l).run_id IS NULL) THEN (l).expires_at ELSE LEAST(COALESCE((l).person_until, '-infinity'::timestamp with time zone), (l).expires_at) END;

CREATE FUNCTION holdfast.place_of(e holdfast.feature_entry) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN COALESCE((e).ticket, '9223372036854775807'::bigint);

CREATE FUNCTION holdfast.protect(table_name regclass, id_column name, on_insert text DEFAULT NULL::text, on_update text DEFAULT NULL::text, on_delete text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    tables regclass[] := ARRAY(SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name));
    action text := format(
        'EXECUTE FUNCTION holdfast.guard_table(%L, %L, %L, %L)',
        id_column, coalesce(on_insert, ''), coalesce(on_update, ''), coalesce(on_delete, '')
    );
    id_type record;
    fault text;
    creating text;
BEGIN
    IF table_name IS NULL OR coalesce(on_insert, on_update, on_delete) IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'holdfast.protect needs a table, and on_insert, on_update or on_delete';
    END IF;
    PERFORM holdfast.guard_all('{}', operation)
    FROM unnest(array_remove(ARRAY[on_insert, on_update, on_delete], NULL)) operation;

    WITH RECURSIVE under_domains (type, modifier) AS (
        SELECT atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = table_name AND attname = id_column AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT typbasetype, typtypmod FROM under_domains JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT format_type(type, modifier) AS name, typtype = 'e' AS is_enum INTO id_type
    FROM under_domains JOIN pg_type ON oid = type WHERE typtype <> 'd';
    IF NOT FOUND THEN
        RAISE undefined_column USING MESSAGE = format('%s has no column %L', table_name, id_column);
    END IF;

    fault := CASE
        WHEN EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND relkind NOT IN ('r', 'p'))
            THEN 'it is not a local table, or one of its partitions is not'
        WHEN EXISTS (SELECT FROM pg_inherits JOIN pg_class ON oid = inhrelid
                     WHERE table_name IN (inhrelid, inhparent) AND NOT relispartition)
            THEN 'it uses inheritance, so writes through its relatives would not be guarded'
        -- A lock names the id's text, which must be the same for equal values and in every session.
        WHEN NOT id_type.is_enum AND id_type.name !~
             '^(text|uuid|smallint|integer|bigint|character( varying)?(\(\d+\))?|numeric\(\d+,0\))$'
            THEN format('an id of type %s has no single text; use text, an integer or a uuid', id_type.name)
    END;
    IF fault IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot protect %s: %s', table_name, fault);
    END IF;

    PERFORM holdfast.unprotect(table_name);
    -- A statement fires only the statement triggers of the table that it names.
    FOR creating IN
        SELECT format('CREATE TRIGGER holdfast_%s %s ON %s %s %s', lower(event), moment || event, each, seen, action)
        FROM unnest(tables) each, (VALUES
            ('AFTER ', 'INSERT', 'REFERENCING NEW TABLE new_rows', on_insert),
            ('AFTER ', 'UPDATE', 'REFERENCING OLD TABLE old_rows NEW TABLE new_rows',
             coalesce(on_update, on_insert, on_delete)),
            ('AFTER ', 'DELETE', 'REFERENCING OLD TABLE old_rows', on_delete),
            ('BEFORE ', 'TRUNCATE', '', on_delete)
        ) events (moment, event, seen, operation)
        WHERE operation IS NOT NULL
    LOOP
        EXECUTE creating;
    END LOOP;

    -- Partitions that are added later inherit only row triggers.
    IF (SELECT relkind = 'p' FROM pg_class WHERE oid = table_name) THEN
        EXECUTE format(
            'CREATE TRIGGER holdfast_row AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW %s', table_name, action
        );
        FOR creating IN
            SELECT format('ALTER TABLE %s DISABLE TRIGGER holdfast_row', relid)
            FROM pg_partition_tree(table_name) WHERE isleaf
        LOOP
            EXECUTE creating;
        END LOOP;
    END IF;
END $_$;

CREATE FUNCTION holdfast.queue_refused(entries holdfast.feature_entry[], conflicts holdfast.feature_conflict[], now timestamp with time zone) RETURNS holdfast.feature_conflict[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- By request. A request that is queued already has its own.
    tickets bigint[] := ARRAY(
        SELECT nextval('holdfast.fencing_token')
        FROM generate_series(1, (SELECT max(request) FROM unnest(entries) WHERE may_wait))
    );
    waiting holdfast.feature_entry[];
BEGIN
    waiting := ARRAY(
        SELECT ROW(e.request, e.feature_id, e.type, e.holder, NULL, NULL, NULL, e.exclusive, NULL, NULL, NULL,
                   coalesce(e.ticket, tickets[e.request]), e.blocked_by)::holdfast.feature_entry
        FROM unnest(entries) e
        WHERE e.may_wait AND e.request = ANY (ARRAY(
            SELECT request FROM unnest(conflicts) GROUP BY request HAVING bool_and(cause <> 'held')
            EXCEPT
            -- An upgrade: were another process to hold and ask for the same, each would wait for the other.
            SELECT u.request FROM unnest(entries) u
            WHERE u.may_wait AND (
                SELECT bool_or(holdfast.clash(u.type, u.exclusive, u.blocked_by, type, exclusive, blocked_by))
                       AND NOT bool_or(exclusive)
                FROM holdfast.feature_lock
                WHERE feature_id = ANY (ARRAY[u.feature_id]) AND holder = u.holder AND expires_at > now
            )
        ))
    );
    IF cardinality(waiting) = 0 THEN
        RETURN conflicts;
    END IF;
    PERFORM holdfast.join_queue(waiting, now);
    conflicts := ARRAY(
        SELECT (c.request, c.feature_id, c.cause, w.ticket, c.type, c.exclusive)::holdfast.feature_conflict
        FROM unnest(conflicts) c
        LEFT JOIN (SELECT DISTINCT request, ticket FROM unnest(waiting)) w USING (request)
    );
    UPDATE holdfast.feature_waiter w SET guards_only_since = CASE WHEN c.guards_only THEN now END
    FROM (SELECT ticket, bool_and(cause = 'guard') AS guards_only FROM unnest(conflicts) GROUP BY ticket) c
    WHERE w.ticket = ANY (ARRAY[c.ticket]) AND c.guards_only = (w.guards_only_since IS NULL);
    RETURN conflicts;
END $$;

CREATE FUNCTION holdfast.random_stretch(of_table regclass, span integer, OUT start tid, OUT stop tid) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    pages float8 := pg_relation_size(of_table) / current_setting('block_size')::float8;
    first_page bigint := floor(random() * ceil(pages / span)) * span;
BEGIN
    start := format('(%s,0)', first_page);
    stop := format('(%s,0)', first_page + span);
END $$;

CREATE FUNCTION holdfast.run_end(l holdfast.curation_lock) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((l).run_id IS NULL) THEN '-infinity'::timestamp with time zone ELSE LEAST((l).run_until, (l).expires_at) END;

CREATE FUNCTION holdfast.run_holds(l holdfast.curation_lock, run text, token text, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((holdfast.run_end(l) > now) AND (((l).run_id = run) IS NOT FALSE) AND (((l).run_token_name = token) IS NOT FALSE));

CREATE FUNCTION holdfast.reaches(l holdfast.curation_lock, holder text, run text, token text, person_only boolean, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((((l).locked_by = holder) IS NOT FALSE) AND CASE WHEN holdfast.means_run(l, run, person_only) THEN holdfast.run_holds(l, run, token, now) ELSE (holdfast.person_end(l) > now) END);

CREATE FUNCTION holdfast.refresh_datasets(writes holdfast.curation_write[], ids bigint[], OUT locks bytea, OUT written boolean[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    locked record := holdfast.lock_datasets(ids);
    now timestamptz := locked.now;
    tids tid[] := locked.tids;
    renewals integer;
BEGIN
    WITH renewed AS (
        UPDATE holdfast.curation_lock l
        SET last_active_at = now, (expires_at, person_until, run_until, person_lease, run_lease) = (
            SELECT greatest(l.expires_at, now + lease),
                   CASE WHEN NOT of_run AND l.person_until < now + lease THEN now + lease ELSE l.person_until END,
                   CASE WHEN of_run AND l.run_until < now + lease THEN now + lease ELSE l.run_until END,
                   CASE WHEN of_run THEN l.person_lease ELSE lease END,
                   CASE WHEN of_run THEN lease ELSE l.run_lease END
            FROM (SELECT holdfast.means_run(l, w.run_id, w.person_only) AS of_run) hold, LATERAL (
                SELECT holdfast.next_lease(
                    w.lease, w.keeps_lease, CASE WHEN of_run THEN l.run_lease ELSE l.person_lease END
                ) AS lease
            ) given
        )
        -- Both are in id order.
        FROM (SELECT *, tids[row_number() OVER ()] AS row_tid FROM holdfast.by_dataset(writes)) w
        WHERE l.ctid = w.row_tid
          AND holdfast.reaches(l, w.holder, w.run_id, w.token_name, w.person_only, now)
        RETURNING holdfast.packed(l, now) AS lock
    )
    SELECT count(*), string_agg(lock, '') INTO renewals, locks FROM renewed;

    -- The rows that are still where they were. One made since would be shown as refusing a write that
    -- it never met.
    IF renewals < cardinality(ids) THEN
        SELECT coalesce(locks, '') || coalesce(string_agg(holdfast.packed(l, now), ''), ''),
               array_fill(true, ARRAY[renewals]) || array_agg(false)
        INTO locks, written FROM holdfast.curation_lock l WHERE ctid = ANY (tids) AND expires_at > now;
    END IF;
END $$;

CREATE FUNCTION holdfast.refresh_features(entries holdfast.feature_entry[]) RETURNS bytea
    LANGUAGE plpgsql
    AS $$
DECLARE
    now timestamptz;
    held bytea;
BEGIN
    PERFORM FROM unnest(entries) e JOIN holdfast.feature_lock l
        ON l.feature_id = ANY (ARRAY[e.feature_id]) AND l.holder = e.holder
       AND holdfast.is_named(e.type, l.type, l.blocked_by)
    FOR NO KEY UPDATE OF l;
    now := holdfast.clock();
    WITH renewed AS (
        UPDATE holdfast.feature_lock l
        SET expires_at = greatest(l.expires_at, now + holdfast.next_lease(e.lease, e.keeps_lease, l.lease)),
            lease = holdfast.next_lease(e.lease, e.keeps_lease, l.lease),
            last_active_at = now
        FROM unnest(entries) e
        WHERE l.feature_id = ANY (ARRAY[e.feature_id]) AND l.holder = e.holder
          AND holdfast.is_named(e.type, l.type, l.blocked_by)
          AND l.fencing_token = coalesce(e.fencing_token, l.fencing_token)
          AND l.expires_at > now
        RETURNING holdfast.packed(l, true) AS lock
    )
    SELECT string_agg(lock, '') INTO held FROM renewed;
    RETURN held;
END $$;

CREATE FUNCTION holdfast.release_datasets(writes holdfast.curation_write[], ids bigint[], OUT ended bigint[], OUT forced_out bytea) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    now timestamptz := holdfast.clock();
BEGIN
    WITH deleted AS (
        DELETE FROM holdfast.curation_lock l
        USING holdfast.by_dataset(writes) w
        WHERE l.dataset_id = ANY (ARRAY[w.dataset_id])
          AND CASE WHEN NOT holdfast.is_live(l, l.xmax, now) THEN false
                   WHEN w.forced THEN (l.locked_by = w.holder) IS NOT FALSE
                   ELSE holdfast.reaches(l, w.holder, w.run_id, w.token_name, w.person_only, now)
                    AND (least(l.person_until, l.run_until) > now) IS NOT TRUE END
        RETURNING l.dataset_id, CASE WHEN w.forced THEN holdfast.packed(l, now) END AS lock
    )
    SELECT array_agg(dataset_id), string_agg(lock, '') INTO ended, forced_out FROM deleted;

    -- Where there are two holds, the other one goes on. If it has ended meanwhile, so does the lock.
    IF cardinality(ended) IS DISTINCT FROM cardinality(ids) THEN
        WITH halved AS (
            UPDATE holdfast.curation_lock l
            SET expires_at = coalesce(
                    CASE WHEN w.run_id IS NULL THEN l.run_until ELSE l.person_until END, '-infinity'
                ),
                person_until = CASE WHEN w.run_id IS NULL THEN '-infinity' ELSE l.person_until END,
                run_until = CASE WHEN w.run_id IS NULL THEN l.run_until ELSE '-infinity' END
            FROM holdfast.by_dataset(writes) w
            WHERE l.dataset_id = ANY (ARRAY[w.dataset_id]) AND NOT w.forced
              AND holdfast.reaches(l, w.holder, w.run_id, w.token_name, w.person_only, now)
            RETURNING l.dataset_id
        )
        SELECT ended || array_agg(dataset_id) INTO ended FROM halved;
    END IF;
END $$;

CREATE FUNCTION holdfast.release_features(entries holdfast.feature_entry[], OUT released integer[], OUT turns bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    now timestamptz;
    awaited text[];
BEGIN
    -- Rewritten, not just locked, so that a guard with an older snapshot fails instead of answering
    -- from it. The index scan takes them in order.
    UPDATE holdfast.feature_stripe SET highest_token = highest_token
    WHERE id = ANY (ARRAY(SELECT holdfast.stripe_of(feature_id) FROM unnest(entries)));
    now := holdfast.clock();
    WITH ended AS (
        DELETE FROM holdfast.feature_lock l
        USING unnest(entries) e
        WHERE l.feature_id = ANY (ARRAY[e.feature_id]) AND l.holder = e.holder
          AND holdfast.is_named(e.type, l.type, l.blocked_by)
          AND l.fencing_token = coalesce(e.fencing_token, l.fencing_token)
        RETURNING e.request, l.expires_at, l.feature_id
    )
    SELECT array_agg(request) FILTER (WHERE expires_at > now),
           array_agg(DISTINCT feature_id) FILTER (WHERE EXISTS (
               SELECT FROM holdfast.feature_queue WHERE feature_id = ANY (ARRAY[ended.feature_id])
           ))
    INTO released, awaited FROM ended;
    IF awaited IS NOT NULL THEN
        turns := holdfast.next_turns(awaited, now);
    END IF;
END $$;

CREATE FUNCTION holdfast.remember_token(features text[], token bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config(
        setting, (coalesce(nullif(current_setting(setting, true), ''), '{}')::jsonb || tokens)::text, true
    ) FROM (
        SELECT holdfast.notes_on(id, 'tokens'), jsonb_object_agg(id, token) FROM unnest(features) id GROUP BY 1
    ) notes (setting, tokens);
END $$;

CREATE FUNCTION holdfast.remembered_token(feature text) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN (((NULLIF(current_setting(holdfast.notes_on(feature, 'tokens'::text), true), ''::text))::jsonb ->> feature))::bigint;

CREATE FUNCTION holdfast.require_all_allowed(features text[], asked text, kept_out text[], token bigint, not_yet_open boolean, now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Most features have no lock, waiter or token, and need no closer look.
    PERFORM holdfast.require_allowed(
        id, asked, kept_out, coalesce(token, holdfast.remembered_token(id)), not_yet_open, now
    ) FROM (
        SELECT feature_id FROM holdfast.feature_lock WHERE feature_id = ANY (features) AND type = ANY (kept_out)
        UNION
        SELECT feature_id FROM holdfast.feature_queue WHERE feature_id = ANY (features) AND not_yet_open
        UNION
        SELECT id FROM unnest(features) id WHERE coalesce(token, holdfast.remembered_token(id)) IS NOT NULL
    ) concerned (id);
END $$;

CREATE FUNCTION holdfast.require_allowed(feature text, asked text, kept_out text[], token bigint, not_yet_open boolean, now timestamp with time zone) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    asker bytea;
    blockers text[];
BEGIN
    -- A refresh that has such a row may have read an earlier clock.
    IF (kept_out <> '{}' OR current_setting('transaction_read_only') = 'off') AND EXISTS (
        SELECT FROM holdfast.feature_lock
        WHERE feature_id = feature AND expires_at <= now AND (type = ANY (kept_out) OR fencing_token = token)
    ) THEN
        BEGIN
            PERFORM FROM holdfast.feature_lock WHERE feature_id = feature AND expires_at <= now FOR SHARE;
            RAISE SQLSTATE 'HF000';
        EXCEPTION WHEN SQLSTATE 'HF000' THEN
        END;
    END IF;

    IF token IS NOT NULL THEN
        SELECT holder INTO asker FROM holdfast.feature_lock
        WHERE feature_id = feature AND fencing_token = token AND expires_at > now;
        IF NOT FOUND THEN
            RAISE SQLSTATE 'HF002' USING
                MESSAGE = format('fencing token %s is not live on feature %L', token, feature),
                HINT = 'The lock has lapsed or was released. Acquire it again and redo the work.';
        END IF;
    END IF;

    SELECT b.blocked_by INTO blockers
    FROM holdfast.locks_on(feature, now) held,
         holdfast.blocked(asked, asker, held.types, held.exclusive_holder) b;
    IF FOUND THEN
        RAISE SQLSTATE 'HF001' USING
            MESSAGE = format('%s is blocked on feature %L by: %s', asked, feature,
                             array_to_string(blockers, ', ')),
            HINT = 'Try again later, or take an exclusive lock and pass its fencing token.';
    END IF;

    IF not_yet_open AND EXISTS (
        SELECT FROM holdfast.feature_queue q
        WHERE q.feature_id = feature AND holdfast.types_meant(q.type) && kept_out AND q.holder IS DISTINCT FROM asker
          AND (SELECT holdfast.goes_first(w, now) FROM holdfast.feature_waiter w WHERE ticket = q.ticket)
    ) THEN
        RAISE SQLSTATE 'HF001' USING
            MESSAGE = format('%s is blocked on feature %L by a job that waits to lock it', asked, feature),
            HINT = 'Try again later.';
    END IF;
END $$;

CREATE FUNCTION holdfast.require_fresh_snapshot(features text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM holdfast.feature_stripe
    WHERE id = ANY (ARRAY(SELECT holdfast.stripe_of(feature) FROM unnest(features) feature)) FOR SHARE;
    -- Rolling the block back frees the rows at once.
    RAISE SQLSTATE 'HF000';
EXCEPTION WHEN SQLSTATE 'HF000' THEN
END $$;

CREATE FUNCTION holdfast.require_locks(feature_ids text[], fencing_token bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF fencing_token IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'holdfast.require_locks needs a fencing token';
    END IF;
    PERFORM holdfast.guard_all(feature_ids, 'readFeature', fencing_token);
END $$;

CREATE FUNCTION holdfast.require_version(schema_version bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    installed bigint := (SELECT max(version) FROM holdfast.migration);
BEGIN
    IF installed IS DISTINCT FROM schema_version THEN
        RAISE SQLSTATE 'HF100' USING MESSAGE = format(
            'the schema is at version %s, and this instance needs %s', installed, schema_version
        );
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION holdfast.reserve_tokens(stripes integer[], requests integer) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    floor bigint := greatest(
        (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, nextval('holdfast.fencing_token')
    );
    lowest bigint;
    highest bigint;
BEGIN
    -- The index scan takes them in order.
    WITH raised AS (
        UPDATE holdfast.feature_stripe SET highest_token = greatest(highest_token, floor) + requests
        WHERE id = ANY (stripes) RETURNING highest_token
    )
    SELECT min(highest_token), max(highest_token) INTO lowest, highest FROM raised;
    IF lowest < highest THEN
        UPDATE holdfast.feature_stripe SET highest_token = highest
        WHERE id = ANY (stripes) AND highest_token < highest;
    END IF;
    RETURN highest - requests;
END $$;

CREATE PROCEDURE holdfast.revoke_rights(IN schema_version bigint, IN person text, IN features text[], OUT revoked boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    revoked := features IS NULL OR cardinality(features) = 0
        OR NOT EXISTS (SELECT FROM holdfast.feature_reader WHERE reader = person AND feature_id = '');
    IF features IS NULL THEN
        DELETE FROM holdfast.feature_reader WHERE reader = person;
    ELSIF revoked THEN
        DELETE FROM holdfast.feature_reader WHERE ctid = ANY (ARRAY(
            SELECT place FROM unnest(features) feature, holdfast.row_of_right(person, feature) place
        ));
    END IF;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE PROCEDURE holdfast.revoke_token(IN schema_version bigint, IN token_id bigint, OUT revoked boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    DELETE FROM holdfast.token WHERE id = token_id;
    revoked := FOUND;
    IF holdfast.should_commit() THEN COMMIT; END IF;
END $$;

CREATE FUNCTION holdfast.rights_of(schema_version bigint, person text) RETURNS text[]
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    RETURN ARRAY(SELECT feature_id FROM holdfast.feature_reader WHERE reader = person ORDER BY 1);
END $$;

CREATE FUNCTION holdfast.rival_holders(e holdfast.feature_entry, now timestamp with time zone) RETURNS TABLE(of_locks bytea[], of_permits bytea[])
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN e.blocked_by IS NOT NULL THEN holdfast.holders_blocking(e.feature_id, e.type, now) ELSE ARRAY(
        -- A holder has at most four locks, and an exclusive one has the only locks on its feature, so
        -- five rows settle it however many processes share the feature.
        SELECT holder FROM (
            SELECT holder, exclusive FROM holdfast.feature_lock
            WHERE feature_id = e.feature_id AND expires_at > now AND blocked_by IS NULL LIMIT 5
        ) held WHERE held.exclusive OR e.exclusive
    ) END, ARRAY(
        SELECT DISTINCT holder FROM holdfast.feature_lock
        WHERE feature_id = e.feature_id AND expires_at > now
          AND blocked_by IS NOT NULL AND blocked_by && holdfast.types_meant(e.type) LIMIT 2
    )
    OFFSET 0
$$;

CREATE FUNCTION holdfast.rival_waiters(e holdfast.feature_entry, since bigint, before bigint, now timestamp with time zone) RETURNS TABLE(ticket bigint, holder bytea)
    LANGUAGE sql STABLE
    AS $$
    SELECT q.ticket, q.holder FROM holdfast.feature_queue q
    WHERE q.feature_id = e.feature_id AND q.ticket >= since AND q.ticket < before
      AND holdfast.clash(e.type, e.exclusive, e.blocked_by, q.type, q.exclusive, q.blocked_by)
      AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = q.ticket)
$$;

CREATE FUNCTION holdfast.row_of_right(person text, feature text) RETURNS SETOF tid
    LANGUAGE sql STABLE
    AS $$
    SELECT ctid FROM holdfast.feature_reader WHERE reader = person AND feature_id = feature OFFSET 0
$$;

CREATE FUNCTION holdfast.selected_locks(entries holdfast.feature_entry[], limits integer[], seen_at timestamp with time zone[], prefixes text[]) RETURNS holdfast.feature_entry[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT e FROM unnest(entries) e WHERE e.holder IS NOT NULL
        UNION ALL
        SELECT ROW(s.request, l.feature_id, l.type, l.holder,
                   CASE WHEN seen_at[s.request] IS NOT NULL THEN l.fencing_token END,
                   NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)::holdfast.feature_entry
        FROM unnest(entries) s, LATERAL (
            SELECT feature_id, type, holder, fencing_token FROM (
                SELECT * FROM holdfast.feature_lock WHERE token_name = s.token_name AND process = s.process
                UNION ALL
                SELECT * FROM holdfast.feature_lock WHERE token_name = s.token_name AND s.process IS NULL
                UNION ALL
                SELECT * FROM holdfast.feature_lock WHERE feature_id = s.feature_id
            ) picked
            WHERE granted_at <= coalesce(seen_at[s.request], 'infinity')
              AND starts_with(feature_id, coalesce(prefixes[s.request], ''))
            LIMIT limits[s.request]
        ) l
        WHERE s.holder IS NULL
    );
END $$;

CREATE FUNCTION holdfast.should_commit(durable boolean DEFAULT true) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- If the wait is cancelled all the same, the only sign is a warning, which instances look for.
    applied text := set_config('client_min_messages', 'warning', true);
BEGIN
    IF NOT durable OR current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        applied := set_config('synchronous_commit', CASE WHEN durable THEN 'on' ELSE 'off' END, true);
    END IF;
    RETURN current_setting('statement_timeout') = '0';
END $$;

CREATE FUNCTION holdfast.shows_job(l holdfast.curation_lock, now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((l).run_id IS NULL) THEN ((l).agent_name IS NOT NULL) ELSE (holdfast.run_end(l) > now) END;

CREATE FUNCTION holdfast.take_guard_keys(features text[], kept_out text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    keys bigint[] := coalesce(nullif(current_setting('holdfast.guard_keys', true), ''), '{}');
BEGIN
    keys := ARRAY(
        SELECT holdfast.guard_key(id, kept_out) FROM unnest(features) id UNION SELECT unnest(keys) LIMIT 49
    );
    IF cardinality(keys) <= 48 THEN
        PERFORM set_config('holdfast.guard_keys', keys::text, true);
    ELSIF EXISTS (
        SELECT FROM holdfast.feature_waiter w
        WHERE holdfast.goes_first(w, holdfast.clock()) AND EXISTS (
            SELECT FROM holdfast.feature_queue
            WHERE feature_id = ANY (w.feature_ids) AND ticket = w.ticket AND holdfast.types_meant(type) && kept_out
        )
    ) THEN
        RAISE SQLSTATE 'HF001' USING
            MESSAGE = 'guarding over 48 features guards all, and a job waits to lock one',
            HINT = 'Try again later.';
    ELSE
        keys := ARRAY[holdfast.guard_key('', kept_out)];
    END IF;
    PERFORM pg_advisory_xact_lock_shared(unnest(holdfast.any_guard_key() || keys));
END $$;

CREATE FUNCTION holdfast.tallies(features text[], now timestamp with time zone) RETURNS bytea
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    guarded jsonb := CASE WHEN holdfast.is_taken(holdfast.any_guard_key())
                          THEN holdfast.guarded_types(features) END;
BEGIN
    RETURN (SELECT string_agg(record_send((feature_id, type, exclusive, count, last_expiry, writing)), '') FROM (
        SELECT feature_id, CASE WHEN blocked_by IS NULL THEN type END AS type, exclusive, count(*),
               max(expires_at) AS last_expiry, bool_or(blocked_by IS NOT NULL) AS writing
        FROM holdfast.feature_lock l
        WHERE feature_id = ANY (features) AND holdfast.is_live(l, xmax, now)
        GROUP BY 1, 2, 3
        UNION ALL
        SELECT q.feature_id, NULL, false, count(DISTINCT q.ticket), NULL, false
        FROM holdfast.feature_queue q
        WHERE q.feature_id = ANY (features)
          AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = q.ticket)
        GROUP BY q.feature_id
        UNION ALL
        SELECT id, NULL, false, 0, NULL, true FROM unnest(features) id
        WHERE guarded IS NOT NULL AND guarded ?| ARRAY[id, '']
    ) all_kinds);
END $$;

CREATE FUNCTION holdfast.unblocked_waiters(schema_version bigint, tickets bigint[], features text[], types text[], modes boolean[], holders bytea[], token_names text[], processes text[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
    entries holdfast.feature_entry[] := ARRAY(
        SELECT (NULL, feature, type, holder, NULL, NULL, NULL, exclusive, token_name, process, NULL, ticket,
                holdfast.blockers_of(type))::holdfast.feature_entry
        FROM unnest(tickets, features, types, modes, holders, token_names, processes)
            w (ticket, feature, type, exclusive, holder, token_name, process)
    );
BEGIN
    RETURN ARRAY(SELECT (entry).ticket FROM holdfast.obstacles(entries, now) WHERE cause IS NULL);
END $$;

CREATE FUNCTION holdfast.unprotect(table_name regclass) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    dropping text;
BEGIN
    IF (SELECT relispartition FROM pg_class WHERE oid = table_name) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is a partition', table_name),
            HINT = format('Name %s, which covers it.', pg_partition_root(table_name));
    END IF;
    FOR dropping IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgfoid = 'holdfast.guard_table'::regproc AND tgparentid = 0
          AND tgrelid IN (SELECT table_name UNION SELECT relid FROM pg_partition_tree(table_name))
    LOOP
        EXECUTE dropping;
    END LOOP;
END $$;

CREATE FUNCTION holdfast.wait_out_grants(features text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    busy bigint;
BEGIN
    FOR busy IN
        SELECT key FROM (
            SELECT DISTINCT holdfast.grant_key(holdfast.stripe_of(id)) FROM unnest(features) id OFFSET 0
        ) keys (key) WHERE holdfast.is_taken(key)
    LOOP
        -- Rolling the block back frees the lock at once.
        BEGIN
            PERFORM pg_advisory_xact_lock(busy);
            RAISE SQLSTATE 'HF000';
        EXCEPTION WHEN SQLSTATE 'HF000' THEN
        END;
    END LOOP;
END $$;

CREATE PROCEDURE holdfast.write_curation(IN schema_version bigint, IN lock_wait_ms integer, IN verb text, IN ids bigint[], IN firsts integer[], IN lasts integer[], IN holders text[], IN runs text[], IN agents text[], IN token_names text[], IN person_onlys boolean[], IN forces boolean[], IN if_held_bys text[], IN leases interval[], IN keeps_leases boolean[], OUT created_at timestamp with time zone, OUT applied bigint[], OUT locks bytea, OUT written boolean[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    writes holdfast.curation_write[];
BEGIN
    CALL holdfast.begin_write(schema_version, lock_wait_ms);
    writes := ARRAY(
        SELECT (ids[first:last], holder, run, agent, token_name, person_only, forced, if_held_by,
                lease, keeps_lease)::holdfast.curation_write
        FROM unnest(firsts, lasts, holders, runs, agents, token_names, person_onlys, forces, if_held_bys,
                    leases, keeps_leases)
            w (first, last, holder, run, agent, token_name, person_only, forced, if_held_by,
               lease, keeps_lease)
    );
    CASE verb
    WHEN 'acquire' THEN
        SELECT * INTO created_at, applied, locks, written FROM holdfast.acquire_datasets(writes, ids);
    WHEN 'refresh' THEN
        SELECT * INTO locks, written FROM holdfast.refresh_datasets(writes, ids);
    WHEN 'release' THEN
        SELECT * INTO applied, locks FROM holdfast.release_datasets(writes, ids);
    END CASE;
    IF holdfast.should_commit(coalesce(true = ANY (written), locks IS NOT NULL) OR coalesce(applied, '{}') <> '{}') THEN
        COMMIT;
    END IF;
END $$;

CREATE PROCEDURE holdfast.write_features(IN schema_version bigint, IN lock_wait_ms integer, IN verb text, IN requests integer[], IN features text[], IN types text[], IN holders bytea[], IN fencing_tokens bigint[], IN leases interval[], IN keeps_leases boolean[], IN modes boolean[], IN token_names text[], IN processes text[], IN may_waits boolean[], IN tickets bigint[], IN limits integer[], IN seen_at timestamp with time zone[], IN prefixes text[], IN rivals boolean, IN new_only integer[], OUT released integer[], OUT selected integer[], OUT turns bigint[], OUT held bytea, OUT conflicts bytea, OUT tallies bytea)
    LANGUAGE plpgsql
    AS $$
DECLARE
    entries holdfast.feature_entry[];
BEGIN
    CALL holdfast.begin_write(schema_version, lock_wait_ms);
    entries := ARRAY(
        SELECT ROW(e.*, holdfast.blockers_of(e.type))::holdfast.feature_entry FROM unnest(
            requests, features, types, holders, fencing_tokens, leases, keeps_leases, modes,
            token_names, processes, may_waits, tickets
        ) e (request, feature_id, type)
    );
    CASE verb
    WHEN 'acquire' THEN
        SELECT * INTO held, conflicts, tallies FROM holdfast.acquire_features(entries, rivals, new_only);
    WHEN 'refresh' THEN
        held := holdfast.refresh_features(entries);
    WHEN 'release' THEN
        IF limits IS NOT NULL THEN
            entries := holdfast.selected_locks(entries, limits, seen_at, prefixes);
            selected := ARRAY(SELECT request FROM unnest(entries));
        END IF;
        SELECT * INTO released, turns FROM holdfast.release_features(entries);
    END CASE;
    IF holdfast.should_commit(coalesce(held, '') <> '' OR verb = 'release') THEN COMMIT; END IF;
END $$;

CREATE VIEW holdfast.blocking_rule AS
 SELECT "*VALUES*".column1 AS operation,
    "*VALUES*".column2 AS blocked_by
   FROM (VALUES (('readFeature'::text COLLATE "C"),('{}'::text[] COLLATE "C")), ('readObservations'::text,'{}'::text[]), ('modifyBaseData'::text,'{featureData}'::text[]), ('modifyCalculationData'::text,'{featureData}'::text[]), ('modifyTypeSpecificData'::text,'{featureData}'::text[]), ('modifySpatialData'::text,'{featureData}'::text[]), ('approveFeature'::text,'{featureData}'::text[]), ('commentFeature'::text,'{featureData}'::text[]), ('modifyObservation'::text,'{observationModification}'::text[]), ('approveObservations'::text,'{observationModification}'::text[]), ('commentObservation'::text,'{observationModification}'::text[]), ('deleteObservation'::text,'{observationModification,observationDeletion}'::text[]), ('createObservation'::text,'{observationCreation}'::text[]), ('deleteFeature'::text,holdfast.lock_types())) "*VALUES*";

CREATE TABLE holdfast.feature_queue (
    feature_id text NOT NULL COLLATE pg_catalog."C",
    ticket bigint NOT NULL,
    holder bytea NOT NULL,
    exclusive boolean NOT NULL,
    type text COLLATE pg_catalog."C",
    blocked_by text[] COLLATE pg_catalog."C"
)
WITH (vacuum_truncate='false');

ALTER TABLE ONLY holdfast.feature_queue REPLICA IDENTITY FULL;

CREATE TABLE holdfast.feature_reader (
    reader text NOT NULL COLLATE pg_catalog."C",
    feature_id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE holdfast.feature_stripe (
    id integer NOT NULL,
    highest_token bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70', vacuum_truncate='false');

CREATE SEQUENCE holdfast.fencing_token
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    MAXVALUE 9007199254740991
    CACHE 1;

CREATE TABLE holdfast.migration (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);

CREATE TABLE holdfast.readiness (
    is_the_row boolean DEFAULT true NOT NULL,
    checked_at timestamp with time zone NOT NULL
)
WITH (vacuum_truncate='false');

CREATE TABLE holdfast.scoped_token (
    secret_hash bytea NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    dataset_ids bigint[],
    feature_fingerprints bigint[] NOT NULL,
    CONSTRAINT scoped_token_role_check CHECK ((role = ANY (ARRAY['viewer'::text, 'curator'::text])))
);

CREATE TABLE holdfast.signing_key (
    is_the_row boolean DEFAULT true NOT NULL,
    key bytea NOT NULL,
    CONSTRAINT signing_key_is_the_row_check CHECK (is_the_row)
);

CREATE TABLE holdfast.token (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    created_at timestamp with time zone DEFAULT holdfast.clock() NOT NULL,
    secret_hash bytea NOT NULL,
    expires_at timestamp with time zone,
    feature_prefix text COLLATE pg_catalog."C",
    CONSTRAINT known_role CHECK ((role = ANY (ARRAY['viewer'::text, 'curator'::text, 'agent'::text, 'application'::text, 'admin'::text])))
);

ALTER TABLE holdfast.token ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME holdfast.token_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.measurements (
    feature_id text NOT NULL,
    value numeric NOT NULL
)
PARTITION BY RANGE (value);

CREATE TABLE public.measurements_high (
    feature_id text NOT NULL,
    value numeric NOT NULL
);

CREATE TABLE public.measurements_low (
    feature_id text NOT NULL,
    value numeric NOT NULL
);

CREATE TABLE public.observations (
    id bigint NOT NULL,
    feature_id text NOT NULL,
    value numeric NOT NULL
);

ALTER TABLE public.observations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.observations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

ALTER TABLE ONLY public.measurements ATTACH PARTITION public.measurements_high FOR VALUES FROM ('100') TO ('200');

ALTER TABLE ONLY public.measurements ATTACH PARTITION public.measurements_low FOR VALUES FROM ('0') TO ('100');

INSERT INTO holdfast.curation_lock VALUES
	(1, '2027-01-08 15:26:46.94+00', '2027-01-08 15:26:46.94+00', '2027-01-08 16:26:46.908+00', 'alice', NULL, NULL, 'nightly', NULL, '2027-01-08 16:11:46.94+00', '2027-01-08 16:26:46.908+00', '00:45:00', '01:00:00', 'tagger');

INSERT INTO holdfast.feature_lock VALUES
	('2027-01-08 15:56:46.96+00', 1799422006956575, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'featureData', 'importer', 'job-1', '00:30:00', NULL, '2027-01-08 15:26:46.96+00', '2027-01-08 15:26:46.96+00'),
	('2027-01-08 15:56:46.96+00', 1799422006956575, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationModification', 'importer', 'job-1', '00:30:00', NULL, '2027-01-08 15:26:46.96+00', '2027-01-08 15:26:46.96+00'),
	('2027-01-08 15:56:46.96+00', 1799422006956575, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationDeletion', 'importer', 'job-1', '00:30:00', NULL, '2027-01-08 15:26:46.96+00', '2027-01-08 15:26:46.96+00'),
	('2027-01-08 15:56:46.96+00', 1799422006956575, true, 'well-7', '\x48a40f7924fc5386e9ee3860bce74961', 'observationCreation', 'importer', 'job-1', '00:30:00', NULL, '2027-01-08 15:26:46.96+00', '2027-01-08 15:26:46.96+00'),
	('2027-01-08 15:56:46.96+00', 1799422006956575, false, 'well-3', '\x48a40f7924fc5386e9ee3860bce74961', 'createObservation', 'importer', 'job-1', '00:30:00', '{observationCreation}', '2027-01-08 15:26:46.96+00', '2027-01-08 15:26:46.96+00');

INSERT INTO holdfast.migration VALUES
	(1, 'foundation', '2027-01-08 15:26:44.381962+00', true, '\xe25225f3b78689a36d69b4d1ba72f83b7935c63d957b00f0bf052d11446e585b6302ffe1b1a65ac9412835c9cfa05e00', 2283523),
	(2, 'tokens', '2027-01-08 15:26:44.381962+00', true, '\x29c0d82df28a59b9ea70cd39b00c3cd38f097ce8dedddb8168bde0b2f2258eece047290ea2d77e254e7b20e9ddd8d81b', 14877665),
	(3, 'curation table', '2027-01-08 15:26:44.381962+00', true, '\x0922bdf63739cffb89ebe553c5d4943c54d9e80b303ebfd5c1bc355e6dee9a20395c25bc7e1fa2551060394ac7156bf3', 15203385),
	(4, 'curation reads', '2027-01-08 15:26:44.381962+00', true, '\x42b1029cceeec516c27996f2f871cec8badafc5ce83ac6a7f45d6a1a8729aa6a61de4078f87852dbc19c64b6380c241f', 721834),
	(5, 'curation writes', '2027-01-08 15:26:44.381962+00', true, '\x23f1e40c8f6916574edf863961812ebb84363a302b707e80bbde2422038e7ad037d712e7bf32f9b37bbf9a2c52050f66', 6656545),
	(6, 'feature tables', '2027-01-08 15:26:44.381962+00', true, '\xd2ace166660da71b56b6fb65152d1feaa8a66e31f305e9a06c0625e1481860e2cdba6b3edc0546eb7b36c04710c07ad8', 172809687),
	(7, 'feature reads', '2027-01-08 15:26:44.381962+00', true, '\xb617b45bb4da427068a1857c8bff7f1b682c92d0f5111150c0a7cad290d7aa4acdd1c2b18905c2e67ceb47809cd2f937', 3033679),
	(8, 'feature waiting', '2027-01-08 15:26:44.381962+00', true, '\x63ac19782b53832654c61407f6533928c630e52b921c0a267097953786973077b896bc4445fafb7d99e5487c28dee798', 972614),
	(9, 'feature conflicts', '2027-01-08 15:26:44.381962+00', true, '\xcd46e2a0d42e79adfd3599d3caa9c2560a8b52e0b4aa3b008fad9f95172e3de1d409f2eb8db2da1c4015fce6a126ade9', 2755458),
	(10, 'feature grants', '2027-01-08 15:26:44.381962+00', true, '\xe8799cd241ac5edfa905dfa61d6aa27119940ba1f49a5529cafa34085dd62d7e6dab65916a17b96a030576b59aa99fa5', 724248),
	(11, 'feature writes', '2027-01-08 15:26:44.381962+00', true, '\xe88ed25af6f54c6f9cf8b4189c09d36975696f231756689658ada34d1a78c896dc0faa725d4cc88005bda3127c926831', 1151088),
	(12, 'feature guard', '2027-01-08 15:26:44.381962+00', true, '\x33078343c48392c0cd6f92e6b446545b67df33a4106c2c4e75b8dc1524e2a0ac6ff627b42b9085fb579828ce3d8159c2', 629110),
	(13, 'feature readers', '2027-01-08 15:26:44.381962+00', true, '\x7bb9ee1f94a42f86b4ddcb2684cb1db1a2eb30aefc2f4669184f291c12d7f7b4e5265b70988d447b562983e9ec49c028', 6215958),
	(14, 'call types and holder index', '2027-01-08 15:26:44.381962+00', true, '\xc0be2f7bd3b199aa0ffb50c755511774828e7796f8d49af0b79a0d5f6d848fbc3c30eef2023f3d800f7441d0517f7e3e', 5294841),
	(15, 'durability', '2027-01-08 15:26:44.381962+00', true, '\x88e299b4330443c75df4af45d49f9617779ca9dfefd376a8dc027e941cfe75c321f8326c9810ddf6b28fdb345381e8f8', 3899103),
	(16, 'two holds', '2027-01-08 15:26:44.381962+00', true, '\x9ef5583f4ff207a6e7cc34d94e3714adc1a3f6680e8c5da8bd3cb6d967f4c091cd97273ad5e638fdf94c8ad358eae8f8', 575820),
	(17, 'scoped tokens', '2027-01-08 15:26:44.381962+00', true, '\xc1e1a5dc949813d9ce9fda345e1c43d300f8549d6afac0d6e747bc80edb8295c61584c8835d943f3805dd97b5462bf07', 14461644),
	(18, 'permits', '2027-01-08 15:26:44.381962+00', true, '\x56a9797bd3273c4e860cb7f470fc897657b4ba0bbf1c272430ffd170f9f9985a7cf1c267ee2dc137507aa37bad618207', 13505201);

INSERT INTO holdfast.readiness VALUES
	(true, '2027-01-08 15:26:47.398+00');

INSERT INTO holdfast.scoped_token VALUES
	('\x362254defb534c9fe5662bf3498ef930c804431c8dfe2dbf8d4791d9a2cfbaa4', 'alice', 'curator', '2100-01-01 00:15:00+00', '{1}', '{}');

INSERT INTO holdfast.signing_key VALUES
	(true, '\x94e8464d6cd74f5ab4fd4445e4c2a4448755569c940b4dcaa5f08cf88f8e7796');

INSERT INTO holdfast.token OVERRIDING SYSTEM VALUE VALUES
	(1, 'tagger', 'agent', '2027-01-08 15:26:44.827+00', '\x0f30c3df6b2a0ac9d5c6cc59d0f273ec5840906eaaae995504554e6a7d4c1774', NULL, NULL),
	(2, 'importer', 'application', '2027-01-08 15:26:45.098+00', '\xbafadcb079158cf126e501c8c824fc8d76536400fcf42074fff7549f4f352096', NULL, NULL);

SELECT pg_catalog.setval('holdfast.fencing_token', 1, true);

SELECT pg_catalog.setval('holdfast.token_id_seq', 2, true);

SELECT pg_catalog.setval('public.observations_id_seq', 1, false);

ALTER TABLE ONLY holdfast.curation_lock
    ADD CONSTRAINT curation_lock_pkey PRIMARY KEY (dataset_id);

ALTER TABLE ONLY holdfast.feature_lock
    ADD CONSTRAINT feature_lock_pkey PRIMARY KEY (feature_id, holder, type);

ALTER TABLE ONLY holdfast.feature_reader
    ADD CONSTRAINT feature_reader_pkey PRIMARY KEY (reader, feature_id);

ALTER TABLE ONLY holdfast.feature_stripe
    ADD CONSTRAINT feature_stripe_pkey PRIMARY KEY (id);

ALTER TABLE ONLY holdfast.feature_waiter
    ADD CONSTRAINT feature_waiter_pkey PRIMARY KEY (ticket);

ALTER TABLE ONLY holdfast.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);

ALTER TABLE ONLY holdfast.readiness
    ADD CONSTRAINT readiness_pkey PRIMARY KEY (is_the_row);

ALTER TABLE ONLY holdfast.scoped_token
    ADD CONSTRAINT scoped_token_pkey PRIMARY KEY (secret_hash);

ALTER TABLE ONLY holdfast.signing_key
    ADD CONSTRAINT signing_key_pkey PRIMARY KEY (is_the_row);

ALTER TABLE ONLY holdfast.token
    ADD CONSTRAINT token_pkey PRIMARY KEY (id);

ALTER TABLE ONLY holdfast.token
    ADD CONSTRAINT token_secret_hash_key UNIQUE (secret_hash);

ALTER TABLE ONLY public.observations
    ADD CONSTRAINT observations_pkey PRIMARY KEY (id);

CREATE INDEX curation_lock_by_holder ON holdfast.curation_lock USING btree (locked_by, dataset_id);

CREATE INDEX curation_lock_by_run ON holdfast.curation_lock USING btree (run_id, dataset_id) WHERE (run_id IS NOT NULL);

CREATE INDEX feature_lock_by_process ON holdfast.feature_lock USING btree (token_name, process);

CREATE INDEX feature_lock_permits ON holdfast.feature_lock USING btree (feature_id) WHERE (blocked_by IS NOT NULL);

CREATE INDEX feature_queue_by_feature ON holdfast.feature_queue USING btree (feature_id, ticket);

CREATE INDEX feature_waiter_behind_guards ON holdfast.feature_waiter USING btree (guards_only_since) WHERE (guards_only_since IS NOT NULL);

CREATE INDEX scoped_token_by_expiry ON holdfast.scoped_token USING btree (expires_at);

CREATE TRIGGER holdfast_delete AFTER DELETE ON public.measurements REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_delete AFTER DELETE ON public.measurements_low REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_delete AFTER DELETE ON public.observations REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', 'modifyObservation', 'deleteObservation');

CREATE TRIGGER holdfast_insert AFTER INSERT ON public.measurements REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_insert AFTER INSERT ON public.measurements_low REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_insert AFTER INSERT ON public.observations REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', 'modifyObservation', 'deleteObservation');

CREATE TRIGGER holdfast_row AFTER INSERT OR DELETE OR UPDATE ON public.measurements FOR EACH ROW EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

ALTER TABLE public.measurements_low DISABLE TRIGGER holdfast_row;

CREATE TRIGGER holdfast_truncate BEFORE TRUNCATE ON public.measurements FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_truncate BEFORE TRUNCATE ON public.measurements_low FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_truncate BEFORE TRUNCATE ON public.observations FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', 'modifyObservation', 'deleteObservation');

CREATE TRIGGER holdfast_update AFTER UPDATE ON public.measurements REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_update AFTER UPDATE ON public.measurements_low REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', '', 'deleteObservation');

CREATE TRIGGER holdfast_update AFTER UPDATE ON public.observations REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION holdfast.guard_table('feature_id', 'createObservation', 'modifyObservation', 'deleteObservation');

-- The rest is not from pg_dump. It adds the stripes, and shifts the locks' times to the present.
INSERT INTO holdfast.feature_stripe (id, highest_token)
SELECT id, CASE WHEN id IN (17997, 23195) THEN 1799422006956575 ELSE 0 END FROM generate_series(0, 65535) id;

CREATE TEMP TABLE age AS SELECT holdfast.clock() - locked_at AS age FROM holdfast.curation_lock;
UPDATE holdfast.feature_lock
SET expires_at = expires_at + age, granted_at = granted_at + age, last_active_at = last_active_at + age
FROM age;
UPDATE holdfast.curation_lock
SET locked_at = locked_at + age, last_active_at = last_active_at + age, expires_at = expires_at + age,
    person_until = person_until + age, run_until = run_until + age
FROM age;
