-- name: SealedValues :many
-- Every sealed value of a server outside its endpoint.
SELECT ('credential:' || c.user_id COLLATE "default")::text AS slot, c.secret FROM credentials c WHERE c.server_uid = @server_uid
UNION ALL
SELECT 'authorization:' || a.user_id COLLATE "default", a.secret FROM authorizations a WHERE a.server_uid = @server_uid
UNION ALL
SELECT 'client:' || o.issuer, o.secret FROM oauth_clients o WHERE o.server_uid = @server_uid AND o.secret <> '';

-- name: SealingKeysInUse :many
SELECT split_part(secret, '.', 2)::text AS key_id, count(*) AS secrets FROM (
    SELECT secret FROM credentials
    UNION ALL SELECT secret FROM authorizations
    UNION ALL SELECT secret FROM oauth_clients WHERE secret <> ''
    UNION ALL SELECT value FROM servers, jsonb_each_text(endpoint -> 'secrets')
) sealed
GROUP BY 1 ORDER BY 1;

-- name: ReplaceSealedValues :exec
-- A value that has changed since it was read matches nothing, and stays.
WITH given AS (SELECT unnest(@olds::text[]) AS before, unnest(@news::text[]) AS after),
    c AS (UPDATE credentials SET secret = given.after FROM given WHERE credentials.server_uid = @server_uid AND credentials.secret = given.before),
    a AS (UPDATE authorizations SET secret = given.after FROM given WHERE authorizations.server_uid = @server_uid AND authorizations.secret = given.before)
UPDATE oauth_clients SET secret = given.after FROM given WHERE oauth_clients.server_uid = @server_uid AND oauth_clients.secret = given.before;

-- name: ReplaceEndpoint :exec
-- For the same endpoint under another key, so no version changes.
UPDATE servers SET endpoint = $2 WHERE uid = $1;
