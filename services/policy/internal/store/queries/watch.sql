-- name: TouchServer :exec
-- For a change at the catalog. Those in this database move the generation by themselves.
UPDATE generations SET generation = gen_random_uuid() WHERE uid = $1;

-- name: ServerGenerations :many
SELECT g.uid, g.generation FROM servers s JOIN generations g ON g.uid = s.uid WHERE NOT s.removed;

-- name: BotStamps :many
-- A stamp changes with the bot, its profiles, their grants, and each expiry.
-- As in Snapshots, each join is one lookup for each bot, and never a scan.
SELECT b.id, string_agg(concat_ws(' ', h.generation, h.expired), ' ' ORDER BY h.uid)::text AS stamp
FROM (SELECT unnest((SELECT @ids::text[])) AS id) q
JOIN LATERAL (
    SELECT o.id, unnest(o.uid || ARRAY(SELECT p.target_uid FROM grants p WHERE p.holder_uid = o.uid AND p.kind = 'profile')) AS holder_uid
    FROM holders o WHERE o.kind = 'bot' AND o.id = q.id OFFSET 0
) b ON true
JOIN LATERAL (
    SELECT v.uid, v.generation, (SELECT count(*) FROM grants g WHERE g.holder_uid = v.uid AND g.expires_at <= now()) AS expired
    FROM generations v WHERE v.uid = b.holder_uid OFFSET 0
) h ON true
GROUP BY b.id;
