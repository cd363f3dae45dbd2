-- The lock types, and the operations that each type blocks.

CREATE FUNCTION holdfast.list_lock_types() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY['featureData', 'observationModification', 'observationDeletion', 'observationCreation'];

-- The only definition of which lock types block which operation. The HTTP routes, write permits and
-- the guard all read it.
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
    ('deleteFeature',           holdfast.list_lock_types());

-- Returns the lock types that block `operation_name`. Raises 22023 if it is not an operation.
CREATE FUNCTION holdfast.get_blocking_types(operation_name text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    blocking_types text[];
BEGIN
    SELECT blocked_by INTO blocking_types FROM holdfast.blocking_rule WHERE operation = operation_name COLLATE "C";
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L is not an operation', operation_name),
            HINT = (SELECT 'Use one of: ' || string_agg(operation, ', ') FROM holdfast.blocking_rule);
    END IF;
    RETURN blocking_types;
END $$;

-- Applies a rule's `blocking_types` to a feature's locks, as `summarize_locks` returns them. If
-- `requester` is blocked, it returns one row with the types that block it and their last expiry.
-- The exclusive holder is never blocked.
CREATE FUNCTION holdfast.apply_blocking_rule(
    blocking_types text[], requester bytea, expiry_by_type timestamptz[], exclusive_holder bytea
) RETURNS TABLE (blocked_by text[], blocked_until timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT array_agg(type), max(expiry)
    FROM (SELECT unnest(holdfast.list_lock_types()), unnest(expiry_by_type)) held (type, expiry)
    WHERE expiry IS NOT NULL AND type = ANY (blocking_types) AND (requester = exclusive_holder) IS NOT TRUE
    HAVING count(*) > 0
$$;
