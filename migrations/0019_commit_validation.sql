-- Guarded transactions of earlier releases hold advisory locks, which acquires no longer check. Each has
-- read this view, so the upgrade waits here until they have all ended.
LOCK holdfast.blocking_rule;

-- CASCADE drops a function of release 0.2.0 that reads the column.
ALTER TABLE holdfast.feature_waiter DROP guards_only_since CASCADE;

-- It has new parameters.
DROP FUNCTION IF EXISTS holdfast.protect(regclass, name, text, text, text);

CREATE UNLOGGED TABLE holdfast.pending_check (
    previous       tid,
    fencing_token  bigint,
    operation      text COLLATE "C",
    blocking_types text[] COLLATE "C",
    feature_ids    text[] COLLATE "C"
) WITH (
    autovacuum_vacuum_cost_delay = 1,
    -- Truncating takes a lock that would stop every guarded write.
    vacuum_truncate = false
);

-- The ids are read back once, so compressing them costs more than it saves.
ALTER TABLE holdfast.pending_check ALTER feature_ids SET STORAGE EXTERNAL;

ALTER FUNCTION holdfast.clock RENAME TO read_clock;
