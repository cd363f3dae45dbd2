-- No index holds expires_at and pages keep free space, so a refresh rewrites no index entry.
CREATE TABLE holdfast.curation_lock (
    dataset_id     bigint PRIMARY KEY,
    locked_at      timestamptz NOT NULL,
    last_active_at timestamptz NOT NULL,
    expires_at     timestamptz NOT NULL,
    locked_by      text COLLATE "C" NOT NULL,
    stolen_from    text COLLATE "C",
    stolen_at      timestamptz,
    run_id         text COLLATE "C",
    agent_name     text COLLATE "C",
    CONSTRAINT steal_is_whole CHECK ((stolen_from IS NULL) = (stolen_at IS NULL))
) WITH (
    fillfactor = 70,
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 1
);

CREATE INDEX curation_lock_by_run ON holdfast.curation_lock (run_id, dataset_id)
WHERE run_id IS NOT NULL;
