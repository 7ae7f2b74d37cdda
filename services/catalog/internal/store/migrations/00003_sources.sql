-- +goose Up

-- The newest config that each source has applied.
CREATE TABLE sources (
    name       text PRIMARY KEY,
    generation bigint NOT NULL DEFAULT 0,
    digest     text NOT NULL DEFAULT ''
);

-- How a source last left each of its config's servers. A row outlives its
-- server, which is how a removal by hand shows.
CREATE TABLE applied (
    source    text NOT NULL CONSTRAINT applied_source REFERENCES sources,
    server_id text COLLATE "C" NOT NULL,
    etag      text NOT NULL,
    PRIMARY KEY (source, server_id)
);
