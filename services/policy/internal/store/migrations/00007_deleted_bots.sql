-- +goose Up

-- The deleted bots that the catalog has yet to hear of, and close the sessions of.
CREATE TABLE deleted_bots (
    uid uuid PRIMARY KEY
);

CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON deleted_bots
FOR EACH STATEMENT WHEN (current_setting('synchronous_commit') = 'off')
EXECUTE FUNCTION commit_durably();
