-- +goose Up

CREATE TABLE credentials (
    server_uid uuid NOT NULL CONSTRAINT credentials_server REFERENCES servers ON DELETE CASCADE,
    -- Empty for the server's own.
    user_id    text COLLATE "C" NOT NULL,
    -- New whenever it is set or authorized. Pools are keyed by it.
    id         uuid NOT NULL DEFAULT gen_random_uuid() CONSTRAINT credentials_id_unique UNIQUE,
    -- Goes up with each renewal of its tokens.
    revision   bigint NOT NULL DEFAULT 1,
    -- The name of a toolcrib.catalog.v1.CredentialKind.
    kind       text NOT NULL,
    -- Stands for the settings that it was given for. It is used with no others.
    binding    text NOT NULL,
    -- Sealed JSON.
    secret     text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),

    -- The names of a static credential's headers or variables.
    names  text[],
    issuer text NOT NULL,
    scopes text[],
    -- What the server last said was missing, for the next authorization.
    wanted_scopes text[],

    expires_at timestamptz,
    -- Shortly before expires_at. NULL if there is nothing to renew it with.
    renew_at   timestamptz,
    -- The issuer has disowned it, so renewal is not tried again.
    rejected   boolean NOT NULL DEFAULT false,
    -- The last renewal. failure is the name of a toolcrib.catalog.v1.Failure.
    failure          text NOT NULL DEFAULT '',
    failure_message  text NOT NULL DEFAULT '',
    failure_streak   integer NOT NULL DEFAULT 0,
    retry_at         timestamptz,
    lease_expires_at timestamptz,
    PRIMARY KEY (server_uid, user_id)
);

CREATE VIEW credential_states AS
SELECT *,
    coalesce(expires_at <= now(), false)::boolean AS expired,
    coalesce(renew_at <= now(), false)::boolean AS due,
    coalesce(retry_at > now(), false)::boolean AS backing_off,
    coalesce(lease_expires_at > now(), false)::boolean AS leased
FROM credentials;

-- The issuer that each of a server's OAuth clients belongs to.
CREATE TABLE oauth_clients (
    server_uid   uuid NOT NULL CONSTRAINT oauth_clients_server REFERENCES servers ON DELETE CASCADE,
    issuer       text NOT NULL,
    client_id    text NOT NULL,
    -- These two are set for a client that the catalog registered. secret is sealed JSON.
    redirect_url text NOT NULL,
    secret       text NOT NULL,
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    expires_at   timestamptz
);

CREATE INDEX oauth_clients_by_server ON oauth_clients (server_uid);

-- Authorization-code flows that wait for their callback.
CREATE TABLE authorizations (
    state_hash bytea PRIMARY KEY,
    server_uid uuid NOT NULL CONSTRAINT authorizations_server REFERENCES servers ON DELETE CASCADE,
    user_id    text COLLATE "C" NOT NULL,
    binding    text NOT NULL,
    -- Sealed JSON.
    secret     text NOT NULL,
    principal  text NOT NULL,
    token_id   text NOT NULL,
    expires_at timestamptz NOT NULL,
    -- The row outlasts its callback until the tokens are stored, so that
    -- deleting the credential meanwhile can still void it.
    claimed    boolean NOT NULL DEFAULT false
);

CREATE INDEX authorizations_by_owner ON authorizations (server_uid, user_id);
