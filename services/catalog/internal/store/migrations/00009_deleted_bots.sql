-- +goose Up

-- The bots that policy has lately reported deleted. Each replica closes their sessions.
CREATE TABLE deleted_bots (
    uid         uuid PRIMARY KEY,
    reported_at timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON deleted_bots
FOR EACH STATEMENT WHEN (current_setting('synchronous_commit') = 'off')
EXECUTE FUNCTION commit_durably();
