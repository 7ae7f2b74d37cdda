-- A report counts for 30 minutes, which covers a call that raced the deletion and a
-- replica that could not sweep. It does not count for ever, because a restore of
-- policy's database can bring the bot back.

-- name: RecordDeletedBots :exec
WITH expired AS (
    DELETE FROM deleted_bots WHERE reported_at < now() - interval '30 minutes' AND uid <> ALL (@uids::uuid[])
)
INSERT INTO deleted_bots (uid) SELECT unnest(@uids::uuid[])
ON CONFLICT (uid) DO UPDATE SET reported_at = now();

-- name: DeletedBots :many
SELECT uid FROM deleted_bots WHERE uid = ANY (@uids::uuid[]) AND reported_at >= now() - interval '30 minutes';
