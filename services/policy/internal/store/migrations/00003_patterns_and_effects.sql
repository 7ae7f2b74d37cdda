-- +goose Up

-- A block is a pattern. A replica of the first release would read it as an exact
-- name and let the tools that it covers run. The rename is deliberate: that release
-- reads blocks.name in every decision, so one left running fails each CallTool and
-- Check, and cannot decide by rules that no longer hold.
ALTER TABLE blocks RENAME COLUMN name TO pattern;

-- What admins say that tools do, over their servers' own claims.
CREATE TABLE effects (
    server_uid uuid NOT NULL CONSTRAINT effects_server REFERENCES servers,
    name       text COLLATE "C" NOT NULL,
    -- The name of a toolcrib.catalog.v1.Effect.
    effect     text NOT NULL CONSTRAINT effects_effect CHECK (effect IN ('EFFECT_READ', 'EFFECT_WRITE', 'EFFECT_DESTRUCTIVE')),
    -- The config source that set it, or empty for an admin.
    managed_by text NOT NULL,
    PRIMARY KEY (server_uid, name)
);
