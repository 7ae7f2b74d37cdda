-- +goose Up

-- This copies the whole trail, which can take minutes.
SET LOCAL statement_timeout = 0;
SET LOCAL work_mem = '64MB';
SET LOCAL maintenance_work_mem = '256MB';
SET LOCAL jit = off;
ALTER TABLE audit RENAME TO audit_before;

-- No foreign keys: a record outlives what it is about, and writing one must not
-- wait for a lock on it. The columns of fixed width come first, so none is padded.
CREATE TABLE audit (
    id               bigint NOT NULL,
    time             timestamptz NOT NULL,
    -- For an id that is not a UUID this is its MD5, and details has the id.
    call_id          uuid,
    server_uid       uuid,
    arguments_size   integer,
    result_size      integer,
    -- A brief record is a call.finished at most two seconds after its call.started.
    -- It leaves server_uid, and principal to tool_digest, to that record, so it is in
    -- none of the indexes on them.
    brief            boolean NOT NULL DEFAULT false,
    type             text COLLATE "C" NOT NULL,
    principal        text COLLATE "C",
    token_id         text COLLATE "C",
    user_id          text COLLATE "C",
    bot_id           text COLLATE "C",
    server_id        text COLLATE "C",
    ref              text COLLATE "C",
    request_id       text COLLATE "C",
    tool_digest      bytea,
    arguments_digest bytea,
    result_digest    bytea,
    outcome          text COLLATE "C",
    -- What is left, as a toolcrib.policy.v1.AuditEvent: the fields that have no column,
    -- and values that are not of the form that their column holds.
    details          json
);

-- Each of these gives NULL for text that it could not give back exactly.
CREATE FUNCTION audit_uuid(value text) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value LIKE '________-____-____-____-____________' AND value COLLATE "C" ~ '^[0-9a-f]+(-[0-9a-f]+){4}$'
    THEN nullif(value::uuid, '00000000-0000-0000-0000-000000000000') END;

CREATE FUNCTION audit_digest(value text, prefix text) RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN CASE WHEN octet_length(value) = octet_length(prefix) + 64 AND starts_with(value, prefix) AND right(value, 64) COLLATE "C" ~ '^[0-9a-f]+$'
    THEN decode(right(value, 64), 'hex') END;

