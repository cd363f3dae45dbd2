-- Instances of the first release do not check the schema's version. Their calls under way end
-- before this lock is granted, and those that waited for it find their types gone.
LOCK holdfast.curation_lock, holdfast.feature_stripe;
DROP TYPE holdfast.curation_write, holdfast.feature_entry, holdfast.release_count,
    holdfast.lock_selector CASCADE;

-- One call's write to its datasets. In a refresh or a release, a null holder, run or token name
-- matches any, which is how a run and an admin write. `forced` makes an acquire a steal, and a release
-- end both holds and report the lock that it ended.
CREATE TYPE holdfast.curation_write AS (
    dataset_ids bigint[],
    holder      text COLLATE "C",
    run_id      text COLLATE "C",
    agent_name  text COLLATE "C",
    token_name  text COLLATE "C",
    person_only boolean,
    forced      boolean,
    if_held_by  text COLLATE "C",
    lease       interval,
    -- The call named no lease, so `lease` is the default, and a hold's own comes before it.
    keeps_lease boolean
);

-- One line of a request. A null type stands for all four.
CREATE TYPE holdfast.feature_entry AS (
    request       integer,
    feature_id    text COLLATE "C",
    type          text COLLATE "C",
    holder        bytea,
    -- Refresh and release: match only the lock with this token.
    fencing_token bigint,
    -- Acquire and refresh.
    lease         interval,
    keeps_lease   boolean,
    -- Acquire. The ticket is the request's place in the queue, if it has one already.
    exclusive     boolean,
    token_name    text COLLATE "C",
    process       text COLLATE "C",
    may_wait      boolean,
    ticket        bigint
);

-- The first release's manual offered this index as an option, under PostgreSQL's default name.
DROP INDEX IF EXISTS holdfast.curation_lock_locked_by_dataset_id_idx;
CREATE INDEX curation_lock_by_holder ON holdfast.curation_lock (locked_by, dataset_id);
