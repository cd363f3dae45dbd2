-- The blocking table. The HTTP routes and `guard` both answer from it.
CREATE VIEW holdfast.blocking_rule (operation, blocked_by) AS VALUES
    ('readFeature' COLLATE "C", '{}'::text[] COLLATE "C"),
    ('readObservations',        '{}'),
    ('modifyBaseData',          '{featureData}'),
    ('modifyCalculationData',   '{featureData}'),
    ('modifyTypeSpecificData',  '{featureData}'),
    ('modifySpatialData',       '{featureData}'),
    ('approveFeature',          '{featureData}'),
    ('commentFeature',          '{featureData}'),
    ('modifyObservation',       '{observationModification}'),
    ('approveObservations',     '{observationModification}'),
    ('commentObservation',      '{observationModification}'),
    ('deleteObservation',       '{observationModification, observationDeletion}'),
    ('createObservation',       '{observationCreation}'),
    ('deleteFeature',           holdfast.lock_types());

-- The operations that `asker` may not do to a feature, and the types of live lock that block each.
-- A null `asked` asks about every operation. An exclusive holder is never blocked.
CREATE FUNCTION holdfast.blocked(feature text, asked text, asker bytea, now timestamptz)
RETURNS TABLE (operation text, blocked_by text[])
LANGUAGE sql STABLE AS $$
    SELECT rule.operation, rule.blocked_by
    FROM (
        SELECT array_agg(type) AS types FROM holdfast.feature_lock
        WHERE feature_id = feature AND expires_at > now
        HAVING NOT bool_or(exclusive AND holder IS NOT DISTINCT FROM asker)
    ) held, LATERAL (
        SELECT operation,
               CASE WHEN blocked_by <@ held.types THEN blocked_by
                    ELSE ARRAY(SELECT t FROM unnest(blocked_by) t WHERE t = ANY (held.types)) END
        FROM holdfast.blocking_rule
        WHERE operation = coalesce(asked, operation) AND blocked_by && held.types
        OFFSET 0
    ) rule (operation, blocked_by)
$$;

-- Answers questions given as parallel arrays, numbered from 1.
CREATE FUNCTION holdfast.blocked_operations(features text[], operations text[], askers bytea[])
RETURNS TABLE (question bigint, operation text, blocked_by text[])
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
BEGIN
    RETURN QUERY
    SELECT q.number, b.*
    FROM unnest(features, operations, askers) WITH ORDINALITY q (feature, asked, asker, number),
         holdfast.blocked(q.feature, q.asked, q.asker, now) b;
END $$;

-- Packed rows. A feature with locks has one of its id, 0, its last expiry, and its shared and
-- exclusive counts for each of lock_types(). One with waiters has one of its id, their count and null.
CREATE FUNCTION holdfast.tallies(features text[], now timestamptz) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(tally, '') FROM (
        SELECT record_send((
            feature_id, 0::bigint, max(expires_at),
            count(*) FILTER (WHERE NOT exclusive AND type = 'featureData'),
            count(*) FILTER (WHERE exclusive AND type = 'featureData'),
            count(*) FILTER (WHERE NOT exclusive AND type = 'observationModification'),
            count(*) FILTER (WHERE exclusive AND type = 'observationModification'),
            count(*) FILTER (WHERE NOT exclusive AND type = 'observationDeletion'),
            count(*) FILTER (WHERE exclusive AND type = 'observationDeletion'),
            count(*) FILTER (WHERE NOT exclusive AND type = 'observationCreation'),
            count(*) FILTER (WHERE exclusive AND type = 'observationCreation')
        ))
        FROM holdfast.feature_lock
        WHERE feature_id = ANY (features) AND expires_at > now
        GROUP BY feature_id
        UNION ALL
        SELECT record_send((q.feature_id, count(*), NULL::timestamptz))
        FROM holdfast.feature_queue q
        WHERE q.feature_id = ANY (features)
          AND (SELECT alive_until > now FROM holdfast.feature_waiter WHERE ticket = q.ticket)
        GROUP BY q.feature_id
    ) both_kinds (tally));
END $$;

CREATE FUNCTION holdfast.feature_status(features text[]) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
BEGIN
    RETURN holdfast.tallies(features, now);
END $$;

CREATE FUNCTION holdfast.locked_features(after text, page_size integer) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    now timestamptz := holdfast.begin_read();
BEGIN
    -- One statement, so that every feature on the page is still locked when it is tallied.
    RETURN holdfast.tallies(ARRAY(
        SELECT DISTINCT feature_id FROM holdfast.feature_lock
        WHERE feature_id > coalesce(after, '') AND expires_at > now
        ORDER BY feature_id LIMIT page_size
    ), now);
END $$;
