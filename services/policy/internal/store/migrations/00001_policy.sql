-- +goose Up

-- One row for each server uid that policy has heard of. It is the lock and the
-- foreign key for all that is decided about that server, and stays after a
-- removal so that a late grant finds the mark.
CREATE TABLE servers (
    uid               uuid PRIMARY KEY,
    id                text COLLATE "C" NOT NULL,
    review            boolean NOT NULL,
    -- The config source that set review: empty for an admin, NULL for nobody.
    trust_set_by      text,
    quarantined       boolean NOT NULL,
    quarantine_reason text NOT NULL,
    removed           boolean NOT NULL DEFAULT false,
    -- Goes up with each decision about it and each of its events, for watches.
    generation        bigint NOT NULL DEFAULT 0
);

CREATE INDEX servers_by_id ON servers (id) WHERE NOT removed;

CREATE TABLE blocks (
    server_uid uuid NOT NULL CONSTRAINT blocks_server REFERENCES servers,
    name       text COLLATE "C" NOT NULL,
    managed_by text NOT NULL,
    PRIMARY KEY (server_uid, name)
);

CREATE TABLE approvals (
    server_uid  uuid NOT NULL CONSTRAINT approvals_server REFERENCES servers,
    name        text COLLATE "C" NOT NULL,
    digest      text NOT NULL,
    -- Kept to show what a later definition changed. Text, so that it is verbatim.
    definition  text NOT NULL,
    approved_by text NOT NULL,
    approved_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (server_uid, name)
);

-- Bots and profiles: the two things that can hold a grant.
CREATE TABLE holders (
    uid         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    kind        text COLLATE "C" NOT NULL CONSTRAINT holders_kind CHECK (kind IN ('bot', 'profile')),
    id          text COLLATE "C" NOT NULL,
    description text NOT NULL,
    labels      jsonb NOT NULL,
    disabled    boolean NOT NULL,
    -- Config sources: the one that created it, and the one that suspended it.
    managed_by  text NOT NULL,
    disabled_by text NOT NULL,
    revision    bigint NOT NULL DEFAULT 1,
    created_at  timestamptz NOT NULL DEFAULT now(),
    -- Goes up when it is granted something or has something revoked, for watches.
    generation  bigint NOT NULL DEFAULT 0,
    CONSTRAINT holders_id_unique UNIQUE (kind, id)
);

CREATE TABLE bot_tokens (
    id         text COLLATE "C" PRIMARY KEY,
    bot_uid    uuid NOT NULL CONSTRAINT bot_tokens_bot REFERENCES holders ON DELETE CASCADE,
    hash       text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz
);

CREATE INDEX bot_tokens_by_bot ON bot_tokens (bot_uid);

CREATE TABLE grants (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    holder_uid uuid NOT NULL CONSTRAINT grants_holder REFERENCES holders,
    kind       text COLLATE "C" NOT NULL CONSTRAINT grants_kind CHECK (kind IN ('mcp', 'skill', 'bot', 'profile')),
    ref        text COLLATE "C" NOT NULL,
    -- What the ref named when it was granted.
    server_uid uuid CONSTRAINT grants_server REFERENCES servers,
    target_uid uuid CONSTRAINT grants_target REFERENCES holders,
    condition  text NOT NULL,
    expires_at timestamptz,
    granted_by text NOT NULL,
    managed_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT grants_name_a_server CHECK ((kind = 'mcp') = (server_uid IS NOT NULL)),
    CONSTRAINT grants_name_a_target CHECK ((kind IN ('bot', 'profile')) = (target_uid IS NOT NULL)),
    -- The uid is in the key because a gone server's grant may briefly stand
    -- beside its successor's.
    CONSTRAINT grants_unique UNIQUE NULLS NOT DISTINCT (holder_uid, kind, ref, server_uid)
);

