-- name: Standings :many
-- All that policy knows about each of several questions, at one moment: a row
-- for each grant that covers the ref, or one with an empty ref if none does.
-- The sub-selects hide the batch size from the planner,
-- which would otherwise plan again for every batch. OFFSET 0 makes a join one
-- lookup for each question, and never a scan.
SELECT q.place::bigint AS place, now()::timestamptz AS now, b.uid AS bot_uid, b.labels, b.disabled,
    coalesce(g.ref, '')::text AS ref, coalesce(g.expired, false)::boolean AS expired,
    coalesce(g.condition, '')::text AS condition, coalesce(g.profile_condition, '')::text AS profile_condition,
    g.server_uid, coalesce(s.review, false)::boolean AS review, coalesce(s.quarantined, false)::boolean AS quarantined,
    ARRAY(SELECT k.pattern FROM blocks k WHERE k.server_uid = g.server_uid)::text[] AS block_patterns,
    coalesce(a.digest, '')::text AS approved_digest, coalesce(e.effect, '')::text AS effect
FROM (
    SELECT unnest((SELECT @places::int[])) AS place, unnest((SELECT @bot_ids::text[])) AS bot_id,
        unnest((SELECT @kinds::text[])) AS kind, unnest((SELECT @refs::text[])) AS ref,
        unnest((SELECT @wildcards::text[])) AS wildcard, unnest((SELECT @names::text[])) AS name
) q
JOIN LATERAL (SELECT o.uid, o.labels, o.disabled FROM holders o WHERE o.kind = 'bot' AND o.id = q.bot_id OFFSET 0) b ON true
LEFT JOIN LATERAL (
    SELECT h.ref, h.expired, h.condition, h.profile_condition, h.server_uid FROM held_grants h
    WHERE h.holder_uid = b.uid AND h.kind = q.kind AND h.ref = ANY (ARRAY[q.ref, q.wildcard]) OFFSET 0
) g ON true
LEFT JOIN LATERAL (SELECT v.review, v.quarantined FROM servers v WHERE v.uid = g.server_uid OFFSET 0) s ON true
LEFT JOIN effects e ON e.server_uid = g.server_uid AND e.name = q.name
LEFT JOIN approvals a ON a.server_uid = g.server_uid AND a.name = q.name;

-- name: ToolGrants :many
-- All that policy knows about the tools of some bots, at one moment: a row for
-- each mcp grant, with the approvals and effects that bear on it, or one with an
-- empty ref for a bot that has none. Any block of a server may bear on any of its
-- tools, so they all come, on just one of that server's rows.
SELECT now()::timestamptz AS now, b.uid AS bot_uid, b.id AS bot_id, b.labels, b.disabled,
    coalesce(g.ref, '')::text AS ref, coalesce(g.expired, false)::boolean AS expired,
    coalesce(g.condition, '')::text AS condition, coalesce(g.profile_condition, '')::text AS profile_condition,
    g.server_uid, coalesce(s.review, false)::boolean AS review, coalesce(s.quarantined, false)::boolean AS quarantined,
    (CASE WHEN row_number() OVER (PARTITION BY g.server_uid) = 1
        THEN ARRAY(SELECT k.pattern FROM blocks k WHERE k.server_uid = g.server_uid)
    END)::text[] AS block_patterns,
    ARRAY(
        SELECT e.effect || ' ' || e.name FROM effects e WHERE e.server_uid = g.server_uid AND e.name = g.name
        UNION ALL SELECT e.effect || ' ' || e.name FROM effects e WHERE e.server_uid = g.server_uid AND g.name = '*'
    )::text[] AS effects,
    ARRAY(
        SELECT a.digest || ' ' || a.name FROM approvals a WHERE s.review AND a.server_uid = g.server_uid AND a.name = g.name
        UNION ALL SELECT a.digest || ' ' || a.name FROM approvals a WHERE s.review AND a.server_uid = g.server_uid AND g.name = '*'
    )::text[] AS approved
FROM holders b
LEFT JOIN LATERAL (
    SELECT h.ref, h.expired, h.condition, h.profile_condition, h.server_uid, substr(h.ref, strpos(h.ref, '/') + 1) AS name
    FROM held_grants h WHERE h.holder_uid = b.uid AND h.kind = 'mcp' OFFSET 0
) g ON true
LEFT JOIN LATERAL (SELECT v.review, v.quarantined FROM servers v WHERE v.uid = g.server_uid OFFSET 0) s ON true
WHERE b.kind = 'bot' AND b.id = ANY ((SELECT @ids::text[])::text[])
ORDER BY g.ref;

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
