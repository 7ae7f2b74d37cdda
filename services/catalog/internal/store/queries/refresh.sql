-- name: Mark :exec
-- The spacing keeps a server that announces a change with every listing from
-- being listed in a tight loop.
UPDATE servers
SET marks = marks + 1, retry_at = NULL,
    due_at = least(due_at, greatest(now() + @delay::interval, last_attempt_at + interval '1 second'))
WHERE uid = @uid;

-- name: RequestRefresh :one
UPDATE servers
SET requested_marks = marks, requested_by = @principal, requested_token_id = @token_id
WHERE uid = @uid AND NOT disabled
RETURNING attempts, marks;

-- name: DueServers :many
SELECT uid, attempts, marks FROM server_states
WHERE NOT disabled AND NOT leased AND due_at <= now()
    AND (retry_at IS NOT NULL AND failure = 'FAILURE_TIMEOUT') = @unresponsive::boolean
-- Servers that work go first, so that dead ones cannot crowd them out.
ORDER BY failure_streak > 0, due_at
LIMIT @max_rows;

-- name: TakeLease :one
UPDATE servers
SET lease_token = @token::uuid, lease_expires_at = now() + @duration::interval
WHERE uid = @uid AND attempts = @attempts AND settings_version = @settings_version
    AND (lease_expires_at IS NULL OR lease_expires_at <= now())
RETURNING marks;

-- name: RenewLease :execrows
UPDATE servers SET lease_expires_at = now() + @duration::interval
WHERE uid = @uid AND lease_token = @token::uuid;

-- name: DropLease :exec
UPDATE servers SET lease_token = NULL, lease_expires_at = NULL
WHERE uid = @uid AND lease_token = @token::uuid;

-- name: FinishAttempt :exec
UPDATE servers
SET lease_token = NULL, lease_expires_at = NULL,
    attempts = attempts + 1, attempted_marks = @marks, last_attempt_at = now(),
    requested_marks = CASE WHEN requested_marks > @marks THEN requested_marks END
WHERE uid = @uid;

-- name: RecordSuccess :exec
UPDATE servers
SET listed_marks = attempted_marks, last_success_at = now(),
    list_version = @list_version, tool_count = @tool_count, warnings = coalesce(@warnings::text[], '{}'),
    protocol_version = @protocol_version, legacy_sse = @legacy_sse,
    failure = '', failure_message = '', failure_streak = 0, retry_at = NULL, listed_empty = false,
    expires_at = now() + sqlc.narg(expires_in)::interval,
    due_at = now() + CASE WHEN marks > attempted_marks THEN interval '1 second' ELSE sqlc.narg(due_in)::interval END
WHERE uid = @uid;

-- name: RecordFailure :exec
UPDATE servers
SET failure = @failure, failure_message = @message, failure_streak = failure_streak + 1, listed_empty = @listed_empty,
    retry_at = now() + @retry_in::interval, due_at = now() + @retry_in::interval
WHERE uid = @uid;

-- name: Survey :many
-- In seconds: the age of the oldest list, and how long the background is behind.
SELECT coalesce(nullif(failure, ''), call_failure)::text AS failure, count(*) AS servers,
    extract(epoch FROM now() - min(coalesce(last_success_at, created_at)))::float8 AS age,
    coalesce(extract(epoch FROM now() - min(due_at)), 0)::float8 AS overdue
FROM servers WHERE NOT disabled GROUP BY 1;
