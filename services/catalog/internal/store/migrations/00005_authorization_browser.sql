-- +goose Up

-- The SHA-256 of the cookie of the browser in which a person confirmed the
-- sign-in. It is null until then, and a callback works only with that cookie.
ALTER TABLE authorizations ADD COLUMN browser_hash bytea;
