-- +goose Up

-- With synchronous_commit off, PostgreSQL acknowledges a commit that a crash can
-- still undo. This turns it on for each transaction that writes. A trigger, unlike a
-- setting of the session, holds behind a pooler and for a statement that runs alone.
-- The other values all flush to the local disk, and are left as the operator set them.
-- +goose StatementBegin
CREATE FUNCTION commit_durably() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'on', true);
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- A migration that adds a table gives it the same trigger.
-- +goose StatementBegin
DO $$
DECLARE
    ours regclass;
BEGIN
    -- The schema may also hold the tables of extensions and of other roles.
    FOR ours IN
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = current_schema() AND c.relkind = 'r' AND pg_has_role(c.relowner, 'USAGE')
            AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
    LOOP
        EXECUTE format($trigger$
            CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
            FOR EACH STATEMENT WHEN (current_setting('synchronous_commit') = 'off')
            EXECUTE FUNCTION commit_durably()
        $trigger$, ours);
    END LOOP;
END
$$;
-- +goose StatementEnd
