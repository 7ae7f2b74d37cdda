-- +goose Up

-- Each bot, profile and server has a generation, which moves with every change that
-- can alter a verdict. A replica that finds the generation it read earlier knows that
-- what it read then still holds.
--
-- The values are random, since a counter can repeat after a failover or a restore.
-- They have a table of their own so that a removal, which moves the generations of
-- many bots, does not need the locks on those bots.
CREATE TABLE generations (
    uid        uuid PRIMARY KEY,
    generation uuid NOT NULL DEFAULT gen_random_uuid()
) WITH (fillfactor = 70);

CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON generations
FOR EACH STATEMENT WHEN (current_setting('synchronous_commit') = 'off')
EXECUTE FUNCTION commit_durably();

INSERT INTO generations (uid) SELECT uid FROM holders UNION SELECT uid FROM servers;
ALTER TABLE holders DROP COLUMN generation;
ALTER TABLE servers DROP COLUMN generation;

-- Triggers move them, so that no writer can forget. The argument names the column
-- that says whose generation a row belongs to.
-- +goose StatementBegin
CREATE FUNCTION move_generations() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        UPDATE generations SET generation = gen_random_uuid();
    ELSIF TG_OP = 'DELETE' AND TG_ARGV[0] = 'uid' THEN
        DELETE FROM generations WHERE uid IN (SELECT uid FROM changed);
    ELSE
        -- The order keeps two writers from deadlocking.
        EXECUTE format($move$
            INSERT INTO generations (uid) SELECT DISTINCT %I FROM changed ORDER BY 1
            ON CONFLICT (uid) DO UPDATE SET generation = excluded.generation
        $move$, TG_ARGV[0]);
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- A migration that adds a table which decisions read calls this for it.
-- +goose StatementBegin
CREATE FUNCTION track_generations(tracked regclass, owner_column text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($triggers$
        CREATE TRIGGER generations_on_insert AFTER INSERT ON %1$s REFERENCING NEW TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION move_generations(%2$L);
        CREATE TRIGGER generations_of_updated AFTER UPDATE ON %1$s REFERENCING OLD TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION move_generations(%2$L);
        CREATE TRIGGER generations_on_update AFTER UPDATE ON %1$s REFERENCING NEW TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION move_generations(%2$L);
        CREATE TRIGGER generations_on_delete AFTER DELETE ON %1$s REFERENCING OLD TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION move_generations(%2$L);
        CREATE TRIGGER generations_on_truncate AFTER TRUNCATE ON %1$s
        FOR EACH STATEMENT EXECUTE FUNCTION move_generations(%2$L);
    $triggers$, tracked, owner_column);
END
$$;
-- +goose StatementEnd

SELECT track_generations('holders', 'uid');
SELECT track_generations('grants', 'holder_uid');
SELECT track_generations('servers', 'uid');
SELECT track_generations('blocks', 'server_uid');
SELECT track_generations('effects', 'server_uid');
SELECT track_generations('approvals', 'server_uid');

-- Checks the grounds of several verdicts, and returns the places, from 1, of those that
-- no longer hold. untils and token_ids have an element for each verdict. The other three
-- have one for each generation that any of them rests on.
--
-- It locks nothing, or calls would wait behind a removal. The settings keep it to one
-- plan, of lookups, whatever the sizes of the batch and the tables.
-- +goose StatementBegin
CREATE FUNCTION failed_grounds(untils timestamptz[], token_ids text[], places int[], uids uuid[], seen uuid[])
RETURNS int[] LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT q.place FROM unnest(places, uids, seen) AS q (place, uid, generation)
        WHERE q.generation IS DISTINCT FROM (SELECT g.generation FROM generations g WHERE g.uid = q.uid)
        UNION ALL
        SELECT q.place::int FROM unnest(untils, token_ids) WITH ORDINALITY AS q (until, token_id, place)
        WHERE q.until <= now()
            OR (q.token_id <> '' AND (SELECT t.revoked_at IS NULL AND t.expires_at > now() FROM bot_tokens t WHERE t.id = q.token_id) IS NOT TRUE)
    );
END
$$;
-- +goose StatementEnd

-- One more generation, under the largest uid, moves whenever any server's does. It lets a
-- bot with thousands of servers be confirmed in one lookup. It moves only as a transaction
-- commits, so that its lock is the last one taken and is held for no longer than that.
INSERT INTO generations (uid) VALUES ('ffffffff-ffff-ffff-ffff-ffffffffffff');

CREATE FUNCTION is_server(uid uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM servers s WHERE s.uid = is_server.uid);

-- +goose StatementBegin
CREATE FUNCTION move_all_servers_generation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE generations SET generation = gen_random_uuid() WHERE uid = 'ffffffff-ffff-ffff-ffff-ffffffffffff';
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE CONSTRAINT TRIGGER all_servers_generation AFTER UPDATE ON generations INITIALLY DEFERRED
FOR EACH ROW WHEN (is_server(NEW.uid)) EXECUTE FUNCTION move_all_servers_generation();
