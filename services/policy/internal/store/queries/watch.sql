-- name: TouchServer :exec
UPDATE servers SET generation = generation + 1 WHERE uid = $1;

-- name: TouchHolders :exec
UPDATE holders SET generation = generation + 1 WHERE uid = ANY (@uids::uuid[]);

-- name: ServerGenerations :many
SELECT uid, generation FROM servers WHERE NOT removed;

-- name: BotStamps :many
-- A stamp changes with the bot, its profiles, their grants, and each expiry.
SELECT b.id, (
    SELECT string_agg(concat_ws(' ', h.uid, h.revision, h.generation,
        (SELECT count(*) FROM grants g WHERE g.holder_uid = h.uid AND g.expires_at <= now())), ' ' ORDER BY h.uid)
    FROM holders h
    WHERE h.uid = ANY (b.uid || ARRAY(SELECT p.target_uid FROM grants p WHERE p.holder_uid = b.uid AND p.kind = 'profile'))
)::text AS stamp
FROM holders b WHERE b.kind = 'bot' AND b.id = ANY (@ids::text[]);
