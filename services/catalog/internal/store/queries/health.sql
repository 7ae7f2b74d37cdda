-- name: RecordCallFailure :exec
UPDATE servers SET call_failure = @failure, call_failure_message = @message
WHERE uid = @uid AND settings_version = @settings_version;

-- name: ClearCallFailure :exec
UPDATE servers SET call_failure = '', call_failure_message = '' WHERE uid = $1 AND call_failure <> '';

-- name: ListSoon :exec
-- Has the background list a server at once, but no sooner than this long after
-- the last attempt. The list does not become stale.
UPDATE servers
SET due_at = greatest(now(), last_attempt_at + @spacing::interval),
    retry_at = CASE WHEN retry_at IS NOT NULL THEN least(retry_at, last_attempt_at + @spacing::interval) END
WHERE uid = @uid AND coalesce(due_at > greatest(now(), last_attempt_at + @spacing::interval), true);
