-- +goose Up

CREATE TABLE servers (
    uid          uuid PRIMARY KEY,
    id           text COLLATE "C" NOT NULL CONSTRAINT servers_id_unique UNIQUE,
    revision     bigint NOT NULL DEFAULT 1,
    created_at   timestamptz NOT NULL DEFAULT now(),
    updated_at   timestamptz NOT NULL DEFAULT now(),
    display_name text NOT NULL,
    description  text NOT NULL,
    labels       jsonb NOT NULL,
    managed_by   text NOT NULL DEFAULT '',

    -- An endpoint.Endpoint, whose secrets are sealed one by one.
    endpoint       jsonb NOT NULL,
    disabled       boolean NOT NULL,
    shared_session boolean NOT NULL,
    per_user       boolean NOT NULL,
    -- Goes up when any of the four above, or the server's own credential, changes.
    -- Pools are keyed by it.
    settings_version bigint NOT NULL DEFAULT 1,
    freshness_ttl    interval,
    disable_ttl      boolean NOT NULL,
    call_timeout     interval,

    -- What the last good listing found and negotiated.
    list_version     text NOT NULL DEFAULT '',
    tool_count       integer NOT NULL DEFAULT 0,
    warnings         text[] NOT NULL DEFAULT '{}',
    protocol_version text NOT NULL DEFAULT '',
    legacy_sse       boolean NOT NULL DEFAULT false,
    last_success_at  timestamptz,
    expires_at       timestamptz,

    -- Marks are counted, not flagged, so that one set during a listing outlives
    -- it: a listing covers only the marks that were there when it began.
    marks           bigint NOT NULL DEFAULT 1,
    listed_marks    bigint NOT NULL DEFAULT 0,
    attempted_marks bigint NOT NULL DEFAULT 0,

    -- The last attempt. failure is the name of a toolcrib.catalog.v1.Failure.
    attempts        bigint NOT NULL DEFAULT 0,
    last_attempt_at timestamptz,
    failure         text NOT NULL DEFAULT '',
    failure_message text NOT NULL DEFAULT '',
    failure_streak  integer NOT NULL DEFAULT 0,
    retry_at        timestamptz,
    -- When the background loop should list it next.
    due_at timestamptz,

    lease_token      uuid,
    lease_expires_at timestamptz,
    -- Set while an explicit refresh waits for a listing that covers this many
    -- marks. It is read at commit, which promotes a listing under way.
    requested_marks    bigint,
    requested_by       text NOT NULL DEFAULT '',
    requested_token_id text NOT NULL DEFAULT ''
);

CREATE INDEX servers_due ON servers (due_at) WHERE NOT disabled;

-- Replicas' clocks differ, so every question of time is the database's.
CREATE VIEW server_states AS
SELECT *,
    (marks > listed_marks)::boolean AS marked,
    coalesce(expires_at <= now(), false)::boolean AS expired,
    coalesce(retry_at > now(), false)::boolean AS backing_off,
    coalesce(lease_expires_at > now(), false)::boolean AS leased
FROM servers;

-- A server's JSON is text: jsonb would reorder it and refuses \u0000.
CREATE TABLE tools (
    server_uid   uuid NOT NULL CONSTRAINT tools_server REFERENCES servers ON DELETE CASCADE,
    name         text COLLATE "C" NOT NULL,
    digest       text NOT NULL,
    -- The name of a toolcrib.catalog.v1.Effect.
    effect       text NOT NULL,
    description  text NOT NULL,
    input_schema text NOT NULL,
    definition   text NOT NULL,
    -- The schema asks for arguments to be mirrored into HTTP headers.
    header_params boolean NOT NULL,
    PRIMARY KEY (server_uid, name)
);

-- The lock on this one row makes event numbers follow commit order, which a
-- sequence's do not.
CREATE TABLE event_counter (
    singleton   boolean PRIMARY KEY DEFAULT true CONSTRAINT event_counter_singleton CHECK (singleton),
    last_number bigint NOT NULL
);
INSERT INTO event_counter (last_number) VALUES (0);

CREATE TABLE events (
    number     bigint PRIMARY KEY,
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    time       timestamptz NOT NULL DEFAULT clock_timestamp(),
    type       text NOT NULL,
    principal  text NOT NULL,
    token_id   text NOT NULL,
    server_uid uuid NOT NULL,
    server_id  text NOT NULL,
    added      text[],
    removed    text[],
    changed    text[],
    fields     text[],

    user_id          text NOT NULL,
    credential_count integer NOT NULL
);

CREATE INDEX events_by_server ON events (server_uid, number);
