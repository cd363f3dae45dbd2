-- Under its name, a curation lock has the person's hold, one run's, or both. `expires_at` is the end
-- of the later. With one, that is the run's if `run_id` is set, and the `_until` columns are null.
-- Once a person has joined a run they are set, and stay so after either hold has ended.
--
-- A null lease, here and on a feature lock, is the default. A null `run_token_name` matches any.
ALTER TABLE holdfast.curation_lock
    ADD person_until   timestamptz,
    ADD run_until      timestamptz,
    ADD person_lease   interval,
    ADD run_lease      interval,
    ADD run_token_name text COLLATE "C";

ALTER TABLE holdfast.feature_lock ADD lease interval;
