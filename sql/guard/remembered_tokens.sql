-- The fencing tokens that an application's transaction has passed to the guard, by feature.
--
-- They are kept in transaction-local settings, which roll back with savepoints and work in read-only
-- transactions. A session never frees a setting, so features are hashed into 256 of them.

CREATE FUNCTION holdfast.get_token_setting_name(feature_id text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'holdfast.tokens_' || (holdfast.get_stripe(feature_id) % 256)::text;

CREATE FUNCTION holdfast.has_remembered_tokens() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('holdfast.has_tokens', true) IS NOT DISTINCT FROM 'on';

CREATE FUNCTION holdfast.get_remembered_token(feature_id text) RETURNS bigint
LANGUAGE sql STABLE
RETURN (nullif(current_setting(holdfast.get_token_setting_name(feature_id), true), '')::jsonb ->> feature_id)::bigint;

CREATE FUNCTION holdfast.remember_token(feature_ids text[], token bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('holdfast.has_tokens', 'on', true), set_config(
        setting_name,
        (coalesce(nullif(current_setting(setting_name, true), ''), '{}')::jsonb || token_by_feature)::text,
        true
    ) FROM (
        SELECT holdfast.get_token_setting_name(id), jsonb_object_agg(id, token) FROM unnest(feature_ids) id GROUP BY 1
    ) settings (setting_name, token_by_feature);
END $$;
