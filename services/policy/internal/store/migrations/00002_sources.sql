-- +goose Up

-- The newest config that each source has applied.
CREATE TABLE sources (
    name       text PRIMARY KEY,
    generation bigint NOT NULL DEFAULT 0,
    digest     text NOT NULL DEFAULT '',
    -- The last generation given to an apply that brought none.
    issued     bigint NOT NULL DEFAULT 0
);

-- How a source last left each thing in its config. A row outlives its subject,
-- which is how a revoke or a removal by hand shows.
CREATE TABLE applied (
    source text NOT NULL CONSTRAINT applied_source REFERENCES sources,
    kind   text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    stamp  text NOT NULL,
    PRIMARY KEY (source, kind, name)
);
