-- name: ToolDigests :many
SELECT name, digest FROM tools WHERE server_uid = $1 ORDER BY name;

-- name: ToolsWithOtherDigests :many
SELECT name, digest, definition FROM tools
WHERE server_uid = @server_uid AND digest NOT IN (SELECT unnest(@digests::text[]));

-- name: DeleteTools :exec
DELETE FROM tools WHERE server_uid = @server_uid AND name = ANY (@names::text[]);

-- name: InsertTools :copyfrom
INSERT INTO tools (server_uid, name, digest, effect, description, input_schema, definition, header_params)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: Tools :many
SELECT * FROM tools WHERE server_uid = @server_uid AND name > @after ORDER BY name LIMIT @max_rows;

-- name: CallFacts :many
-- What each of several calls needs.
-- The sub-selects hide the batch size from the planner, which would otherwise
-- plan again for every batch. OFFSET 0 makes a join a lookup, and never a scan.
SELECT q.place::bigint AS place, s.id, s.endpoint, s.settings_version, s.disabled, s.shared_session, s.call_timeout,
    s.start_timeout, s.forward_meta, s.deferred,
    s.protocol_version, s.legacy_sse, s.outdated, s.expired, s.backing_off, s.failure, s.call_failure, s.list_version,
    s.per_user, (s.per_user OR s.endpoint #> '{http,oauth,client_credentials}' IS NOT NULL
        OR EXISTS (SELECT FROM credentials c WHERE c.server_uid = s.uid AND c.user_id = ''))::boolean AS credentialed,
    coalesce(t.digest, '')::text AS digest,
    (CASE WHEN t.header_params THEN t.input_schema ELSE '' END)::text AS header_schema
FROM (
    SELECT unnest((SELECT @uids::uuid[])) AS uid, unnest((SELECT @names::text[])) AS name, unnest((SELECT @places::int[])) AS place
) q
JOIN LATERAL (
    -- A column that is not named here costs nothing. With *, each would be copied as a null.
    SELECT uid, id, endpoint, settings_version, disabled, shared_session, call_timeout, start_timeout, forward_meta, deferred,
        protocol_version, legacy_sse, outdated, expired, backing_off, failure, call_failure, list_version, per_user
    FROM server_states v WHERE v.uid = q.uid OFFSET 0
) s ON true
LEFT JOIN tools t ON t.server_uid = q.uid AND t.name = q.name;
