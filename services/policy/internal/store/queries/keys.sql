-- name: AuditDigestKey :one
SELECT secret FROM keys WHERE name = 'audit_digests';
