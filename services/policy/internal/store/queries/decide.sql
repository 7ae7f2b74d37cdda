-- name: Standings :many
-- All that policy knows about each of several questions, at one moment: a row
-- for each grant that covers the ref, or one with an empty ref if none does.
-- place counts from 1. The sub-selects hide the batch size from the planner,
-- which would otherwise plan again for every batch.
SELECT q.place::bigint AS place, now()::timestamptz AS now, b.uid AS bot_uid, b.labels, b.disabled,
    coalesce(g.ref, '')::text AS ref, coalesce(g.expired, false)::boolean AS expired,
    coalesce(g.condition, '')::text AS condition, coalesce(g.profile_condition, '')::text AS profile_condition,
    s.uid AS server_uid, coalesce(s.review, false)::boolean AS review, coalesce(s.quarantined, false)::boolean AS quarantined,
    (k.name IS NOT NULL)::boolean AS blocked, coalesce(a.digest, '')::text AS approved_digest
FROM (
    SELECT generate_subscripts((SELECT @bot_ids::text[]), 1) AS place, unnest((SELECT @bot_ids::text[])) AS bot_id,
        unnest((SELECT @kinds::text[])) AS kind, unnest((SELECT @refs::text[])) AS ref,
        unnest((SELECT @wildcards::text[])) AS wildcard, unnest((SELECT @names::text[])) AS name
) q
JOIN holders b ON b.kind = 'bot' AND b.id = q.bot_id
LEFT JOIN LATERAL (
    SELECT h.ref, h.expired, h.condition, h.profile_condition, h.server_uid FROM held_grants h
    WHERE h.holder_uid = b.uid AND h.kind = q.kind AND h.ref = ANY (ARRAY[q.ref, q.wildcard]) OFFSET 0
) g ON true
LEFT JOIN servers s ON s.uid = g.server_uid
LEFT JOIN blocks k ON k.server_uid = g.server_uid AND k.name = q.name
LEFT JOIN approvals a ON a.server_uid = g.server_uid AND a.name = q.name;

-- name: HeldGrants :many
-- Each filter is off when empty.
SELECT * FROM held_grants
WHERE holder_uid = ANY (@holder_uids::uuid[])
    AND (@kind::text = '' OR kind = @kind)
    AND (coalesce(cardinality(@refs::text[]), 0) = 0 OR ref = ANY (@refs::text[]))
    AND (@prefix::text = '' OR starts_with(ref, @prefix))
ORDER BY kind, ref, profile_id;

-- name: BotsHolding :many
-- The bots for which HeldGrants, with the same filters, finds something.
SELECT * FROM holders
WHERE holders.kind = 'bot' AND holders.id >= @from_id AND uid IN (
    SELECT holder_uid FROM held_grants
    WHERE held_grants.kind = @kind
        AND (coalesce(cardinality(@refs::text[]), 0) = 0 OR ref = ANY (@refs::text[]))
        AND (@prefix::text = '' OR starts_with(ref, @prefix))
)
ORDER BY holders.id LIMIT @max_rows;

-- name: Now :one
SELECT now()::timestamptz;