CREATE INDEX grants_by_ref ON grants (ref);
CREATE INDEX grants_by_server ON grants (server_uid) WHERE server_uid IS NOT NULL;
CREATE INDEX grants_by_expiry ON grants (holder_uid, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX grants_by_source ON grants (managed_by) WHERE managed_by <> '';
CREATE INDEX grants_by_target ON grants (target_uid) WHERE target_uid IS NOT NULL;

CREATE VIEW named_grants AS
SELECT g.*, h.kind AS holder_kind, h.id AS holder_id, coalesce(g.expires_at <= now(), false)::boolean AS expired
FROM grants g JOIN holders h ON h.uid = g.holder_uid;

-- Every grant that a holder has: its own, and those of its profiles, which are
-- also bound by the terms on which it has the profile. No bot holds itself.
CREATE VIEW held_grants AS
SELECT g.holder_uid, g.kind, g.ref, g.server_uid, g.condition, g.expires_at, g.granted_by, g.managed_by, g.created_at,
    ''::text AS profile_id, ''::text AS profile_condition, coalesce(g.expires_at <= now(), false)::boolean AS expired
FROM grants g
UNION ALL
SELECT p.holder_uid, g.kind, g.ref, g.server_uid, g.condition, g.expires_at, g.granted_by, g.managed_by, g.created_at,
    p.ref COLLATE "default", p.condition, coalesce(least(g.expires_at, p.expires_at) <= now(), false)
FROM grants p JOIN grants g ON g.holder_uid = p.target_uid
WHERE p.kind = 'profile' AND g.target_uid IS DISTINCT FROM p.holder_uid;

-- No foreign keys: a record outlives what it is about, and writing one must not
-- wait for a lock on it.
CREATE TABLE audit (
    id        bigint GENERATED ALWAYS AS IDENTITY,
    time      timestamptz NOT NULL,
    type      text COLLATE "C" NOT NULL,
    principal text COLLATE "C" NOT NULL,
    token_id  text COLLATE "C" NOT NULL,
    user_id   text COLLATE "C" NOT NULL,
    bot_id    text COLLATE "C" NOT NULL,
    server_id text COLLATE "C" NOT NULL,
    call_id   text COLLATE "C" NOT NULL,
    -- The fields that nothing filters by, as a toolcrib.policy.v1.AuditEvent.
    details   json NOT NULL,
    PRIMARY KEY (time, id)
);

-- Calls are most of the trail, so a scan by time finds them as fast.
CREATE INDEX audit_by_type ON audit (type, time) WHERE type NOT IN ('call.started', 'call.finished');
CREATE INDEX audit_by_principal ON audit (principal, time);
CREATE INDEX audit_by_token ON audit (token_id, time) WHERE token_id <> '';
CREATE INDEX audit_by_user ON audit (user_id, time) WHERE user_id <> '';
CREATE INDEX audit_by_bot ON audit (bot_id, time) WHERE bot_id <> '';
CREATE INDEX audit_by_server ON audit (server_id, time) WHERE server_id <> '';
CREATE INDEX audit_by_call ON audit (call_id) WHERE call_id <> '';

-- +goose StatementBegin
CREATE FUNCTION audit_is_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('toolcrib.retention', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the audit trail is append-only';
END
$$;
-- +goose StatementEnd

CREATE TRIGGER audit_is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
FOR EACH STATEMENT EXECUTE FUNCTION audit_is_append_only();

-- The request ids of calls that may have run.
CREATE TABLE call_requests (
    -- A hash of the bot's uid and its request id, which can be any text.
    key        bytea PRIMARY KEY,
    call_id    text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX call_requests_by_age ON call_requests (created_at);

-- How far the catalog's event log has been followed.
CREATE TABLE catalog_cursor (
    singleton boolean PRIMARY KEY DEFAULT true CONSTRAINT catalog_cursor_singleton CHECK (singleton),
    position  text NOT NULL
);
INSERT INTO catalog_cursor (position) VALUES ('');

-- For skipping in a replay. The trail cannot tell, since retention prunes it.
CREATE TABLE catalog_events_seen (
    id uuid PRIMARY KEY
);
