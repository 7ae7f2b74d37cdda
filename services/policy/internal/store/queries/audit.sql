-- name: AppendAudit :one
-- Appends each record whose grounds hold, and whose request key is NULL or can be claimed.
-- It returns the places of the grounds that failed, and the call ids that claimed a key.
-- The zero time means now.
WITH checked AS MATERIALIZED (
    SELECT failed_grounds(@untils::timestamptz[], @bot_token_ids::text[], @places::int[], @uids::uuid[], @generations::uuid[]) AS failed
), given AS (
    SELECT records.* FROM checked, (
        SELECT generate_subscripts(@times::timestamptz[], 1) AS place,
            unnest(@times::timestamptz[]) AS time, unnest(@types::text[]) AS type, unnest(@principals::text[]) AS principal,
            unnest(@token_ids::text[]) AS token_id, unnest(@user_ids::text[]) AS user_id, unnest(@bot_ids::text[]) AS bot_id,
            unnest(@server_ids::text[]) AS server_id, unnest(@call_ids::text[]) AS call_id, unnest(@details::text[]) AS details,
            unnest(@request_keys::bytea[]) AS request_key
    ) records
    WHERE records.place <> ALL (checked.failed)
), claimed AS (
    INSERT INTO call_requests (key, call_id)
    SELECT request_key, given.call_id FROM given WHERE request_key IS NOT NULL ORDER BY request_key
    ON CONFLICT DO NOTHING
    RETURNING call_requests.call_id
), appended AS (
    INSERT INTO audit (time, type, principal, token_id, user_id, bot_id, server_id, call_id, details)
    SELECT coalesce(nullif(time, '0001-01-01 00:00:00Z'), clock_timestamp()), type, principal, token_id, user_id, bot_id, server_id,
        given.call_id, details::json
    FROM given WHERE request_key IS NULL OR given.call_id IN (SELECT claimed.call_id FROM claimed)
)
SELECT checked.failed::int[] AS failed, ARRAY(SELECT claimed.call_id FROM claimed)::text[] AS claimed FROM checked;

-- name: ReleaseRequest :exec
DELETE FROM call_requests WHERE key = $1 AND call_id = $2;

-- name: RequestCall :one
SELECT call_id FROM call_requests WHERE key = $1;

-- name: AuditBefore :many
-- Each filter is off when empty.
SELECT * FROM audit
WHERE (time, id) < (@before_time::timestamptz, @before_id::bigint) AND time >= @start_time
    AND (@type::text = '' OR type = @type)
    AND (@principal::text = '' OR principal = @principal)
    AND (@token_id::text = '' OR token_id = @token_id AND token_id <> '')
    AND (@user_id::text = '' OR user_id = @user_id AND user_id <> '')
    AND (@bot_id::text = '' OR bot_id = @bot_id AND bot_id <> '')
    AND (@server_id::text = '' OR server_id = @server_id AND server_id <> '')
    AND (@call_id::text = '' OR call_id = @call_id AND call_id <> '')
ORDER BY time DESC, id DESC
LIMIT @max_rows;

-- name: CallOutcomes :many
SELECT call_id, (details ->> 'outcome')::text AS outcome FROM audit
WHERE call_id = ANY (@call_ids::text[]) AND call_id <> '' AND type = 'call.finished';

-- name: AllowRetention :exec
SELECT set_config('toolcrib.retention', 'on', true);

-- name: PruneAudit :execrows
DELETE FROM audit WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM audit WHERE time < now() - @age::interval ORDER BY time LIMIT @max_rows FOR UPDATE SKIP LOCKED
));

-- name: PruneRequests :execrows
DELETE FROM call_requests WHERE key = ANY (ARRAY(
    SELECT key FROM call_requests WHERE created_at < now() - @age::interval LIMIT @max_rows FOR UPDATE SKIP LOCKED
));
