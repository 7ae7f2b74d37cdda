-- +goose Up

-- Keys that policy makes for itself. No RPC shows them.
CREATE TABLE keys (
    name   text PRIMARY KEY,
    secret bytea NOT NULL
);

-- gen_random_uuid is the only strong randomness that needs no extension. Two give 244 bits.
INSERT INTO keys (name, secret) VALUES ('audit_digests', uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
