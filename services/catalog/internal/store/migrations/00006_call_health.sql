-- +goose Up

ALTER TABLE servers
    -- Why several calls in a row have failed, until one succeeds. call_failure is
    -- the name of a toolcrib.catalog.v1.Failure.
    ADD COLUMN call_failure         text NOT NULL DEFAULT '',
    ADD COLUMN call_failure_message text NOT NULL DEFAULT '',
    -- The last attempt was rejected only for listing no tools at all.
    ADD COLUMN listed_empty boolean NOT NULL DEFAULT false;

-- A time-out below a microsecond was stored as zero, which acts as the default and
-- which no config can state.
UPDATE servers SET call_timeout = NULL WHERE call_timeout = interval '0';

-- The first release reads "outdated" under another name for every call and every
-- list, so a replica of it that is left running serves none.
DROP VIEW server_states;
CREATE VIEW server_states AS
SELECT *,
    (marks > listed_marks)::boolean AS outdated,
    coalesce(expires_at <= now(), false)::boolean AS expired,
    coalesce(retry_at > now(), false)::boolean AS backing_off,
    coalesce(lease_expires_at > now(), false)::boolean AS leased
FROM servers;
