-- +goose Up

-- In MCP a tool that is not read-only is destructive unless it says otherwise.
-- PostgreSQL's json operators fail on \u0000 and on lone surrogates, so each escape
-- that cannot be part of the two keys is first replaced with a harmless one.
UPDATE tools SET effect = 'EFFECT_DESTRUCTIVE'
WHERE effect = 'EFFECT_WRITE' AND (
    regexp_replace(definition, '\\u(?!00[2-7])[0-9a-fA-F]{4}', '\\u005f', 'g')::json -> 'annotations' -> 'destructiveHint'
)::text IS DISTINCT FROM 'false';

-- A list's version covers its effects, so that no cached list outlives them. This is
-- the formula of listing.Parse: the next listing must find that nothing has changed.
UPDATE servers SET list_version = lists.version
FROM (
    SELECT server_uid, left(encode(sha256(convert_to(string_agg(digest || effect, '' ORDER BY name), 'UTF8')), 'hex'), 32) AS version
    FROM tools GROUP BY server_uid
) lists
WHERE lists.server_uid = servers.uid;