CREATE FUNCTION audit_size(value text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value COLLATE "C" ~ '^[0-9]{1,9}$' THEN value::integer END;

-- OFFSET 0 keeps a step's expressions from being copied into the next, and run again.
WITH parsed AS (
    SELECT *, audit_uuid(call_id) AS call_uuid,
        -- jsonb cannot hold a NUL, so details that have one stay as they are.
        CASE WHEN strpos(replace(details::text, '\\', ''), '\u0000') = 0 THEN details::jsonb END AS fields
    FROM audit_before OFFSET 0
), typed AS (
    SELECT *,
        audit_uuid(fields ->> 'server_uid') AS server_uid,
        audit_size(fields ->> 'arguments_size') AS arguments_size,
        audit_size(fields ->> 'result_size') AS result_size,
        audit_digest(fields ->> 'tool_digest', 'v1:') AS tool_digest,
        audit_digest(fields ->> 'arguments_digest', 'sha256:') AS arguments_digest,
        audit_digest(fields ->> 'result_digest', 'sha256:') AS result_digest
    FROM parsed OFFSET 0
), packed AS (
    SELECT id, time, type, principal, token_id, user_id, bot_id, server_id, server_uid,
        arguments_size, result_size, tool_digest, arguments_digest, result_digest,
        coalesce(call_uuid, md5(nullif(call_id, ''))::uuid) AS call_id,
        fields ->> 'ref' AS ref,
        fields ->> 'request_id' AS request_id,
        fields ->> 'outcome' AS outcome,
        CASE WHEN fields IS NULL THEN details ELSE nullif(fields - ARRAY[
            'ref', 'request_id', 'outcome',
            CASE WHEN server_uid IS NOT NULL THEN 'server_uid' END,
            CASE WHEN arguments_size IS NOT NULL THEN 'arguments_size' END,
            CASE WHEN result_size IS NOT NULL THEN 'result_size' END,
            CASE WHEN tool_digest IS NOT NULL THEN 'tool_digest' END,
            CASE WHEN arguments_digest IS NOT NULL THEN 'arguments_digest' END,
            CASE WHEN result_digest IS NOT NULL THEN 'result_digest' END
        ], '{}')::json END AS details,
        CASE WHEN call_uuid IS NULL THEN nullif(call_id, '') END AS other_call_id
    FROM typed OFFSET 0
), paired AS (
    SELECT *,
        type = 'call.finished' AND call_id IS NOT NULL AND count(*) OVER call = 2
            AND lag(type) OVER call = 'call.started'
            AND time - lag(time) OVER call <= interval '2 seconds'
            AND ROW(principal, token_id, user_id, bot_id, server_id, server_uid, ref, request_id, tool_digest)
                = lag(ROW(principal, token_id, user_id, bot_id, server_id, server_uid, ref, request_id, tool_digest)) OVER call AS repeats
    FROM packed
    WINDOW call AS (PARTITION BY call_id ORDER BY time, id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
)
INSERT INTO audit (id, time, call_id, arguments_size, result_size, brief, type, arguments_digest, result_digest, outcome, details,
    server_uid, principal, token_id, user_id, bot_id, server_id, ref, request_id, tool_digest)
SELECT id, time, call_id, arguments_size, result_size, repeats IS TRUE, type, arguments_digest, result_digest, outcome,
    -- This joins text, since details may hold what jsonb cannot.
    CASE
        WHEN other_call_id IS NULL THEN details
        WHEN details IS NULL THEN json_build_object('call_id', other_call_id)
        ELSE ('{"call_id":' || to_json(other_call_id)::text || ',' || substr(details::text, strpos(details::text, '{') + 1))::json
    END,
    CASE WHEN repeats IS NOT TRUE THEN server_uid END,
    CASE WHEN repeats IS NOT TRUE THEN nullif(principal, '') END,
    CASE WHEN repeats IS NOT TRUE THEN nullif(token_id, '') END,
    CASE WHEN repeats IS NOT TRUE THEN nullif(user_id, '') END,
    CASE WHEN repeats IS NOT TRUE THEN nullif(bot_id, '') END,
    CASE WHEN repeats IS NOT TRUE THEN nullif(server_id, '') END,
    CASE WHEN repeats IS NOT TRUE THEN ref END,
    CASE WHEN repeats IS NOT TRUE THEN request_id END,
    CASE WHEN repeats IS NOT TRUE THEN tool_digest END
FROM paired;

DROP FUNCTION audit_uuid, audit_digest, audit_size;

-- Ids go on from where they were, even if retention has deleted the last record.
ALTER SEQUENCE audit_id_seq RENAME TO audit_before_id_seq;
ALTER TABLE audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY;
SELECT setval('audit_id_seq', last_value, is_called) FROM audit_before_id_seq;
DROP TABLE audit_before;

ALTER TABLE audit ADD PRIMARY KEY (time, id);
CREATE INDEX audit_by_call ON audit (call_id) WHERE call_id IS NOT NULL;
-- Calls are most of the trail, so a scan by time finds them as fast.
CREATE INDEX audit_by_type ON audit (type, time) WHERE type NOT IN ('call.started', 'call.finished');

-- Keys of one small size are quick to compare, and only with such keys does PostgreSQL
-- fill the pages of an index that grows in many places at once. The hash is the one
-- that hash partitions rest on, so it is the same in every version.
CREATE INDEX audit_by_principal ON audit (hashtextextended(principal, 0), time) WHERE principal IS NOT NULL;
CREATE INDEX audit_by_token ON audit (hashtextextended(token_id, 0), time) WHERE token_id IS NOT NULL;
CREATE INDEX audit_by_user ON audit (hashtextextended(user_id, 0), time) WHERE user_id IS NOT NULL;
CREATE INDEX audit_by_bot ON audit (hashtextextended(bot_id, 0), time) WHERE bot_id IS NOT NULL;
CREATE INDEX audit_by_server ON audit (hashtextextended(server_id, 0), time) WHERE server_id IS NOT NULL;

-- The planner takes no statistics from a partial index. It needs them to start from the
-- rarest of several filters.
CREATE STATISTICS audit_principals ON (hashtextextended(principal, 0)) FROM audit;
CREATE STATISTICS audit_tokens ON (hashtextextended(token_id, 0)) FROM audit;
CREATE STATISTICS audit_users ON (hashtextextended(user_id, 0)) FROM audit;
CREATE STATISTICS audit_bots ON (hashtextextended(bot_id, 0)) FROM audit;
CREATE STATISTICS audit_servers ON (hashtextextended(server_id, 0)) FROM audit;
ANALYZE audit;

CREATE TRIGGER audit_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
FOR EACH STATEMENT EXECUTE FUNCTION audit_is_append_only();

CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON audit
FOR EACH STATEMENT WHEN (current_setting('synchronous_commit') = 'off')
EXECUTE FUNCTION commit_durably();
