-- name: Cursor :one
SELECT position FROM catalog_cursor;

-- name: MoveCursor :execrows
UPDATE catalog_cursor SET position = @next WHERE position = @previous;

-- name: SeeEvent :execrows
INSERT INTO catalog_events_seen (id) VALUES ($1) ON CONFLICT DO NOTHING;
