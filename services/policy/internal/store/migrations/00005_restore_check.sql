-- +goose Up

-- One row that records the table it is in and the transaction that wrote it. A restore
-- writes the row anew, so these no longer match its tableoid and xmin, and policy pauses.
-- The oid alone would not do, since a fresh cluster may hand out the same one again.
CREATE TABLE restore_check (
    singleton  boolean PRIMARY KEY DEFAULT true CONSTRAINT restore_check_singleton CHECK (singleton),
    table_oid  oid NOT NULL DEFAULT 'restore_check'::regclass,
    written_by xid NOT NULL DEFAULT pg_current_xact_id()::xid
);
INSERT INTO restore_check DEFAULT VALUES;
