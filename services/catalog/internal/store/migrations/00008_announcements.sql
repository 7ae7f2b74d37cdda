-- +goose Up

ALTER TABLE servers
    ADD COLUMN forward_meta  text[] NOT NULL DEFAULT '{}',
    ADD COLUMN start_timeout interval,

    -- The last attempt timed out only because the server is not ready yet.
    ADD COLUMN starting boolean NOT NULL DEFAULT false,
    -- The server has asked, with Retry-After, to be left alone until then.
    ADD COLUMN not_before timestamptz,
    -- How many marks the latest listing to begin covers.
    ADD COLUMN begun_marks bigint NOT NULL DEFAULT 0,

    -- An echo is a change that a server announces in a listing or right after it.
    -- echoed says that the latest listing to begin has one, and echo_streak counts the
    -- listings in a row before it that had one and were followed by no change.
    ADD COLUMN echoed      boolean NOT NULL DEFAULT false,
    ADD COLUMN echo_streak integer NOT NULL DEFAULT 0,
    -- In this streak, an announcement that was no echo has been acted on as well.
    ADD COLUMN false_alarm boolean NOT NULL DEFAULT false,
    -- An announcement waits for the next listing without making the list stale. It
    -- becomes a mark when that listing begins.
    ADD COLUMN deferred boolean NOT NULL DEFAULT false;

UPDATE servers SET begun_marks = marks;

DROP VIEW server_states;
CREATE VIEW server_states AS
SELECT *,
    (marks > listed_marks)::boolean AS outdated,
    coalesce(expires_at <= now(), false)::boolean AS expired,
    coalesce(greatest(retry_at, not_before) > now(), false)::boolean AS backing_off,
    coalesce(lease_expires_at > now(), false)::boolean AS leased,
    coalesce(last_attempt_at > now() - interval '3 seconds', false)::boolean AS just_attempted,
    coalesce(echo_streak >= 3 AND (echoed OR lease_expires_at > now() OR last_attempt_at > now() - interval '3 seconds'), false)::boolean AS echoing,
    coalesce(last_attempt_at IS NULL AND lease_expires_at > now() AND endpoint -> 'stdio' IS NOT NULL, false)::boolean AS first_start
FROM servers;
